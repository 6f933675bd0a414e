//! The README's example, given to Claude Code as the README says.

use shotclock_testkit::model::{Model, Step};
use xtask::installers::with_rustup;

use crate::{KEY, scratch};

#[test]
fn the_readmes_example_succeeds_after_one_live_retry() {
    let model = Model::start([
        Step::bash(r"sed -i 's/year % 4 == 0/& \&\& year % 100 != 0/' src/lib.rs"),
        Step::text("Century years are not leap years."),
        Step::bash("sed -i 's/year % 100 != 0/(& || year % 400 == 0)/' src/lib.rs"),
        Step::text("Fixed."),
    ]);
    let scratch = with_rustup(scratch())
        .env("ANTHROPIC_API_KEY", KEY)
        .env("ANTHROPIC_BASE_URL", model.url())
        .env("EXAMPLES", concat!(env!("CARGO_MANIFEST_DIR"), "/../examples"));
    scratch.sh(r#"cp -R "$EXAMPLES" examples"#);

    let command = scratch.shell(r#"exec "$0" run examples/fix-the-test/job.toml --agent claude --json"#);
    let ran = scratch.spawn(command).finish().ended("succeeded");

    assert_eq!(ran.messages(), ["prompt", "feedback"]);
    assert_eq!(ran.events("agent_started").len(), 1);
    assert!(model.requests()[2].contains("leap_years"), "the failed test is named to the model");
    assert!(ran.file("changes.patch").contains("year % 400 == 0"), "{ran:?}");
}
