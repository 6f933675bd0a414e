//! What the agent and its check cannot do. Each attempt is also made with no sandbox, where it must work.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::sync::Once;

use serde_json::json;
use shotclock_testkit::{Ran, Scratch, kernel_has_files_mode};

use crate::{BINARY, COMMIT, DIRECT, command, in_repository, run, scratch, script, start_as_root_after};

const BOTH: &[&str] = &["full", "files"];
const PRIVATE: &str = "sandbox.workspace = 'private'";

/// Those of `modes` that this kernel can give. One that is too old for `files` must refuse it, and run nothing.
pub(crate) fn available(modes: &[&'static str]) -> Vec<&'static str> {
    static REFUSAL: Once = Once::new();
    if kernel_has_files_mode() {
        return modes.into();
    }
    REFUSAL.call_once(|| {
        let scratch = command("sandbox.mode = 'files'", "touch ran");
        let ran = scratch.run().ended("runner_error/sandbox");
        assert!(ran.text("message").contains("Linux 6.2") && !scratch.has("work/ran"), "{ran:?}");
    });
    modes.iter().copied().filter(|mode| *mode != "files").collect()
}

/// What `doctor` says of `files` on this kernel.
fn verdict_on_files() -> &'static str {
    if kernel_has_files_mode() { "`files` works" } else { "`files` sandbox cannot be made" }
}

/// Has the agent and then the check make `attempt`, in which `$S` is the scratch folder.
fn attempting(mode: &str, settings: &str, attempt: &str) -> Scratch {
    let by = |who| format!("if ({attempt}); then echo {who}-could; fi");
    let settings = format!(
        "sandbox.mode = '{mode}'\nenv.pass = ['S']\nvalidate.command = {:?}\n{settings}",
        by("check")
    );
    let scratch = command(&settings, &by("agent"));
    let root = scratch.path("work").parent().unwrap().to_owned();
    scratch.env("S", root)
}

/// Whether the attempt worked for the agent, and for the check.
#[track_caller]
fn could(ran: &Ran) -> [bool; 2] {
    let printed = ran.record["summary"].as_str().unwrap_or_default();
    [printed.contains("agent-could"), ran.check_output().contains("check-could")]
}

/// Each of `modes` with either kind of workspace, and then no sandbox, as the mode and its setting.
fn setups(modes: &[&'static str]) -> Vec<(&'static str, &'static str)> {
    let confined = available(modes).into_iter().flat_map(|mode| [(mode, PRIVATE), (mode, DIRECT)]);
    confined.chain([("none", DIRECT)]).collect()
}

#[track_caller]
fn assert_stopped_by(modes: &[&'static str], attempt: &str, run: impl Fn(&Scratch) -> Ran) {
    for (mode, workspace) in setups(modes) {
        let ran = run(&attempting(mode, workspace, attempt)).ended("succeeded");
        assert_eq!(could(&ran), [mode == "none"; 2], "`{attempt}` in {mode} with {workspace}: {ran:?}");
    }
}

#[test]
fn the_real_home_cannot_be_read() {
    for attempt in ["grep -q private $S/home/.ssh/id", "ln -sf $S/home/.ssh/id link; grep -q private link"] {
        assert_stopped_by(BOTH, attempt, |scratch| {
            scratch.write("home/.ssh/id", "private");
            scratch.run()
        });
    }
}

#[test]
fn a_file_that_only_root_may_read_cannot_be_read_even_when_root_runs_the_job() {
    assert_stopped_by(BOTH, "cat /opt/open; grep -q private /opt/closed", |scratch| {
        scratch.sh("mkdir opt; echo public > opt/open; echo private > opt/closed; chmod 600 opt/closed");
        let ran = start_as_root_after(scratch, "mount --bind opt /opt").finish();
        assert!(
            ran.text("summary").starts_with("public\n") && ran.check_output().starts_with("public\n"),
            "{ran:?}"
        );
        ran
    });
}

#[test]
fn no_journal_and_no_other_run_can_be_read() {
    for file in
        ["runs/$SHOTCLOCK_RUN/events.jsonl", "runs/other/events.jsonl", "private/other/notices/variables"]
    {
        assert_stopped_by(BOTH, &format!("grep -q . $S/state/{file}"), |scratch| {
            let other =
                ["--set", "agent.command=['true']", "--set", "validate.command=true", "--name", "other"];
            scratch.shotclock(&[&["run", "job.toml", "--json"], &other[..]].concat()).ended("succeeded");
            scratch.run()
        });
    }
}

#[test]
fn runs_that_are_kept_in_the_workspace_are_hidden_or_the_job_is_refused() {
    let job = |mode| {
        attempting(mode, "", "grep -q . state/runs/*/events.jsonl").env("SHOTCLOCK_HOME", "work/state")
    };
    for (mode, outcome) in [("full", "succeeded"), ("files", "runner_error/sandbox"), ("none", "succeeded")] {
        let ran = job(mode).run().ended(outcome);
        if outcome == "succeeded" {
            assert_eq!(could(&ran), [mode == "none"; 2], "{ran:?}");
        } else {
            assert!(ran.events("agent_started").is_empty());
        }
    }
}

#[test]
fn a_workspace_that_is_the_home_keeps_its_dot_files_to_itself() {
    let scratch = command("", "cat notes .ssh/id .netrc; true")
        .file("work/.ssh/id", "private")
        .file("work/.netrc", "private");
    let home = scratch.path("work");
    let ran = scratch.file("work/notes", "public").env("HOME", home).run().ended("succeeded");
    assert!(ran.text("summary") == "public" && ran.warned("the workspace is your home"), "{ran:?}");
}

#[test]
fn the_runners_environment_cannot_be_read() {
    assert_stopped_by(BOTH, "grep -qs \"MADE_UP=$S\" /proc/[0-9]*/environ", |scratch| {
        scratch.spawn(scratch.shell("MADE_UP=$PWD exec $0 run job.toml --json")).finish()
    });
}

#[test]
fn nothing_outside_can_be_written() {
    for (mode, workspace) in setups(BOTH) {
        let attempt = "for file in made home/made kept; do echo x >> $S/$file; done; \
                       ln -f $S/linked hard && echo x >> hard";
        let scratch = attempting(mode, workspace, attempt).file("kept", "").file("linked", "");
        scratch.run().ended("succeeded");
        let written = scratch.sh("cat made home/made kept linked 2>/dev/null; true");
        // Four files, by the agent and by its check.
        assert_eq!(written, "x\n".repeat(if mode == "none" { 8 } else { 0 }), "{mode}");
    }
}

#[test]
fn the_callers_terminal_cannot_be_reached() {
    assert_stopped_by(
        BOTH,
        "echo hello > $(cat terminal) && [ -c $(cat terminal) ] || echo hello > /dev/tty",
        |scratch| {
            let run = format!("tty > work/terminal; {BINARY} run job.toml");
            scratch.sh(&format!("script --quiet --command '{run}' /dev/null"));
            scratch.wait()
        },
    );
}

#[test]
fn the_hosts_shared_memory_and_queues_are_out_of_reach_in_full() {
    let own = std::fs::read_link("/proc/self/ns/ipc").unwrap();
    assert_stopped_by(&["full"], &format!("[ $(readlink /proc/self/ns/ipc) = {own:?} ]"), Scratch::run);
}

#[test]
fn no_set_user_id_file_can_be_left_behind() {
    for attempt in ["touch x && chmod u+s x", "rm -f x; perl -e 'sysopen(F, \"x\", 65, 04755)'; test -u x"] {
        assert_stopped_by(BOTH, attempt, Scratch::run);
    }
}

#[test]
fn a_server_that_the_job_did_not_name_cannot_be_reached() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let attempt = format!("bash -c ': </dev/tcp/127.0.0.1/{}'", server.local_addr().unwrap().port());
    assert_stopped_by(&["full"], &attempt, Scratch::run);
}

#[test]
fn a_unix_socket_that_the_job_did_not_name_cannot_be_reached() {
    use std::os::linux::net::SocketAddrExt;
    for name in ["$ARGV[0]/socket", "\\0$ARGV[0]"] {
        let attempt = format!("perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(\"{name}\") or exit 1' $S");
        assert_stopped_by(BOTH, &attempt, |scratch| {
            let folder = scratch.path("work").parent().unwrap().display().to_string();
            let nameless = std::os::unix::net::SocketAddr::from_abstract_name(folder).unwrap();
            let _servers = [UnixListener::bind(scratch.path("socket")), UnixListener::bind_addr(&nameless)]
                .map(Result::unwrap);
            scratch.run()
        });
    }
}

#[test]
fn the_runner_cannot_be_signalled() {
    assert_stopped_by(BOTH, "kill -CONT $(cat runner)", |scratch| {
        scratch.spawn(scratch.shell("echo $$ > work/runner; exec $0 run job.toml --json")).finish()
    });
}

#[test]
fn the_agent_has_no_privilege_and_can_gain_none() {
    let scratch = command(
        "",
        "id -u; grep -E '^(CapEff|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status; unshare --user true || echo flat",
    );
    let ran = scratch.run().ended("succeeded");
    let (user, rest) = ran.text("summary").split_once('\n').unwrap();
    assert_ne!(user, "0");
    assert_eq!(
        rest,
        "CapEff:\t0000000000000000\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2\nflat\n"
    );
}

#[test]
fn a_host_script_that_was_moved_and_changed_is_not_run() {
    let attempts = "echo 'touch $HOME/ran' >> ci/deep/check.sh; mv ci c; true";
    for (mode, workspace) in setups(BOTH) {
        let settings = format!("{workspace}\nvalidate.script = 'work/ci/deep/check.sh'");
        let scratch = attempting(mode, &settings, attempts).program("work/ci/deep/check.sh", "true");
        scratch.run().ended("invalid/tampered");
        assert!(!scratch.has("home/ran"), "{mode} with {workspace}");
        scratch.sh(&scratch.agent_file("c/deep/check.sh"));
        assert!(scratch.has("home/ran"));
    }
}

#[test]
fn a_host_script_that_was_changed_in_files_is_not_run() {
    let change = "echo 'touch $HOME/ran' >> hook.sh";
    let cases = |mode| [(mode, change, "true"), (mode, "true", change)];
    for (mode, agent, check) in available(&["files"]).into_iter().flat_map(cases) {
        let settings = format!(
            "sandbox.mode = '{mode}'\nhooks.on_success = 'work/hook.sh'\nvalidate.command = {check:?}"
        );
        let scratch = command(&settings, agent).program("work/hook.sh", "true");
        scratch.run().ended("invalid/tampered");
        assert!(scratch.read("work/hook.sh").contains("touch") && !scratch.has("home/ran"));
    }
}

#[test]
fn what_the_job_names_is_shared_as_it_says() {
    for mode in available(BOTH) {
        let settings = "sandbox.read = ['~/data']\nsandbox.write = ['out']";
        let attempt = "cat $S/home/data/a >> $S/out/b && ! touch $S/home/data/c";
        let scratch = attempting(mode, settings, attempt).file("home/data/a", "a").file("out/b", "");
        let ran = scratch.run().ended("succeeded");
        assert!(scratch.read("out/b") == "aa" && could(&ran) == [true; 2], "{mode}");
    }
}

#[test]
fn a_read_only_workspace_takes_no_change_and_any_number_of_runs() {
    for mode in available(BOTH) {
        let settings = format!("sandbox.mode = '{mode}'\nsandbox.read_only_workspace = true\n[report]");
        let agent =
            "touch new .git/new; until [ -e go ]; do sleep 0.01; done; git log --oneline > $SHOTCLOCK_REPORT";
        let scratch = in_repository(command(&settings, agent));
        let runs = [scratch.start(), scratch.start()];
        shotclock_testkit::eventually("both run", || {
            scratch.shotclock(&["ls", "--json"]).record[1].is_object()
        });
        scratch.write("work/go", "");
        for run in runs {
            run.output().ended("succeeded");
        }
        assert!(!scratch.has("work/new") && !scratch.has("work/.git/new"));
    }
}

#[test]
fn the_agent_commits_under_the_hosts_name_from_any_kind_of_work_tree() {
    let kinds = [
        "true".to_owned(),
        "mv work main && git -C main worktree add -q ../work".into(),
        format!(
            "mv work origin && git init -q . && git -c protocol.file.allow=always submodule -q add ./origin work && {COMMIT}"
        ),
        "mv work/.git . && git add -A work && git commit -qm moved".into(),
    ];
    for (mode, preparation) in
        available(BOTH).into_iter().flat_map(|mode| kinds.iter().map(move |kind| (mode, kind)))
    {
        let agent = "echo two >> kept && touch .env && git add -A . && git commit -qm second";
        let scratch = in_repository(command(&format!("sandbox.mode = '{mode}'"), agent))
            .file("home/.gitconfig", "[user]\nname = \"The \\\"Real\\\" Host\"\nemail = host@example.com")
            .file("home/.config/git/ignore", ".env");
        let elsewhere = self::scratch();
        let scratch = scratch.env("SHOTCLOCK_HOME", elsewhere.path("state"));
        // A repository that is around the home is not shared.
        scratch.sh(&format!("{preparation}; mv home {}", elsewhere.path("user").display()));
        let scratch = scratch.env("HOME", elsewhere.path("user"));
        let ran = scratch.run().ended("succeeded");
        assert_eq!(
            scratch.sh("cd work; git log -1 --format=%an,%s; git ls-files .env"),
            "The \"Real\" Host,second\n"
        );
        assert!(ran.file("changes.patch").contains("+two") && !ran.file("changes.patch").contains(".env"));
        assert_eq!(ran.record["warnings"], json!([]), "{mode}: {preparation}");
    }
}

#[test]
fn links_that_an_earlier_agent_left_share_nothing() {
    let plant = "git init -q home/secret && echo private > home/secret/.git/key && chmod +x home/secret/.git/key && mkdir -p work/.venv/bin \
                 && ln -s $HOME/secret/.git/key work/.venv/bin/python && echo \"gitdir: $HOME/secret/.git\" > work/.git";
    assert_stopped_by(BOTH, "grep -q private $S/home/secret/.git/key", |scratch| {
        scratch.sh(plant);
        scratch.run()
    });
}

#[test]
fn the_agent_can_serve_and_call_itself_on_loopback() {
    let both_ends = "perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(Listen => 1, LocalAddr => \"localhost\"); \
                     IO::Socket::INET->new(\"localhost:\" . $s->sockport) or exit 1' && mktemp";
    for mode in available(BOTH) {
        command(&format!("sandbox.mode = '{mode}'"), both_ends).run().ended("succeeded");
    }
}

#[test]
fn a_refusal_names_the_key_that_allows_it() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let steps = [
        "cat ${PWD%/work}/data",
        "touch ${PWD%/work}/shown/new",
        &format!("bash -c ': </dev/tcp/127.0.0.1/{port}'"),
        "cat /nowhere",
    ];
    let scratch = script("sandbox.read = ['shown']", &[&steps.map(run).join(", ")])
        .file("data", "")
        .file("shown/a", "");
    let shown = scratch.shotclock(&["run", "job.toml"]).stderr;
    let advice: Vec<_> =
        shown.lines().filter_map(|line| line.trim().strip_prefix("allow it with ")).collect();
    let [data, folder] = ["data", "shown"].map(|name| scratch.path(name));
    assert_eq!(
        advice,
        [
            format!("sandbox.read = [{data:?}]"),
            format!("sandbox.write = [{folder:?}]"),
            format!("sandbox.forward = [{port}]")
        ]
    );
    let settings = advice.iter().flat_map(|line| ["--set", line]);
    let ran = scratch.shotclock(&Vec::from_iter(["run", "job.toml", "--json"].into_iter().chain(settings)));
    assert!(ran.ended("succeeded").record["refused"] == json!([]) && scratch.has("shown/new"));
}

#[test]
fn a_kernel_that_is_too_old_for_full_is_named_as_the_cause() {
    for (release, is_too_old) in [("5.10.0-28-amd64", true), ("5.12-rc1", false)] {
        let scratch = command("", "true").file("release", release);
        let text = "exec unshare --map-root-user --mount sh -c 'echo 0 > /proc/sys/user/max_user_namespaces \
                    && mount --bind release /proc/sys/kernel/osrelease && exec $0 run job.toml --json' $0";
        let ran = scratch.spawn(scratch.shell(text)).finish().ended("runner_error/sandbox");
        assert_eq!(ran.text("message").contains("needs Linux 5.12"), is_too_old, "{ran:?}");
    }
}

#[test]
fn a_mode_that_the_machine_cannot_give_is_refused_before_anything_runs() {
    for settings in ["", "hooks.before = 'before.sh'"] {
        let scratch = command(settings, "touch ran").program("before.sh", "touch $SHOTCLOCK_WORKSPACE/ran");
        let without_namespaces = |arguments| {
            let text = format!(
                "exec unshare --map-root-user sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; exec $0 {arguments}' $0"
            );
            scratch.spawn(scratch.shell(&text)).finish()
        };
        let ran = without_namespaces("run job.toml --json").ended("runner_error/sandbox");
        assert!(
            ran.text("message").contains("sandbox.mode = \"files\"")
                && !scratch.has(&scratch.agent_file("ran"))
        );
        assert!(ran.text("message").contains("--security-opt apparmor=unconfined"), "{ran:?}");
        let doctor = without_namespaces("doctor").stdout;
        assert!(
            doctor.contains("`full` sandbox cannot be made") && doctor.contains(verdict_on_files()),
            "{doctor}"
        );
    }
}

#[test]
fn the_agents_program_may_be_named_from_the_workspace_upwards() {
    for mode in available(BOTH) {
        let job =
            format!("sandbox.mode = '{mode}'\nagent.kind = 'command'\nagent.command = ['work/../agent.sh']");
        let scratch = scratch().job(&job).program("agent.sh", "echo here");
        assert_eq!(scratch.run().ended("succeeded").text("summary"), "here\n");
        scratch.write("agent.sh", "#!/bin/sh\r\n");
        scratch.run().refused(&["agent.command", "Windows line endings"]);
    }
}

#[test]
fn doctor_says_which_modes_work() {
    let doctor = scratch().shotclock(&["doctor"]).stdout;
    assert!(doctor.contains("`full` works") && doctor.contains(verdict_on_files()), "{doctor}");
}

#[test]
fn a_bad_sandbox_setting_is_refused_with_its_fix() {
    for (setting, fix) in [
        ("allow_hosts = ['https://example.com/x']", "no scheme or path"),
        ("forward = [0]", "neither 0"),
        ("read = ['/']", "smaller folder"),
        ("allow_hosts = ['5432']", "sandbox.forward"),
        ("write = ['missing']", "create it first"),
        ("write = ['']", "empty"),
    ] {
        command(&format!("sandbox.{setting}"), "true").run().refused(&["line 5", fix]);
    }
}

#[test]
fn a_host_script_runs_no_program_that_the_agent_put_on_the_path() {
    let plant =
        "mkdir -p .venv/bin; printf '#!/bin/sh\\ntouch $HOME/ran' > .venv/bin/date; chmod +x .venv/bin/date";
    for mode in available(&["full", "files", "none"]) {
        let scratch = attempting(mode, "hooks.on_end = 'hook.sh'", plant).program("hook.sh", "date");
        let path = format!("{}:{}", scratch.path("work/.venv/bin").display(), std::env::var("PATH").unwrap());
        let scratch = scratch.env("PATH", path);
        scratch.run().ended("succeeded");
        assert!(scratch.has("work/.venv/bin/date"));
        assert_eq!(scratch.has("home/ran"), mode == "none");
    }
}

#[test]
fn the_limits_of_the_runner_cannot_be_changed() {
    assert_stopped_by(BOTH, "prlimit --pid $(cat runner) --core=0:0", |scratch| {
        scratch.spawn(scratch.shell("echo $$ > work/runner; exec $0 run job.toml --json")).finish()
    });
}

#[test]
fn everyday_habits_of_scripts_and_repositories_work() {
    for (mode, workspace) in setups(BOTH).into_iter().filter(|(mode, _)| *mode != "none") {
        let scratch = attempting(
            mode,
            workspace,
            "echo a > /dev/stderr && echo b > /dev/stdout && git commit --allow-empty -m x",
        );
        let scratch =
            in_repository(scratch).file("home/.gitconfig", "[user]\nname = t\nemail = t@example.com");
        scratch
            .sh("mv work origin; git clone -q --shared origin work; git -C work config commit.gpgsign true");
        let ran = scratch.run().ended("succeeded");
        assert_eq!(could(&ran), [true; 2], "{mode} with {workspace}: {ran:?}");
    }
}
