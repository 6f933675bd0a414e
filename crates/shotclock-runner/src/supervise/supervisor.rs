//! The event loop of a run with an agent: it carries out the machine's actions, and waits for its inputs.

use std::pin::{Pin, pin};

use jiff::Timestamp;
use shotclock_client::control::Answer;
use shotclock_core::command::CommandError;
use shotclock_core::conclusion::Halt;
use shotclock_core::journal::{Event, Process as LiveProcess, Purpose, Stop};
use shotclock_core::machine::{
    Action, Briefing, Handover, Input, JudgeScope, KILL_TIMEOUT, Machine, ReviewBudget, Verdict,
};
use shotclock_core::outcome::Ending;
use shotclock_core::resources::Reading;
use shotclock_core::resumption::warning_of_unknown_cost;
use shotclock_core::text::{cut_middle, one_line};
use shotclock_core::time::as_journaled;
use shotclock_store::output;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::agent::{Agent, AgentInput, Resume};
use super::commands::{Caller, Commands};
use super::deadline::Deadline;
use super::driver::Driver;
use super::review::{ReviewRequest, Reviewer};
use super::task_logs::task_log_bytes;
use crate::cancel::Cancels;
use crate::environment::{Announcement, Sandbox};
use crate::full_disk::fault_if_full;
use crate::judge::{Guards, Judge, Programs};
use crate::meter::Sampler;
use crate::process::ProcessEvent;
use crate::recorder::{Recorder, storage_fault};
use crate::work::Work;

/// The journal keeps this much of a message to the agent. `job.toml` has all of a longer prompt.
const JOURNALED_MESSAGE_BYTES: usize = 64 << 10;
const MAX_LISTED_PROCESSES: usize = 50;

/// A request that `on_approval` is to announce.
pub(crate) struct ApprovalNotice {
    pub approval: String,
    pub announced: Announcement,
}

/// The way to whoever runs `on_approval`, who answers each notice once that is over.
pub(crate) struct ApprovalHook {
    pub notices: mpsc::UnboundedSender<ApprovalNotice>,
    pub done: mpsc::UnboundedReceiver<()>,
}

/// How supervising has ended.
pub(crate) struct Supervised {
    pub halt: Halt,
    /// The last iteration and its deadline.
    pub announced: Announcement,
}

/// A judgement that is under way.
struct Judgement<'a> {
    verdict: Pin<Box<dyn Future<Output = Judged> + 'a>>,
    interrupt: watch::Sender<bool>,
}

/// A verdict, and what the run had added to the disk by then, if that is limited.
struct Judged {
    verdict: Verdict,
    disk: Option<Reading>,
}

/// What has ended one wait of the loop.
enum Wakeup {
    Cancel,
    BatchStopped(Ending),
    Command(Caller),
    Notified,
    Measured(Reading),
    Judged(Judged),
    Reviewer(Event),
    Agent(AgentInput),
    Timer,
}

pub(crate) struct Supervisor<'a> {
    sandbox: &'a Sandbox<'a>,
    recorder: &'a Recorder,
    work: &'a Work,
    guards: &'a Guards,
    cancels: &'a Cancels,
    approval_hook: ApprovalHook,
    driver: Driver<'a>,
    agent: Option<Agent<'a>>,
    judgement: Option<Judgement<'a>>,
    /// What the latest review has for the journal.
    review_events: mpsc::UnboundedReceiver<Event>,
    /// What the person who resumes the run tells the agent.
    message: Option<String>,
    deadline: Option<Deadline>,
    announced: Announcement,
    /// Commands that are answered once what they have changed is on the disk.
    answers: Vec<(Caller, Answer)>,
    cancels_seen: usize,
    fault_seen: bool,
}

impl<'a> Supervisor<'a> {
    /// Starts the run's clocks. `message` is what the person who resumes the run tells the agent.
    pub fn new(
        sandbox: &'a Sandbox<'a>,
        recorder: &'a Recorder,
        work: &'a Work,
        guards: &'a Guards,
        cancels: &'a Cancels,
        approval_hook: ApprovalHook,
        message: Option<String>,
    ) -> Self {
        let environment = sandbox.environment();
        let plan = &environment.plan;
        let briefing = Briefing {
            report: environment.agent_files.report().into(),
            schema: plan.report.as_ref().and_then(|rules| rules.schema_text()).map(Into::into),
            workspace: sandbox.workspace(),
            epoch: Timestamp::now(),
            last_words: recorder.record().summary,
            is_reviewer: plan.is_reviewer,
        };
        let started = Instant::now();
        let warning = warning_of_unknown_cost(&plan.job.limits, &recorder.so_far());
        recorder.warn_of(warning);
        recorder.write_all();
        let handover = Handover {
            ledger: recorder.ledger().clone(),
            message: message.clone(),
            bytes_written: recorder.bytes(),
        };
        let machine = Machine::new(plan.job.clone(), briefing, handover);
        Self {
            sandbox,
            recorder,
            work,
            guards,
            cancels,
            approval_hook,
            driver: Driver::new(
                machine,
                started,
                recorder,
                plan.job.limits.output.0,
                environment.budget.as_ref(),
            ),
            agent: None,
            judgement: None,
            review_events: mpsc::unbounded_channel().1,
            message,
            deadline: None,
            announced: Announcement::resuming(recorder.so_far().iterations),
            answers: Vec::new(),
            cancels_seen: 0,
            fault_seen: false,
        }
    }

    /// Runs the agent until the machine ends or parks the run, by which time its tree is gone.
    ///
    /// Commands that are still waiting then are dropped, so that their clients look again.
    pub async fn run(mut self, mut commands: Commands, reviewer: Reviewer) -> Supervised {
        let mut alarm = pin!(sleep_until(Instant::now()));
        let environment = self.sandbox.environment();
        let mut sampler = Sampler::start(&environment.meter, &environment.plan, self.recorder);
        let mut budget = environment.budget.clone();
        let halt = loop {
            self.driver.report_cost();
            if let Some(halt) = self.catch_up(reviewer) {
                break halt;
            }
            let text_is_due = self.recorder.flush().map(|left| Instant::now() + left);
            self.driver.account();
            self.pass_on_fault();
            if self.driver.has_actions() {
                continue;
            }
            let timer = self.driver.next_timer();
            self.move_backstop();
            alarm.as_mut().reset(text_is_due.map_or(timer, |due| due.min(timer)));

            let wakeup = tokio::select! {
                biased;
                () = self.cancels.beyond(self.cancels_seen) => Wakeup::Cancel,
                Some(ending) = async { budget.as_mut()?.stopped().await } => Wakeup::BatchStopped(ending),
                caller = commands.next() => Wakeup::Command(caller),
                Some(()) = self.approval_hook.done.recv() => Wakeup::Notified,
                Some(reading) = sampler.next() => Wakeup::Measured(reading),
                Some(event) = self.review_events.recv() => Wakeup::Reviewer(event),
                Some(verdict) = async { Some(self.judgement.as_mut()?.verdict.as_mut().await) } => Wakeup::Judged(verdict),
                Some(input) = async { Some(self.agent.as_mut()?.next().await) } => Wakeup::Agent(input),
                () = &mut alarm => Wakeup::Timer,
            };
            budget.take_if(|_| matches!(wakeup, Wakeup::BatchStopped(_)));
            if let Some(reading) = sampler.ceiling_hit().await {
                self.on_wakeup(Wakeup::Measured(reading)).await;
            }
            self.on_wakeup(wakeup).await;
        };
        self.answer_callers();
        drop(commands);
        // An interrupted check has a tree of its own to end.
        if let Some(judgement) = self.judgement {
            _ = timeout(KILL_TIMEOUT, judgement.verdict).await;
        }
        while let Ok(event) = self.review_events.try_recv() {
            self.recorder.note(event);
        }
        drop(sampler);
        environment.meter.finish(self.recorder).await;
        Supervised { halt, announced: self.announced }
    }

    /// Fires the timers that are due, and carries out every action. It runs on each round of the loop, so
    /// that a flood of output cannot starve a deadline.
    fn catch_up(&mut self, reviewer: Reviewer) -> Option<Halt> {
        self.driver.tick();
        self.driver.fire_timers();
        while let Some(action) = self.driver.next_action() {
            if let Some(halt) = self.act(action, reviewer) {
                return Some(halt);
            }
        }
        if let Some(deadline) = self.deadline
            && deadline.has_drifted_from(self.announced)
        {
            self.announce(deadline);
        }
        self.answer_callers();
        None
    }

    async fn on_wakeup(&mut self, wakeup: Wakeup) {
        self.driver.tick();
        // If the runner was stopped past the deadline, the keeper has ended the agent, and that is no crash.
        if self.deadline.is_some_and(|deadline| deadline.at <= Instant::now()) {
            self.driver.fire_timers();
        }
        match wakeup {
            Wakeup::Cancel => self.on_cancel(),
            Wakeup::BatchStopped(ending) => self.driver.input(Input::BatchStopped(ending)),
            Wakeup::Command(caller) => self.on_command(caller),
            Wakeup::Notified => self.driver.input(Input::Notified),
            Wakeup::Measured(reading) => self.driver.input(Input::Measured(reading)),
            Wakeup::Reviewer(event) => self.driver.input(Input::Reviewer(event.into())),
            Wakeup::Judged(Judged { verdict, disk }) => {
                while let Ok(event) = self.review_events.try_recv() {
                    self.driver.input(Input::Reviewer(event.into()));
                }
                self.judgement = None;
                self.driver.account();
                if let Some(reading) = disk {
                    self.driver.input(Input::Measured(reading));
                }
                self.driver.input(Input::Judged(verdict));
            }
            Wakeup::Agent(input) => {
                let is_last = matches!(input, AgentInput::Process(ProcessEvent::Gone));
                if let Some(agent) = &mut self.agent {
                    agent.handle(input, &mut self.driver);
                }
                if is_last {
                    self.agent = None;
                }
                // Signals, the socket and the check must be heard even while the pipe is never empty.
                tokio::task::yield_now().await;
            }
            Wakeup::Timer => {}
        }
    }

    fn on_cancel(&mut self) {
        self.cancels_seen += 1;
        match self.cancels.ending() {
            Some(ending) if self.cancels_seen == 1 => self.driver.input(Input::Abort(ending)),
            _ => self.driver.input(Input::Hurry),
        }
    }

    fn on_command(&mut self, caller: Caller) {
        // This matters only without a sandbox. In one, the agent cannot reach the socket at all.
        let is_from_the_agent =
            self.agent.as_ref().is_some_and(|agent| caller.pid.is_some_and(|pid| agent.has_process(pid)));
        let answer = if is_from_the_agent {
            Err(CommandError::FromOwnAgent)
        } else {
            self.driver.command(caller.command.clone())
        };
        self.answers.push((caller, answer));
    }

    fn answer_callers(&mut self) {
        for (caller, answer) in self.answers.drain(..) {
            let answer = if self.recorder.commit() { answer } else { Err(CommandError::NotStored) };
            caller.answer(&answer);
        }
    }

    fn pass_on_fault(&mut self) {
        if !self.fault_seen
            && let Some(ending) = self.recorder.fault()
        {
            self.fault_seen = true;
            self.driver.input(Input::Abort(ending));
        }
    }

    /// A runner that is stopped keeps no clock, so the agent's keeper holds the deadline too.
    fn move_backstop(&mut self) {
        if let Some(agent) = &mut self.agent {
            agent.set_backstop(self.driver.backstop());
        }
    }

    /// Returns the halt, if that is what `action` is.
    fn act(&mut self, action: Action, reviewer: Reviewer) -> Option<Halt> {
        match action {
            Action::Record(event) => self.recorder.push(event),
            Action::RecordStop(stop) => self.record_stop(stop),
            Action::Announce { is_new, iteration, deadline, budget, limit } => {
                self.announce(Deadline { iteration, at: self.driver.instant_of(deadline), budget, limit });
                if is_new {
                    self.empty_output();
                }
            }
            Action::Launch { resume } => self.launch(resume.as_deref()),
            Action::Send { purpose, text } => self.send(purpose, &text),
            Action::Reply { request, reply } => {
                // A call must not run on a decision that a crash could forget.
                if let Some(agent) = &mut self.agent
                    && self.recorder.commit()
                {
                    agent.reply(&request, &reply);
                }
            }
            Action::Notify { approval } => {
                self.recorder.commit();
                _ = self.approval_hook.notices.send(ApprovalNotice { approval, announced: self.announced });
            }
            Action::Interrupt => self.with_agent(Agent::interrupt),
            Action::Terminate => self.with_agent(Agent::terminate),
            Action::Kill => self.with_agent(Agent::kill),
            Action::Sample => self.sample(),
            Action::Judge { iteration, scope } => self.judge(iteration, scope),
            Action::Review(budget) => self.review(budget, reviewer),
            Action::InterruptJudge => {
                if let Some(judgement) = &self.judgement {
                    _ = judgement.interrupt.send(true);
                }
            }
            Action::Park { expires_in, is_deferred } => {
                return Some(Halt::Parked {
                    expires: as_journaled(Timestamp::now() + expires_in),
                    is_deferred,
                });
            }
            Action::Finish(ending) => return Some(Halt::Ended(ending)),
        }
        None
    }

    fn with_agent(&mut self, act: fn(&mut Agent<'a>)) {
        if let Some(agent) = &mut self.agent {
            act(agent);
        }
    }

    fn record_stop(&mut self, mut stop: Stop) {
        tracing::info!("{} has stopped the agent", stop.limit.limit_key());
        if let Some(agent) = &self.agent {
            for (pid, command) in agent.processes(MAX_LISTED_PROCESSES) {
                stop.processes.push(LiveProcess { pid, command: one_line(&command, 200) });
            }
        }
        self.recorder.push(Event::Stopped(Box::new(stop)));
    }

    fn announce(&mut self, deadline: Deadline) {
        self.deadline = Some(deadline);
        self.announced = deadline.record(self.recorder);
        tracing::debug!("announced {:?}", self.announced);
        match deadline.tell_shells(self.sandbox, self.announced) {
            Ok(None) => {}
            Ok(Some(warning)) => self.recorder.push(Event::warning(warning)),
            Err(error) => self.driver.input(Input::Abort(storage_fault(&error))),
        }
    }

    fn empty_output(&mut self) {
        if let Err(error) = output::empty(&self.sandbox.environment().folder.private.output()) {
            self.driver.input(Input::Abort(storage_fault(&error)));
        }
    }

    fn launch(&mut self, session: Option<&str>) {
        let resume = session.map(|session| {
            self.recorder.write_all();
            Resume { session, cost: self.recorder.ledger().session_cost() }
        });
        match Agent::launch(self.sandbox, self.recorder, self.announced, resume) {
            Ok(agent) => self.agent = Some(agent),
            Err(ending) => {
                self.driver.input(Input::Abort(ending));
                self.driver.input(Input::TreeGone);
            }
        }
    }

    fn send(&mut self, purpose: Purpose, text: &str) {
        tracing::debug!("sending the agent {} bytes of {purpose}", text.len());
        let journaled = cut_middle(text, JOURNALED_MESSAGE_BYTES).into_owned();
        self.recorder.push(Event::MessageSent { purpose, text: journaled });
        if let Some(agent) = &mut self.agent {
            agent.send(text);
        }
    }

    fn sample(&mut self) {
        let Some(agent) = &self.agent else { return };
        self.driver.input(Input::Sampled { cpu: agent.cpu_of_tasks() });
        let folder = &self.sandbox.environment().folder;
        self.driver.set_task_log_bytes(task_log_bytes(&folder.private.task_logs()));
        if let Some(fault) = fault_if_full(&folder.dir) {
            self.driver.input(Input::Abort(fault));
        }
    }

    fn review(&mut self, budget: ReviewBudget, reviewer: Reviewer) {
        let (interrupt, interrupted) = watch::channel(false);
        let programs = Programs::new(self.sandbox, self.recorder, self.announced, interrupted);
        let judge = Judge { programs, work: self.work, guards: self.guards, cancels: self.cancels };
        let (events, received) = mpsc::unbounded_channel();
        self.review_events = received;
        let deadline = self.driver.instant_of(budget.deadline);
        let reviewing =
            reviewer(ReviewRequest { judge, budget, deadline, message: self.message.clone(), events });
        let verdict = Box::pin(async move { Judged { verdict: reviewing.await, disk: None } });
        self.judgement = Some(Judgement { verdict, interrupt });
    }

    fn judge(&mut self, iteration: u32, scope: JudgeScope) {
        tracing::info!("judging iteration {iteration}: {scope:?}");
        let (interrupt, interrupted) = watch::channel(false);
        let announced = Announcement { iteration, ..self.announced };
        let programs = Programs::new(self.sandbox, self.recorder, announced, interrupted);
        let judge = Judge { programs, work: self.work, guards: self.guards, cancels: self.cancels };
        let meter = &self.sandbox.environment().meter;
        let judging = async move {
            let verdict = judge.judge(scope).await;
            let has_run_checks = scope == JudgeScope::Everything
                && matches!(verdict, Verdict::Passed(_) | Verdict::Failed { .. });
            let disk = if has_run_checks { meter.disk_before_verdict().await } else { None };
            Judged { verdict, disk }
        };
        self.judgement = Some(Judgement { verdict: Box::pin(judging), interrupt });
    }
}
