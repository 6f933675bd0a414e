//! Google's Vertex AI: an access token from the application default credentials, renewed as it expires.

use std::collections::BTreeMap;
use std::sync::Arc;

use hyper::body::Bytes;
use hyper::header::AUTHORIZATION;
use hyper::{HeaderMap, Request};
use reqsign_core::{Context, ProvideCredential, SignRequest};
use reqsign_google::{
    Credential, EnvCredentialProvider, RequestSigner, ServiceAccountTokenCredentialProvider,
    VmMetadataCredentialProvider, WellKnownCredentialProvider,
};
use shotclock_gateway::{SignError, Signer, Signing};

use crate::cloud::{
    CloudError, Connection, Host, Origin, Place, Settings, Source, checked_region, path_below,
    remove_reserved_headers, sign_error,
};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const REGION: &str = "CLOUD_ML_REGION";
/// Each variable that begins so gives one model a region of its own.
const MODEL_REGION: &str = "VERTEX_REGION_CLAUDE_";
const PROJECT: &str = "ANTHROPIC_VERTEX_PROJECT_ID";
const METHODS: [&str; 2] = ["rawPredict", "streamRawPredict"];
/// The variables that say whose credentials are found.
const IDENTITY_VARIABLES: [&str; 2] = ["GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"];
const NO_CREDENTIALS: &str = "no Google credentials were found; run `gcloud auth application-default login`, or \
                              export GOOGLE_APPLICATION_CREDENTIALS";

/// Finds the project, the regions and the credentials. It blocks.
pub fn connect(settings: &Settings) -> Result<Connection, CloudError> {
    let project = settings.first_of(&[PROJECT, "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"]);
    let project = project.ok_or(CloudError::Unset { what: "project", variable: PROJECT })?;
    if !is_a_name(&project) {
        return Err(CloudError::Invalid { what: "project", value: project });
    }
    let mut variables = regions(settings)?;
    let region = variables.get(REGION).ok_or(CloudError::Unset { what: "region", variable: REGION })?;
    let api = Api {
        base_url: settings.base_url.clone().unwrap_or_else(|| endpoint(region)),
        is_googles: settings.base_url.is_none(),
        project: project.clone(),
        regions: variables.values().cloned().collect(),
    };
    variables.insert(PROJECT.into(), project);

    let host = Host::new(&settings.host);
    let context = host.context();
    let source = Source::find(&context, places(&context))?;
    let source = source.ok_or_else(|| CloudError::Credentials(NO_CREDENTIALS.into()))?;
    Ok(Connection {
        base_url: api.base_url.clone(),
        is_regions_own: api.is_googles,
        origin: Origin::new(source.place(), &context, &IDENTITY_VARIABLES, &[]),
        variables: variables.into_iter().collect(),
        files: host.files_read(),
        secrets: Vec::from_iter(source.latest().as_ref().and_then(access_token).map(String::from)),
        signer: Arc::new(Vertex { api, context, source }),
    })
}

/// The variables that name a region, and their values.
fn regions(settings: &Settings) -> Result<BTreeMap<String, String>, CloudError> {
    let mut regions = BTreeMap::new();
    for (name, value) in settings.host.iter().chain(&settings.job) {
        if (name == REGION || name.starts_with(MODEL_REGION)) && !value.is_empty() {
            regions.insert(name.clone(), checked_region(value.clone())?);
        }
    }
    Ok(regions)
}

fn endpoint(region: &str) -> String {
    match region {
        "global" => "https://aiplatform.googleapis.com/v1".into(),
        "us" | "eu" => format!("https://aiplatform.{region}.rep.googleapis.com/v1"),
        _ => format!("https://{region}-aiplatform.googleapis.com/v1"),
    }
}

/// The library's own chain passes over a place that fails, and would go on as somebody else.
fn places(context: &Context) -> Vec<Place<Credential>> {
    let mut places = vec![
        Place::named(
            "GOOGLE_APPLICATION_CREDENTIALS",
            Tokens(EnvCredentialProvider::new().with_scope(SCOPE)),
        ),
        Place::named(
            "`gcloud auth application-default login`",
            Tokens(WellKnownCredentialProvider::new().with_scope(SCOPE)),
        ),
    ];
    // Google's libraries for Node and for Python each have a switch of their own.
    let is_set_to = |name, value| context.env_var(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
    if !is_set_to("METADATA_SERVER_DETECTION", "none") && !is_set_to("NO_GCE_CHECK", "true") {
        places.push(Place::metadata_server(VmMetadataCredentialProvider::new().with_scope(SCOPE)));
    }
    places
}

/// A provider that gives a token also where the one within gives a service account's key.
#[derive(Debug)]
struct Tokens<P>(P);

impl<P: ProvideCredential<Credential = Credential>> ProvideCredential for Tokens<P> {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> reqsign_core::Result<Option<Credential>> {
        let credential = self.0.provide_credential(context).await?;
        let Some(account) = credential.as_ref().and_then(Credential::service_account) else {
            return Ok(credential);
        };
        let mut exchange = ServiceAccountTokenCredentialProvider::new(account.clone()).with_scope(SCOPE);
        if let Some(url) = account.token_uri() {
            exchange = exchange.with_token_uri(url)?;
        }
        exchange.provide_credential(context).await
    }
}

fn access_token(credential: &Credential) -> Option<&str> {
    Some(credential.token()?.access_token())
}

/// What the token may be used for.
#[derive(Debug)]
struct Api {
    base_url: String,
    /// Google serves each region from a host of its own.
    is_googles: bool,
    project: String,
    regions: Vec<String>,
}

impl Api {
    /// Where a request for `path` goes, if it calls one of Anthropic's models in the job's project and regions.
    fn url_for(&self, path: &str) -> Option<String> {
        let segments: Vec<&str> = path.split('/').collect();
        let ["", "projects", project, "locations", region, "publishers", "anthropic", "models", call] =
            segments[..]
        else {
            return None;
        };
        let (model, method) = call.split_once(':')?;
        let is_allowed = project == self.project
            && self.regions.iter().any(|allowed| allowed == region)
            && is_a_name(model)
            && METHODS.contains(&method);
        let base_url = if self.is_googles { &endpoint(region) } else { &self.base_url };
        is_allowed.then(|| format!("{}{path}", base_url.trim().trim_end_matches('/')))
    }
}

/// Whether `text` can name a project or a model, and so means nothing else in a path.
fn is_a_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:@".contains(&byte))
}

struct Vertex {
    api: Api,
    context: Context,
    source: Arc<Source<Credential>>,
}

impl std::fmt::Debug for Vertex {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Vertex").field("api", &self.api).finish_non_exhaustive()
    }
}

impl Signer for Vertex {
    fn sign<'a>(&'a self, request: &'a mut Request<Bytes>) -> Signing<'a> {
        Box::pin(async move {
            let url = self.api.url_for(path_below(&self.api.base_url, request)?);
            *request.uri_mut() = url.and_then(|url| url.parse().ok()).ok_or(SignError::NotForModel)?;
            remove_reserved_headers(request.headers_mut());
            let credential = self.source.current().await?;
            self.authorize(request, &credential).await.map_err(|error| sign_error("Google", &error))
        })
    }

    fn renew(&self, rejected: &HeaderMap) -> bool {
        let header = rejected.get(AUTHORIZATION).and_then(|value| value.to_str().ok()).unwrap_or_default();
        self.source.forget(|latest| access_token(latest).is_some_and(|token| header.ends_with(token)));
        true
    }
}

impl Vertex {
    /// Adds the token, and the project that a user's login charges its quota to.
    async fn authorize(
        &self,
        request: &mut Request<Bytes>,
        credential: &Credential,
    ) -> reqsign_core::Result<()> {
        let (mut head, ()) = Request::post(request.uri()).body(())?.into_parts();
        RequestSigner::new("aiplatform")
            .sign_request(&self.context, &mut head, Some(credential), None)
            .await?;
        request.headers_mut().extend(head.headers);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_goes_to_its_regions_host_and_nothing_else_goes_anywhere() {
        let regions = ["global", "us-east5", "eu"].map(String::from).to_vec();
        let api = Api { base_url: endpoint("global"), is_googles: true, project: "ours".into(), regions };
        let path =
            |project, region, rest| format!("/projects/{project}/locations/{region}/publishers/{rest}");
        let call = "anthropic/models/claude-haiku-4-5@20251001:streamRawPredict";
        for (region, host) in [
            ("global", "aiplatform.googleapis.com"),
            ("us-east5", "us-east5-aiplatform.googleapis.com"),
            ("eu", "aiplatform.eu.rep.googleapis.com"),
        ] {
            let path = path("ours", region, call);
            assert_eq!(api.url_for(&path), Some(format!("https://{host}/v1{path}")));
        }
        assert!(api.url_for(&path("ours", "eu", "anthropic/models/count-tokens:rawPredict")).is_some());
        for path in [
            path("theirs", "global", call),
            path("ours", "asia-east1", call),
            path("ours", "global", "google/models/gemini-2.5-pro:rawPredict"),
            path("ours", "global", "anthropic/models/claude-opus-5:deploy"),
            path("ours", "global", "anthropic/models/a%2Fb:rawPredict"),
            "/projects/ours/locations/global/customJobs".into(),
        ] {
            assert_eq!(api.url_for(&path), None, "{path}");
        }
    }
}
