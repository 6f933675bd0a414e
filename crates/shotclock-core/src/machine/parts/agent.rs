//! The latest agent process: its tree, its session and its turn.

use super::clock::RealTime;
use crate::agent::Failure;
use crate::usage::Usage;

/// The agent and its descendants.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tree {
    Running,
    /// The agent has exited, and some of its descendants may not have.
    Orphans,
    Terminating {
        kill_at: RealTime,
    },
    Killing {
        give_up_at: RealTime,
    },
    #[default]
    Gone,
}

/// What is known of one agent process. The default stands for none.
#[derive(Debug, Default)]
pub struct Agent {
    tree: Tree,
    in_turn: bool,
    /// How the latest turn failed.
    failure: Option<Failure>,
    /// The process was asked to resume a session, and has not yet said that it did.
    is_resuming: bool,
    /// The process is about to make its deferred call again, and a message would drop that call.
    has_deferred_call: bool,
    /// What a resumed session is to know, which a fresh one must be told in its place.
    postscript: Option<String>,
    /// An estimate for the answers that are under way. It counts toward the caps, and is not journaled.
    unstated_usage: Usage,
}

impl Agent {
    /// A process with a new session.
    pub fn fresh() -> Self {
        Self { tree: Tree::Running, ..Self::default() }
    }

    /// A process that resumes a session, and waits for a message.
    pub fn resuming(postscript: Option<String>) -> Self {
        Self { is_resuming: true, postscript, ..Self::fresh() }
    }

    /// A process that resumes a session, and goes on with the call that it had put aside.
    pub fn resuming_deferred_call(postscript: String) -> Self {
        Self { in_turn: true, has_deferred_call: true, ..Self::resuming(Some(postscript)) }
    }

    pub fn tree(&self) -> Tree {
        self.tree
    }

    pub fn is_running(&self) -> bool {
        self.tree == Tree::Running
    }

    pub fn on_exit(&mut self) {
        self.tree = Tree::Orphans;
        self.in_turn = false;
    }

    /// Returns whether SIGTERM is to be sent, which it is once.
    pub fn terminate(&mut self, kill_at: RealTime) -> bool {
        let is_due = matches!(self.tree, Tree::Running | Tree::Orphans);
        if is_due {
            self.tree = Tree::Terminating { kill_at };
        }
        is_due
    }

    /// Returns whether SIGKILL is to be sent, which it is once, after SIGTERM.
    pub fn kill(&mut self, give_up_at: RealTime) -> bool {
        let is_due = matches!(self.tree, Tree::Terminating { .. });
        if is_due {
            self.tree = Tree::Killing { give_up_at };
        }
        is_due
    }

    pub fn on_tree_gone(&mut self) {
        self.tree = Tree::Gone;
    }

    pub fn in_turn(&self) -> bool {
        self.in_turn
    }

    pub fn begin_turn(&mut self) {
        self.in_turn = true;
    }

    pub fn end_turn(&mut self) {
        self.in_turn = false;
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    pub fn set_failure(&mut self, failure: Option<Failure>) {
        self.failure = failure;
    }

    pub fn unstated_usage(&self) -> Usage {
        self.unstated_usage
    }

    pub fn set_unstated_usage(&mut self, usage: Usage) {
        self.unstated_usage = usage;
    }

    pub fn is_resuming(&self) -> bool {
        self.is_resuming
    }

    pub fn confirm_session(&mut self) {
        self.is_resuming = false;
    }

    pub fn has_deferred_call(&self) -> bool {
        self.has_deferred_call
    }

    /// Stops waiting for the deferred call. Returns whether it was still awaited.
    pub fn take_deferred_call(&mut self) -> bool {
        std::mem::take(&mut self.has_deferred_call)
    }

    pub fn take_postscript(&mut self) -> Option<String> {
        self.postscript.take()
    }

    pub fn postscript(&self) -> Option<&str> {
        self.postscript.as_deref()
    }
}
