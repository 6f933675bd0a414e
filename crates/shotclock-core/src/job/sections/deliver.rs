//! The `[deliver]` section.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::keys::{Setting, Shape, section};
use crate::outcome::display_as_serialized;

section! {
    /// The `[deliver]` section.
    pub struct Deliver {
        /// When the change is applied to your folder: `success`, `always` or `never`.
        #[key(defaults_to(r#"`"success"`; with `deliver.branch` or `[checkout]`, `"never"`"#))]
        pub apply: Option<Apply> = None,
        /// Paths and globs of ignored files that are part of the change, such as a build's output.
        pub include: Vec<String> = Vec::new(),
        /// A branch to make, with the change as one commit. `{{run}}` stands for the run's id.
        pub branch: Option<String> = None,
        /// Where to push that branch: a remote of your repository, or a URL.
        pub push: Option<String> = None,
        /// A pull request for the pushed branch, on GitHub or GitLab.
        pub pull_request: Option<PullRequest> = None,
    }
}

section! {
    /// The `[deliver.pull_request]` section.
    pub struct PullRequest {
        /// Opens it as a draft.
        pub draft: bool = false,
        /// Its title. `{{run}}` stands for the run's id.
        #[key(defaults_to("the summary's first sentence"))]
        pub title: Option<String> = None,
        /// The branch to propose the change to.
        #[key(defaults_to("the branch that the run started on, or else the project's default"))]
        pub base: Option<String> = None,
        /// Labels to give it.
        pub labels: Vec<String> = Vec::new(),
        /// The variable that holds the forge's token.
        #[key(defaults_to("the forge's usual one"))]
        pub token_env: Option<String> = None,
        /// The API of a forge that you host. GitLab's ends in `/api/v4`.
        #[key(defaults_to("from the remote's host"))]
        pub api_url: Option<String> = None,
    }
}

impl Deliver {
    /// The name of the branch that the run `run` is to make.
    pub fn branch_for(&self, run: &str) -> Option<String> {
        Some(Self::with_run(self.branch.as_ref()?, run))
    }

    /// `text` with the run's id in place of each `{{run}}`.
    pub fn with_run(text: &str, run: &str) -> String {
        text.replace("{{run}}", run)
    }
}

/// Refuses what `git branch` would. The error is a whole message.
pub fn check_branch_name(name: &str) -> Result<(), String> {
    let reference = format!("refs/heads/{name}");
    let is_reserved = name.starts_with('-') || matches!(name, "HEAD" | "@");
    if is_reserved || gix_validate::reference::name(reference.as_str().into()).is_err() {
        return Err(format!("{name:?} is not a branch's name; use one such as \"shotclock/fix\""));
    }
    Ok(())
}

/// When a run's change is applied to the user's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Apply {
    Success,
    Always,
    Never,
}

impl Setting for Apply {
    const SHAPE: Shape = Shape::Word;
}

display_as_serialized!(Apply);
