//! Real servers, for the real Claude Code and for its check.

use shotclock_testkit::Scratch;
use shotclock_testkit::model::Step;

use crate::claude;

/// The example in the manual.
fn postgres() -> String {
    let page = include_str!("../../../docs/services.md");
    page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap().into()
}

fn with_tool(scratch: Scratch, variable: &str) -> Scratch {
    let program = std::path::PathBuf::from(std::env::var_os(variable).unwrap());
    let path = format!("{}:{}", program.parent().unwrap().display(), std::env::var("PATH").unwrap());
    scratch.env("PATH", path)
}

#[test]
fn tests_that_need_postgresql_get_a_database_that_the_agent_has_not_touched() {
    let steps = [
        Step::bash("psql -c 'create table users (name text)' && sh test.sh"),
        Step::text("done"),
        Step::bash(
            "psql -Atc 'select count(*) from users'; echo 'create table users (name text)' > schema.sql",
        ),
    ];
    let (scratch, model) = claude(&format!("validate.command = 'sh test.sh'\n{}", postgres()), steps);
    let scratch = with_tool(scratch, "POSTGRES")
        .file("work/schema.sql", "")
        .file("work/test.sh", "psql -qf schema.sql && psql -c \"insert into users values ('ada')\"");

    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.tool_outputs(), ["CREATE TABLE\nINSERT 0 1", "1"]);
    assert!(ran.file("iterations/1/feedback.txt").contains("relation \"users\" does not exist"));
    assert!(ran.file("iterations/1/services.log").contains("database system is shut down"));
    assert!(model.requests()[0].contains("The service `db` has been started for you"));
    assert_eq!(scratch.sh("ls work"), "schema.sql\ntest.sh\n");
    assert_eq!(ran.record["warnings"].as_array().unwrap().len(), 0, "{ran:?}");
}

#[test]
fn a_check_calls_a_dev_server_that_runs_the_change() {
    let server = |page| {
        format!("require('http').createServer((_, out) => out.end('{page}')).listen(process.env.PORT)")
    };
    let get = "node -e 'fetch(`http://localhost:${process.env.PORT}`).then(r => r.text()).then(console.log)'";
    // These tests share one loopback outside `full`.
    for (mode, port) in [("full", 3000), ("files", 3001), ("none", 3002)] {
        let settings = format!(
            "sandbox.mode = '{mode}'\nenv.agent.PORT = '{port}'\nvalidate.command = 'sh get.sh | grep -x new'\n\
             [services.web]\ncommand = 'node server.js'\nready = 'sh get.sh'"
        );
        let steps = [
            Step::bash("sh get.sh; echo 'not (javascript' > server.js"),
            Step::text("done"),
            Step::bash(format!("echo \"{}\" > server.js", server("new"))),
        ];
        let (scratch, model) = claude(&settings, steps);
        let ran =
            scratch.file("work/server.js", server("old")).file("work/get.sh", get).run().ended("succeeded");

        assert_eq!(ran.tool_outputs()[0], "old", "{mode}");
        let retry = &model.requests()[2];
        assert!(retry.contains("SyntaxError") && retry.contains("not (javascript' > server.js"), "{mode}");
        assert!(!ran.warned("live retry unavailable"), "{ran:?}");
    }
}
