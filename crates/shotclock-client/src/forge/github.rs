//! GitHub's REST API.

use serde_json::{Value, json};

use super::api::{Api, encoded};
use super::{ForgeError, Open, PullRequest, Routes};

pub(super) struct GitHub {
    api: Api,
    owner: String,
    /// The repository's path in the API.
    path: String,
}

impl GitHub {
    pub fn new(api: Api, project: &str) -> Self {
        let owner = project.split('/').next().unwrap_or_default().into();
        Self { api, owner, path: format!("/repos/{project}") }
    }

    fn read(&self, pull: &Value) -> Result<Open, ForgeError> {
        let (Some(number), Some(url)) = (pull["number"].as_u64(), pull["html_url"].as_str()) else {
            return Err(self.api.not_a_forge());
        };
        Ok(Open { number, url: url.into(), text: pull["body"].as_str().unwrap_or_default().into() })
    }
}

impl Routes for GitHub {
    fn check(&self) -> Result<String, ForgeError> {
        let repository = self.api.get(&self.path)?;
        repository["default_branch"].as_str().map(String::from).ok_or_else(|| self.api.not_a_forge())
    }

    fn find(&self, branch: &str) -> Result<Option<Open>, ForgeError> {
        let head = encoded(&format!("{}:{branch}", self.owner));
        // GitHub lists every pull request for a filter that it does not understand, and a fork may have a branch of this name.
        let is_ours = |pull: &Value| {
            pull["head"]["ref"] == branch && pull["head"]["repo"]["id"] == pull["base"]["repo"]["id"]
        };
        let found = self.api.search(&format!("{}/pulls?state=open&head={head}", self.path), is_ours)?;
        found.map(|pull| self.read(&pull)).transpose()
    }

    fn create(&self, wanted: &PullRequest, text: &str) -> Result<Open, ForgeError> {
        let PullRequest { branch, base, title, is_draft, .. } = wanted;
        let body = json!({ "head": branch, "base": base, "title": title, "body": text, "draft": is_draft });
        self.read(&self.api.send("POST", &format!("{}/pulls", self.path), &body)?)
    }

    fn set_text(&self, number: u64, text: &str) -> Result<(), ForgeError> {
        self.api.send("PATCH", &format!("{}/pulls/{number}", self.path), &json!({ "body": text })).map(drop)
    }

    fn add_labels(&self, number: u64, labels: &[String]) -> Result<(), ForgeError> {
        self.api
            .send("POST", &format!("{}/issues/{number}/labels", self.path), &json!({ "labels": labels }))
            .map(drop)
    }
}
