//! The four calls that the executor makes to Kubernetes.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use shotclock_client::http::{self, Client, escaped};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const SILENCE: Duration = Duration::from_secs(15);

pub(super) struct Cluster {
    client: Client,
    /// Read for each call, since the kubelet replaces it.
    token_file: Option<PathBuf>,
    namespace: String,
}

impl Cluster {
    /// `api` is an address that asks for no credentials, as `kubectl proxy` gives.
    pub fn new(api: Option<&str>, namespace: Option<String>) -> Result<Self, String> {
        let account = Path::new(SERVICE_ACCOUNT);
        let (client, token_file) =
            match (api, std::env::var("KUBERNETES_SERVICE_HOST"), std::env::var("KUBERNETES_SERVICE_PORT")) {
                (Some(url), ..) => (Client::new(url, SILENCE, None)?, None),
                (None, Ok(host), Ok(port)) => {
                    let host = if host.contains(':') { format!("[{host}]") } else { host };
                    (
                        Client::new(
                            &format!("https://{host}:{port}"),
                            SILENCE,
                            Some(&account.join("ca.crt")),
                        )?,
                        Some(account.join("token")),
                    )
                }
                _ => {
                    return Err(
                        "this is not a pod; run `kubectl proxy` and pass its address as --kube-api".into()
                    );
                }
            };
        let namespace =
            namespace.or(fs::read_to_string(account.join("namespace")).ok()).unwrap_or("default".into());
        Ok(Self { client, token_file, namespace: escaped(namespace.trim()) })
    }

    fn client(&self) -> http::Result<Client> {
        let Some(file) = &self.token_file else { return Ok(self.client.clone()) };
        let token = fs::read_to_string(file).map_err(|error| format!("{}: {error}", file.display()));
        token
            .and_then(|token| self.client.clone().with_token(&token))
            .map_err(|problem| self.client.unreachable(problem))
    }

    fn jobs_path(&self) -> String {
        format!("/apis/batch/v1/namespaces/{}/jobs", self.namespace)
    }

    fn list(&self, path: &str, selector: &str) -> http::Result<Vec<Value>> {
        let mut list: Value = self.client()?.get(&format!("{path}?labelSelector={}", escaped(selector)))?;
        Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
    }

    pub fn jobs(&self, selector: &str) -> http::Result<Vec<Value>> {
        self.list(&self.jobs_path(), selector)
    }

    pub fn pods(&self, selector: &str) -> http::Result<Vec<Value>> {
        self.list(&format!("/api/v1/namespaces/{}/pods", self.namespace), selector)
    }

    /// A Job that is there already is no failure.
    pub fn create(&self, job: &Value) -> http::Result<()> {
        match self.client()?.post::<Value>(&self.jobs_path(), job) {
            Err(error) if error.status() != Some(409) => Err(error),
            _ => Ok(()),
        }
    }

    /// With its pod.
    pub fn delete(&self, name: &str) -> http::Result<()> {
        match self.client()?.call(
            "DELETE",
            &format!("{}/{name}?propagationPolicy=Background", self.jobs_path()),
            "",
            (),
        ) {
            Err(error) if error.status() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }
}
