//! How to start each kind of agent, and how to translate what it prints.
//!
//! Adapters translate and never decide. They read no clock and do no I/O: bytes in, neutral events
//! out; messages in, bytes out. Each kind is one module and one row of [`profile`].

pub mod acp;
mod adapter;
mod claude;
mod codex;
mod command;
mod content;
pub mod detour;
mod job_model;
mod json;
mod launch;
mod lines;
pub mod login;
mod pi;
mod profile;
mod rpc;
pub mod script;
mod tables;
mod text;
mod translate;
mod vendor;
pub mod wiretap;

pub use self::adapter::{Adapter, Emit, Output};
pub use self::claude::Cloud;
pub use self::claude::managed;
pub use self::launch::{Content, Credential, Launch, Setup, SignIn};
pub use self::lines::MAX_LINE_BYTES;
pub use self::profile::{Profile, profile};
pub use self::vendor::{HostLogin, Provider, SESSION_FOLDERS, Vendor};
