//! Taking a run from a server's queue, in the pod that was made for it.

use std::time::Duration;

use shotclock_client::control;
use shotclock_client::http::{self, Client};
use shotclock_core::conclusion::pod_stopped;
use shotclock_core::views::record::Record;
use shotclock_store::{At, Home, archive, create_private_dir, remove_tree};

use super::error::Result;
use super::queue;
use crate::export::{Address, Link, LinkError};
use crate::lifecycle::Run;
use crate::recorder::Observer;

const RETRY: Duration = Duration::from_secs(1);
/// How long the server waits for the rest of a run that never started.
const REPORTING_TIME: Duration = Duration::from_secs(60);

/// Fetches the run `id` from the server at `url` and executes it, reporting all the while.
pub fn run(
    home: &Home,
    id: &str,
    url: &str,
    key: &str,
    observer: impl FnOnce(&Run) -> Observer,
) -> Result<Record> {
    let address = Address { url: url.into(), key: key.into(), is_pod: true };
    fetch(&address.client(id)?, home, id)?;
    let folder = home.find(id)?;
    address.save(&folder)?;

    let Some(mut run) = queue::start(home, &folder)? else {
        // The job could not start here, and the server has yet to hear why.
        if let Some(link) = Link::of(&folder, REPORTING_TIME)? {
            link.catch_up()?;
        }
        return Ok(control::reconciled_record(&folder)?);
    };
    run.end_on_sigterm_as(pod_stopped());
    let observer = observer(&run);
    Ok(run.execute(observer).at("run", &folder.dir)?)
}

/// Tries until the server refuses. Kubernetes limits how long that can take.
fn fetch(client: &Client, home: &Home, id: &str) -> Result<()> {
    loop {
        // The last try may have unpacked part of the run.
        for all_runs in home.folders() {
            create_private_dir(&all_runs)?;
            remove_tree(&all_runs.join(id))?;
        }
        match fetch_once(client, home) {
            Ok(()) => return Ok(()),
            Err(error) if error.is_final() => return Err(LinkError::from(error).into()),
            // There is no run folder to log in yet, and the cluster keeps a pod's stderr.
            Err(error) => eprintln!("{error}; trying again"),
        }
        std::thread::sleep(RETRY);
    }
}

fn fetch_once(client: &Client, home: &Home) -> http::Result<()> {
    let unpack =
        |path| archive::unpack(client.open(path)?, home.path()).map_err(|error| client.unreachable(error));
    match unpack("/session") {
        // Only a run that has been in a pod before has a session.
        Err(error) if error.status() != Some(404) => return Err(error),
        _ => {}
    }
    // The job comes second, since it may have changed.
    unpack("/parcel")
}
