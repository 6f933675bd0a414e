//! Agent processes: the first of a runner, each later one, and what an exit means.

use crate::agent::Failure;
use crate::job::Ability;
use crate::journal::{Event, Purpose};
use crate::ledger::Rest;
use crate::machine::handover::handover;
use crate::machine::parts::{Agent, Background, Progress};
use crate::machine::phase::{Judgement, Next, Phase};
use crate::machine::{Action, Machine, messages};
use crate::outcome::{Ending, Exit, Reason};

/// How a shell or `env` exits when it cannot run a program, such as the Node that an agent is written for.
const NOT_RUNNABLE: [Exit; 2] = [Exit::Code(126), Exit::Code(127)];

impl Machine {
    /// Starts the agent where the ledger says that the run stands. `message` is from whoever resumes it.
    pub(in crate::machine) fn begin(&mut self, message: Option<String>) {
        if let Some(ending) = self.reached_cap() {
            self.finish(ending);
            return;
        }
        let rest = self.ledger().rest.clone();
        match rest {
            Some(Rest::Parked { .. }) => self.announce_deadline(),
            Some(Rest::Ended { .. } | Rest::TakenOver { .. } | Rest::FollowedUp(_)) | None => {
                self.begin_iteration()
            }
        }
        if !self.ledger().has_started_an_agent {
            self.start_fresh(message);
            return;
        }

        let message = message.as_deref();
        let mut text = match &rest {
            Some(Rest::FollowedUp(from)) => {
                messages::follow_up(&self.job, &self.briefing, *from, self.time_left(), message)
            }
            Some(Rest::TakenOver { message: ending }) => {
                // A handover has the feedback already.
                let feedback =
                    self.ledger().account.feedback.as_deref().filter(|_| !self.ledger().needs_a_handover());
                messages::taken_over(&self.job, &self.briefing, ending, feedback, self.time_left(), message)
            }
            Some(Rest::Ended { message: ending }) => self.resume_text(Some(ending), message),
            Some(Rest::Parked { .. }) | None => self.resume_text(None, message),
        };
        let account = &self.ledger().account;
        // The runner of a follow-up may have died before the session had its request.
        if let (Some(Rest::Ended { .. }), Some(request)) = (&rest, account.requests.last()) {
            text = format!("{}\n\n{text}", messages::follow_up_request(request));
        }
        if account.has_edits_by_hand {
            text = format!("{}\n\n{text}", messages::EDITED_BY_HAND);
        }
        if self.ledger().needs_a_handover() {
            let handover = handover(account, self.briefing.last_words.as_deref());
            self.start_fresh(Some(format!("{handover}\n\n{text}")));
            return;
        }
        // A message would make the agent drop the call that it has kept.
        let keeps_its_call = rest == Some(Rest::Parked { is_deferred: true }) && message.is_none();
        if keeps_its_call && self.ledger().session_id().is_some() {
            self.launch(Agent::resuming_deferred_call(text));
        } else {
            self.relaunch(Purpose::Resume, text);
        }
    }

    pub(super) fn resume_text(&self, last_ending: Option<&str>, message: Option<&str>) -> String {
        let requests = &self.ledger().requests;
        messages::resumed(&self.job, &self.briefing, last_ending, requests, self.time_left(), message)
    }

    /// Starts a new process in a new session, which gets the prompt, any feedback, what follow-ups have asked for, and
    /// `postscript`.
    pub(super) fn start_fresh(&mut self, postscript: Option<String>) {
        self.launch(Agent::fresh());
        let feedback = self.ledger().iteration.feedback();
        let mut text = messages::prompt(&self.job, &self.briefing, self.time_left(), feedback);
        for request in &self.ledger().account.requests {
            let request = messages::follow_up_request(request);
            if !postscript.as_ref().is_some_and(|postscript| postscript.contains(&request)) {
                text += "\n\n";
                text += &request;
            }
        }
        if let Some(postscript) = postscript {
            text += "\n\n";
            text += &postscript;
        }
        self.send(Purpose::Prompt, text);
    }

    /// Goes on with the same iteration in a new process.
    pub(super) fn relaunch(&mut self, purpose: Purpose, text: String) {
        if self.ledger().session_id().is_some() {
            self.launch(Agent::resuming(Some(text.clone())));
            self.send(purpose, text);
        } else {
            self.warn_of_missing_session();
            self.start_fresh(Some(text));
        }
    }

    pub(super) fn retry_in_new_process(&mut self) {
        self.begin_iteration();
        if self.ledger().session_id().is_some() {
            self.launch(Agent::resuming(None));
            self.send_feedback();
        } else {
            self.warn_of_missing_session();
            self.start_fresh(None);
        }
    }

    fn launch(&mut self, agent: Agent) {
        let resume = if agent.is_resuming() { self.ledger().session_id().map(str::to_owned) } else { None };
        self.agent = agent;
        self.progress = Progress::starting(self.now());
        if !self.job.services.is_empty() {
            self.progress.await_services();
        }
        self.background = Background::starting(self.now());
        self.act(Action::Launch { resume });
    }

    pub(super) fn on_session(&mut self, id: String, model: Option<String>) {
        let is_known = self.ledger().session_id() == Some(&id);
        if self.agent.is_resuming() && !is_known {
            self.on_resume_failed("the session came back under another id");
            return;
        }
        self.agent.confirm_session();
        let model = model.filter(|name| !name.is_empty()).or_else(|| self.job.agent.model.clone());
        if !is_known || model != self.ledger().model {
            self.record(Event::Session { session_id: id, model });
        }
    }

    pub(super) fn on_resume_failed(&mut self, why: &str) {
        if self.agent.is_resuming() && self.phase.is_agents_move() && !self.phase.is_between_turns() {
            self.warn_of_fresh_start(why);
            self.close(Next::FreshStart);
        }
    }

    fn warn_of_missing_session(&mut self) {
        if self.ledger().is_session_rejected() {
            self.warn_of_fresh_start("the model's API rejects the session's history");
        } else if self.agent_can(Ability::Session) {
            self.warn_of_fresh_start("the agent exited before it had a session");
        } else {
            self.warn_of_fresh_start(&format!("a `{}` agent cannot resume", self.job.agent.kind));
        }
    }

    fn warn_of_fresh_start(&mut self, why: &str) {
        self.warn(format!("live retry unavailable: {why}; a fresh process got the prompt and the feedback"));
    }

    pub(in crate::machine) fn on_exit(&mut self, exit: Exit, last_words: &str) {
        self.record(Event::AgentExited { exit });
        if !self.agent.is_running() {
            return;
        }
        self.agent.on_exit();
        self.withdraw_requests(|_| true);
        match self.phase {
            Phase::Deferring { .. } => self.park(),
            Phase::Interrupting { .. } => self.relaunch_after_interruption(),
            Phase::Working if self.agent.is_resuming() => {
                self.on_resume_failed(&format!("the agent {exit} before it had resumed its session"));
            }
            Phase::Working if !self.agent_can(Ability::Session) => self.end_turn_by_exit(exit, last_words),
            Phase::Working if NOT_RUNNABLE.contains(&exit) && self.ledger().session_id().is_none() => {
                let failure = exit_failure(Reason::Spawn, exit, " before it had started", last_words);
                self.abort(Ending::runner_error(failure.reason, failure.message));
            }
            Phase::Working => self.on_crash(exit, " before its turn ended", last_words),
            Phase::AwaitingTasks | Phase::Blocked(_) => {
                self.on_crash(exit, " while its background tasks were awaited", last_words);
            }
            Phase::AwaitingQuota { .. } | Phase::Judging { .. } | Phase::Closing(_) | Phase::Ended => {}
        }
    }

    /// For an agent without a session, to exit is to end the turn.
    fn end_turn_by_exit(&mut self, exit: Exit, last_words: &str) {
        if exit == Exit::SUCCESS {
            self.record(Event::TurnEnded { text: None, failure: None });
            self.agent.set_failure(None);
            self.judge_attempt();
        } else {
            let failure = exit_failure(Reason::Failed, exit, "", last_words);
            self.record(Event::TurnEnded { text: None, failure: Some(failure.clone()) });
            self.agent.set_failure(Some(failure));
            self.judge_after_failed_exit();
        }
    }

    fn on_crash(&mut self, exit: Exit, when: &str, last_words: &str) {
        // An agent that has said why it fails, and then exits, has not crashed.
        if self.agent.failure().is_none() {
            self.agent.set_failure(Some(exit_failure(Reason::Crashed, exit, when, last_words)));
        }
        self.judge_after_failed_exit();
    }

    fn judge_after_failed_exit(&mut self) {
        if let Some(timeout) = self.late_failure() {
            self.stop(timeout);
            return;
        }
        self.warn_of_abandoned_tasks();
        // The agent's tools may still be running, and would change what is being judged.
        self.close(Next::Judge(Judgement::Attempt));
    }
}

fn exit_failure(reason: Reason, exit: Exit, when: &str, last_words: &str) -> Failure {
    let separator = if last_words.is_empty() { "" } else { ": " };
    Failure::new(reason, format!("agent {exit}{when}{separator}{last_words}"))
}
