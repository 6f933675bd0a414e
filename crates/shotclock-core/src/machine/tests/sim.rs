//! A driver in virtual time, and a world in which a tree ends at once and a judgement finds what the test says.

use std::collections::VecDeque;
use std::path::Path;

use jiff::Timestamp;
use serde_json::json;

use super::*;
use crate::fallback::{AttemptStart, next_entry};
use crate::follow_up::StartingPoint;
use crate::job::{Draft, Job};
use crate::journal::Entry;
use crate::views::record::{Fold, Record};

/// A run, with its current machine.
pub struct Sim {
    pub machine: Machine,
    /// The job that the next runner gets.
    pub job: Job,
    /// The job as it was written, with `[agent]` in force.
    first_job: Job,
    /// The time since the current runner started.
    pub now: Duration,
    /// The actions of the current runner.
    pub actions: Vec<Action>,
    /// Turned off by a test that plays the part itself.
    pub tree_obeys: bool,
    pub judge_answers: bool,
    /// The share of a core that background tasks use.
    pub load: f64,
    pub verdicts: VecDeque<Verdict>,
    /// The events of every runner so far, each of which has been through JSON.
    pub journal: Vec<Event>,
    /// The fold of `journal`.
    pub replayed: Ledger,
    fold: Fold,
    epoch: Timestamp,
    bytes_written: u64,
}

pub fn job(settings: &str) -> Job {
    let kind = if settings.contains("agent.kind") { "" } else { "agent.kind = 'claude'" };
    let source = format!("prompt = 'the task'\n{kind}\n{settings}");
    Draft::from_file(Path::new("job.toml"), source).unwrap().resolve().unwrap().job
}

fn briefing(epoch: Timestamp) -> Briefing {
    Briefing { report: "/out/report.md".into(), epoch, ..Briefing::default() }
}

/// The driver.
impl Sim {
    pub fn new(settings: &str) -> Self {
        let job = job(settings);
        let epoch = Timestamp::UNIX_EPOCH;
        let mut sim = Self {
            machine: Machine::start(job.clone(), briefing(epoch)),
            first_job: job.clone(),
            job,
            now: Duration::ZERO,
            actions: Vec::new(),
            tree_obeys: true,
            judge_answers: true,
            load: 0.0,
            verdicts: VecDeque::new(),
            journal: Vec::new(),
            replayed: Ledger::default(),
            fold: Fold::default(),
            epoch,
            bytes_written: 0,
        };
        sim.carry_out_actions();
        sim
    }

    /// An agent that has opened its session and said something.
    pub fn working(settings: &str) -> Self {
        let mut sim = Self::new(settings);
        sim.event(AgentEvent::Session { id: "s1".into(), model: None }).say();
        sim
    }

    pub fn finding(mut self, verdicts: impl IntoIterator<Item = Verdict>) -> Self {
        self.verdicts.extend(verdicts);
        self
    }

    /// Gives a parked or ended run to a new machine, which knows only the journal.
    pub fn resume(&mut self) -> &mut Self {
        self.resume_with(None, false)
    }

    /// The same, with a person's message or in a fresh session. After a pass, it is a follow-up.
    pub fn resume_with(&mut self, message: Option<&str>, is_fresh: bool) -> &mut Self {
        assert!(self.is_at_rest());
        let message = message.map(str::to_owned);
        self.append(&Event::RunResumed { changes: Vec::new(), has_message: message.is_some(), is_fresh });
        if self.replayed.pass.is_some() {
            self.append(&Event::FollowUp { from: StartingPoint::Folder, prompt: message.clone() });
        }
        self.start_new_machine(message)
    }

    /// Gives the run to the `[[fallback]]` entry that takes over from its ending. Returns whether one does.
    pub fn fall_back(&mut self) -> bool {
        let Some(ending) = self.ending().cloned() else { return false };
        let Some(entry) = self.next_entry(&ending) else { return false };
        let mut next = self.first_job.fallback_draft(&self.first_job.fallback[entry]).resolve().unwrap().job;
        next.fallback.clone_from(&self.first_job.fallback);
        let start = AttemptStart::by_fallback(entry, &self.job.agent, &next.agent, None, ending);
        self.append(&Event::AttemptStarted(start.into()));
        self.job = next;
        self.start_new_machine(None);
        true
    }

    fn next_entry(&self, ending: &Ending) -> Option<usize> {
        let record = self.fold.record(self.time_of_day());
        next_entry(&self.job, &self.replayed, &record, self.bytes_written, ending)
    }

    fn start_new_machine(&mut self, message: Option<String>) -> &mut Self {
        self.epoch += self.now;
        self.now = Duration::ZERO;
        self.actions.clear();
        let handover = Handover { ledger: self.replayed.clone(), message, bytes_written: self.bytes_written };
        self.machine = Machine::new(self.job.clone(), briefing(self.epoch), handover);
        self.carry_out_actions();
        self
    }

    /// Decides the only pending request of a parked run.
    pub fn decide_at_rest(&mut self, decision: Decision) {
        let command = Command::Decide { id: None, decision };
        let event = self.replayed.decide(&self.job, self.time_of_day(), command).unwrap().unwrap();
        self.append(&event);
    }

    pub fn wait(&mut self, duration: Duration) -> &mut Self {
        let until = self.now + duration;
        while let Some(next) = self.machine.poll_timeout()
            && next <= until
        {
            self.now = self.now.max(next);
            self.machine.handle_timeout(self.now);
            self.carry_out_actions();
        }
        if !self.is_at_rest() {
            self.now = until;
        }
        self
    }

    /// Lets time pass until the run ends. Returns when, and `outcome/reason`.
    pub fn run_to_end(&mut self) -> (Duration, String) {
        self.wait(10_000 * HOUR);
        assert!(self.ending().is_some(), "the run should have ended");
        (self.now, self.record().status())
    }

    pub fn outcome(&mut self) -> String {
        self.run_to_end().1
    }

    pub fn input(&mut self, input: Input) -> &mut Self {
        if let Input::Wrote { bytes } = input {
            self.bytes_written = bytes;
        }
        self.machine.handle_input(self.now, input);
        self.carry_out_actions();
        self
    }

    pub fn command(&mut self, command: Command) -> Result<Option<String>, CommandError> {
        let answer = self.machine.handle_command(self.now, command);
        self.carry_out_actions();
        answer
    }

    fn carry_out_actions(&mut self) {
        while let Some(action) = self.machine.poll_action() {
            if let Some(event) = self.event_for(&action) {
                self.append(&event);
            }
            let response = self.response_to(&action);
            self.actions.push(action);
            if let Some(input) = response {
                self.machine.handle_input(self.now, input);
            }
        }
    }

    fn response_to(&mut self, action: &Action) -> Option<Input> {
        match action {
            Action::Terminate if self.tree_obeys => Some(Input::TreeGone),
            Action::Kill => Some(Input::TreeGone),
            Action::Sample => Some(Input::Sampled { cpu: self.now.mul_f64(self.load) }),
            Action::Judge { .. } if self.judge_answers => {
                Some(Input::Judged(self.verdicts.pop_front().unwrap_or(Verdict::Passed(None))))
            }
            _ => None,
        }
    }

    /// What a runner journals when it carries out `action`.
    fn event_for(&self, action: &Action) -> Option<Event> {
        Some(match action.clone() {
            Action::Record(event) => event,
            Action::RecordStop(stop) => Event::Stopped(stop.into()),
            Action::Announce { iteration, deadline, budget, limit, .. } => Event::Deadline {
                iteration,
                deadline: (self.epoch + deadline).as_second(),
                timeout_seconds: budget.as_secs(),
                limit,
            },
            Action::Launch { resume } => Event::AgentStarted { pid: 7, resumed: resume.is_some() },
            Action::Send { purpose, text } => Event::MessageSent { purpose, text },
            Action::Park { expires_in, is_deferred } => {
                Event::RunParked { expires: self.time_of_day() + expires_in, is_deferred }
            }
            Action::Finish(ending) if self.next_entry(&ending).is_none() => Event::RunEnded(ending),
            _ => return None,
        })
    }

    pub fn append(&mut self, event: &Event) {
        let mut line = json!(event);
        line["seq"] = json!(1);
        line["time"] = json!(self.time_of_day());
        let entry: Entry = serde_json::from_str(&line.to_string()).unwrap();
        self.fold.apply(&entry);
        self.replayed.apply(entry.time, &entry.event);
        self.journal.push(entry.event);
    }

    pub fn time_of_day(&self) -> Timestamp {
        self.epoch + self.now
    }
}

/// The agent and the people.
impl Sim {
    pub fn event(&mut self, event: AgentEvent) -> &mut Self {
        self.input(Input::Agent(event))
    }

    pub fn say(&mut self) -> &mut Self {
        self.event(AgentEvent::Text { text: "hello".into(), parent: None })
    }

    pub fn open(&mut self, id: &str, parent: Option<&str>) -> &mut Self {
        self.event(AgentEvent::ToolStarted(call(id, id, parent)))
    }

    pub fn close(&mut self, id: &str) -> &mut Self {
        self.event(AgentEvent::ToolEnded(result(id, "ok")))
    }

    pub fn ask(&mut self, id: &str, command: &str) -> &mut Self {
        let Call { tool, input, .. } = call(id, command, None);
        let subject = Subject::Shell { command: command.into(), dir: None };
        self.event(AgentEvent::Asked(Request { id: id.into(), call: Some(id.into()), tool, input, subject }))
    }

    pub fn tasks(&mut self, names: &[&str]) -> &mut Self {
        let task = |name: &&str| Task { id: name.to_string(), description: name.to_string() };
        self.event(AgentEvent::Tasks(names.iter().map(task).collect()))
    }

    pub fn end_turn(&mut self) -> &mut Self {
        self.input(Input::TurnEnded { turn: Turn::default(), concluded: false })
    }

    pub fn end_turn_with_report(&mut self) -> &mut Self {
        self.input(Input::TurnEnded { turn: Turn::default(), concluded: true })
    }

    pub fn fail_turn(&mut self, reason: Reason) -> &mut Self {
        let turn = Turn { failure: Some(Failure::new(reason, "its own words")), ..Turn::default() };
        self.input(Input::TurnEnded { turn, concluded: false })
    }

    /// Fails the turn on a usage limit that resets after `wait`.
    pub fn run_out_of_quota(&mut self, wait: Duration) -> &mut Self {
        let failure =
            Failure { resets: Some(self.time_of_day() + wait), ..Failure::new(Reason::Quota, "limit") };
        self.input(Input::TurnEnded {
            turn: Turn { failure: Some(failure), ..Turn::default() },
            concluded: false,
        })
    }

    pub fn exit(&mut self, code: i32) -> &mut Self {
        self.input(Input::AgentExited { exit: Exit::Code(code), last_words: "last words".into() })
    }

    /// An empty `id` names no request.
    pub fn decide(&mut self, id: &str, decision: Decision) -> Result<Option<String>, CommandError> {
        let id = if id.is_empty() { None } else { Some(id.to_owned()) };
        self.command(Command::Decide { id, decision })
    }

    pub fn steer(&mut self, key: &str) -> Result<Option<String>, CommandError> {
        self.command(Command::Send { id: Some(key.into()), text: key.into() })
    }
}

/// What the current runner has been asked to do.
impl Sim {
    pub fn record(&self) -> Record {
        self.fold.record(self.time_of_day())
    }

    pub fn has_parked(&self) -> bool {
        matches!(self.actions.last(), Some(Action::Park { .. }))
    }

    pub fn is_at_rest(&self) -> bool {
        self.has_parked() || self.ending().is_some()
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.actions.iter().find_map(|action| match action {
            Action::Finish(ending) => Some(ending),
            _ => None,
        })
    }

    pub fn message(&self) -> &str {
        &self.ending().unwrap().message
    }

    pub fn count(&self, is_wanted: impl Fn(&Action) -> bool) -> usize {
        self.actions.iter().filter(|action| is_wanted(action)).count()
    }

    pub fn sent(&self, wanted: Purpose) -> Vec<&str> {
        self.pick(|action| match action {
            Action::Send { purpose, text } if *purpose == wanted => Some(text.as_str()),
            _ => None,
        })
    }

    pub fn launches(&self) -> Vec<Option<&str>> {
        self.pick(|action| match action {
            Action::Launch { resume } => Some(resume.as_deref()),
            _ => None,
        })
    }

    pub fn judgements(&self) -> Vec<JudgeScope> {
        self.pick(|action| match action {
            Action::Judge { scope, .. } => Some(*scope),
            _ => None,
        })
    }

    pub fn replies(&self) -> Vec<(&str, &Reply)> {
        self.pick(|action| match action {
            Action::Reply { request, reply } => Some((request.as_str(), reply)),
            _ => None,
        })
    }

    pub fn warned(&self, text: &str) -> bool {
        self.actions.iter().any(
            |action| matches!(action, Action::Record(Event::Warning { message }) if message.contains(text)),
        )
    }

    fn pick<'a, T>(&'a self, picker: impl Fn(&'a Action) -> Option<T>) -> Vec<T> {
        self.actions.iter().filter_map(picker).collect()
    }
}

pub fn call(id: &str, command: &str, parent: Option<&str>) -> Call {
    Call {
        id: id.into(),
        tool: "Bash".into(),
        input: Json::of(&json!({ "command": command })),
        parent: parent.map(Into::into),
    }
}

pub fn result(id: &str, output: &str) -> CallResult {
    CallResult { id: id.into(), failed: false, output: output.into(), digest: 0 }
}

pub fn failed(check: Check) -> Verdict {
    Verdict::Failed { check, message: "2 tests failed".into() }
}
