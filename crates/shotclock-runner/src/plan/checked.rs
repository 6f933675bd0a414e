//! A job that has passed every check which can be made before it starts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use shotclock_agents::SignIn;
use shotclock_core::job::{Draft, Job, JobError, Login};
use shotclock_credentials::Origin;
use shotclock_store::redact::Redactor;

use super::inputs::Inputs;
use super::login_tokens::RenewedTokens;
use super::network::Reach;
use super::report::ReportRules;
use super::review::ReviewPlan;
use super::{cloud, own_login, paths, secrets, sign_in};

/// A job, with all that it names on this machine.
#[derive(Debug)]
pub struct Plan {
    /// The job, with absolute paths and with the prompt's text in it.
    pub job: Job,
    pub warnings: Vec<String>,
    pub sign_in: Option<SignIn>,
    /// The keys that follow from `limits.total`, which a resume must work out anew.
    pub(crate) derived_keys: Vec<&'static str>,
    pub(crate) reach: Reach,
    /// The text of `agent.instructions`.
    pub(crate) instructions: Option<String>,
    pub(crate) job_file: Option<PathBuf>,
    /// The files that the prompt and a batch's rows were read from.
    pub(crate) sources: Vec<PathBuf>,
    pub(crate) report: Option<Arc<ReportRules>>,
    /// The files that the gateway's credentials come from.
    pub(crate) credential_files: Vec<PathBuf>,
    /// Where the credentials for `agent.provider` were found.
    pub(crate) credentials_origin: Option<Origin>,
    pub(crate) review: Option<Arc<ReviewPlan>>,
    /// The index of the `[[fallback]]` entry that stands in for `[agent]` here, if one does.
    pub(crate) entry: Option<usize>,
    /// The plans that may yet take this one's place, by their entries.
    pub(crate) fallbacks: BTreeMap<usize, Plan>,
    /// The job is that of another's reviewer, so its report is all that there is to judge.
    pub(crate) is_reviewer: bool,
    tokens: Mutex<RenewedTokens>,
}

impl Plan {
    pub fn new(draft: &Draft) -> Result<Self, JobError> {
        let Inputs { job, mut warnings, sources, instructions, report } = Inputs::read(draft)?;
        let cloud = cloud::resolve(draft, &job)?;
        let sign_in = match &cloud {
            Some(cloud) => Some(cloud.sign_in.clone()),
            None => sign_in::resolve(draft, &job)?,
        };
        warnings.extend(own_login::check(draft, &job, sign_in.as_ref())?);
        let mut reach = Reach::of(draft, &job, sign_in.as_ref())?;
        warnings.extend(reach.warning_of_caps(&job));
        warnings.extend(secrets::check(draft, &job)?);
        let mut redactor = secrets::redactor(&job, sign_in.as_ref());
        let mut credential_files = Vec::from_iter(own_login::held_file(sign_in.as_ref()).map(PathBuf::from));
        let mut credentials_origin = None;
        if let Some(cloud) = cloud {
            reach.agent.model = Some(cloud.route);
            redactor = redactor.with(&cloud.secrets);
            credential_files = cloud.files;
            credentials_origin = Some(cloud.origin);
        }
        let review = ReviewPlan::of(draft, &job, sign_in.as_ref())?.map(Arc::new);
        credential_files.extend(review.iter().flat_map(|review| review.credential_files.clone()));
        let mut plan = Self {
            job,
            warnings,
            sign_in,
            derived_keys: draft.derived_keys(),
            reach,
            instructions,
            job_file: draft.file().and_then(|path| paths::locate(path).ok()),
            sources,
            report,
            credential_files,
            credentials_origin,
            review,
            entry: None,
            fallbacks: BTreeMap::new(),
            is_reviewer: false,
            tokens: Mutex::new(RenewedTokens::new(redactor.into())),
        };
        plan.add_fallbacks(draft)?;
        Ok(plan)
    }

    /// Makes `redactor` the one that the run begins with.
    pub(super) fn start_redacting_with(&mut self, redactor: Arc<Redactor>) {
        self.tokens = Mutex::new(RenewedTokens::new(redactor));
    }

    /// A redactor for the secrets that there are now.
    pub fn redactor(&self) -> Arc<Redactor> {
        let mut tokens = self.tokens.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = self.login_file() {
            tokens.learn_from(file);
        }
        tokens.redactor()
    }

    pub(crate) fn login(&self) -> Option<Login> {
        self.sign_in.as_ref().map(SignIn::login)
    }

    fn login_file(&self) -> Option<&Path> {
        self.sign_in.as_ref()?.login_file.as_deref()
    }

    /// The host's login file, if the agent reads and renews that itself.
    pub(crate) fn shared_login(&self) -> Option<&Path> {
        own_login::shared_file(self.sign_in.as_ref())
    }
}
