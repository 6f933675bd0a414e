//! The second stage: running the agent, and keeping what it did, whatever the ending.

use shotclock_client::approval_link::ApprovalSigner;
use shotclock_core::conclusion::{Findings, Halt};
use shotclock_core::hooks::Hook;
use shotclock_core::outcome::{Ending, Outcome, Reason};
use shotclock_store::{remove_tree, transcript};
use tokio::sync::mpsc;

use super::halted::Halted;
use super::hooks::{HookCall, PendingApproval};
use super::managed_settings;
use crate::announce::Notifier;
use crate::blocking::off_thread;
use crate::cancel::Cancels;
use crate::environment::{Environment, GatewayNotices, Sandbox};
use crate::judge::{Guards, keep_output};
use crate::recorder::Recorder;
use crate::supervise::{ApprovalHook, ApprovalNotice, Commands, Supervised, Supervisor};
use crate::work::{ScriptUse, Work};

/// A run whose workspace is ready and whose sandbox is laid out.
pub(super) struct Prepared<'a> {
    pub sandbox: Sandbox<'a>,
    pub notices: GatewayNotices,
    pub work: Work,
    pub guards: Guards,
    pub commands: Commands,
    pub recorder: &'a Recorder,
    pub cancels: &'a Cancels,
}

impl<'a> Prepared<'a> {
    /// `message` is what the person who resumes the run tells the agent.
    pub async fn run_agent(self, message: Option<String>) -> Halted<'a> {
        let Self { sandbox, mut notices, work, guards, commands, recorder, cancels } = self;
        let environment = sandbox.environment();
        managed_settings::fetch(environment, recorder, cancels).await;

        let (notice_sender, mut approval_notices) = mpsc::unbounded_channel();
        let (done_sender, done) = mpsc::unbounded_channel();
        let approval_hook = ApprovalHook { notices: notice_sender, done };
        let supervising =
            Supervisor::new(&sandbox, recorder, &work, &guards, cancels, approval_hook, message)
                .run(commands, super::review::review);
        let announcing = async {
            while let Some(notice) = approval_notices.recv().await {
                post_request(environment, recorder, cancels, &notice.approval).await;
                announce_request(&sandbox, &work, recorder, &guards, cancels, notice).await;
                _ = done_sender.send(());
            }
        };
        let both = async { tokio::join!(supervising, announcing).0 };
        let Supervised { mut halt, announced } = notices.record_during(recorder, both).await;

        if let Some(login) = environment.plan.reach.login.clone() {
            off_thread(move || login.settle()).await;
        }
        // The tasks' logs go first, since a flood of them may be what has filled the disk.
        _ = remove_tree(&environment.folder.private.task_logs());
        recorder.finish_log();
        let git = guards.mend_git().await;
        recorder.warn_of(git.warning);

        let has_ended = matches!(halt, Halt::Ended(_)) || git.unmended.is_some();
        let had_an_iteration = announced.iteration > 0;
        if has_ended && had_an_iteration && !environment.folder.output(announced.iteration).exists() {
            _ = keep_output(environment, recorder, announced.iteration).await;
        }
        if let Err(error) = save_transcripts(environment, recorder).await {
            recorder.warn(format!("the transcript was not saved: {error}"));
        }
        // Git runs in the sandbox, so there is no use in trying where that cannot be had.
        if !matches!(halt, Halt::Ended(Ending { reason: Some(Reason::Sandbox), .. })) {
            let findings = match work.keep(&halt, &sandbox, recorder, cancels).await {
                Ok(tampering) => Findings { tampering, ..Findings::default() },
                Err(error) => {
                    let fault = error.ending("keep the agent's change");
                    recorder.warn(&fault.message);
                    Findings { storage_fault: halt.success().map(|_| fault), ..Findings::default() }
                }
            };
            halt = halt.review(findings);
        }
        Halted {
            environment,
            recorder,
            cancels,
            halt,
            announced,
            guards,
            work: Some(work),
            git_tampering: git.unmended,
        }
    }
}

async fn post_request(environment: &Environment, recorder: &Recorder, cancels: &Cancels, id: &str) {
    let Some(notifier) = Notifier::of(&environment.plan.job) else { return };
    let record = recorder.record();
    tokio::select! {
        warning = notifier.post_request(&environment.home, &environment.folder, &record, id) => recorder.warn_of(warning),
        () = cancels.beyond(0) => {}
    }
}

/// Runs `on_approval`, unless the request has been decided meanwhile.
async fn announce_request(
    sandbox: &Sandbox<'_>,
    work: &Work,
    recorder: &Recorder,
    guards: &Guards,
    cancels: &Cancels,
    notice: ApprovalNotice,
) {
    let environment = sandbox.environment();
    let record = recorder.record();
    let is_decided = record.approvals.iter().all(|approval| approval.id != notice.approval);
    if is_decided || environment.plan.job.hooks.on_approval.is_none() {
        return;
    }
    let tampering = guards.tampering().await;
    let git = guards.mend_git().await;
    recorder.warn_of(git.warning);
    if let Some(changes) = tampering.or(git.unmended) {
        recorder
            .warn(format!("hooks.on_approval was not run, since files that it relies on changed: {changes}"));
        return;
    }

    let view = match work.view_now(ScriptUse::Approval, sandbox, cancels).await {
        Ok(view) => view,
        Err(error) => {
            recorder.warn(format!(
                "hooks.on_approval was not run, since its workspace could not be made: {error}"
            ));
            return;
        }
    };
    let signer =
        ApprovalSigner::find(&environment.home, &environment.folder, &record).unwrap_or_else(|error| {
            recorder.warn(format!("hooks.on_approval gets no SHOTCLOCK_APPROVAL_URL: {error}"));
            None
        });
    let approval = Some(PendingApproval { id: &notice.approval, signer });
    let call = HookCall {
        hook: Hook::OnApproval,
        record: &record,
        announced: notice.announced,
        view: &view,
        approval,
    };
    let Some(result) = call.run(environment, cancels).await else { return };
    recorder.note(result.event);
    if let Some(ending) = result.ending
        && ending.outcome != Outcome::Cancelled
    {
        recorder.warn(ending.message);
    }
}

/// Every session is split anew, since an earlier runner has saved only part of it.
pub(super) async fn save_transcripts(
    environment: &Environment,
    recorder: &Recorder,
) -> shotclock_store::Result<()> {
    recorder.write_all();
    let sessions = recorder.ledger().sessions.clone();
    let folder = environment.folder.clone();
    let max_bytes = environment.plan.job.limits.output.0;
    let redactor = environment.plan.redactor();
    off_thread(move || {
        let home = folder.private.agent_home();
        for session in &sessions {
            if let Some(id) = &session.id {
                transcript::save(&home, id, &session.openings, max_bytes, &folder, &redactor)?;
            }
        }
        Ok(())
    })
    .await
}
