use serde_json::Value;

use crate::{DAEMON, run, script};

const ALL: &str =
    "hooks = { before = 'before.sh', on_success = 'success.sh', on_end = 'end.sh', timeout = '2s' }";

fn hooked(steps: &str, [before, success, end]: [&str; 3]) -> shotclock_testkit::Scratch {
    let hook = |name: &str, body: &str| {
        format!("cat > $HOME/{name}.json; echo {name} $(ls result.json 2>/dev/null) >> $HOME/order; {body}")
    };
    let scratch = script(ALL, &[steps]).program("before.sh", &hook("before", before));
    scratch.program("success.sh", &hook("success", success)).program("end.sh", &hook("end", end))
}

#[test]
fn hooks_run_in_order_with_the_record_and_are_reaped() {
    let scratch = hooked("", [DAEMON, "", ""]);
    let ran = scratch.run().ended("succeeded");
    assert_eq!(scratch.read("home/order"), "before\nsuccess\nend result.json\n");
    let given = |name| serde_json::from_str::<Value>(&scratch.read(&format!("home/{name}.json"))).unwrap();
    assert_eq!(
        (&given("before")["state"], &given("success")["outcome"]),
        (&"running".into(), &"succeeded".into())
    );
    assert_eq!(given("end"), ran.record);
}

#[test]
fn exit_78_skips_the_run_and_on_end_still_runs() {
    let scratch = hooked(&run("touch ran"), ["echo nothing new; exit 78", "", ""]);
    let ran = scratch.run().ended("skipped");
    assert!(ran.text("message").ends_with("nothing new"));
    assert!(ran.events("agent_started").is_empty());
    assert_eq!(
        (scratch.read("home/order").as_str(), scratch.has("work/ran")),
        ("before\nend result.json\n", false)
    );
}

#[test]
fn a_failed_or_hung_hook_is_the_runners_error() {
    hooked("", ["exit 1", "", ""]).run().ended("runner_error/hook");
    assert!(
        hooked("", ["", "sleep 600", ""])
            .run()
            .ended("runner_error/hook")
            .text("message")
            .contains("hooks.timeout")
    );
}

#[test]
fn a_failed_on_end_only_warns() {
    assert!(hooked("", ["", "", "echo no network; exit 1"]).run().ended("succeeded").warned("no network"));
}

#[test]
fn a_cancel_stops_a_hook_and_on_end_hears_of_it() {
    let scratch = script("hooks = { before = 'before.sh', on_end = 'end.sh' }", &[""]);
    let scratch = scratch
        .program("before.sh", "touch $HOME/waiting; sleep 600")
        .program("end.sh", "cat > $HOME/end.json");
    let running = scratch.start();
    scratch.await_file("home/waiting");
    running.signal(rustix::process::Signal::TERM);
    running.finish().ended("cancelled");
    assert!(scratch.read("home/end.json").contains(r#""outcome":"cancelled""#));
}
