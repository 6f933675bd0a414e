//! Amazon Bedrock: a signature for each request, or one of Bedrock's own API keys.

use std::fmt;
use std::sync::Arc;

use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Request, StatusCode};
use percent_encoding::percent_decode_str;
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    ECSCredentialProvider, IMDSv2CredentialProvider, PayloadHash, PercentEncodingMode,
    ProcessCredentialProvider, Profile, RequestSigner, SharedConfig,
};
use reqsign_core::{Context, SignRequest, hash};
use shotclock_gateway::{SignError, Signer, Signing};

use crate::cloud::{
    CloudError, Connection, Host, Origin, Place, Settings, Source, checked_region, finish, path_below,
    remove_reserved_headers, sign_error,
};

const OPERATIONS: [&str; 3] = ["invoke", "invoke-with-response-stream", "count-tokens"];
/// The answers of other vendors' models could not be counted. The ARNs of the last two kinds hide their model.
const MODEL_MARKERS: [&str; 3] = ["claude", ":application-inference-profile/", ":provisioned-model/"];
const API_KEY: &str = "AWS_BEARER_TOKEN_BEDROCK";
/// The variables that say whose credentials are found.
const IDENTITY_VARIABLES: [&str; 4] =
    ["AWS_PROFILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_ROLE_ARN"];
const NO_CREDENTIALS: &str = "no AWS credentials were found; export AWS_PROFILE, AWS_BEARER_TOKEN_BEDROCK, or \
                              AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";

/// Finds the region and the credentials. It blocks.
pub fn connect(settings: &Settings) -> Result<Connection, CloudError> {
    let profile = finish(SharedConfig::new().load(&Host::new(&settings.host).context()))
        .map_err(|error| CloudError::Credentials(format!("AWS's configuration cannot be read: {error}")))?;
    let region =
        settings.first_of(&["AWS_REGION", "AWS_DEFAULT_REGION"]).or(profile.region().map(String::from));
    let region = checked_region(region.ok_or(CloudError::Unset { what: "region", variable: "AWS_REGION" })?)?;
    // A role is assumed in a region too.
    let mut variables = settings.host.clone();
    if profile.region().is_none() {
        variables.insert("AWS_REGION".into(), region.clone());
    }
    let host = Host::new(&variables);
    let context = host.context();
    let base_url = settings.base_url.clone().unwrap_or_else(|| endpoint(&context, &region));

    let mut secrets = Vec::new();
    let (method, origin) = match settings.api_key.clone().or_else(|| context.env_var(API_KEY)) {
        Some(key) => {
            let header = HeaderValue::try_from(format!("Bearer {}", key.trim())).map_err(|_| {
                CloudError::Credentials("the API key has a character that HTTP does not allow".into())
            })?;
            secrets.push(key);
            let variable = if settings.api_key.is_some() { &[][..] } else { &[API_KEY] };
            (Method::ApiKey(header), Origin::new("an API key", &context, &[], variable))
        }
        None => {
            let source = Source::find(&context, places(&context, &profile))?;
            let source = source.ok_or_else(|| no_credentials(&context))?;
            if let Some(credential) = source.latest() {
                secrets.push(credential.secret_access_key);
                secrets.extend(credential.session_token);
            }
            // Every service but S3 encodes the path once more, which shows in the ARN of a model.
            let signer = RequestSigner::new("bedrock", &region)
                .with_percent_encoding_mode(PercentEncodingMode::Double);
            let origin = Origin::new(source.place(), &context, &IDENTITY_VARIABLES, &["AWS_ACCESS_KEY_ID"]);
            (Method::Signature(Signature { context, source, signer }), origin)
        }
    };
    Ok(Connection {
        signer: Arc::new(Bedrock { base_url: base_url.clone(), model: settings.model.clone(), method }),
        is_regions_own: base_url == regions_own_endpoint(&region),
        base_url,
        origin,
        variables: vec![("AWS_REGION".into(), region)],
        files: host.files_read(),
        secrets,
    })
}

fn endpoint(context: &Context, region: &str) -> String {
    let is_fips =
        context.env_var("AWS_USE_FIPS_ENDPOINT").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    match context.env_var("AWS_ENDPOINT_URL_BEDROCK_RUNTIME") {
        Some(url) => url,
        None if is_fips => format!("https://bedrock-runtime-fips.{region}.amazonaws.com"),
        None => regions_own_endpoint(region),
    }
}

fn regions_own_endpoint(region: &str) -> String {
    format!("https://bedrock-runtime.{region}.amazonaws.com")
}

/// The library's own chain passes over a place that fails, and would go on as somebody else.
fn places(context: &Context, profile: &Profile) -> Vec<Place<Credential>> {
    let name = format!("the AWS profile `{}`", profile.name());
    let mut first = DefaultCredentialProvider::builder();
    // A role may be assumed with the credentials of any other place.
    if profile.get("role_arn").is_none() {
        first = first.no_web_identity().no_process().no_ecs().no_imds();
    }
    let mut places =
        vec![Place::named(&name, first.build()), Place::named(&name, ProcessCredentialProvider::new())];
    // A profile may hold only a region. One without even that is misspelt, and the machine's role is no substitute.
    if context.env_var("AWS_PROFILE").is_none() || profile.get("region").is_some() {
        places.push(Place::named("the web identity", AssumeRoleWithWebIdentityCredentialProvider::new()));
        places.push(Place::named("the container", ECSCredentialProvider::new()));
        places.push(Place::metadata_server(IMDSv2CredentialProvider::new()));
    }
    places
}

fn no_credentials(context: &Context) -> CloudError {
    CloudError::Credentials(match context.env_var("AWS_PROFILE") {
        Some(profile) => format!("the AWS profile `{profile}` has no credentials; check AWS_PROFILE"),
        None => NO_CREDENTIALS.into(),
    })
}

struct Bedrock {
    base_url: String,
    /// The job's model, which a proxy may know by any name.
    model: Option<String>,
    method: Method,
}

enum Method {
    ApiKey(HeaderValue),
    Signature(Signature),
}

struct Signature {
    context: Context,
    source: Arc<Source<Credential>>,
    signer: RequestSigner,
}

impl fmt::Debug for Bedrock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bedrock").finish_non_exhaustive()
    }
}

impl Signer for Bedrock {
    fn sign<'a>(&'a self, request: &'a mut Request<Bytes>) -> Signing<'a> {
        Box::pin(async move {
            if !calls_a_model(path_below(&self.base_url, request)?, self.model.as_deref()) {
                return Err(SignError::NotForModel);
            }
            remove_reserved_headers(request.headers_mut());
            match &self.method {
                Method::ApiKey(header) => {
                    request.headers_mut().insert(AUTHORIZATION, header.clone());
                    Ok(())
                }
                Method::Signature(signature) => {
                    let credential = signature.source.current().await?;
                    signature.add(request, &credential).await.map_err(|error| sign_error("AWS", &error))
                }
            }
        })
    }

    fn is_rejection(&self, status: StatusCode) -> bool {
        status == StatusCode::FORBIDDEN
    }

    /// Temporary credentials in a file state no expiry, and another program may have replaced them.
    fn renew(&self, rejected: &HeaderMap) -> bool {
        let Method::Signature(signature) = &self.method else { return false };
        let header = rejected.get(AUTHORIZATION).and_then(|value| value.to_str().ok()).unwrap_or_default();
        signature.source.forget(|latest| header.contains(&latest.access_key_id));
        true
    }
}

impl Signature {
    async fn add(&self, request: &mut Request<Bytes>, credential: &Credential) -> reqsign_core::Result<()> {
        let (mut head, ()) = Request::post(request.uri()).body(())?.into_parts();
        // A proxy on the way may change any other header.
        for (name, value) in request.headers() {
            if name == CONTENT_TYPE || name.as_str().starts_with("x-amzn-bedrock-") {
                head.headers.append(name, value.clone());
            }
        }
        let body_hash = hash::hex_sha256(self.context.crypto_provider()?, request.body())?;
        head.extensions.insert(PayloadHash::new(body_hash)?);
        self.signer.sign_request(&self.context, &mut head, Some(credential), None).await?;
        request.headers_mut().extend(head.headers);
        Ok(())
    }
}

fn calls_a_model(path: &str, jobs_model: Option<&str>) -> bool {
    let Some((model, operation)) = path.strip_prefix("/model/").and_then(|rest| rest.rsplit_once('/')) else {
        return false;
    };
    let is_one_segment = !model.contains(['/', '\\', ';']);
    let model = percent_decode_str(model).decode_utf8_lossy();
    let is_claude = jobs_model == Some(&model) || MODEL_MARKERS.iter().any(|marker| model.contains(marker));
    is_one_segment && is_claude && OPERATIONS.contains(&operation)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_claude_is_invoked_and_counted_for() {
        for path in [
            "/model/eu.anthropic.claude-haiku-4-5-20251001-v1:0/invoke",
            "/model/anthropic.claude-opus-5/count-tokens",
            "/model/arn:aws:bedrock:us-east-1:1:application-inference-profile%2Fabc/invoke-with-response-stream",
            "/model/house%20model/invoke",
        ] {
            assert!(calls_a_model(path, Some("house model")), "{path}");
        }
        for path in [
            "/model/amazon.nova-pro-v1:0/invoke",
            "/model/anthropic.claude-opus-5/converse",
            "/model/claude/x/invoke",
            "/model//invoke",
            "/async-invoke",
            "/guardrail/claude/version/1/apply",
        ] {
            assert!(!calls_a_model(path, None), "{path}");
        }
    }
}
