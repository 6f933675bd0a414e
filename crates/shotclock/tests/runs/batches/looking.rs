//! `ls`, `stats` and `wait`, here and through a server.

use serde_json::{Value, json};
use shotclock_testkit::{Ran, Scratch};

use super::{batch, costing, numbered};
use crate::run;

/// The cheap script passes the first row alone, and the dear one all three. One more run is in no batch.
fn compared() -> Scratch {
    let check = "validate = { command = 'test $SHOTCLOCK_ITEM_N = 1 -o -e made', max_iterations = 1 }";
    let scratch = numbered(check, &costing(0.5), 3)
        .file("=dear.toml", format!("[[turn]]\nsteps = [{}, {}]", run("touch made"), costing(1.0)));
    assert_eq!(batch(&scratch, &["--vary", "agent.script=agent.toml,=dear.toml"]).code, Some(1));
    scratch.must(&[
        "run",
        "--agent",
        "command",
        "--set",
        "agent.command=['true']",
        "-C",
        "work",
        "-p",
        "x",
        "--name",
        "b-9",
    ]);
    scratch
}

fn here_and_on_a_server(test: impl Fn(&dyn Fn(&[&str]) -> Ran)) {
    let scratch = compared();
    test(&|args| scratch.shotclock(args));
    let server = scratch.serve(&[]);
    test(&|args| server.cli(args));
}

#[test]
fn ls_takes_filters() {
    here_and_on_a_server(|cli| {
        let ids = |flags: &[&str]| {
            let runs = cli(&[&["ls", "--json"], flags].concat()).record;
            let mut ids =
                Vec::from_iter(runs.as_array().unwrap().iter().map(|run| run["run"].as_str().unwrap()));
            ids.sort();
            ids.join(" ")
        };
        assert_eq!(ids(&["--batch", "b"]), "b-1 b-2 b-3 b-4 b-5 b-6");
        assert_eq!(ids(&["--job", "job 2"]), "b-3 b-4");
        assert_eq!(ids(&["--agent", "Command", "--since", "1h"]), "b-9");
        assert_eq!(ids(&["--outcome", "invalid", "--batch", "b"]), "b-3 b-5");
        assert_eq!(ids(&["--since", "0s"]), "");
        assert!(cli(&["ls", "--batch", "b"]).stdout.contains("agent.toml · 3"));
        cli(&["ls", "--outcome", "good"]).refused(&["succeeded"]);
    });
}

#[test]
fn stats_say_what_a_success_costs() {
    here_and_on_a_server(|cli| {
        let groups = cli(&["stats", "--batch", "b", "--json"]).record;
        let figures =
            |group: &Value| json!([group["by"], group["cost_per_success_usd"], group["pass_rate_interval"]]);
        assert_eq!(figures(&groups[0]), json!([{ "agent.script": "=dear.toml" }, 1.0, [0.4385, 1.0]]));
        assert_eq!(figures(&groups[1]), json!([{ "agent.script": "agent.toml" }, 1.5, [0.0615, 0.7923]]));

        let table = cli(&["stats", "--by", "agent,model"]).stdout;
        let words: Vec<Vec<_>> =
            table.lines().skip(1).map(|line| line.split_whitespace().take(6).collect()).collect();
        assert_eq!(words[0][2..], ["4/6", "67%", "30-90%", "$1.12"], "{table}");
        assert_eq!(words[1], ["command", "-", "1/1", "100%", "21-100%", "-"], "{table}");

        let csv = cli(&["stats", "--batch", "b", "--by", "agent.script,N", "--csv"]).stdout;
        assert!(csv.starts_with("agent.script,n,runs,tried,succeeded,pass_rate,"), "{csv}");
        assert!(csv.contains("\n'=dear.toml,1,1,1,1,1,0.2065,1,1,1,"), "{csv}");
        cli(&["stats", "--by", "colour"]).refused(&["no run has `colour`"]);
        cli(&["stats", "--batch", "c"]).refused(&["no batch named c"]);
    });
}

#[test]
fn wait_takes_several_runs_and_exits_with_the_first_failure() {
    here_and_on_a_server(|cli| {
        let waited = cli(&["wait", "b-1", "b-3", "b-2", "--json"]);
        assert_eq!((waited.code, waited.stdout.lines().count()), (Some(1), 3), "{waited:?}");
        assert_eq!(cli(&["wait", "b-1", "b-2"]).code, Some(0));
        cli(&["wait", "b-1", "c"]).refused(&["no run matches"]);
    });
}
