//! The agent's processes: starting them, resuming a session, and the one teardown.

use std::time::Duration;

use super::{Action, Background, JudgeScope, Machine, Next, Phase, Progress, Session, messages};
use crate::agent::Failure;
use crate::job::Ability;
use crate::journal::{Event, Purpose};
use crate::outcome::{Ending, Exit, Reason};
use crate::time::exact;

/// How long a process may outlive SIGKILL, as one that is stuck in the kernel does.
pub const CONFIRMATION: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tree {
    Running,
    /// The agent has exited, and some of its descendants may not have.
    Orphans,
    Terminating {
        kill_at: Duration,
    },
    Killing {
        give_up_at: Duration,
    },
    Gone,
}

impl Machine {
    /// A new process and a new session, which gets the prompt and any feedback.
    pub(super) fn start_fresh(&mut self) {
        self.launch(None);
        let text =
            messages::prompt(&self.job, &self.briefing, self.time_left(), self.iteration.feedback.as_deref());
        let text = self.postscript.iter().fold(text, |text, postscript| format!("{text}\n\n{postscript}"));
        self.approvals.awaits_deferred = false;
        self.send(Purpose::Prompt, text);
    }

    pub(super) fn start_fresh_for_want_of_a_session(&mut self) {
        let kind = self.job.agent.kind;
        self.warn_of_fresh_start(&match kind.can(Ability::Session) {
            true => "the agent exited before it had a session".into(),
            false => format!("a `{kind}` agent cannot resume"),
        });
        self.start_fresh();
    }

    /// Goes on with the same iteration in a new process.
    pub(super) fn relaunch(&mut self, purpose: Purpose, text: String) {
        (self.postscript, self.iteration.failure) = (Some(text.clone()), None);
        if self.session.id.is_none() {
            return self.start_fresh_for_want_of_a_session();
        }
        self.launch(self.session.id.clone());
        self.send(purpose, text);
    }

    pub(super) fn launch(&mut self, resume: Option<String>) {
        self.session = Session { unconfirmed: resume.is_some(), id: resume.clone(), in_turn: false };
        self.progress = Progress::starting(self.now);
        self.background = Background::default();
        self.tree = Tree::Running;
        self.actions.push_back(Action::Launch { resume });
    }

    pub(super) fn on_session(&mut self, id: String) {
        if self.session.unconfirmed && self.session.id.as_ref() != Some(&id) {
            return self.resume_failed("the session came back under another id");
        }
        self.session.unconfirmed = false;
        if self.session.id.as_ref() != Some(&id) {
            self.session.id = Some(id.clone());
            self.record(Event::Session { session_id: id });
        }
    }

    pub(super) fn resume_failed(&mut self, why: &str) {
        if self.session.unconfirmed && matches!(self.phase, Phase::Working) {
            self.warn_of_fresh_start(why);
            self.close(Next::FreshStart);
        }
    }

    pub(super) fn warn_of_fresh_start(&mut self, why: &str) {
        self.warn(format!("live retry unavailable: {why}; a fresh process got the prompt and the feedback"));
    }

    pub(super) fn on_exit(&mut self, exit: Exit, last_words: &str) {
        self.record(Event::AgentExited { exit });
        if self.tree != Tree::Running {
            return;
        }
        self.tree = Tree::Orphans;
        self.session.in_turn = false;
        self.withdraw(|_| true);
        let when = match self.phase {
            _ if self.approvals.deferring_until.is_some() => return self.park(false),
            _ if self.recovery.is_under_way() => return self.after_interruption(false),
            Phase::Working if self.session.unconfirmed => {
                return self.resume_failed(&format!("the agent {exit} before it had resumed its session"));
            }
            Phase::Working if !self.job.agent.kind.can(Ability::Session) => "",
            Phase::Working => " before its turn ended",
            Phase::Awaiting => " while its background tasks were awaited",
            _ => return,
        };
        if when.is_empty() {
            // For an agent without a session, to exit is to end the turn.
            let failure =
                (exit != Exit::SUCCESS).then(|| exit_failure(Reason::Failed, exit, when, last_words));
            self.record(Event::TurnEnded { text: None, failure: failure.clone() });
            self.iteration.failure = failure;
        } else {
            // An agent that has said why it fails, and then exits, has not crashed.
            self.iteration
                .failure
                .get_or_insert_with(|| exit_failure(Reason::Crashed, exit, when, last_words));
        }
        if self.iteration.failure.is_none() {
            self.judge(JudgeScope::Everything);
        } else if !self.stop_if_failed_late() {
            self.warn_of_abandoned_tasks();
            // Its tools may still be running, and would change what is being judged.
            self.close(Next::Judge(JudgeScope::Everything));
        }
    }

    pub(super) fn terminate(&mut self) {
        if matches!(self.tree, Tree::Running | Tree::Orphans) {
            self.tree = Tree::Terminating { kill_at: self.now + self.job.limits.grace.0 };
            self.actions.push_back(Action::Terminate);
        }
    }

    pub(super) fn on_grace_spent(&mut self) {
        self.kill();
        let grace = exact(self.job.limits.grace.0);
        self.warn(format!("processes were still running {grace} after SIGTERM, and were killed"));
    }

    pub(super) fn kill(&mut self) {
        if matches!(self.tree, Tree::Terminating { .. }) {
            self.tree = Tree::Killing { give_up_at: self.now + CONFIRMATION };
            self.actions.push_back(Action::Kill);
        }
    }

    pub(super) fn on_unkillable(&mut self) {
        let message = format!(
            "a process of the agent's was still there {} after SIGKILL; it may be stuck in the kernel or belong to another user",
            exact(CONFIRMATION)
        );
        if matches!(self.phase, Phase::Judging { .. }) {
            self.actions.push_back(Action::InterruptJudge);
        }
        self.finish(Ending::runner_error(Reason::Lost, message));
    }

    pub(super) fn on_tree_gone(&mut self) {
        self.tree = Tree::Gone;
        self.abandon_calls(true, true);
        self.proceed();
    }
}

fn exit_failure(reason: Reason, exit: Exit, when: &str, last_words: &str) -> Failure {
    let separator = if last_words.is_empty() { "" } else { ": " };
    Failure::new(reason, format!("agent {exit}{when}{separator}{last_words}"))
}
