//! The agent's work on the workspace, from the start to its delivery.
//!
//! A private run has a copy, whose change is fixed, checked and applied. A direct run has only a baseline, to tell
//! afterwards what the agent did to the folder itself.

mod branch;
mod delivery;
mod direct;
mod error;
mod follow_up;
mod forge;
mod growth;
mod keep;
mod late_view;
mod names;
mod private;
mod progress;
mod release;
mod salvage;
mod scope;
mod scripts;
mod start;

use shotclock_core::change::ChangeRules;

pub(crate) use self::branch::home_of_branch;
pub(crate) use self::delivery::{Delivered, destination, with_own_branch};
pub(crate) use self::direct::DirectWork;
pub(crate) use self::error::{WorkError, on_the_clock};
pub(crate) use self::forge::token_for_checkout;
pub(crate) use self::late_view::late_preview;
pub(crate) use self::names::names_of;
pub(crate) use self::private::{Candidate, PrivateWork};
pub(crate) use self::progress::with_progress;
pub(crate) use self::release::Kept;
pub(crate) use self::salvage::salvage;
pub(crate) use self::scripts::ScriptUse;

/// Where a run's agent works.
pub(crate) enum Work {
    Direct(Box<DirectWork>),
    Private(Box<PrivateWork>),
}

impl Work {
    pub fn rules(&self) -> &ChangeRules {
        match self {
            Self::Direct(direct) => &direct.rules,
            Self::Private(private) => &private.scope.rules,
        }
    }

    pub fn private(&self) -> Option<&PrivateWork> {
        match self {
            Self::Direct(_) => None,
            Self::Private(private) => Some(private),
        }
    }
}
