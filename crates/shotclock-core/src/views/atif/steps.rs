//! Grouping a journal's entries into steps.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::step::{CallOutcome, Source, Step, ToolCall, prompt_tokens};
use crate::agent::CallResult;
use crate::journal::{Entry, Event};
use crate::usage::Usage;

/// Past either limit every step is handed over as it is, and a result that comes later has a step of its own.
pub(super) const MAX_HELD_BYTES: usize = 16 << 20;
const MAX_HELD_ITEMS: usize = 2000;

/// Takes a step, with the id of its subagent's trajectory unless it is the main agent's.
type Emit<'a> = &'a mut dyn FnMut(Option<&str>, &Step);

/// The steps that are not complete yet.
#[derive(Debug, Default)]
pub struct Steps {
    /// By the `parent` of their events.
    held: BTreeMap<Option<String>, VecDeque<Held>>,
    /// How many steps each trajectory has had.
    counts: BTreeMap<Option<String>, u64>,
    /// Usage that has come ahead of the answer that it is for.
    early_usage: Usage,
    model: Option<String>,
    turn_has_text: bool,
    time: Timestamp,
}

#[derive(Debug)]
struct Held {
    step: Step,
    bytes: usize,
    /// The model adds nothing more to it.
    is_closed: bool,
}

/// The input of a call that starts a subagent.
#[derive(Deserialize)]
struct Delegation {
    prompt: String,
}

impl Steps {
    pub fn apply(&mut self, entry: &Entry, emit: Emit<'_>) {
        self.time = entry.time;
        self.take(&entry.event);
        let all = self.held.values().flatten();
        let (bytes, items) = all.fold((0, 0), |(bytes, items), held| {
            (bytes + held.bytes, items + 1 + held.step.tool_calls.len())
        });
        self.hand_over(bytes > MAX_HELD_BYTES || items > MAX_HELD_ITEMS, emit);
    }

    /// Hands over the rest, and returns how many steps the main agent's trajectory has.
    pub fn finish(mut self, emit: Emit<'_>) -> u64 {
        self.close_answer();
        // The format has no empty trajectory.
        if !self.counts.contains_key(&None) {
            self.push(&None, Source::System, "the agent has not started", Value::Null);
        }
        self.hand_over(true, emit);
        self.counts[&None]
    }

    fn take(&mut self, event: &Event) {
        match event {
            Event::Session { model: Some(model), .. } => self.model = Some(model.clone()),
            Event::MessageSent { purpose, text } => {
                self.push(&None, Source::User, text, json!({ "purpose": purpose }));
            }
            Event::Text { text, parent } => {
                self.turn_has_text |= parent.is_none();
                self.answer(parent, text.len()).message += text;
            }
            Event::Reasoning { text, parent } => self.answer(parent, text.len()).reasoning_content += text,
            Event::ToolStarted(call) => {
                let bytes = call.id.len() + call.tool.len() + call.input.as_str().len();
                self.answer(&call.parent, bytes).tool_calls.push(ToolCall::of(call));
            }
            Event::ToolEnded(result) => self.on_result(result),
            Event::TaskEnded(result) => self.push_result("a background task has ended", result),
            Event::Usage(usage) => self.on_usage(*usage),
            Event::TurnEnded { text, failure } => {
                if let Some(text) = text.as_ref().filter(|text| !self.turn_has_text && !text.is_empty()) {
                    self.answer(&None, text.len()).message += text;
                }
                self.turn_has_text = false;
                self.close_answer();
                if let Some(failure) = failure {
                    self.push(&None, Source::System, &failure.message, json!({ "failure": failure.reason }));
                }
            }
            // A response that broke off starts again.
            Event::ProviderWait { .. } | Event::AgentExited { .. } => self.close_answer(),
            Event::Validation(validation) => {
                let message = validation.message.as_deref().unwrap_or("the checks passed");
                let extra = json!({ "iteration": validation.iteration, "passed": validation.passed, "check": validation.check });
                self.push(&None, Source::System, message, extra);
            }
            Event::AttemptStarted(start) => {
                self.close_answer();
                self.model.clone_from(&start.model);
                let message = format!("{} takes over", start.describe_agent());
                self.push(&None, Source::System, &message, json!({ "agent": start.agent }));
            }
            Event::RunEnded(ending) => {
                self.close_answer();
                let extra = json!({ "outcome": ending.outcome, "reason": ending.reason });
                self.push(&None, Source::System, &ending.message, extra);
            }
            // Without these, a reader would credit the agent with a person's work, or with a memory that it lacks.
            Event::ShellEnded { has_edited: true, .. } => {
                self.push(&None, Source::System, "a person has edited the files", json!({ "event": "edit" }));
            }
            Event::RunResumed { is_fresh: true, .. } | Event::RunQueued { is_fresh: true, .. } => {
                let extra = json!({ "event": "fresh_session" });
                self.push(&None, Source::System, "the agent goes on in a new session", extra);
            }
            _ => {}
        }
    }

    fn push(&mut self, parent: &Option<String>, source: Source, message: &str, extra: Value) -> &mut Held {
        let mut step = Step::new(source, self.time, message, extra);
        let count = self.counts.entry(parent.clone()).or_default();
        *count += 1;
        step.step_id = *count;
        if source == Source::Agent && parent.is_none() {
            step.model_name = self.model.clone();
            step.usage = std::mem::take(&mut self.early_usage);
        }
        let held = Held { step, bytes: message.len(), is_closed: source != Source::Agent };
        self.held.entry(parent.clone()).or_default().push_back_mut(held)
    }

    fn last(&mut self, parent: &Option<String>) -> Option<&mut Held> {
        self.held.get_mut(parent)?.back_mut()
    }

    /// The step for `bytes` more of what the model says or does.
    fn answer(&mut self, parent: &Option<String>, bytes: usize) -> &mut Step {
        if let Some(id) = parent
            && !self.counts.contains_key(parent)
        {
            self.introduce_subagent(id);
        }
        if self.last(parent).is_none_or(|last| last.is_closed || last.step.is_answered()) {
            self.push(parent, Source::Agent, "", Value::Null);
        }
        let last = self.last(parent).expect("there is a step by now");
        last.bytes += bytes;
        &mut last.step
    }

    /// Refers to a subagent from the call that has started it, or else from a step of its own.
    fn introduce_subagent(&mut self, id: &str) {
        let Some((held, index)) = self.find_call(|call| call.tool_call_id == id) else {
            let step = &mut self.push(&None, Source::System, "a subagent has started", Value::Null).step;
            return step.observation.results.push_mut(CallOutcome::default()).refer_to(id);
        };
        held.step.result_of(id).refer_to(id);
        if let Ok(Delegation { prompt }) =
            serde_json::from_str(held.step.tool_calls[index].arguments.as_str())
        {
            self.push(&Some(id.into()), Source::User, &prompt, Value::Null);
        }
    }

    fn find_call(&mut self, is_wanted: impl Fn(&ToolCall) -> bool) -> Option<(&mut Held, usize)> {
        self.held.values_mut().flatten().find_map(|held| {
            let index = held.step.tool_calls.iter().position(&is_wanted)?;
            Some((held, index))
        })
    }

    fn on_result(&mut self, result: &CallResult) {
        let Some((held, index)) = self.find_call(|call| call.is_open && call.tool_call_id == result.id)
        else {
            return self.push_result("an earlier call has returned", result);
        };
        held.bytes += result.output.len();
        held.step.tool_calls[index].is_open = false;
        held.step.result_of(&result.id).fill(result);
    }

    /// The format lets a result name its call only within that call's step.
    fn push_result(&mut self, message: &str, result: &CallResult) {
        let held = self.push(&None, Source::System, message, json!({ "tool_call_id": result.id }));
        held.bytes += result.output.len();
        held.step.observation.results.push_mut(CallOutcome::default()).fill(result);
    }

    /// Some agents report an answer's usage as it starts, and others once its calls have returned.
    fn on_usage(&mut self, usage: Usage) {
        let starts_an_answer = prompt_tokens(usage) > 0 || prompt_tokens(self.early_usage) > 0;
        let is_for_the_next =
            |step: &Step| starts_an_answer && step.is_answered() && prompt_tokens(step.usage) > 0;
        match self.last(&None) {
            Some(Held { step, .. }) if step.source == Source::Agent && !is_for_the_next(step) => {
                step.usage = step.usage.plus(usage);
            }
            _ => self.early_usage = self.early_usage.plus(usage),
        }
    }

    /// Ends the main agent's answer. Usage that is left over was for one with no content.
    fn close_answer(&mut self) {
        if self.early_usage != Usage::default() {
            self.push(&None, Source::Agent, "", Value::Null);
        }
        if let Some(last) = self.last(&None) {
            last.is_closed = true;
        }
    }

    /// A trajectory's last step waits for the next, since usage or a subagent may yet be added to it.
    fn hand_over(&mut self, takes_all: bool, emit: Emit<'_>) {
        for (parent, queue) in &mut self.held {
            while let Some(first) = queue.front()
                && (takes_all || queue.len() > 1 && !first.step.awaits_a_result())
            {
                emit(parent.as_deref(), &first.step);
                queue.pop_front();
            }
        }
        self.held.retain(|_, queue| !queue.is_empty());
    }
}
