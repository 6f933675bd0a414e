//! The forges' routes for pull requests, with their paging, their limits and the shapes of their errors.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{Fault, Flavor, Forge, PROJECT, PullRequest, TOKEN};

const MAX_TITLE_CHARS: usize = 255;
/// GitHub's. GitLab takes 1,048,576.
const MAX_TEXT_CHARS: usize = 65_536;

type Parameters = BTreeMap<String, String>;

pub(super) async fn answer(
    State(forge): State<Forge>,
    Query(query): Query<Parameters>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    if headers.get("authorization").is_none_or(|value| *value != format!("Bearer {TOKEN}")) {
        return error(401, "Bad credentials");
    }
    let fault = forge.take_fault(method != Method::GET);
    match fault {
        Some(Fault::Down) => {
            return (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "0")], "<html>").into_response();
        }
        Some(Fault::RateLimit { seconds }) => return forge.rate_limit(seconds),
        Some(Fault::Forbidden) => return error(403, "Resource not accessible by integration"),
        Some(Fault::Hang) => return std::future::pending().await,
        Some(Fault::LostAnswer) | None => {}
    }
    let response =
        forge.route(method.as_str(), uri.path(), &query, &serde_json::from_slice(&body).unwrap_or_default());
    if fault.is_some() { StatusCode::BAD_GATEWAY.into_response() } else { response }
}

fn error(status: u16, message: impl Into<Value>) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({ "message": message.into() }))).into_response()
}

impl Forge {
    fn take_fault(&self, is_a_write: bool) -> Option<Fault> {
        let faults = &mut self.state().faults;
        let is_due = is_a_write || !matches!(faults.first()?, Fault::Forbidden | Fault::LostAnswer);
        (is_due && !faults.is_empty()).then(|| faults.remove(0))
    }

    fn rate_limit(&self, seconds: u64) -> Response {
        if self.flavor == Flavor::GitLab {
            return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())], "Retry later")
                .into_response();
        }
        let reset = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + seconds;
        let headers = [("x-ratelimit-remaining", "0".into()), ("x-ratelimit-reset", reset.to_string())];
        (headers, error(403, "API rate limit exceeded")).into_response()
    }

    fn route(&self, method: &str, path: &str, query: &Parameters, body: &Value) -> Response {
        let (project, list, update) = match self.flavor {
            Flavor::GitHub => (format!("/api/v3/repos/{PROJECT}"), "pulls", "PATCH"),
            Flavor::GitLab => {
                (format!("/api/v4/projects/{}", PROJECT.replace('/', "%2F")), "merge_requests", "PUT")
            }
        };
        let Some(rest) = path.strip_prefix(&project) else { return error(404, "Not Found") };
        match (method, &rest.split('/').skip(1).collect::<Vec<_>>()[..]) {
            ("GET", []) => Json(json!({ "id": 1, "default_branch": "main" })).into_response(),
            ("GET", [name]) if *name == list => self.list(query),
            ("POST", [name]) if *name == list => self.create(body),
            (_, [name, number]) if *name == list && method == update => self.update(number, body),
            ("POST", ["issues", number, "labels"]) if self.flavor == Flavor::GitHub => {
                self.update(number, body)
            }
            _ => error(404, "Not Found"),
        }
    }

    /// The newest first. Requests from forks are among them, as on GitHub for a fork with the same owner.
    fn list(&self, query: &Parameters) -> Response {
        let branch = query
            .get("source_branch")
            .map(String::as_str)
            .or_else(|| query.get("head")?.strip_prefix("team:"));
        let number = |name: &str, default| query.get(name).map_or(default, |text| text.parse().unwrap());
        let (page, size): (usize, usize) = (number("page", 1), number("per_page", 20).min(100));
        let state = self.state();
        let all = state.pull_requests.iter().enumerate().rev();
        let open =
            all.filter(|(_, pull)| !pull.is_closed && branch.is_none_or(|branch| pull.branch == branch));
        let items =
            open.skip((page - 1) * size).take(size).map(|(index, pull)| self.describe(index + 1, pull));
        Json(Value::from_iter(items)).into_response()
    }

    fn create(&self, body: &Value) -> Response {
        let names = match self.flavor {
            Flavor::GitHub => ["head", "base", "title", "body"],
            Flavor::GitLab => ["source_branch", "target_branch", "title", "description"],
        };
        let [branch, base, title, text] =
            names.map(|name| body[name].as_str().unwrap_or_default().to_owned());
        let is_valid = [
            self.has_branch(&branch),
            self.has_branch(&base),
            (1..=MAX_TITLE_CHARS).contains(&title.chars().count()),
            text.chars().count() <= MAX_TEXT_CHARS,
        ];
        if let Some((field, _)) = names.into_iter().zip(is_valid).find(|(_, is_valid)| !is_valid) {
            return self.invalid(400, &format!("{field} is invalid"));
        }
        let pull_requests = &mut self.state().pull_requests;
        if pull_requests.iter().any(|pull| pull.branch == branch && !pull.is_closed && !pull.is_from_a_fork) {
            return self.invalid(409, "A pull request already exists for this branch");
        }
        let is_draft =
            if self.flavor == Flavor::GitHub { body["draft"] == true } else { title.starts_with("Draft: ") };
        let pull = PullRequest { branch, base, title, text, is_draft, ..PullRequest::default() };
        let answer = self.describe(pull_requests.len() + 1, &pull);
        pull_requests.push(pull);
        (StatusCode::CREATED, Json(answer)).into_response()
    }

    fn update(&self, number: &str, body: &Value) -> Response {
        let number: usize = number.parse().unwrap();
        let pull = &mut self.state().pull_requests[number - 1];
        if let Some(text) = body["body"].as_str().or(body["description"].as_str()) {
            pull.text = text.into();
        }
        let listed = body["labels"].as_array().into_iter().flatten().filter_map(Value::as_str);
        for label in
            listed.chain(body["add_labels"].as_str().into_iter().flat_map(|labels| labels.split(',')))
        {
            if !pull.labels.iter().any(|has| has == label) {
                pull.labels.push(label.into());
            }
        }
        Json(self.describe(number, pull)).into_response()
    }

    /// GitHub answers each mistake with a 422, and GitLab with `status`.
    fn invalid(&self, status: u16, problem: &str) -> Response {
        if self.flavor == Flavor::GitLab {
            return error(status, json!([problem]));
        }
        let body =
            json!({ "message": "Validation Failed", "errors": [{ "code": "custom", "message": problem }] });
        (StatusCode::UNPROCESSABLE_ENTITY, Json(body)).into_response()
    }

    fn describe(&self, number: usize, pull: &PullRequest) -> Value {
        let source = if pull.is_from_a_fork { 2 } else { 1 };
        let site = format!("http://127.0.0.1:{}/{PROJECT}", self.port);
        match self.flavor {
            Flavor::GitHub => json!({
                "number": number, "html_url": format!("{site}/pull/{number}"), "body": pull.text,
                "head": { "ref": pull.branch, "repo": { "id": source } }, "base": { "ref": pull.base, "repo": { "id": 1 } },
            }),
            Flavor::GitLab => json!({
                "id": 1000 + number, "iid": number, "web_url": format!("{site}/-/merge_requests/{number}"),
                "description": pull.text, "source_branch": pull.branch, "source_project_id": source, "target_project_id": 1,
            }),
        }
    }
}
