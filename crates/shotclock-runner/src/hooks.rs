//! Running a hook on the host.

use std::time::Duration;

use shotclock_core::hooks::Hook;
use shotclock_core::journal::Event;
use shotclock_core::outcome::Ending;
use shotclock_core::time::exact;
use shotclock_core::views::record::Record;

use shotclock_store::redact::MASK;

use crate::context::Context;
use crate::process::{Finish, Printed, run_to_end};
use shotclock_client::approval_link::ApprovalSigner;

/// What a hook did.
pub(crate) struct Ran {
    pub event: Event,
    /// The ending that it calls for, unless the run carries on.
    pub ending: Option<Ending>,
}

/// Runs `hook` with `record` on its stdin, if the job has one.
pub(crate) async fn run(
    context: &Context,
    hook: Hook,
    record: &Record,
    approval: Option<&str>,
) -> Option<Ran> {
    let hooks = &context.plan.job.hooks;
    let mut program = context.host_script(hooks.program(hook)?, context.folder.dir.clone());
    program.env.extend(approval.map(|id| ("SHOTCLOCK_APPROVAL".into(), id.into())));
    let link = approval
        .and_then(|id| Some((id, ApprovalSigner::find(&context.home, &context.folder, record).ok()??)));
    program.env.extend(
        link.iter().map(|(id, linker)| ("SHOTCLOCK_APPROVAL_URL".into(), linker.url(&record.run, id).into())),
    );
    // `on_end` runs for a cancelled run too, so only a further cancel stops it.
    let cancels = if hook == Hook::OnEnd { context.cancels.count() } else { 0 };
    let input = serde_json::to_string(record).unwrap_or_default() + "\n";
    let mut printed = Printed::default();
    let interrupt = timeout_or_cancel(context, hooks.timeout.0, cancels);
    let finish =
        run_to_end(context.spawn(&program, true), input.into(), interrupt, |_, bytes| printed.push(bytes))
            .await;

    let ending = match &finish {
        Finish::Exited(exit) => hook.ending_after(*exit, &printed.last_words()),
        Finish::Interrupted if context.cancels.count() > cancels => context.cancels.ending(),
        Finish::Interrupted => {
            Some(hook.failure(&format!("did not finish within {} (hooks.timeout)", exact(hooks.timeout.0))))
        }
        Finish::NotStarted(error) => Some(hook.failure(&format!("could not start: {error}"))),
    };
    let exit = if let Finish::Exited(exit) = finish { Some(exit) } else { None };
    // The journal may be published, and the link would let its readers decide.
    let hide =
        |text: String| link.iter().fold(text, |text, (id, linker)| text.replace(&linker.signature(id), MASK));
    let ending = ending.map(|ending| Ending { message: hide(ending.message), ..ending });
    Some(Ran { event: Event::Hook { hook, exit, output: hide(printed.text()) }, ending })
}

pub(crate) async fn timeout_or_cancel(context: &Context, timeout: Duration, cancels_seen: usize) {
    _ = tokio::time::timeout(timeout, context.cancels.beyond(cancels_seen)).await;
}
