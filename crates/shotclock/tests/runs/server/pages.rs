//! What the pages hold. `cargo xtask test-browser` uses them as a person would.

use crate::{in_repository, run, script};

#[test]
fn a_runs_page_has_its_whole_story_as_text_and_as_a_file_loads_nothing() {
    const HOSTILE: &str = "</pre><script>alert(1)</script>";
    let first = format!("{{ say = '{HOSTILE}' }}, {}", run(&format!("echo '{HOSTILE}' | tee kept")));
    let second = format!("{}, {{ report = '{HOSTILE} reported' }}", run("touch fixed"));
    let settings = format!("name = '{HOSTILE}'\nreport = {{}}\nvalidate.command = 'test -e fixed'");
    let scratch = in_repository(script(&settings, &[&first, &second]));
    scratch.run().ended("succeeded");
    scratch.must(&["show", "last", "--html", "run.html"]);

    let (file, server) = (scratch.read("run.html"), scratch.serve(&[]));
    let served = server.get("/runs/last").is(200);
    for page in [&file, &served.text] {
        for part in [
            "iteration 2",
            "k-tool",
            "k-check failed",
            "Feedback",
            "&#60;/script&#62; reported",
            r#"<span class="removed">-one"#,
        ] {
            assert!(page.contains(part), "{part} in {page}");
        }
        assert!(!page.contains("<script>alert"));
    }
    assert!(!file.contains("<script") && !file.contains(r#"href="/"#) && !file.contains("<form"));
    assert!(served.header("content-security-policy").starts_with("default-src 'none'"));
    assert!(
        !server.get("/?name=%22%3E%3Cscript%3Ealert").text.contains("<script>alert")
            && !server.get("/").text.contains("<script>alert")
    );
}

#[test]
fn a_long_run_is_paged_and_its_kept_timeline_is_that_of_its_journal() {
    let calls: Vec<_> = (0..250).map(|number| run(&format!("printf 'call {number}.%2000s'"))).collect();
    let scratch = script("sandbox.mode = 'none'", &[&calls.join(", ")]);
    scratch.must(&["run", "job.toml", "--name", "long"]);
    let server = scratch.serve(&[]);
    let page = server.get("/runs/long").text;
    let transcript = page.split(r#"id="transcript""#).nth(1).unwrap();
    assert!(
        transcript.contains("call 249.")
            && !transcript.contains("call 0.")
            && transcript.contains("Earlier events")
    );
    assert!(
        server
            .get("/runs/long?until=50")
            .text
            .split(r#"id="transcript""#)
            .nth(1)
            .unwrap()
            .contains("call 0.")
    );
    scratch.sh("rm state/private/long/timeline.json");
    assert_eq!(server.get("/runs/long").text, page);
}
