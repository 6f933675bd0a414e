//! Playing one plot.

use std::fs::{self, File};
use std::io::Write;
use std::thread::sleep;

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use shotclock_testkit::{Ran, Scratch, Served, eventually};

use crate::checks::{self, Accepted};
use crate::plot::{Fault, Plot};

pub const RUN: &str = "r";
/// Makes the workspace a repository with an ignored folder.
const PROJECT: &str = "cd work && git init -q && mkdir deps && echo deps/ > .gitignore && echo old | tee edited removed > deps/lib \
                       && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm start";

pub fn play(plot: &Plot) {
    let scratch = Scratch::new(std::env::var_os("SHOTCLOCK_BIN").unwrap());
    let _disk = (plot.fault == Fault::FillDisk).then(|| SmallDisk::under(&scratch));
    scratch.sh(PROJECT);
    let before = scratch.fingerprint("work");
    let mut server = plot.is_served.then(|| scratch.serve(&[]));
    start(plot, &scratch, server.as_deref());
    sleep(plot.delay);

    let runner = runner_of(&scratch);
    let mut accepted = Accepted::default();
    let signal = |signal| {
        if let Some(runner) = runner {
            _ = kill_process(runner, signal);
        }
    };
    match plot.fault {
        Fault::None => {}
        Fault::KillRunner | Fault::TearJournal => {
            accepted.note_message("early", &scratch.shotclock(&["send", RUN, "early"]));
            signal(Signal::KILL);
            if plot.fault == Fault::TearJournal {
                tear_journal(&scratch);
            }
        }
        Fault::StopRunner => {
            signal(Signal::STOP);
            sleep(plot.length);
            signal(Signal::CONT);
        }
        Fault::KillServer => {
            let racing = race(plot, &scratch, server.as_ref());
            server = server.map(|server| server.restart(|| sleep(plot.length)));
            accepted = racing();
        }
        Fault::StopServer => {
            if let Some(server) = &server {
                server.process.signal(Signal::STOP);
                sleep(plot.length);
                server.process.signal(Signal::CONT);
            }
        }
        Fault::FillDisk => {
            _ = std::io::copy(
                &mut std::io::repeat(0),
                &mut File::create(scratch.path("state/filler")).unwrap(),
            );
            sleep(plot.length);
            fs::remove_file(scratch.path("state/filler")).unwrap();
        }
        Fault::RaceCommands => accepted = race(plot, &scratch, server.as_ref())(),
    }

    let ran = see_to_its_end(&scratch);
    if let Some(server) = server {
        assert_eq!(
            server.get(&format!("/v1/runs?outcome={}", ran.text("outcome"))).json["runs"][0]["run"],
            RUN,
            "the server's list is out of date"
        );
        server.process.signal(Signal::TERM);
        assert_eq!(server.process.output().code, Some(0));
    }
    checks::all(plot, &scratch, &ran, &accepted);
    if plot.is_private {
        checks::is_all_or_nothing(&scratch, &ran, &before);
    }
}

fn start(plot: &Plot, scratch: &Scratch, server: Option<&shotclock_testkit::Api>) {
    let mut job = plot.job();
    if let Some(server) = server {
        job["workspace"] = scratch.path("work").to_str().into();
        server.post(&format!("/v1/runs?id={RUN}"), job).is(201);
        return;
    }
    scratch.write(
        "agent.toml",
        job.as_object_mut().unwrap().remove("files").unwrap()["agent.toml"].as_str().unwrap(),
    );
    scratch.write("job.toml", toml::to_string(&job).unwrap());
    scratch.must(&["run", "job.toml", "-C", "work", "--detach", "--name", RUN]);
}

fn runner_of(scratch: &Scratch) -> Option<Pid> {
    let is_runner = |command: &str| command.contains(" --detach ") || command.contains(" start-queued ");
    scratch
        .processes()
        .into_iter()
        .filter(|(_, command)| is_runner(command))
        .map(|(pid, _)| pid)
        .min_by_key(|pid| pid.as_raw_pid())
}

/// As a crash in mid-write would, unless the run has come to rest first. The lock keeps others from ending it meanwhile.
fn tear_journal(scratch: &Scratch) {
    let mut journal =
        File::options().append(true).open(scratch.path(&format!("state/runs/{RUN}/events.jsonl"))).unwrap();
    journal.lock().unwrap();
    let text = scratch.read(&format!("state/runs/{RUN}/events.jsonl"));
    let last = text.lines().last().unwrap();
    if !["run_ended", "run_parked", "run_queued"].iter().any(|kind| last.contains(kind))
        && !scratch.has(&format!("state/runs/{RUN}/result.json"))
    {
        journal.write_all(br#"{"seq":999,"prev":"0123"#).unwrap();
    }
}

/// Starts several commands at once. What this returns waits for them.
fn race<'a>(
    plot: &Plot,
    scratch: &'a Scratch,
    server: Option<&Served<'a>>,
) -> impl FnOnce() -> Accepted + use<'a> {
    const COMMANDS: [&[&str]; 9] = [
        &["send", RUN, "one", "--id", "1"],
        &["send", RUN, "one", "--id", "1"],
        &["send", RUN, "two"],
        &["approve", RUN, "a1"],
        &["approve", RUN, "a1"],
        &["deny", RUN, "a1"],
        &["cancel", RUN],
        &["resume", RUN, "--detach"],
        &["resume", RUN, "--detach"],
    ];
    let mut random = Rng::with_seed(plot.seed);
    let chosen: Vec<_> = COMMANDS.into_iter().filter(|_| random.bool()).collect();
    let start = |args: &'static [&'static str]| match server.filter(|_| random.bool()) {
        Some(server) => (args, server.client(args)),
        None => (args, scratch.spawn(scratch.command(args))),
    };
    let running: Vec<_> = chosen.into_iter().map(start).collect();
    move || {
        let mut accepted = Accepted::default();
        for (args, ran) in running.into_iter().map(|(args, command)| (args, command.output())) {
            assert!(matches!(ran.code, Some(0 | 2 | 125)), "{args:?}: {ran:?}");
            match args[0] {
                "send" => accepted.note_message(args[2], &ran),
                "approve" | "deny" if ran.code == Some(0) => {
                    accepted.decisions.push(if args[0] == "deny" { "deny" } else { "allow" })
                }
                _ => {}
            }
        }
        accepted
    }
}

fn see_to_its_end(scratch: &Scratch) -> Ran {
    let wait = || scratch.shotclock(&["wait", RUN, "--json"]);
    eventually("the run has ended", || {
        let is_parked = wait().record["state"] == "parked";
        if is_parked {
            scratch.shotclock(&["cancel", RUN]);
        }
        !is_parked
    });
    wait()
}

struct SmallDisk<'a>(&'a Scratch);

impl<'a> SmallDisk<'a> {
    fn under(scratch: &'a Scratch) -> Self {
        scratch.sh("mkdir state && mount -t tmpfs -o size=4m,mode=700 none state");
        Self(scratch)
    }
}

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        _ = self.0.shell("umount --lazy state").status();
    }
}
