//! Programs that pass a limit faster than a reading comes, and programs that only seem to pass one.

use rustix::process::Signal;

use super::*;

const MEMORY: &str = "limits.memory = '32MiB'";
/// It has its 64 MiB from one system call, and exits at once.
const BURST: &str = "perl -e 'syscall(9, 0, 64 << 20, 3, 0x8022, -1, 0)'";
const AWAIT_GO: &str = "touch ../signals/ready; until [ -e ../signals/go ]; do sleep 0.1; done";

/// Lets the offender go while the runner is stopped, so that only the kernel can hold it. `look` runs once it has.
fn unwatched(scope: &Scope, scratch: &Scratch, look: impl FnOnce()) -> Ran {
    let running = scope.spawn(scratch, RUN);
    scratch.await_file("signals/ready");
    running.signal(Signal::STOP);
    // A program past its limit is slowed down for a runner to see it, which here would only take time.
    std::fs::write(scope.folder().join(&scope.children()[0]).join("memory.high"), "max").unwrap();
    scratch.write("signals/go", "");
    scratch.await_file("signals/done");
    look();
    running.signal(Signal::CONT);
    running.allow(SLOW_RUN).finish()
}

#[test]
fn a_burst_between_two_readings_ends_the_run_though_its_program_succeeds() {
    let text = format!("{AWAIT_GO}; {BURST}; touch ../signals/done");
    let as_setting = |key| job(&format!("{MEMORY}\n{key} = {text:?}"), "true");
    for scratch in [job(MEMORY, &text), as_setting("validate.command"), as_setting("setup.command")] {
        let scope = Scope::delegated();
        let ran = unwatched(&scope, &scratch, || {
            assert!(scope.of_the_run("memory.peak").parse::<u64>().unwrap() < 35 * MIB);
        });
        let ran = assert_stopped(ran, "memory", &["the kernel stopped the run at 34.0 MiB"]);
        assert_eq!(ran.record["peak"]["memory"], 34 * MIB);
    }
}

#[test]
fn a_setup_that_the_kernel_killed_is_over_budget_and_not_failed() {
    let text = format!("{AWAIT_GO}; {BURST}; touch ../signals/done; false");
    let scratch = job(&format!("{MEMORY}\nsetup.command = {text:?}"), "true");
    assert_stopped(unwatched(&Scope::delegated(), &scratch, || {}), "memory", &["the kernel stopped"]);
}

#[test]
fn a_program_that_grows_is_named() {
    for mode in confined_modes().into_iter().chain(["none"]) {
        let scratch = job(&format!("{MEMORY}\nsandbox.mode = '{mode}'"), "tail /dev/zero");
        let ran = assert_stopped(Scope::delegated().run(&scratch), "memory", &["tail /dev/zero"]);
        assert!(ran.record["peak"]["memory"].as_u64().unwrap() < 35 * MIB, "{ran:?}");
    }
}

#[test]
fn a_fork_bomb_is_held_at_the_ceiling_and_ended() {
    // It ignores SIGTERM, and takes every place that comes free.
    let bomb = "$SIG{TERM} = 'IGNORE'; 1 while $child = fork;
        if (!defined $child) { open DONE, '>../signals/done' } else { sleep 20 }
        sleep 5 + ($$ % 20), fork while 1";
    let scratch =
        job("limits.processes = 10\nlimits.grace = '1s'", &format!("{AWAIT_GO}; exec perl bomb.pl"));
    let scratch = scratch.file("work/bomb.pl", bomb);
    let scope = Scope::delegated();
    let ran = unwatched(&scope, &scratch, || assert_eq!(scope.of_the_run("pids.peak"), "1044"));
    assert_stopped(ran, "processes", &["1044 processes and threads", "was perl"]);
    assert_eq!(scope.children(), ["shotclock-runners"]);
}

#[test]
fn threads_do_not_count_as_processes() {
    let agent = "perl -Mthreads -e '$_->join for map { threads->create(sub { sleep 3 }) or die } 1..12'";
    Scope::delegated().run(&job("limits.processes = 5", agent)).ended("succeeded");
}

#[test]
fn cached_files_neither_end_a_run_nor_count_in_its_peak() {
    let scratch =
        job(MEMORY, &format!("head -c 96M /dev/zero > /tmp/big && cat /tmp/big > /dev/null && {AWAIT_GO}"));
    let scope = Scope::delegated();
    let running = scope.spawn(&scratch, RUN);
    scratch.await_file("signals/ready");
    assert!(scope.of_the_run("memory.peak").parse::<u64>().unwrap() > 30 * MIB);
    scratch.write("signals/go", "");
    let ran = running.finish().ended("succeeded");
    assert!(ran.record["peak"]["memory"].as_u64().unwrap() < 8 * MIB, "{ran:?}");
}

#[test]
fn the_limits_of_the_outer_cgroup_still_hold_and_are_not_taken_for_the_jobs() {
    let scope = Scope::with("-p Delegate=yes -p MemoryMax=160M -p TasksMax=60");
    // The children go before the parent does, which leaves the runner room for its own threads.
    let forks = "perl -e 'while ($child = fork) { push @all, $child } defined $child and sleep; kill 9, @all; 1 while wait > 0; print 0 + @all'";
    let agent = format!("{forks}; tail /dev/zero; echo \" $?\"");
    let scratch = job("limits = { memory = '1GiB', processes = 500 }", &agent);
    let ran = scope.run(&scratch).ended("succeeded");
    let (forked, status) = ran.text("summary").trim().split_once(' ').unwrap();
    assert!(forked.parse::<u32>().unwrap() < 60 && status == "137", "{ran:?}");
}
