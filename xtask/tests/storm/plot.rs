//! What happens in one run of a storm.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use shotclock_testkit::Api;

pub const TOTAL: Duration = Duration::from_millis(1500);
pub const GRACE: Duration = Duration::from_millis(200);
/// What every agent does to the workspace before anything else. Doing it again changes nothing.
const EDIT: &str =
    "echo new > edited; rm -f removed; mkdir -p made; echo new > made/file; echo new > deps/lib";
const DAEMON: &str = "(setsid sh -c 'trap \"\" TERM; exec sleep 600' >/dev/null 2>&1 &)";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agent {
    Finishes,
    Retries,
    Hangs,
    Floods,
    Crashes,
    ForksADaemon,
    IgnoresSigterm,
    Asks,
    Parks,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    KillRunner,
    TearJournal,
    StopRunner,
    KillServer,
    StopServer,
    FillDisk,
    RaceCommands,
}

#[derive(Debug)]
pub struct Plot {
    pub seed: u64,
    pub agent: Agent,
    pub fault: Fault,
    pub mode: &'static str,
    pub is_private: bool,
    pub is_served: bool,
    /// From the run's start to the fault, and how long that lasts.
    pub delay: Duration,
    pub length: Duration,
}

impl Plot {
    pub fn from_seed(seed: u64) -> Self {
        use {Agent::*, Fault::*};
        let mut random = Rng::with_seed(seed);
        let agent = random
            .choice([Finishes, Retries, Hangs, Floods, Crashes, ForksADaemon, IgnoresSigterm, Asks, Parks])
            .unwrap();
        let fault = random
            .choice([
                None,
                KillRunner,
                TearJournal,
                StopRunner,
                KillServer,
                StopServer,
                FillDisk,
                RaceCommands,
                RaceCommands,
            ])
            .unwrap();
        let mode = random.choice(["full", "files", "none"]).unwrap();
        let is_served = matches!(fault, KillServer | StopServer) || random.u8(..3) == 0;
        // Most faults come early, where most happens.
        let delay = Duration::from_secs_f64(0.8 * random.f64().powi(3));
        let length = Duration::from_millis(random.u64(10..800));
        let is_private = random.u8(..3) > 0;
        Self { seed, agent, fault, mode, is_private, is_served, delay, length }
    }

    /// With its files.
    pub fn job(&self) -> Value {
        let run = |text: &str| format!("{{ run = {:?} }}", format!("{EDIT}; {text}"));
        let turn = match self.agent {
            Agent::Finishes | Agent::Retries => {
                format!("{}, {{ think = '100ms' }}, {{ say = 'done' }}", run("echo x >> tries"))
            }
            Agent::Hangs => format!("{}, {{ say = 'hm' }}, {{ hang = true }}", run("true")),
            Agent::Crashes => format!("{}, {{ think = '100ms' }}, {{ exit = 3 }}", run("true")),
            Agent::ForksADaemon => run(DAEMON),
            Agent::Asks | Agent::Parks => run("echo asked"),
            Agent::Floods | Agent::IgnoresSigterm => String::new(),
        };
        let mut job = Api::job(&[turn.as_str(); 8]);
        let millis = |duration: Duration| format!("{}ms", duration.as_millis());
        // A flood has its own thread until 21 MiB before the limit.
        job["limits"] =
            json!({ "total": millis(TOTAL), "grace": millis(GRACE), "idle": "off", "output": "22MiB" });
        job["sandbox"] =
            json!({ "mode": self.mode, "workspace": if self.is_private { "private" } else { "direct" } });
        let command =
            |text: &str| json!({ "kind": "command", "command": ["sh", "-c", format!("{EDIT}; {text}")] });
        match self.agent {
            Agent::Floods => job["agent"] = command("yes flood"),
            Agent::IgnoresSigterm => {
                job["agent"] = command(&format!("trap '' TERM; {DAEMON}; while :; do sleep 1; done"))
            }
            Agent::Retries => job["validate"] = json!({ "command": "test $(wc -l < tries) -gt 1" }),
            Agent::Asks => job["approvals"] = json!({ "ask": ["shell"], "expires": "1s" }),
            Agent::Parks => {
                job["approvals"] = json!({ "ask": ["shell"], "expires": "5s", "park_after": "50ms" })
            }
            _ => {}
        }
        job
    }

    /// The outcomes that it can have if nothing disturbs it. On a loaded machine any run may time out.
    pub fn undisturbed(&self) -> [&'static str; 2] {
        let own = match self.agent {
            Agent::Finishes | Agent::Retries | Agent::ForksADaemon => "succeeded",
            Agent::Hangs | Agent::IgnoresSigterm | Agent::Asks => "timed_out",
            Agent::Floods => "over_budget",
            Agent::Crashes => "agent_error",
            Agent::Parks => "cancelled",
        };
        [own, "timed_out"]
    }
}
