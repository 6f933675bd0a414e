//! The rules, in virtual time.

mod background;
mod clocks;
mod judging;
mod people;
mod properties;
mod retries;

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::*;
use crate::agent::{Call, CallResult, Json, Request, Subject, Task};
use crate::command::Command;
use crate::job::Draft;
use crate::journal::Check;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);

/// A machine, and a world in which a tree ends at once and a judgement finds what the test has said.
struct Sim {
    machine: Machine,
    now: Duration,
    actions: Vec<Action>,
    verdicts: VecDeque<Verdict>,
    /// Turned off by a test that plays the part itself.
    tree_obeys: bool,
    judge_answers: bool,
    /// The share of a core that background tasks use.
    load: f64,
}

fn job(settings: &str) -> Job {
    let kind = if settings.contains("agent.kind") { "" } else { "agent.kind = 'claude'" };
    let source = format!("prompt = 'the task'\n{kind}\n{settings}");
    Draft::from_file(Path::new("job.toml"), source).unwrap().settle().unwrap().0
}

impl Sim {
    fn new(settings: &str) -> Self {
        let machine = Machine::start(
            job(settings),
            Briefing { report: "/out/report.md".into(), ..Briefing::default() },
        );
        let (now, actions, verdicts) = Default::default();
        let mut sim =
            Self { machine, now, actions, verdicts, tree_obeys: true, judge_answers: true, load: 0.0 };
        sim.settle();
        sim
    }

    /// An agent that has opened its session and said something.
    fn working(settings: &str) -> Self {
        let mut sim = Self::new(settings);
        sim.event(AgentEvent::Session { id: "s1".into() }).say();
        sim
    }

    fn finding(mut self, verdicts: impl IntoIterator<Item = Verdict>) -> Self {
        self.verdicts.extend(verdicts);
        self
    }

    fn settle(&mut self) {
        while let Some(action) = self.machine.poll_action() {
            let response = match &action {
                Action::Terminate if self.tree_obeys => Some(Input::TreeGone),
                Action::Kill => Some(Input::TreeGone),
                Action::Sample => Some(Input::Sampled { cpu: self.now.mul_f64(self.load) }),
                Action::Judge { .. } if self.judge_answers => {
                    Some(Input::Judged(self.verdicts.pop_front().unwrap_or(Verdict::Passed(None))))
                }
                _ => None,
            };
            self.actions.push(action);
            if let Some(input) = response {
                self.machine.handle_input(self.now, input);
            }
        }
    }

    fn wait(&mut self, duration: Duration) -> &mut Self {
        let until = self.now + duration;
        while let Some(next) = self.machine.poll_timeout().filter(|next| *next <= until) {
            self.now = self.now.max(next);
            self.machine.handle_timeout(self.now);
            self.settle();
        }
        if self.ending().is_none() && !self.has_parked() {
            self.now = until;
        }
        self
    }

    fn input(&mut self, input: Input) -> &mut Self {
        self.machine.handle_input(self.now, input);
        self.settle();
        self
    }

    fn event(&mut self, event: AgentEvent) -> &mut Self {
        self.input(Input::Agent(event))
    }

    fn say(&mut self) -> &mut Self {
        self.event(AgentEvent::Text { text: "hello".into(), parent: None })
    }

    fn open(&mut self, id: &str, parent: Option<&str>) -> &mut Self {
        self.event(AgentEvent::ToolStarted(call(id, id, parent)))
    }

    fn close(&mut self, id: &str) -> &mut Self {
        self.event(AgentEvent::ToolEnded(result(id, "ok")))
    }

    fn ask(&mut self, id: &str, command: &str) -> &mut Self {
        let Call { tool, input, .. } = call(id, command, None);
        let subject = Subject::Shell { command: command.into(), dir: None };
        self.event(AgentEvent::Asked(Request { id: id.into(), call: Some(id.into()), tool, input, subject }))
    }

    fn command(&mut self, command: Command) -> Result<Option<String>, String> {
        let answer = self.machine.handle_command(self.now, command);
        self.settle();
        answer.map_err(|error| error.to_string())
    }

    fn has_parked(&self) -> bool {
        matches!(self.actions.last(), Some(Action::Park { .. }))
    }

    fn tasks(&mut self, names: &[&str]) -> &mut Self {
        let task = |name: &&str| Task { id: name.to_string(), description: name.to_string() };
        self.event(AgentEvent::Tasks(names.iter().map(task).collect()))
    }

    fn end_turn(&mut self) -> &mut Self {
        self.input(Input::TurnEnded { turn: Turn::default(), concluded: false })
    }

    fn end_turn_with_report(&mut self) -> &mut Self {
        self.input(Input::TurnEnded { turn: Turn::default(), concluded: true })
    }

    fn fail_turn(&mut self, reason: Reason) -> &mut Self {
        let turn = Turn { failure: Some(Failure::new(reason, "its own words")), ..Turn::default() };
        self.input(Input::TurnEnded { turn, concluded: false })
    }

    fn exit(&mut self, code: i32) -> &mut Self {
        self.input(Input::AgentExited { exit: Exit::Code(code), last_words: "last words".into() })
    }

    fn ending(&self) -> Option<&Ending> {
        self.actions
            .iter()
            .find_map(|action| if let Action::Finish(ending) = action { Some(ending) } else { None })
    }

    /// Lets time pass until the run ends. Returns when, and `outcome/reason`.
    fn run_to_end(&mut self) -> (Duration, String) {
        self.wait(Duration::from_hours(10_000));
        let Ending { outcome, reason, .. } = self.ending().expect("the run should have ended");
        (self.now, reason.map_or(outcome.to_string(), |reason| format!("{outcome}/{reason}")))
    }

    fn outcome(&mut self) -> String {
        self.run_to_end().1
    }

    fn message(&self) -> &str {
        &self.ending().unwrap().message
    }

    fn sent(&self, wanted: Purpose) -> Vec<&str> {
        let texts = self.actions.iter().filter_map(|action| match action {
            Action::Send { purpose, text } if *purpose == wanted => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    fn launches(&self) -> Vec<Option<&str>> {
        let resumed = self.actions.iter().filter_map(|action| match action {
            Action::Launch { resume } => Some(resume.as_deref()),
            _ => None,
        });
        resumed.collect()
    }

    fn judgements(&self) -> Vec<JudgeScope> {
        self.actions
            .iter()
            .filter_map(|action| if let Action::Judge { scope, .. } = action { Some(*scope) } else { None })
            .collect()
    }

    fn warned(&self, text: &str) -> bool {
        self.actions.iter().any(
            |action| matches!(action, Action::Record(Event::Warning { message }) if message.contains(text)),
        )
    }
}

fn call(id: &str, command: &str, parent: Option<&str>) -> Call {
    Call {
        id: id.into(),
        tool: "Bash".into(),
        input: Json::of(&json!({ "command": command })),
        parent: parent.map(Into::into),
    }
}

fn result(id: &str, output: &str) -> CallResult {
    CallResult { id: id.into(), failed: false, output: output.into(), digest: 0 }
}

fn failed(check: Check) -> Verdict {
    Verdict::Failed { check, message: "2 tests failed".into() }
}
