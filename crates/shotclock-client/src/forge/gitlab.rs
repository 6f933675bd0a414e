//! GitLab's REST API.

use serde_json::{Value, json};

use super::api::{Api, encoded};
use super::{ForgeError, Open, PullRequest, Routes};

pub(super) struct GitLab {
    api: Api,
    /// The project's path in the API.
    path: String,
}

impl GitLab {
    pub fn new(api: Api, project: &str) -> Self {
        Self { api, path: format!("/projects/{}", encoded(project)) }
    }

    fn read(&self, request: &Value) -> Result<Open, ForgeError> {
        let (Some(number), Some(url)) = (request["iid"].as_u64(), request["web_url"].as_str()) else {
            return Err(self.api.not_a_forge());
        };
        Ok(Open { number, url: url.into(), text: request["description"].as_str().unwrap_or_default().into() })
    }

    fn update(&self, number: u64, fields: &Value) -> Result<(), ForgeError> {
        self.api.send("PUT", &format!("{}/merge_requests/{number}", self.path), fields).map(drop)
    }
}

impl Routes for GitLab {
    fn check(&self) -> Result<String, ForgeError> {
        let project = self.api.get(&self.path)?;
        project["default_branch"].as_str().map(String::from).ok_or_else(|| self.api.not_a_forge())
    }

    fn find(&self, branch: &str) -> Result<Option<Open>, ForgeError> {
        let path = format!("{}/merge_requests?state=opened&source_branch={}", self.path, encoded(branch));
        // The list also has the requests from forks whose branch has this name.
        let is_ours = |request: &Value| {
            request["source_branch"] == branch && request["source_project_id"] == request["target_project_id"]
        };
        self.api.search(&path, is_ours)?.map(|request| self.read(&request)).transpose()
    }

    fn create(&self, wanted: &PullRequest, text: &str) -> Result<Open, ForgeError> {
        let PullRequest { branch, base, title, is_draft, .. } = wanted;
        // GitLab knows a draft by its title alone.
        let title = if *is_draft { format!("Draft: {title}") } else { title.clone() };
        let body =
            json!({ "source_branch": branch, "target_branch": base, "title": title, "description": text });
        self.read(&self.api.send("POST", &format!("{}/merge_requests", self.path), &body)?)
    }

    fn set_text(&self, number: u64, text: &str) -> Result<(), ForgeError> {
        self.update(number, &json!({ "description": text }))
    }

    fn add_labels(&self, number: u64, labels: &[String]) -> Result<(), ForgeError> {
        self.update(number, &json!({ "add_labels": labels.join(",") }))
    }
}
