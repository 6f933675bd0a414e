//! Which cgroups are used, what is in the run's, and what is left afterwards.

use rustix::process::Signal;

use super::*;

const LIMITS: &str = "limits = { memory = '256MiB', processes = 100 }";
const RUNNERS: &str = "shotclock-runners";
const WAIT: &str = "touch ../signals/ready; until [ -e ../signals/go ]; do sleep 0.2; done";

#[test]
fn every_counted_program_is_in_one_cgroup_which_is_then_removed() {
    let note = |who| format!("{OWN_CGROUP} > $SIGNALS/{who}");
    let settings = format!(
        "{LIMITS}\nenv.pass = ['SIGNALS']\nsetup.command = '{}'\nvalidate.command = '{}'\n\
         validate.script = 'validator'\nhooks.on_end = 'hook'\n\
         services.one = {{ command = '{}; sleep 600', ready = 'test -s $SIGNALS/service' }}",
        note("setup"),
        note("check"),
        note("service")
    );
    let scratch = job(&settings, &note("agent"))
        .program("validator", &note("validator"))
        .program("hook", &note("hook"));
    let signals = scratch.path("signals");
    let scratch = scratch.env("SIGNALS", signals);
    let scope = Scope::delegated();
    scope.run(&scratch).ended("succeeded");

    let leaf = scratch.read("signals/agent");
    assert!(leaf.starts_with(&format!("{}/shotclock-run-", scope.name)), "{leaf}");
    for who in ["setup", "check", "service", "validator"] {
        assert_eq!(scratch.read(&format!("signals/{who}")), leaf, "{who}");
    }
    assert_eq!(scratch.read("signals/hook"), format!("{}/{RUNNERS}\n", scope.name));
    assert_eq!(scope.children(), [RUNNERS]);
}

#[test]
fn the_agent_can_neither_leave_its_cgroup_nor_change_it() {
    let attempts = format!(
        "cd /sys/fs/cgroup$({OWN_CGROUP}) || exit; chmod u+w memory.max; echo max > memory.max; echo max > pids.max; \
         echo 0 > ../{RUNNERS}/cgroup.procs; cd - && {WAIT}"
    );
    for mode in confined_modes() {
        let scratch = job(&format!("{LIMITS}\nsandbox.mode = '{mode}'"), &attempts);
        let scope = Scope::delegated();
        let running = scope.spawn(&scratch, RUN);
        scratch.await_file("signals/ready");
        assert_eq!(scope.of_the_run("memory.max"), (264 * MIB).to_string());
        assert_eq!(scope.of_the_run("memory.swap.max"), "0");
        assert_eq!(scope.of_the_run("pids.max"), "1224");

        let name = |pid: &str| std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
        let inside: Vec<_> = scope.of_the_run("cgroup.procs").lines().map(name).collect();
        assert!(inside.contains(&"sh\n".into()), "{inside:?}");
        assert!(
            !inside.iter().any(|name| name.contains("keeper") || name.contains("shotclock")),
            "{inside:?}"
        );
        scratch.write("signals/go", "");
        running.finish().ended("succeeded");
    }
}

#[test]
fn no_cgroup_is_touched_without_a_limit_that_needs_one() {
    let scope = Scope::delegated();
    let scratch = job("limits.disk = '1GiB'", OWN_CGROUP);
    assert_eq!(scope.run(&scratch).ended("succeeded").text("summary").trim(), scope.name);
    let doctor = scope.spawn(&scratch, "exec $0 doctor").output().stdout;
    assert!(doctor.contains("held by a cgroup"), "{doctor}");
    assert_eq!(scope.children(), [""; 0]);
}

#[test]
fn a_scope_that_is_not_delegated_is_left_alone_and_sampled() {
    // These give the scope both controllers, and the caller can write to it.
    let scope = Scope::with("-p MemoryMax=1G -p TasksMax=500");
    let scratch = job("limits.processes = 5", "perl -e 'fork or last for 1..9; sleep 600'");
    let ran = assert_stopped(scope.run(&scratch), "processes", &["was perl"]);
    assert_eq!(ran.record["warnings"], serde_json::json!([]));
    let doctor = scope.spawn(&scratch, "exec $0 doctor").output().stdout;
    assert!(doctor.contains("are sampled") && doctor.contains("Delegate=yes"), "{doctor}");
    assert_eq!(scope.children(), [""; 0]);
}

#[test]
fn a_scope_without_the_memory_controller_is_left_alone() {
    // A slice that has no other unit, which would turn the controller on for this one too.
    let scope = Scope::with("--slice=bare.slice -p Delegate=pids -p MemoryAccounting=no");
    assert_eq!(scope.run(&job(LIMITS, OWN_CGROUP)).ended("succeeded").text("summary").trim(), scope.name);
    assert_eq!(scope.children(), [""; 0]);
}

#[test]
fn the_top_of_a_containers_namespace_is_used() {
    let scope = Scope::delegated();
    let scratch = job(&format!("{LIMITS}\nsandbox.mode = 'none'"), OWN_CGROUP);
    let as_root = if is_root() { "" } else { "--map-root-user" };
    let mount = "mount -t tmpfs none /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup";
    let text = format!("exec unshare {as_root} --cgroup --mount sh -c '{mount} && {RUN}' $0");
    let ran = scope.spawn(&scratch, &text).finish().ended("succeeded");
    assert!(ran.text("summary").starts_with("/shotclock-run-"), "{ran:?}");
}

#[test]
fn a_delegated_service_is_used() {
    let scratch = job(LIMITS, &format!("{OWN_CGROUP} > ../signals/cgroup"));
    let manager = if is_root() { "--system" } else { "--user" };
    scratch.sh(&format!(
        "systemd-run {manager} -q --same-dir -p Delegate=yes -p DefaultDependencies=no -p StandardOutput=null \
         -E HOME -E SHOTCLOCK_HOME -E PATH $0 run job.toml"
    ));
    scratch.await_file("signals/cgroup");
    scratch.wait().ended("succeeded");
    assert!(scratch.read("signals/cgroup").contains(".service/shotclock-run-"));
}

#[test]
fn a_killed_runners_cgroup_is_removed_by_the_next_and_a_live_ones_is_not() {
    let scope = Scope::delegated();
    let [killed, live] = [(); 2].map(|()| job(LIMITS, WAIT));
    let start = |scratch| {
        let running = scope.spawn(scratch, RUN);
        scratch.await_file("signals/ready");
        running
    };
    let killed_run = start(&killed);
    let abandoned = scope.children().remove(0);
    let live_run = start(&live);
    killed_run.signal(Signal::KILL);
    killed_run.output();
    eventually("the keeper has ended the tree", || killed.processes().is_empty());
    assert_eq!(scope.children().len(), 3);

    scope.run(&job(LIMITS, "true")).ended("succeeded");
    assert!(scope.children().len() == 2 && !scope.children().contains(&abandoned), "{:?}", scope.children());
    live.write("signals/go", "");
    live_run.finish().ended("succeeded");
    assert_eq!(scope.children(), [RUNNERS]);
}
