//! Taking a run from a server's queue, in the pod that was made for it.

use std::time::Duration;

use shotclock_core::outcome::{Ending, Reason};
use shotclock_core::views::record::Record;
use shotclock_store::{At, Home, create_private_dir, remove_tree};

use super::{Address, Link};
use crate::offline::OfflineError;
use crate::{Observer, Run, queue};
use shotclock_client::control;
use shotclock_store::archive;

const RETRY: Duration = Duration::from_secs(1);

/// Fetches the run `id` and executes it, reporting all the while. Kubernetes limits how long it tries.
pub fn run(
    home: &Home,
    id: &str,
    url: &str,
    key: &str,
    observer: impl FnOnce(&Run) -> Observer,
) -> Result<Record, OfflineError> {
    let address = Address { url: url.into(), key: key.into(), is_pod: true };
    let client = address.client(id).map_err(OfflineError::Because)?;
    let fetch =
        |what| archive::unpack(client.open(what)?, home.path()).map_err(|error| client.unreachable(error));
    loop {
        home.folders()
            .iter()
            .try_for_each(|all| create_private_dir(all).and_then(|()| remove_tree(&all.join(id))))?;
        // The job comes second, since it may have changed.
        let session =
            fetch("/session").or_else(|error| if error.status() == Some(404) { Ok(()) } else { Err(error) });
        match session.and_then(|()| fetch("/parcel")) {
            Ok(()) => break,
            Err(error) if error.is_final() => return Err(OfflineError::Because(error.to_string())),
            Err(error) => eprintln!("{error}; trying again"),
        }
        std::thread::sleep(RETRY);
    }
    let folder = home.find(id)?;
    address.save(&folder)?;
    let Some(run) = queue::start(home, &folder)? else {
        // The job could not start here, and the server has yet to hear why.
        let link = Link::of(&folder, Duration::from_secs(60)).map_err(OfflineError::Because)?;
        link.iter().try_for_each(Link::catch_up).map_err(|error| OfflineError::Because(error.to_string()))?;
        return Ok(control::reconciled_record(&folder)?);
    };
    run.end_on_sigterm_as(Ending::runner_error(
        Reason::Lost,
        "the pod was told to stop: it was deleted, evicted or preempted",
    ));
    let observer = observer(&run);
    Ok(run.execute(observer).at("run", &folder.dir)?)
}
