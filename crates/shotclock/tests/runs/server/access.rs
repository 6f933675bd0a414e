//! Tokens, cookies and single-use links.

use serde_json::json;
use shotclock_testkit::{Api, Scratch, TOKEN, eventually};

use super::{HANG, allow, asking};
use crate::{run, scratch, script};

const FORM: &str = "application/x-www-form-urlencoded";

#[test]
fn every_route_but_the_health_check_needs_a_token_of_the_right_kind() {
    let scratch =
        scratch().env("SHOTCLOCK_REVIEWER_TOKEN", "reviewer").env("SHOTCLOCK_REPORTER_TOKEN", "reporter");
    let server = scratch.serve(&[]);
    let document = server.get("/openapi.json").is(200).json;
    let mut routes = Vec::new();
    for path in ["/", "/approvals", "/runs/x", "/openapi.json"] {
        routes.push(("GET".to_owned(), path.to_owned()));
    }
    for (path, methods) in document["paths"].as_object().unwrap() {
        if path == "/healthz" {
            continue;
        }
        for method in methods.as_object().unwrap().keys() {
            routes.push((method.to_uppercase(), path.replace(['{', '}'], "")));
        }
    }
    assert!(routes.len() > 15);
    for (method, path) in &routes {
        server.anonymous().call(method, path, "").is_problem(401, "token");
        server.with_token(&TOKEN[1..]).call(method, path, "").is_problem(401, "token");
        server.with_token("reporter").call(method, path, "").is_problem(403, "only report");
        let is_refused = server.with_token("reviewer").call(method, path, "").status == 403;
        assert_eq!(is_refused, method != "GET" && !path.contains("/approvals/"), "{method} {path}");
    }
    server.anonymous().get("/healthz").is(200);
    server.with_token("reviewer").post("/v1/links", "{}").is(403);
    assert!(!server.process.stderr_so_far().contains(TOKEN));
}

/// Starts a server that is given no token, checks that its stored one works and is not logged, and stops it.
fn stored_token(scratch: &Scratch) -> String {
    let server = scratch.spawn(scratch.command(&["serve", "--listen", "127.0.0.1:0"]));
    eventually("it names the file", || server.stderr_so_far().contains("private/.server/token"));
    let stderr = server.stderr_so_far();
    let url = stderr.split_whitespace().nth(2).unwrap();
    let token = scratch.read("state/private/.server/token").trim().to_owned();
    Api::new(url).with_token(&token).get("/v1/runs").is(200);
    assert!(!stderr.contains(&token));

    server.signal(rustix::process::Signal::TERM);
    assert_eq!(server.output().code, Some(0));
    token
}

#[test]
fn a_token_is_made_once_and_neither_the_log_nor_an_agent_sees_it() {
    // The workspace holds the state folder.
    let scratch = script("", &[&run("cat state/private/.server/token")]);
    let token = stored_token(&scratch);
    assert_eq!(token.len(), 64);
    assert_eq!(stored_token(&scratch), token);

    for (mode, is_visible) in [("full", false), ("files", false), ("none", true)] {
        let setting = format!("sandbox.mode={mode}");
        let ran = scratch.shotclock(&["run", "job.toml", "-C", ".", "--json", "--set", &setting]);
        assert_eq!(ran.tool_outputs().concat().contains(&token), is_visible, "{mode}");
    }
}

#[test]
fn a_cookie_holds_no_token_and_is_no_good_to_another_site() {
    let scratch = scratch();
    let server = scratch.serve(&["--max-runs", "0", "--public-url", "https://shotclock.example.com"]);
    let path = server.submit(&Api::job(&[HANG]));
    let form = server.anonymous().with("content-type", FORM);
    assert_eq!(form.post("/sign-in", "token=wrong").is(401).header("set-cookie"), "");
    let signed_in = form.post("/sign-in", format!("token={TOKEN}&next=//example.org")).is(303);
    let (cookie, flags) = signed_in.header("set-cookie").split_once(';').unwrap();
    assert!(!cookie.contains(TOKEN), "{cookie}");
    for flag in ["HttpOnly", "SameSite=Strict", "Secure"] {
        assert!(flags.contains(flag), "{flag} in {flags}");
    }
    assert_eq!(signed_in.header("location"), "/");

    let browser = server.anonymous().with("cookie", &format!("other=1; {cookie}"));
    browser.get(&path).is(200);
    browser.post(&format!("{path}/cancel"), "").is_problem(403, "own pages");
    browser.with("cookie", &cookie.replace("=1", "=9")).get(&path).is(401);
    browser.with("shotclock-page", "1").post(&format!("{path}/cancel"), "").is(200);
}

#[test]
fn a_link_shows_its_one_request_and_decides_it_once() {
    let scratch = scratch();
    let server = scratch.serve(&["--public-url", "https://shotclock.example.com/"]);
    let mut job = asking("echo '<b>push</b>'");
    job["hooks"] = json!({ "on_approval": "notify.sh" });
    job["files"]["notify.sh"] =
        json!(format!("#!/bin/sh\necho $SHOTCLOCK_APPROVAL_URL | tee {}", scratch.path("link").display()));
    let path = server.submit(&job);
    let other = server.submit(&asking("true"));
    eventually("the hook has run", || !server.events(&path, "hook").is_empty());
    let link = scratch.read("link");
    let guest = server.anonymous().with("content-type", FORM);
    let link = link.trim().strip_prefix("https://shotclock.example.com").unwrap();
    assert!(server.events(&path, "hook")[0]["output"].as_str().unwrap().contains("/a1/[redacted]"));

    assert!(guest.get(link).is(200).text.contains("&#60;b&#62;push"));
    server.await_state(&path, "waiting");
    server.await_state(&other, "waiting");
    for forged in [link.replace(&path[9..], &other[9..]), link.replace("/a1/", "/a2/"), format!("{link}0")] {
        guest.post(&forged, "decision=allow").is(404);
    }
    guest.post(link, "decision=allow").is(200);
    guest.post(link, "decision=deny").is(410);
    server.ended(&path, "succeeded");
    server.post(&format!("{other}/approvals/a1"), allow()).is(200);
}
