//! The parts of an event that come from outside the runner, and so may hold a secret.

use super::event::{Event, Refusal};
use crate::agent::{Call, CallResult, Json};
use crate::approval::Decision;

/// A field that may hold a secret.
pub enum Field<'a> {
    Text(&'a mut String),
    Json(&'a mut Json),
}

impl Event {
    /// Visits all but the words of text and reasoning, which only make sense together with their neighbours.
    pub fn for_each_field(&mut self, visit: &mut impl FnMut(Field<'_>)) {
        if let Some(input) = self.input_mut() {
            visit(Field::Json(input));
        }
        self.for_each_text(&mut |text| visit(Field::Text(text)));
    }

    fn for_each_text(&mut self, visit: &mut impl FnMut(&mut String)) {
        match self {
            Self::RunStarted(start) => {
                visit_all(&mut start.name, visit);
                if let Some(item) = &mut start.item {
                    visit_all(item.values.values_mut().chain(item.vary.values_mut()), visit);
                }
                visit_all(&mut start.model, visit);
            }
            Self::Session { session_id, model } => {
                visit(session_id);
                visit_all(model, visit);
            }
            Self::AttemptStarted(start) => {
                visit_all(&mut start.model, visit);
                visit_all(&mut start.effort, visit);
                if let Some(ending) = &mut start.after {
                    visit(&mut ending.message);
                }
            }
            Self::ReviewStarted { model, .. } => visit_all(model, visit),
            Self::Base(base) => visit_all(&mut base.repository, visit),
            Self::Changes(changes) => {
                visit_all(&mut changes.paths, visit);
                visit_all(&mut changes.dropped, visit);
            }
            Self::Delivery(delivery) => {
                visit_all(&mut delivery.branch, visit);
                visit_all(&mut delivery.pull_request, visit);
            }
            Self::Hook { output: text, .. }
            | Self::DeliveryStarted { branch: text }
            | Self::SetupEnded { output: text, .. }
            | Self::MessageSent { text, .. }
            | Self::ToolDenied { tool: text }
            | Self::ProviderWait { notice: text }
            | Self::MessageAccepted { text, .. }
            | Self::Recovery { message: text, .. }
            | Self::ApprovalResolved {
                decision: Decision::Deny { reason: Some(text) } | Decision::Answer { answer: text },
                ..
            }
            | Self::Warning { message: text } => visit(text),
            Self::Text { parent, text: _ } | Self::Reasoning { parent, text: _ } => visit_all(parent, visit),
            Self::ToolStarted(Call { id, tool, parent, input: _ }) => {
                visit(id);
                visit(tool);
                visit_all(parent, visit);
            }
            Self::ToolEnded(CallResult { id, output, .. })
            | Self::TaskEnded(CallResult { id, output, .. }) => {
                visit(id);
                visit(output);
            }
            Self::Tasks { tasks } => {
                for task in tasks {
                    visit(&mut task.id);
                    visit(&mut task.description);
                }
            }
            Self::TurnEnded { text, failure } => {
                visit_all(text, visit);
                if let Some(failure) = failure {
                    visit(&mut failure.message);
                }
            }
            Self::Refused(Refusal { what, allow, flag }) => {
                visit(what);
                visit(allow);
                visit_all(flag, visit);
            }
            Self::Stopped(stop) => {
                for open in &mut stop.open_calls {
                    visit(&mut open.id);
                    visit(&mut open.call);
                }
                for process in &mut stop.processes {
                    visit(&mut process.command);
                }
            }
            Self::Validation(validation) => {
                visit_all(&mut validation.message, visit);
                if let Some(report) = &mut validation.report {
                    visit_all(&mut report.summary, visit);
                }
            }
            Self::ApprovalRequested(approval) => visit(&mut approval.tool),
            Self::RunResumed { changes, .. } => visit_all(changes, visit),
            Self::FollowUp { prompt, .. } => visit_all(prompt, visit),
            Self::ShellStarted { command } => visit_all(command, visit),
            Self::RunQueued { changes, prompt, .. } => {
                visit_all(changes, visit);
                visit_all(prompt, visit);
            }
            Self::RunEnded(ending) => visit(&mut ending.message),
            // The files' names were redacted when the files were made.
            Self::Files { .. }
            | Self::SetupStarted
            | Self::PartApplied { .. }
            | Self::ShellEnded { .. }
            | Self::FileWork(_)
            | Self::Deadline { .. }
            | Self::AgentStarted { .. }
            | Self::Usage(_)
            | Self::ReviewUsage(_)
            | Self::ReviewEnded { .. }
            | Self::Peak(_)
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

fn visit_all<'a>(texts: impl IntoIterator<Item = &'a mut String>, visit: &mut impl FnMut(&mut String)) {
    for text in texts {
        visit(text);
    }
}
