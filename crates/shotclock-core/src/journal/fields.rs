//! The parts of an event that come from outside the runner, and so may hold a secret.

use crate::agent::{Call, CallResult, Json};
use crate::approval::Decision;
use crate::journal::{Event, Refusal, Stop, Validation};

pub enum Field<'a> {
    Text(&'a mut String),
    Json(&'a mut Json),
}

impl Event {
    /// Visits all but the words of [`Event::Text`], which only make sense together with their neighbours.
    pub fn for_each_field(&mut self, visit: &mut impl FnMut(Field<'_>)) {
        match self {
            Self::ToolStarted(call) => visit(Field::Json(&mut call.input)),
            Self::ApprovalRequested(approval) => visit(Field::Json(&mut approval.input)),
            _ => {}
        }
        let mut text = |text: &mut String| visit(Field::Text(text));
        match self {
            Self::RunStarted(start) => start.name.iter_mut().for_each(text),
            Self::Hook { output: words, .. }
            | Self::Session { session_id: words }
            | Self::MessageSent { text: words, .. }
            | Self::ToolDenied { tool: words }
            | Self::ProviderWait { notice: words }
            | Self::MessageAccepted { text: words, .. }
            | Self::Recovery { message: words, .. }
            | Self::ApprovalResolved {
                decision: Decision::Deny { reason: Some(words) } | Decision::Answer { answer: words },
                ..
            }
            | Self::Warning { message: words } => text(words),
            Self::Text { parent, text: _ } => parent.iter_mut().for_each(text),
            Self::ToolStarted(Call { id, tool, parent, input: _ }) => {
                [id, tool].into_iter().chain(parent).for_each(text)
            }
            Self::ToolEnded(CallResult { id, output, .. })
            | Self::TaskEnded(CallResult { id, output, .. }) => [id, output].into_iter().for_each(text),
            Self::Tasks { tasks } => {
                tasks.iter_mut().flat_map(|task| [&mut task.id, &mut task.description]).for_each(text)
            }
            Self::TurnEnded { text: words, failure } => {
                words.iter_mut().chain(failure.as_mut().map(|failure| &mut failure.message)).for_each(text);
            }
            Self::Refused(Refusal { what, allow, flag }) => {
                [what, allow].into_iter().chain(flag).for_each(text)
            }
            Self::Stopped(stop) => {
                let Stop { open_calls, processes, .. } = &mut **stop;
                let calls = open_calls.iter_mut().flat_map(|open| [&mut open.id, &mut open.call]);
                calls.chain(processes.iter_mut().map(|process| &mut process.command)).for_each(text);
            }
            Self::Validation(validation) => {
                let Validation { message, report, .. } = &mut **validation;
                message
                    .iter_mut()
                    .chain(report.iter_mut().flat_map(|valid| &mut valid.summary))
                    .for_each(text);
            }
            Self::ApprovalRequested(approval) => text(&mut approval.tool),
            Self::RunResumed { changes } => changes.iter_mut().for_each(text),
            Self::RunQueued { changes, prompt } => changes.iter_mut().chain(prompt).for_each(text),
            Self::RunEnded(ending) => text(&mut ending.message),
            // The files' names were redacted when the files were made.
            Self::Files { .. }
            | Self::Deadline { .. }
            | Self::AgentStarted { .. }
            | Self::Usage(_)
            | Self::Activity { .. }
            | Self::AgentExited { .. }
            | Self::ApprovalResolved { .. }
            | Self::ApprovalUsed { .. }
            | Self::QuotaWait { .. }
            | Self::RunParked { .. }
            | Self::RunDequeued { .. }
            | Self::Unknown => {}
        }
    }
}
