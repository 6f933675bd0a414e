//! The state that requests share.

use std::sync::Arc;
use std::time::Duration;

use shotclock_client::api::Executor;
use shotclock_client::approval_link::ApprovalSigner;
use shotclock_store::Home;

use super::extract::BodyRoom;
use super::slots::Slots;
use crate::access::Access;
use crate::index::Index;
use crate::mirror::Mirrors;

/// What every request works with.
pub(crate) struct App {
    pub home: Home,
    pub index: Arc<Index>,
    pub mirrors: Arc<Mirrors>,
    pub slots: Arc<Slots>,
    pub body_room: BodyRoom,
    pub access: Access,
    /// `None` if the server has no public address, and so makes no approval links.
    pub approval_signer: Option<ApprovalSigner>,
    pub executor: Executor,
    pub max_runs: usize,
    pub heartbeat: Duration,
}

pub(crate) type SharedApp = Arc<App>;
