//! What agents print.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use shotclock_agents::{Output, Setup, profile};
use shotclock_core::agent::AgentEvent;
use shotclock_core::job::{Draft, Job, Kind};
use shotclock_core::machine::{Briefing, Input, Machine};

static JOB: LazyLock<Job> = LazyLock::new(|| {
    let source = "prompt = 'p'\nagent.kind = 'claude'\napprovals.ask = ['shell(git *)']";
    Draft::from_file(Path::new("job"), source.into()).unwrap().resolve().unwrap().job
});

/// What an adapter makes of `data`, read `piece_size` bytes at a time.
fn events(kind: Kind, data: &[u8], piece_size: usize) -> Vec<AgentEvent> {
    let path = Path::new("/x");
    let setup = Setup {
        job: &JOB,
        workspace: path,
        home: path,
        task_logs: path,
        shell_hook: path,
        own_program: path,
        sign_in: None,
        managed_settings: None,
        instructions: None,
        resume: None,
        cost_before: 0.0,
    };
    let mut adapter = (profile(kind).launch)(&setup).adapter;
    adapter.send("1", "the task");
    let mut events = Vec::new();
    let mut keep = |output: Output<'_>| {
        if let Output::Event(event) = output {
            events.push(event);
        }
    };
    for piece in data.chunks(piece_size) {
        adapter.read(&mut piece.to_vec(), &mut keep);
    }
    adapter.read_end(&mut keep);
    events
}

/// The events do not depend on where reads end.
pub fn lines(data: &[u8]) {
    assert_eq!(events(Kind::Claude, data, usize::MAX), events(Kind::Claude, data, crate::piece_size(data)));
}

/// Nothing panics an adapter, or the state machine behind it.
pub fn adapters(data: &[u8]) {
    for kind in [Kind::Claude, Kind::Codex, Kind::Pi, Kind::Acp, Kind::Script, Kind::Command] {
        let briefing = Briefing::default();
        let mut machine = Machine::start(JOB.clone(), briefing);
        for (event, second) in events(kind, data, usize::MAX).into_iter().zip(0..) {
            machine.handle_input(Duration::from_secs(second), Input::Agent(event));
            while machine.poll_action().is_some() {}
        }
    }
}
