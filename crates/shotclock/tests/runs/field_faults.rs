//! Faults that people have met with other runners. Orphans are in `survivors`.

use serde_json::json;

use crate::{command, script, stand_in};

/// Long enough for a loaded machine to print the next line, and a third of [`QUIET`].
const IDLE: &str = "limits.idle = '700ms'";
const QUIET: &str = "sleep 2.1";

mod hangs {
    use super::*;

    #[test]
    fn an_agent_that_lingers_after_its_result_is_killed_and_has_still_succeeded() {
        assert!(
            stand_in("limits.grace = '200ms'", "trap '' TERM; begin; result; hang")
                .run()
                .ended("succeeded")
                .warned("were killed")
        );
    }

    #[test]
    fn silence_after_a_tool_result_is_idle_and_what_came_before_is_kept() {
        let ran = stand_in(IDLE, "begin; say partial; call a; answer a; hang").run().ended("timed_out/idle");
        assert!(ran.text("message").ends_with("the result of a tool call"));
        assert_eq!((ran.text("session_id"), ran.text("summary")), ("s1", "partial"));
    }

    #[test]
    fn a_one_shot_agent_gets_the_end_of_its_input_and_none_of_the_runners() {
        let scratch = command("briefing = false", "cat");
        assert_eq!(scratch.sh("yes | $0 run job.toml"), "the task\n");
    }

    #[test]
    fn chatter_does_not_answer_the_first_request() {
        let ran = stand_in(
            "limits.first_byte = '500ms'",
            r#"while :; do emit '{"type":"keep_alive"}'; echo log >&2; sleep 0.1; done"#,
        );
        assert!(
            ran.run()
                .ended("timed_out/first_byte")
                .text("message")
                .ends_with("answer the prompt by opening a session")
        );
    }
}

mod healthy_work {
    use super::*;

    #[test]
    fn thinking_is_progress() {
        let agent = r#"begin; for i in $(seq 21); do
            case "$*" in *--include-partial-messages*) delta '"type":"thinking_delta","thinking":"hm"' ;; esac; sleep 0.1
        done; result"#;
        stand_in(&format!("{IDLE}\nlimits.first_byte = '1500ms'"), agent).run().ended("succeeded");
    }

    #[test]
    fn announced_compaction_has_the_allowance_of_a_call() {
        let announce = r#"begin; say hi; emit '{"type":"system","subtype":"status","status":"compacting"}'"#;
        stand_in(IDLE, &format!("{announce}; {QUIET}; result")).run().ended("succeeded");
        let ran =
            stand_in("limits.tool = '300ms'", &format!("{announce}; hang")).run().ended("timed_out/tool");
        assert!(ran.text("message").ends_with("compaction"));
    }

    #[test]
    fn an_open_call_holds_off_idle() {
        stand_in(IDLE, &format!("begin; call a; call b; answer a; {QUIET}; answer b; result"))
            .run()
            .ended("succeeded");
    }

    #[test]
    fn a_listed_task_holds_off_idle() {
        let ran =
            stand_in(IDLE, &format!("begin; say hi; tasks subagent; {QUIET}; tasks; init; result; hang"))
                .run();
        ran.ended("succeeded");
    }

    #[test]
    fn a_rate_limit_is_a_wait_for_the_provider() {
        let retry = r#"emit '{"type":"system","subtype":"api_retry","attempt":1,"retry_delay_ms":2100,"error_status":429,"error":"rate_limit"}'"#;
        let ran = stand_in(IDLE, &format!("begin; say hi; {retry}; {QUIET}; say bye; result"))
            .run()
            .ended("succeeded");
        assert!(ran.record["seconds"]["provider"].as_f64().unwrap() > 0.0);
    }
}

mod framing {
    use super::*;

    #[test]
    fn a_huge_line_is_read_and_one_past_the_limit_is_skipped() {
        let agent = r#"begin; call a; big() { head -c $1 /dev/zero | tr '\0' x; }
            printf '{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"a","content":"'; big 20M; emit '"}]}}'
            big 65M; echo; result"#;
        let ran = stand_in("", agent).run().ended("succeeded");
        assert!(ran.tool_outputs()[0].starts_with("xxx") && ran.warned("longer than 64 MiB"));
    }

    #[test]
    fn stray_lines_are_kept_as_diagnostics() {
        let ran =
            stand_in("", "echo Welcome; echo; begin; echo '[info] ready'; result").run().ended("succeeded");
        assert_eq!(ran.file("agent.log"), "Welcome\n[info] ready\n");
    }

    #[test]
    fn half_an_emoji_does_not_lose_the_result() {
        assert_eq!(
            stand_in("", r"begin; result 'cut \ud83d'; hang").run().ended("succeeded").text("summary"),
            "cut \u{fffd}"
        );
    }
}

mod verdicts {
    use super::*;

    #[test]
    fn an_error_labelled_as_a_success_is_a_failure() {
        let ran = stand_in("", r#"begin; result 'API Error: 529' '"is_error":true,"api_error_status":529'"#)
            .run()
            .ended("agent_error/provider");
        assert_eq!(ran.text("message"), "API Error: 529");
    }

    #[test]
    fn what_the_model_writes_classifies_nothing() {
        stand_in("", "begin; result 'API Error: 401 usage limit reached'").run().ended("succeeded");
    }

    #[test]
    fn a_denied_run_that_did_nothing_is_no_success() {
        let agent = r#"begin; result done '"permission_denials":[{"tool_name":"Bash"}]'; hang"#;
        let ran = stand_in("", agent).run().ended("blocked/denied");
        assert!(ran.record["denials"] == 1 && ran.stderr.contains("denied    1 call"));
        stand_in("validate.max_iterations = 1\n[report]", agent).run().ended("invalid/attempts");
    }

    #[test]
    fn a_passing_error_does_not_end_the_turn() {
        let agent =
            r#"begin; emit '{"type":"system","subtype":"api_retry","error_status":500}'; say ok; result"#;
        assert_eq!(
            stand_in("validate.command = 'true'", agent).run().ended("succeeded").events("validation").len(),
            1
        );
    }

    #[test]
    fn a_timeout_is_not_retried_and_valid_output_is_accepted() {
        let settings = "limits.iteration = '1s'\n[report]";
        assert_eq!(
            script(settings, &["{ think = '1h' }"]).run().ended("timed_out/iteration").record["iterations"],
            1
        );
        assert_eq!(
            script(settings, &["{ report = 'x' }, { think = '1h' }"])
                .run()
                .ended("succeeded")
                .text("stopped_by"),
            "iteration"
        );
    }
}

mod tasks {
    use super::*;

    #[test]
    fn the_run_waits_for_its_tasks_and_takes_the_last_result() {
        let agent = "begin; tasks subagent; result first; hear; result waiting; sleep 0.3; tasks; init; result last; hang";
        assert_eq!(stand_in("", agent).run().ended("succeeded").text("summary"), "last");
    }

    #[test]
    fn tasks_that_an_exit_abandons_are_named() {
        assert!(
            stand_in("", "begin; tasks subagent; result; tasks")
                .run()
                .ended("agent_error/crashed")
                .warned("abandoned: \"subagent\"")
        );
    }

    #[test]
    fn a_request_after_the_turn_is_answered_and_so_is_one_of_an_unknown_kind() {
        let agent = r#"begin; tasks subagent; result; hear; result
            emit '{"type":"control_request","request_id":"r1","request":{"subtype":"can_use_tool","tool_name":"Bash","agent_id":"child"}}'; read -r a
            emit '{"type":"control_request","request_id":"r2","request":{"subtype":"something_new"}}'; read -r b
            echo "$a$b" > answers; tasks; init; result"#;
        let scratch = stand_in("", agent);
        scratch.run().ended("succeeded");
        assert!(
            ["r1", "allow", "r2", "error"].iter().all(|part| scratch.read("work/answers").contains(part))
        );
    }
}

mod resume {
    use super::*;

    #[test]
    fn a_lost_session_gets_one_visible_fresh_start() {
        let missing = r#"emit '{"type":"result","is_error":true,"startup_failure_reason":"resume_target_not_found"}'; exit 1"#;
        for resumed in [missing, "begin blank; hang"] {
            let agent = format!(
                r#"echo >> starts; case "$*" in *--resume*) {resumed} ;; esac
                if [ $SHOTCLOCK_ITERATION = 1 ]; then begin dead; exit 1; fi
                begin fresh; printf %s "$line" > $SHOTCLOCK_REPORT; result"#
            );
            let scratch = stand_in("[report]", &agent);
            let ran = scratch.run().ended("succeeded");
            assert_eq!((ran.text("session_id"), scratch.read("work/starts").len()), ("fresh", 3));
            let message = ran.file("iterations/2/output/report.md");
            assert!(
                message.contains("the task")
                    && message.contains("report is missing")
                    && ran.warned("live retry unavailable")
            );
        }
    }
}

mod spending {
    use super::*;

    #[test]
    fn running_totals_are_differenced_and_a_response_counts_once() {
        let response =
            r#"emit '{"type":"assistant","message":{"id":"m1","content":[],"usage":{"input_tokens":10}}}'"#;
        let agent = format!(
            r#"for total in 0.10 0.25 0.40; do begin; {response}; result done '"total_cost_usd":'$total; done"#
        );
        let record = stand_in("validate.command = 'test $SHOTCLOCK_ITERATION = 3'", &agent)
            .run()
            .ended("succeeded")
            .record;
        let costs: Vec<_> =
            record["turns"].as_array().unwrap().iter().map(|turn| &turn["usage"]["cost_usd"]).collect();
        assert_eq!(
            json!([costs, record["usage"]["cost_usd"], record["usage"]["input_tokens"]]),
            json!([[0.1, 0.15, 0.15], 0.4, 10])
        );
        assert!(stand_in("", "begin; result").run().record["usage"]["cost_usd"].is_null());
    }

    #[test]
    fn a_loop_is_stopped_unless_its_results_differ() {
        stand_in("", "begin; for i in $(seq 60); do call $i; answer $i same; done; hang")
            .run()
            .ended("over_budget/repeats");
        stand_in("", "begin; for i in $(seq 60); do call $i; answer $i $i; done; result")
            .run()
            .ended("succeeded");
    }

    #[test]
    fn a_usage_limit_or_a_billing_error_spends_no_attempt() {
        let limit = r#"emit '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":1800000000}}'"#;
        let ran =
            stand_in("[report]", &format!(r#"begin; {limit}; result 'limit hit' '"is_error":true'; hang"#))
                .run()
                .ended("agent_error/quota");
        assert!(
            ran.text("message").contains("resets at 2027-01-15T08:00:00Z")
                && ran.events("validation").is_empty()
        );

        let billing = r#"begin; emit '{"type":"system","subtype":"api_retry","error_status":400,"error":"billing_error"}'; hang"#;
        assert_eq!(stand_in("[report]", billing).run().ended("agent_error/quota").record["iterations"], 1);
    }
}

mod size {
    use super::*;

    #[test]
    fn a_flood_of_either_pipe_is_capped() {
        for flood in ["yes", "yes >&2"] {
            let ran = command("limits.output = '1MiB'", flood).run().ended("over_budget/output");
            assert!(ran.file("events.jsonl").len() + ran.file("agent.log").len() < 2 << 20);
        }
    }

    #[test]
    fn text_that_is_still_being_written_counts_against_the_cap() {
        // Each zero takes six bytes in the journal.
        let flood = "head -c 3000000 /dev/zero; exec cat /dev/zero >&2";
        let ran = command("limits.output = '36MiB'", flood).run().ended("over_budget/output");
        assert!(ran.file("events.jsonl").len() + ran.file("agent.log").len() < 38 << 20);
    }

    #[test]
    fn a_task_that_floods_its_own_log_is_stopped() {
        let flood = "{ background = { run = 'while :; do head -c 100000 /dev/zero; sleep 0.01; done' } }, { hang = true }";
        script("limits.output = '1MiB'\nlimits.background = '1s'", &[flood])
            .run()
            .ended("over_budget/output");
    }

    /// A limit on file size fails a write as a full disk does, and needs no privilege.
    #[test]
    fn a_failed_write_ends_the_tree_and_leaves_a_readable_journal() {
        for flood in ["yes", "yes >&2"] {
            let scratch = command("", &format!("setsid sleep 600 & {flood}"));
            let ran = scratch
                .spawn(scratch.shell("ulimit -f 2000; exec $0 run job.toml --json 2>/dev/null"))
                .finish()
                .ended("runner_error/storage");
            assert!(ran.text("message").contains("File too large") && ran.journal().len() > 3);
            scratch.shotclock(&["wait", "last", "--json"]).ended("runner_error/storage");
        }
    }
}

mod trust {
    use super::*;

    #[test]
    fn the_runners_git_runs_nothing_that_the_agent_configured() {
        let plant = r#"git config core.fsmonitor 'touch $PWD/../home/marker; false'; git config filter.f.clean 'touch ../home/marker; cat'
            git config diff.external 'touch ../home/marker'; echo '* filter=f' > .gitattributes
            printf '#!/bin/sh\ntouch ../home/marker' > .git/hooks/post-index-change; chmod +x .git/hooks/*; echo x > changed"#;
        let scratch =
            command("sandbox.mode = 'none'", &format!("{plant}; cd sub; {}", plant.replace("../", "../../")));
        let commit = "git add . 2>/dev/null && git -c user.name=t -c user.email=t@example.com commit -qm one";
        scratch.sh(&format!(
            "cd work && git init -q && git init -q sub && (cd sub && touch changed && {commit}) && {commit}"
        ));
        assert!(scratch.run().ended("succeeded").file("changes.patch").contains("changed"));
        assert!(!scratch.has("home/marker"));
        scratch.sh("cd work && git add -A && test -e ../home/marker");
    }

    #[test]
    fn a_stray_key_does_not_override_the_login_which_is_shared_and_not_copied() {
        let agent = r#"login=$CLAUDE_SECURESTORAGE_CONFIG_DIR/.credentials.json; token=$(grep -o first $login); echo rotated > $login
            begin; result "${ANTHROPIC_API_KEY:-no key} $token""#;
        let scratch = stand_in("agent.login = 'host'", agent)
            .env("ANTHROPIC_API_KEY", "made-up")
            .file("home/.claude/.credentials.json", r#"{"login": "first"}"#);
        let ran = scratch.run().ended("succeeded");
        assert_eq!((ran.text("summary"), ran.text("login")), ("no key first", "host"));
        assert_eq!(scratch.read("home/.claude/.credentials.json"), "rotated\n");
    }

    #[test]
    fn no_prompt_is_in_any_argv() {
        let scratch = stand_in("", "begin; touch started; hang");
        let _running = scratch.start();
        scratch.await_agent_file("started");
        assert!(scratch.processes().iter().all(|(_, command)| !command.contains("the task")));
    }
}
