//! `shotclock serve`: the API, the pages and the queue.
//!
//! The run folders are the only store. Each run is a process of its own, so the server may be killed at
//! any moment, and the next one finds everything as it was.

mod access;
mod api;
mod dispatch;
mod extract;
mod index;
mod kubernetes;
mod listen;
mod metrics;
mod mirror;
mod pages;
mod problem;
mod slots;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use shotclock_client::approval_link::ApprovalSigner;
use shotclock_store::json_file;
use shotclock_store::{Home, remove_tree};
use tokio::signal::unix::{SignalKind, signal};

use self::access::Access;
pub use self::dispatch::START_QUEUED;
use self::index::Index;
pub use self::kubernetes::Settings as Kubernetes;
use self::mirror::Mirrors;
pub use self::pages::standalone_page;
use self::slots::Slots;

/// Why the server cannot start, with what to do about it.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// For runs, links and clients other than streams.
const SPARE_DESCRIPTORS: u64 = 16 << 10;

pub struct Settings {
    pub listen: String,
    pub max_runs: usize,
    pub max_tails: usize,
    pub heartbeat: Duration,
    pub public_url: Option<String>,
    pub kubernetes: Option<Kubernetes>,
}

/// What every request works with.
struct App {
    home: Home,
    max_runs: usize,
    heartbeat: Duration,
    access: Access,
    linker: Option<ApprovalSigner>,
    index: Index,
    slots: Arc<Slots>,
    mirrors: Mirrors,
    executor: Option<kubernetes::Executor>,
}

type Shared = Arc<App>;

/// Serves until SIGINT or SIGTERM. `ready` hears the address, and where the token is kept if it is in a file.
pub fn serve(
    home: Home,
    settings: Settings,
    ready: impl FnOnce(SocketAddr, Option<&std::path::Path>),
) -> Result<(), Error> {
    let Settings { listen, max_runs, max_tails, heartbeat, public_url, kubernetes } = settings;
    home.check_writable()?;
    let public_url = public_url.map(|url| origin("--public-url", &url)).transpose()?;
    let access = Access::load(&home, public_url.as_ref().is_some_and(|url| url.starts_with("https:")))?;
    let executor = kubernetes
        .map(|settings| kubernetes::Executor::new(settings, &access, public_url.as_deref()))
        .transpose()?;
    let listener = TcpListener::bind(&listen)
        .map_err(|error| format!("cannot listen on {listen}: {error}; choose another --listen"))?;

    let linker =
        public_url.map(|public_url| ApprovalSigner { public_url, key: access.sign(&["approval links"]) });
    let linker_file = home.server_folder().approval_signer();
    linker
        .as_ref()
        .map_or_else(|| remove_tree(&linker_file), |linker| json_file::write(&linker_file, linker))?;
    // A stream has a socket and a journal open.
    allow_descriptors((max_tails as u64).saturating_mul(2).saturating_add(SPARE_DESCRIPTORS));

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(shotclock_runner::STACK_BYTES)
        .enable_all()
        .build()?;
    let served = runtime.block_on(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let index = Index::new(home.clone()).map_err(|error| {
            format!("cannot watch {}: {error}; raise fs.inotify.max_user_instances", home.path().display())
        })?;
        let (slots, mirrors) = (Slots::new(max_tails, lease(heartbeat)).into(), Mirrors::new());
        let app =
            Arc::new(App { home, max_runs, heartbeat, access, linker, index, slots, mirrors, executor });
        app.mirrors.recover(&app.home)?;
        let watcher = app.clone();
        std::thread::Builder::new().name("changes".into()).spawn(move || watcher.index.watch())?;
        ready(listener.local_addr()?, app.access.token_file.as_deref());
        tokio::select! {
            failed = listen::serve(listener, api::router(&app), lease(heartbeat)) => Err(failed.into()),
            never = dispatch::run(&app) => match never {},
            never = kubernetes::reconcile(&app) => match never {},
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    });
    // Whatever was under way is as safe as after SIGKILL.
    runtime.shutdown_background();
    served
}

/// How long a client may take nothing of what is waiting for it.
fn lease(heartbeat: Duration) -> Duration {
    2 * heartbeat
}

fn origin(flag: &str, url: &str) -> Result<String, String> {
    let is_origin = |uri: hyper::Uri| {
        matches!(uri.scheme_str(), Some("http" | "https")) && uri.path() == "/" && uri.query().is_none()
    };
    match url.parse().is_ok_and(is_origin) {
        true => Ok(url.trim_end_matches('/').into()),
        false => Err(format!(
            "{flag}: give a scheme and a host with no path, such as https://shotclock.example.com"
        )),
    }
}

fn allow_descriptors(wanted: u64) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|current| current.max(wanted.min(maximum.unwrap_or(wanted))));
    _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

/// Runs file work, or a call to a runner, off the threads that serve.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// A line on stderr, which may have been closed.
fn log(message: impl std::fmt::Display) {
    use std::io::Write;
    let line = shotclock_core::text::one_line(&message.to_string(), 2000);
    _ = writeln!(std::io::stderr(), "{:.0} {line}", jiff::Timestamp::now());
}
