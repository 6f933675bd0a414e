//! What the pages hold. `cargo xtask test-browser` uses them as a person would.

use crate::{in_repository, run, script};

/// The page from its transcript on.
fn transcript_of(page: &str) -> &str {
    page.split(r#"id="transcript""#).nth(1).unwrap()
}

#[test]
fn a_runs_page_has_its_whole_story_as_text_and_as_a_file_loads_nothing() {
    const HOSTILE: &str = "</pre><script>alert(1)</script>";
    let first = format!("{{ say = '{HOSTILE}' }}, {}", run(&format!("echo '{HOSTILE}' | tee kept")));
    let second = format!("{}, {{ report = '{HOSTILE} reported' }}", run("touch fixed"));
    let settings = format!("name = '{HOSTILE}'\nreport = {{}}\nvalidate.command = 'test -e fixed'");
    let scratch = in_repository(script(&settings, &[&first, &second]));
    scratch.run().ended("succeeded");
    scratch.must(&["show", "last", "--html", "run.html"]);

    let file = scratch.read("run.html");
    let server = scratch.serve(&[]);
    let served = server.last_page();
    for page in [&file, &served.text] {
        for part in [
            "iteration 2",
            "k-tool",
            "k-check failed",
            "Checks",
            "&lt;/script&gt; reported",
            r#"data-old="1" data-new=""><code>-one"#,
        ] {
            assert!(page.contains(part), "{part} in {page}");
        }
        assert!(!page.contains("<script>alert"));
    }
    for needs_a_server in ["<script", r#"href="/"#, "<form"] {
        assert!(!file.contains(needs_a_server), "{needs_a_server}");
    }
    assert!(served.header("content-security-policy").starts_with("default-src 'none'"));
    for list in ["/?name=%22%3E%3Cscript%3Ealert", "/"] {
        assert!(!server.get(list).text.contains("<script>alert"), "{list}");
    }
}

#[test]
fn a_long_run_is_paged_and_its_kept_timeline_is_that_of_its_journal() {
    let calls: Vec<_> = (0..250).map(|number| run(&format!("printf 'call {number}.%2000s'"))).collect();
    let scratch = script("sandbox.mode = 'none'", &[&calls.join(", ")]);
    scratch.must(&["run", "job.toml", "--name", "long"]);
    let server = scratch.serve(&[]);
    let page = server.get("/runs/long").text;
    let latest = transcript_of(&page);
    assert!(latest.contains("call 249."));
    assert!(!latest.contains("call 0."));
    assert!(latest.contains("Earlier events"));
    let earlier = server.get("/runs/long?until=50").text;
    assert!(transcript_of(&earlier).contains("call 0."));

    scratch.sh("rm state/private/long/timeline.json");
    assert_eq!(server.get("/runs/long").text, page);
}
