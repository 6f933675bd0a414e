//! The gateway: the only way out of `full`, and in every mode the one holder of the model's key.
//!
//! It has a thread of its own, so that no download delays a deadline and no journal write delays a token.
//!
//! `gateway` accepts as many connections as `slots` allows, and `relay` serves each one. `hosts` decides where a
//! request may go, `model` addresses those for the model, and `auth` or a [`Signer`] adds their credentials. `dial`
//! connects as [`outbound`] says, and `upstream` sends.

mod auth;
mod dial;
mod gateway;
mod hosts;
mod model;
pub mod outbound;
mod relay;
mod routes;
mod signer;
mod slots;
mod upstream;
mod used;

pub use self::auth::{KeyHeader, KeySwap};
pub use self::gateway::{Gateway, PortGuard};
pub use self::hosts::{HostRule, HostRuleError, Target};
pub use self::model::{BaseUrlError, Model, ResponseObserver};
pub use self::routes::{Notice, Routes};
pub use self::signer::{SignError, Signer, Signing};
pub use self::used::UsedHosts;
