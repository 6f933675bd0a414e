//! The four calls that the executor makes to Kubernetes.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use serde_json::Value;
use shotclock_client::http::{self, Client, escaped};

use super::error::SetupError;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// The longest that the API server may say nothing.
const READ_TIMEOUT: Duration = Duration::from_secs(15);

/// A client for one namespace of a cluster.
pub(super) struct Cluster {
    client: Client,
    /// Read for each call, since the kubelet replaces it.
    token_file: Option<PathBuf>,
    namespace: String,
}

impl Cluster {
    /// Without `api`, it uses the service account of the pod that the server runs in.
    pub fn new(api: Option<&str>, namespace: Option<&str>) -> Result<Self, SetupError> {
        let account = Path::new(SERVICE_ACCOUNT);
        let client = match api {
            Some(url) => Client::new(url, READ_TIMEOUT, None)?,
            None => Client::new(&in_cluster_url()?, READ_TIMEOUT, Some(&account.join("ca.crt")))?,
        };
        let token_file = api.is_none().then(|| account.join("token"));
        let namespace = match namespace {
            Some(namespace) => namespace.to_owned(),
            None => fs::read_to_string(account.join("namespace")).unwrap_or("default".into()),
        };
        Ok(Self { client, token_file, namespace: escaped(namespace.trim()) })
    }

    pub fn jobs(&self, selector: &str) -> http::Result<Vec<Value>> {
        self.list(&self.jobs_path(), selector)
    }

    pub fn pods(&self, selector: &str) -> http::Result<Vec<Value>> {
        self.list(&format!("/api/v1/namespaces/{}/pods", self.namespace), selector)
    }

    pub fn create_job(&self, job: &Value) -> http::Result<()> {
        self.client()?.post::<Value>(&self.jobs_path(), job).map(drop)
    }

    /// Deletes a Job with its pod. One that is gone already is no failure.
    pub fn delete_job(&self, name: &str) -> http::Result<()> {
        let path = format!("{}/{name}?propagationPolicy=Background", self.jobs_path());
        match self.client()?.call("DELETE", &path, "", ()) {
            Err(error) if error.status() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    fn list(&self, path: &str, selector: &str) -> http::Result<Vec<Value>> {
        let mut list: Value = self.client()?.get(&format!("{path}?labelSelector={}", escaped(selector)))?;
        Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
    }

    fn jobs_path(&self) -> String {
        format!("/apis/batch/v1/namespaces/{}/jobs", self.namespace)
    }

    fn client(&self) -> http::Result<Client> {
        let Some(file) = &self.token_file else {
            return Ok(self.client.clone());
        };
        let token = fs::read_to_string(file)
            .map_err(|error| self.client.unreachable(format!("{}: {error}", file.display())))?;
        self.client.clone().bearer_token(&token).map_err(|error| self.client.unreachable(error))
    }
}

fn in_cluster_url() -> Result<String, SetupError> {
    let host = env::var("KUBERNETES_SERVICE_HOST").map_err(|_| SetupError::NotInCluster)?;
    let port = env::var("KUBERNETES_SERVICE_PORT").map_err(|_| SetupError::NotInCluster)?;
    let is_ipv6 = host.contains(':');
    Ok(if is_ipv6 { format!("https://[{host}]:{port}") } else { format!("https://{host}:{port}") })
}
