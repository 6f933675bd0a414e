//! Running a hook on the host.

use std::io;

use shotclock_client::approval_link::ApprovalSigner;
use shotclock_core::hooks::Hook;
use shotclock_core::journal::Event;
use shotclock_core::outcome::Ending;
use shotclock_core::time::exact;
use shotclock_core::views::record::Record;
use shotclock_sandbox::Program;
use shotclock_store::redact::MASK;
use shotclock_workspace::Env;

use crate::cancel::Cancels;
use crate::environment::{Announcement, Environment, ScriptHost, ScriptView};
use crate::process::{Captured, HelperExit, Process, Stderr, run_to_end};

/// One call of a hook.
pub(crate) struct HookCall<'a> {
    pub hook: Hook,
    /// The hook gets this on its stdin.
    pub record: &'a Record,
    pub announced: Announcement,
    pub view: &'a ScriptView,
    /// The request that `on_approval` announces.
    pub approval: Option<PendingApproval<'a>>,
}

pub(crate) struct PendingApproval<'a> {
    pub id: &'a str,
    /// Makes the link that decides the request, if a server would take one.
    pub signer: Option<ApprovalSigner>,
}

/// What a hook did.
pub(crate) struct HookResult {
    pub event: Event,
    /// The ending that it calls for, unless the run carries on.
    pub ending: Option<Ending>,
}

impl HookCall<'_> {
    /// `None` if the job has no such hook.
    pub async fn run(&self, environment: &Environment, cancels: &Cancels) -> Option<HookResult> {
        self.run_with(&environment.script_host(), |hook| environment.spawn_hook(hook), cancels).await
    }

    /// The same for a run that has no runner.
    pub async fn run_on(&self, host: &ScriptHost<'_>, cancels: &Cancels) -> Option<HookResult> {
        self.run_with(host, |hook| Process::spawn(hook, Stderr::Merged, None, None), cancels).await
    }

    async fn run_with(
        &self,
        host: &ScriptHost<'_>,
        spawn: impl FnOnce(&Program) -> io::Result<Process>,
        cancels: &Cancels,
    ) -> Option<HookResult> {
        let hook = self.hook;
        let hooks = &host.job.hooks;
        let program = hooks.program(hook)?;
        tracing::info!("running hooks.{hook}");
        let spawned =
            spawn(&host.program(program, host.folder.dir.clone(), self.announced, self.view, self.env()));

        // `on_end` runs for a cancelled run too, so only a further cancel stops it.
        let cancels_seen = if hook == Hook::OnEnd { cancels.count() } else { 0 };
        let stdin = serde_json::to_string(self.record).unwrap_or_default() + "\n";
        let mut printed = Captured::default();
        let sink = |_, bytes: &[u8]| printed.push(bytes);
        let finished =
            run_to_end(spawned, stdin.into(), hooks.timeout.0, cancels.beyond(cancels_seen), sink).await;

        let mut exit = None;
        let mut ending = match finished {
            HelperExit::Exited(status) => {
                exit = Some(status);
                hook.ending_after(status, &printed.last_words())
            }
            HelperExit::Interrupted => cancels.ending(),
            HelperExit::TimedOut => Some(
                hook.failure(&format!("did not finish within {} (hooks.timeout)", exact(hooks.timeout.0))),
            ),
            HelperExit::NotStarted(error) => Some(hook.failure(&format!("could not start: {error}"))),
        };
        if let Some(ending) = &mut ending {
            ending.message = self.without_link(&ending.message);
        }
        Some(HookResult {
            event: Event::Hook { hook, exit, output: self.without_link(&printed.text()) },
            ending,
        })
    }

    fn env(&self) -> Env {
        let mut env = Env::new();
        if let Some(PendingApproval { id, signer }) = &self.approval {
            env.push(("SHOTCLOCK_APPROVAL".into(), id.into()));
            if let Some(signer) = signer {
                env.push(("SHOTCLOCK_APPROVAL_URL".into(), signer.url(&self.record.run, id).into()));
            }
        }
        env
    }

    /// The journal may be published, and the link would let its readers decide.
    fn without_link(&self, text: &str) -> String {
        match &self.approval {
            Some(PendingApproval { id, signer: Some(signer) }) => text.replace(&signer.signature(id), MASK),
            _ => text.into(),
        }
    }
}
