//! Putting the server's parts together, and running them until a signal comes.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use shotclock_client::api::Executor;
use shotclock_client::approval_link::ApprovalSigner;
use shotclock_store::{Home, json_file, remove_tree};
use tokio::signal::unix::{SignalKind, signal};

use crate::access::{Access, TokenError};
use crate::executor::kubernetes::{self, PodExecutor};
use crate::executor::{self, Runs};
use crate::http::extract::BodyRoom;
use crate::http::listen;
use crate::http::slots::Slots;
use crate::http::state::App;
use crate::index::Index;
use crate::mirror::Mirrors;
use crate::origin::{self, NotAnOrigin};
use crate::{logging, routes};

/// An event stream has a socket and a journal open.
const DESCRIPTORS_PER_STREAM: u64 = 2;
/// For runs, links and clients other than streams.
const SPARE_DESCRIPTORS: u64 = 16 << 10;

/// How a server is set up.
pub struct Settings {
    pub listen: String,
    /// The queue starts a run only while fewer than this many are live.
    pub max_runs: usize,
    /// The most event streams at once.
    pub max_tails: usize,
    /// How long an event stream stays silent.
    pub heartbeat: Duration,
    /// Where people reach the server. It turns on approval links.
    pub public_url: Option<String>,
    /// With `None`, runs start on this machine.
    pub kubernetes: Option<kubernetes::Settings>,
}

/// Why the server cannot start, with what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("--public-url: {0}")]
    PublicUrl(NotAnOrigin),
    #[error("cannot listen on {address}: {cause}; choose another --listen")]
    Listen { address: String, cause: io::Error },
    #[error("cannot watch {}: {cause}; raise fs.inotify.max_user_instances", path.display())]
    Watch { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error(transparent)]
    Kubernetes(#[from] kubernetes::SetupError),
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Serves until SIGINT or SIGTERM. `ready` is given the address, and the token's file if it is kept in one.
pub fn serve(
    home: Home,
    settings: Settings,
    ready: impl FnOnce(SocketAddr, Option<&Path>),
) -> Result<(), ServeError> {
    logging::init();
    let server = Server::bind(home, settings)?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(shotclock_core::job::SCHEMA_STACK_BYTES)
        .enable_all()
        .build()?;
    let result = runtime.block_on(server.run(ready));
    // Work that is under way is not waited for, since all of it has to be safe from SIGKILL anyway.
    runtime.shutdown_background();
    result
}

/// A server whose settings have been checked and whose port is bound.
struct Server {
    home: Home,
    settings: Settings,
    listener: TcpListener,
    access: Access,
    approval_signer: Option<ApprovalSigner>,
    pods: Option<PodExecutor>,
}

impl Server {
    fn bind(home: Home, settings: Settings) -> Result<Self, ServeError> {
        home.check_writable()?;
        let public_url = match &settings.public_url {
            Some(url) => Some(origin::parse(url).map_err(ServeError::PublicUrl)?),
            None => None,
        };
        let access = Access::load(&home, public_url.as_deref())?;
        let pods = match &settings.kubernetes {
            Some(kubernetes) => {
                Some(PodExecutor::new(kubernetes, access.key.clone(), public_url.as_deref())?)
            }
            None => None,
        };
        let listener = TcpListener::bind(&settings.listen)
            .map_err(|cause| ServeError::Listen { address: settings.listen.clone(), cause })?;

        // Runners read the signer from this file, to give their hooks a link.
        let signer_file = home.server_folder().approval_signer();
        let approval_signer = public_url
            .map(|public_url| ApprovalSigner { public_url, key: access.key.sign(&["approval links"]) });
        match &approval_signer {
            Some(signer) => json_file::write(&signer_file, signer)?,
            None => remove_tree(&signer_file)?,
        }

        let for_streams = (settings.max_tails as u64).saturating_mul(DESCRIPTORS_PER_STREAM);
        raise_descriptor_limit(for_streams.saturating_add(SPARE_DESCRIPTORS.max(for_streams)));
        Ok(Self { home, settings, listener, access, approval_signer, pods })
    }

    async fn run(self, ready: impl FnOnce(SocketAddr, Option<&Path>)) -> Result<(), ServeError> {
        let Self { home, settings, listener, access, approval_signer, pods } = self;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;

        let index = Index::new(home.clone())
            .map_err(|cause| ServeError::Watch { path: home.path().into(), cause })?;
        let runs = Runs { home, index: Arc::new(index), mirrors: Arc::new(Mirrors::new()) };
        let unrecovered = runs.mirrors.recover(&runs.home)?;
        let stalled_batches = executor::batches::recover(&runs.home)?;
        let watched = runs.index.clone();
        std::thread::Builder::new().name("changes".into()).spawn(move || watched.watch())?;

        // A client that takes none of its waiting data for this long is cut off.
        let stall_timeout = 2 * settings.heartbeat;
        let max_streams = settings.max_tails.min(streams_that_fit());
        let app = Arc::new(App {
            home: runs.home.clone(),
            index: runs.index.clone(),
            mirrors: runs.mirrors.clone(),
            slots: Arc::new(Slots::new(max_streams, stall_timeout)),
            body_room: BodyRoom::default(),
            access,
            approval_signer,
            executor: if pods.is_some() { Executor::Kubernetes } else { Executor::Local },
            max_runs: settings.max_runs,
            heartbeat: settings.heartbeat,
        });
        ready(listener.local_addr()?, app.access.token_file.as_deref());
        // Nothing is logged before `ready`, since scripts read the address from the first line of stderr.
        if max_streams < settings.max_tails {
            tracing::warn!(
                "the limit on open files leaves room for {max_streams} event streams; raise it for more"
            );
        }
        for (run, error) in unrecovered {
            tracing::error!("run {run}: {error}");
        }
        for (batch, error) in stalled_batches {
            tracing::error!("batch {batch}: {error}");
        }

        tokio::select! {
            error = listen::serve(listener, routes::router(&app), stall_timeout) => Err(error.into()),
            never = executor::run(runs, pods, settings.max_runs) => match never {},
            never = app.slots.evict_periodically() => match never {},
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    }
}

/// Streams get half of the descriptors at most, so that they cannot keep other requests out.
fn streams_that_fit() -> usize {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (descriptors / 2 / DESCRIPTORS_PER_STREAM).try_into().unwrap_or(usize::MAX)
}

/// Raises the soft limit toward `wanted`, as far as the hard limit allows.
fn raise_descriptor_limit(wanted: u64) {
    let Rlimit { current: Some(current), maximum } = getrlimit(Resource::Nofile) else {
        return;
    };
    let allowed = wanted.min(maximum.unwrap_or(u64::MAX));
    _ = setrlimit(Resource::Nofile, Rlimit { current: Some(current.max(allowed)), maximum });
}
