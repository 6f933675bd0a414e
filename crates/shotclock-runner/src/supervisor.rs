//! The loop between the state machine and the world.

use std::collections::VecDeque;
use std::fs;
use std::ops::ControlFlow;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use shotclock_core::agent::Reply;
use shotclock_core::journal::{Event, Process as LiveProcess, Purpose, Stop};
use shotclock_core::machine::{Action, Briefing, CONFIRMATION, Input, JudgeScope, Machine, Verdict};
use shotclock_core::outcome::{Ending, Reason};
use shotclock_core::text::{cut_middle, one_line};
use shotclock_sandbox::{Order, procs};
use shotclock_store::{At, MOST_BATCHES, output};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout};

use crate::agent::Agent;
use crate::context::{Context, Resumption};
use crate::env::Announcement;
use crate::judge::Judge;
use crate::listening::Caller;
use crate::process::READ_BYTES;
use crate::protect::Guarded;
use crate::scribe::storage_fault;
use shotclock_client::control::Answer;
use shotclock_core::time::as_journaled;

/// `job.toml` has all of a longer prompt.
const JOURNALED_MESSAGE_BYTES: usize = 64 << 10;
const MOST_LISTED_PROCESSES: usize = 50;
/// This near to `limits.output`, a flood is counted before more of it is read. It covers the journal's
/// batches in flight, each a read that escaping has made six times as long.
const LAST_STRETCH_BYTES: u64 = ((MOST_BATCHES + 2) * READ_BYTES * 6) as u64;

/// Why the agent is no longer run.
pub(crate) enum Halt {
    Ended(Ending),
    /// With the event that says so.
    Parked(Event),
}

/// The state machine, with its records going straight to the journal and its other actions kept for later.
pub(crate) struct Rules<'a> {
    context: &'a Context,
    machine: Machine,
    started: Instant,
    now: Duration,
    deferred: VecDeque<Action>,
    /// The size of the background tasks' own logs when last seen, and of everything when last reported.
    pub task_log_bytes: u64,
    reported_bytes: u64,
}

impl Rules<'_> {
    fn tick(&mut self) {
        self.now = self.started.elapsed();
        self.context.scribe.borrow_mut().tick();
    }

    pub fn input(&mut self, input: Input) {
        self.machine.handle_input(self.now, input);
        self.collect();
    }

    fn collect(&mut self) {
        while let Some(action) = self.machine.poll_action() {
            match action {
                Action::Record(event) if self.deferred.is_empty() => self.record(event),
                action => self.deferred.push_back(action),
            }
        }
    }

    fn record(&mut self, event: Event) {
        let mut scribe = self.context.scribe.borrow_mut();
        if let Event::Validation(validation) = &event {
            let path = self.context.folder.feedback(validation.iteration);
            let written =
                validation.message.iter().try_for_each(|text| fs::write(&path, format!("{text}\n")));
            scribe.check(written.at("write", &path));
        }
        scribe.push(event);
    }

    /// Tells the machine how much has been written. Returns how much more may be.
    pub fn account(&mut self) -> u64 {
        let bytes = self.context.scribe.borrow().bytes() + self.task_log_bytes;
        if std::mem::replace(&mut self.reported_bytes, bytes) != bytes {
            self.input(Input::Wrote { bytes });
        }
        let room = self.context.plan.job.limits.output.0.saturating_add(1).saturating_sub(bytes);
        self.context.scribe.borrow_mut().may_lag = room > LAST_STRETCH_BYTES;
        room
    }
}

/// Takes the id of each request that `on_approval` is to announce, and says when that is over.
pub(crate) struct Notifier {
    pub requests: mpsc::UnboundedSender<String>,
    pub done: mpsc::UnboundedReceiver<()>,
}

struct Judgement<'a> {
    verdict: Pin<Box<dyn Future<Output = Verdict> + 'a>>,
    interrupt: watch::Sender<bool>,
}

struct Supervisor<'a> {
    context: &'a Context,
    guarded: Arc<Guarded>,
    rules: Rules<'a>,
    agent: Option<Agent>,
    judgement: Option<Judgement<'a>>,
    notifier: Notifier,
    /// Commands that are answered once what they have changed is on the disk.
    answers: Vec<(Caller, Answer)>,
    cancels_seen: usize,
    fault_seen: bool,
}

/// Runs the agent until the machine ends or parks the run, by which time its tree is gone.
pub(crate) async fn supervise(context: &Context, guarded: Arc<Guarded>, notifier: Notifier) -> Halt {
    let (job, epoch, started) = (context.plan.job.clone(), Timestamp::now(), Instant::now());
    let schema = context.plan.report.as_ref().and_then(|rules| Some(rules.schema_text()?.to_owned()));
    let briefing = Briefing {
        report: context.desk.report().into(),
        schema,
        workspace: context.workspace.clone(),
        epoch,
    };
    let machine = match &context.resumption {
        Some(Resumption { record, words }) => {
            Machine::resume(job, briefing, record, context.scribe.borrow().past(), words.as_deref())
        }
        None => Machine::start(job, briefing),
    };
    let (now, deferred, task_log_bytes, reported_bytes) = Default::default();
    let rules = Rules { context, machine, started, now, deferred, task_log_bytes, reported_bytes };
    let (agent, judgement, answers, cancels_seen, fault_seen) = Default::default();
    let mut supervisor =
        Supervisor { context, guarded, rules, agent, judgement, notifier, answers, cancels_seen, fault_seen };
    let halt = supervisor.run().await;
    supervisor.answer_callers();
    // An interrupted check has a tree of its own to end.
    if let Some(judgement) = supervisor.judgement {
        _ = timeout(CONFIRMATION, judgement.verdict).await;
    }
    halt
}

impl Supervisor<'_> {
    async fn run(&mut self) -> Halt {
        let (mut alarm, mut callers) =
            (pin!(sleep_until(self.rules.started)), self.context.commands.receiver.take());
        loop {
            // On every round, so that a flood of output cannot starve a deadline.
            self.rules.tick();
            self.rules.machine.handle_timeout(self.rules.now);
            self.rules.collect();
            while let Some(action) = self.rules.deferred.pop_front() {
                if let ControlFlow::Break(halt) = self.act(action) {
                    return halt;
                }
            }
            self.answer_callers();
            let text_due = self.context.scribe.borrow_mut().flush().map(|left| Instant::now() + left);
            self.rules.account();
            self.pass_on_fault();
            if !self.rules.deferred.is_empty() {
                continue;
            }

            let timer = self.rules.started + self.rules.machine.poll_timeout().unwrap_or_default();
            alarm.as_mut().reset(text_due.map_or(timer, |due| due.min(timer)));
            tokio::select! {
                biased;
                () = self.context.cancels.beyond(self.cancels_seen) => self.on_cancel(),
                Some(caller) = async { callers.as_mut()?.recv().await } => self.on_command(caller),
                Some(()) = self.notifier.done.recv() => {
                    self.rules.tick();
                    self.rules.input(Input::Notified);
                }
                Some(verdict) = async { Some(self.judgement.as_mut()?.verdict.as_mut().await) } => {
                    self.judgement = None;
                    self.rules.tick();
                    self.rules.input(Input::Judged(verdict));
                }
                Some(tidings) = async { Some(self.agent.as_mut()?.next().await) } => {
                    self.rules.tick();
                    self.agent = self.agent.take().and_then(|agent| agent.on_tidings(tidings, self.context, &mut self.rules));
                    // Lets signals, the socket and the check be heard while the pipe is never empty.
                    tokio::task::yield_now().await;
                }
                () = &mut alarm => {}
            }
        }
    }

    fn on_cancel(&mut self) {
        self.cancels_seen += 1;
        self.rules.tick();
        let first = self.context.cancels.ending().filter(|_| self.cancels_seen == 1);
        self.rules.input(first.map_or(Input::Hurry, Input::Abort));
    }

    fn on_command(&mut self, caller: Caller) {
        self.rules.tick();
        // In a sandbox the agent cannot reach the socket at all.
        let answer = match self.processes(usize::MAX).any(|(pid, _)| Some(pid.cast_signed()) == caller.pid) {
            true => Err(shotclock_core::command::CommandError::FromOwnAgent),
            false => self.rules.machine.handle_command(self.rules.now, caller.command.clone()),
        };
        self.rules.collect();
        self.answers.push((caller, answer));
    }

    fn answer_callers(&mut self) {
        for (caller, answer) in self.answers.drain(..) {
            let is_stored = self.context.scribe.borrow_mut().commit();
            caller.answer(&if is_stored {
                answer
            } else {
                Err(shotclock_core::command::CommandError::NotStored)
            });
        }
    }

    fn pass_on_fault(&mut self) {
        let fault = self.context.scribe.borrow().fault().filter(|_| !self.fault_seen).cloned();
        if let Some(ending) = fault {
            self.fault_seen = true;
            self.rules.input(Input::Abort(ending));
        }
    }

    fn act(&mut self, action: Action) -> ControlFlow<Halt> {
        match action {
            Action::Record(event) => self.rules.record(event),
            Action::RecordStop(stop) => self.record_stop(stop),
            Action::Announce { is_new, iteration, deadline, budget, limit } => {
                if let Err(error) = self.announce(is_new, iteration, deadline, budget, limit) {
                    self.rules.input(Input::Abort(storage_fault(&error)));
                }
            }
            Action::Launch { resume } => self.launch(resume.as_deref()),
            Action::Send { purpose, text } => self.send(purpose, &text),
            Action::Reply { request, reply } => self.reply(&request, &reply),
            Action::Sample => {
                if let Some(agent) = &self.agent {
                    agent.sample(self.context, &mut self.rules);
                }
            }
            Action::Judge { iteration, scope } => self.judge(iteration, scope),
            Action::InterruptJudge => {
                self.judgement.iter().for_each(|judgement| _ = judgement.interrupt.send(true))
            }
            Action::Terminate => {
                self.agent.iter_mut().for_each(|agent| agent.process.order(Order::Terminate))
            }
            Action::Kill => self.agent.iter_mut().for_each(|agent| agent.process.order(Order::Kill)),
            Action::Notify { approval } => {
                self.context.scribe.borrow_mut().commit();
                _ = self.notifier.requests.send(approval);
            }
            Action::Interrupt => {
                self.agent.iter_mut().for_each(|agent| agent.speak(|adapter| adapter.interrupt()))
            }
            Action::Park { patience, is_deferred } => {
                let expires = as_journaled(Timestamp::now() + patience);
                return ControlFlow::Break(Halt::Parked(Event::RunParked { expires, is_deferred }));
            }
            Action::Finish(ending) => return ControlFlow::Break(Halt::Ended(ending)),
        }
        ControlFlow::Continue(())
    }

    fn processes(&self, most: usize) -> impl Iterator<Item = (u32, String)> + use<> {
        let reaper = self.agent.as_ref().and_then(|agent| agent.process.reaper());
        reaper.into_iter().flat_map(move |reaper| procs::list(reaper, most))
    }

    fn record_stop(&mut self, stop: Stop) {
        let live = self.processes(MOST_LISTED_PROCESSES);
        let processes =
            live.map(|(pid, command)| LiveProcess { pid, command: one_line(&command, 200) }).collect();
        self.rules.record(Event::Stopped(Box::new(Stop { processes, ..stop })));
    }

    fn announce(
        &mut self,
        is_new: bool,
        iteration: u32,
        deadline: Duration,
        budget: Duration,
        limit: Reason,
    ) -> shotclock_store::Result<()> {
        // Read in this order and rounded down, so that the kill never comes before the announced second.
        let deadline = (Timestamp::now() + deadline.saturating_sub(self.rules.started.elapsed())).as_second();
        let timeout_seconds = budget.as_secs();
        let Context { desk, plan, announced, .. } = self.context;
        announced.set(Announcement { iteration, deadline, timeout_seconds });
        self.rules.record(Event::Deadline { iteration, deadline, timeout_seconds, limit });
        if is_new {
            output::empty(&desk.output())?;
        }
        if let Some(warning) =
            desk.announce(&self.context.facts(&desk.output()).moving(&plan.job.env.agent))?
        {
            self.rules.record(Event::warning(warning));
        }
        Ok(())
    }

    fn launch(&mut self, resume: Option<&str>) {
        let mut scribe = self.context.scribe.borrow_mut();
        let before = resume.and_then(|_| scribe.sessions().pop()).map(|session| session.cost_before);
        let of_the_session =
            Some(scribe.so_far().usage.cost_usd.unwrap_or_default() - before.unwrap_or_default());
        drop(scribe);
        match Agent::launch(self.context, resume.zip(of_the_session)) {
            Ok(agent) => self.agent = Some(agent),
            Err(ending) => {
                self.rules.input(Input::Abort(ending));
                self.rules.input(Input::TreeGone);
            }
        }
    }

    fn send(&mut self, purpose: Purpose, text: &str) {
        let message_id = uuid::Uuid::new_v4().to_string();
        self.rules.record(Event::MessageSent {
            purpose,
            text: cut_middle(text, JOURNALED_MESSAGE_BYTES).into_owned(),
        });
        if let Some(agent) = &mut self.agent {
            agent.speak(|adapter| adapter.send(&message_id, text));
        }
    }

    fn reply(&mut self, request: &str, reply: &Reply) {
        // A call must not run on a decision that a crash could forget.
        if let Some(agent) = self.agent.as_mut().filter(|_| self.context.scribe.borrow_mut().commit()) {
            agent.speak(|adapter| adapter.reply(request, reply));
        }
    }

    fn judge(&mut self, iteration: u32, scope: JudgeScope) {
        let (interrupt, interrupted) = watch::channel(false);
        let judge = Judge { context: self.context, guarded: self.guarded.clone(), iteration, interrupted };
        self.judgement = Some(Judgement { verdict: Box::pin(judge.judge(scope)), interrupt });
    }
}
