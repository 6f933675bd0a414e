//! The `[sandbox]` section.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::keys::{Setting, Shape, section};
use crate::outcome::display_as_serialized;

section! {
    /// The `[sandbox]` section.
    pub struct Sandbox {
        /// `full` confines files and the network, `files` only files, `none` nothing.
        pub mode: Mode = Mode::default(),
        /// With `private` the agent works in a copy of the workspace, and with `direct` in the folder itself.
        #[key(defaults_to(r#"`"private"` in `full`, or with `[checkout]`, `[review]`, `deliver.branch` or `validate.hidden`"#))]
        pub workspace: Option<Isolation> = None,
        /// Hosts to reach from `full` besides the model API, such as `"*.example.com"` or
        /// `"example.org:8443"`.
        pub allow_hosts: Vec<String> = Vec::new(),
        /// Ports on the host's loopback to reach from `full`.
        pub forward: Vec<u16> = Vec::new(),
        /// More paths to read. Each must exist; a leading `~` is your home.
        pub read: Vec<PathBuf> = Vec::new(),
        /// More paths to write. Each must exist; a leading `~` is your home.
        pub write: Vec<PathBuf> = Vec::new(),
        /// Keeps the agent from changing the workspace, so nothing is copied or delivered. Refused with mode
        /// `none`.
        pub read_only_workspace: bool = false,
    }
}

/// How much the sandbox confines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Full,
    Files,
    None,
}

impl Setting for Mode {
    const SHAPE: Shape = Shape::Word;
}

/// Where the agent works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    Private,
    Direct,
}

impl Setting for Isolation {
    const SHAPE: Shape = Shape::Word;
}

display_as_serialized!(Mode, Isolation);
