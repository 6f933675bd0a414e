use crate::{scratch, script};

#[test]
fn a_mistake_in_a_job_is_exit_2_with_its_line_and_makes_no_run() {
    for (setting, hint) in [
        ("limits.idel = '5m'", "did you mean `limits.idle`"),
        ("limits.total = ", "string values must be quoted"),
        ("hooks.before = 'missing.sh'", "No such file"),
        ("hooks.before = 'agent.toml'", "chmod +x"),
        ("hooks.before = 'dos.sh'", "Windows line endings"),
        ("report.schema = 'agent.toml'", "not JSON"),
        ("report.schema = 'remote.json'", "$ref"),
        ("validate.protect = ['tests/{a']", "is not a glob"),
        ("env.agent.A = '${UNSET}'", "UNSET is not set"),
        ("env.pass = ['UNSET']", "UNSET is not set"),
        ("approvals.ask = ['Bash(git:*)']", "is not a rule"),
    ] {
        let scratch =
            script(setting, &[""]).file("remote.json", r#"{ "$ref": "other.json" }"#).program("dos.sh", "");
        scratch.sh(r"sed -i 's/$/\r/' dos.sh");
        scratch.shotclock(&["run", "job.toml"]).refused(&["job.toml, line 5", setting.trim_end(), hint]);
        assert!(!scratch.has("state"));
    }
}

#[test]
fn a_mistake_in_a_flag_names_the_flag() {
    let scratch = script("", &[""]);
    for (flags, hint) in [
        (["--timeout", "90"], "ambiguous"),
        (["--agent", "clod"], "choose one of claude"),
        (["--set", "limits.idle"], "KEY=VALUE"),
        (["--set", "limit.idle=5m"], "did you mean `limits`"),
        (["-C", "nowhere"], "No such file"),
        (["-p", " "], "empty"),
        (["--prompt-file", "/dev/zero"], "16 MiB"),
    ] {
        scratch.shotclock(&["run", "job.toml", flags[0], flags[1]]).refused(&[flags[0], hint]);
    }
    scratch.shotclock(&["run", "-p", "x"]).refused(&["--agent"]);
    scratch.shotclock(&["run", "--agent", "claude"]).refused(&["no prompt", "-p TEXT"]);
    scratch.shotclock(&["run", "--agent", "script", "-p", "x"]).refused(&["`shotclock init`"]);
    scratch
        .env("SHOTCLOCK_LIMITS_IDLE", "5")
        .shotclock(&["run", "job.toml"])
        .refused(&["SHOTCLOCK_LIMITS_IDLE", "ambiguous"]);
}

#[test]
fn a_mistake_in_a_script_is_found_before_the_start() {
    script("", &["{ sya = 'hi' }"]).shotclock(&["run", "job.toml"]).refused(&[
        "agent.toml, line 2",
        "`sya`",
        "`say`",
    ]);
}

#[test]
fn a_job_reads_the_same_however_it_was_saved() {
    let clean = "prompt = '''\nnaïve\nlines'''\n[agent]\nkind = 'claude'\n[limits]\ntotal = '1h'\n";
    let dry_run = |bytes: &[u8]| {
        scratch().file("job.toml", bytes).shotclock(&["run", "job.toml", "--dry-run", "-C", "/usr"])
    };
    let expected = dry_run(clean.as_bytes()).stdout;
    assert!(expected.contains("naïve"));
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        format!("\u{feff}{clean}").into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace("claude", "Claude").replace("1h", "1H").into(),
        utf16,
    ] {
        assert_eq!(dry_run(&saved).stdout, expected);
    }
    dry_run(b"prompt = 'na\xefve'").refused(&["not UTF-8"]);
}
