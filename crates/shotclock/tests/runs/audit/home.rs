//! Where runs may be kept, and how they are removed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use crate::{command, run, script};

#[test]
fn a_home_that_no_run_could_use_is_refused() {
    for (name, problem) in [(&b"st\xffte"[..], "not UTF-8"), (b"sta:te", "colon")] {
        let scratch = command("", "true");
        let home = scratch.path("").join(OsStr::from_bytes(name));
        let scratch = scratch.env("SHOTCLOCK_HOME", &home);
        scratch.shotclock(&["run", "job.toml", "--json"]).refused(&[problem, "set SHOTCLOCK_HOME"]);
        assert!(!home.exists());
    }
}

#[test]
fn prune_leaves_a_run_that_was_resumed_after_it_looked() {
    let settings = "approvals = { ask = ['shell'], park_after = '10ms' }";
    let scratch = script(settings, &["{ fail = { message = 'no' } }", &run("true")]);
    let ran = scratch.run().ended("agent_error/failed");
    let result = ran.dir().join("result.json");
    let ended = fs::read(&result).unwrap();

    // A pipe in the record's place holds `prune` in its first read, while the run is resumed and parks.
    scratch.sh(&format!("mv {0} kept.json && mkfifo {0}", result.display()));
    let prune = scratch.spawn(scratch.command(&["prune", "--older-than", "1ms"]));
    let mut pipe = File::options().write(true).open(&result).unwrap();
    fs::rename(scratch.path("kept.json"), &result).unwrap();
    scratch.shotclock(&["resume", "last", "--json"]).parked();
    pipe.write_all(&ended).unwrap();
    drop(pipe);

    assert_eq!(prune.output().stdout, "removed 0 runs\n");
    scratch.must(&["verify", "last"]);
}
