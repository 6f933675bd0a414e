use shotclock_testkit::forge::{self as mock, Fault, Flavor};

use super::*;

const FLAVORS: [Flavor; 2] = [Flavor::GitHub, Flavor::GitLab];

fn locate(remote: &str, api_url: Option<&str>, variables: &[(&str, &str)]) -> Result<Forge, ForgeError> {
    let variable =
        |name: &str| variables.iter().find(|(found, _)| *found == name).map(|(_, value)| value.to_string());
    Forge::locate_with(remote, api_url, None, &variable)
}

fn with_token(server: &mock::Forge, token: &str) -> Forge {
    locate(&server.remote_url(), Some(&server.api_url()), &[("GH_TOKEN", token), ("GITLAB_TOKEN", token)])
        .unwrap()
}

fn start(flavor: Flavor) -> (mock::Forge, Forge) {
    let server = mock::Forge::start(flavor);
    server.git("commit --allow-empty -m one && git push -q origin HEAD:main HEAD:refs/heads/fix/a+b");
    let forge = with_token(&server, mock::TOKEN);
    (server, forge)
}

fn proposal(text: &str) -> PullRequest {
    let (branch, base, title) = ("fix/a+b".into(), "main".into(), "Fix it".into());
    PullRequest { branch, base, title, text: text.into(), is_draft: true, labels: vec!["bot".into()] }
}

#[test]
fn a_remote_names_its_api_and_its_project() {
    let variables = [
        ("GH_TOKEN", "a"),
        ("GITLAB_TOKEN", "b"),
        ("GH_HOST", "code.example.com"),
        ("CI_SERVER_URL", "https://example.org:8443/lab"),
        ("CI_API_V4_URL", "https://example.org:8443/lab/api/v4"),
    ];
    for (remote, api_url, project, token) in [
        ("https://user:secret@GitHub.com/o/p.git/", "https://api.github.com", "o/p", "a"),
        ("git@github.com:o/p.js.git", "https://api.github.com", "o/p.js", "a"),
        ("ssh://git@ssh.github.com:443/o/p", "https://api.github.com", "o/p", "a"),
        ("https://firm.ghe.com/o/p", "https://api.firm.ghe.com", "o/p", "a"),
        ("git@code.example.com:o/p.git", "https://code.example.com/api/v3", "o/p", "a"),
        ("git@gitlab.com:g/sub/p.git", "https://gitlab.com/api/v4", "g/sub/p", "b"),
        ("https://example.org:8443/lab/g/p.git", "https://example.org:8443/lab/api/v4", "g/p", "b"),
        ("git@example.org:lab/p.git", "https://example.org:8443/lab/api/v4", "lab/p", "b"),
    ] {
        let Forge { address, token: found, .. } = locate(remote, None, &variables).unwrap();
        assert_eq!([address.api_url, address.project, found], [api_url, project, token], "{remote}");
    }
}

#[test]
fn what_is_missing_is_named_and_no_host_is_guessed() {
    for (remote, hint) in [
        ("https://user:secret@github.example.com/o/p", "api_url to https://github.example.com/api/v3"),
        ("/srv/git/o/p.git", "no project"),
        ("https://github.com/p", "no project"),
        ("https://github.com/o/p", "GH_TOKEN or GITHUB_TOKEN"),
        ("https://gitlab.com/o/p", "GITLAB_TOKEN"),
    ] {
        let message = locate(remote, None, &[]).unwrap_err().to_string();
        assert!(message.contains(hint) && !message.contains("secret"), "{message}");
    }
}

#[test]
fn a_second_delivery_replaces_our_text_and_keeps_what_people_wrote() {
    for flavor in FLAVORS {
        let (server, forge) = start(flavor);
        assert_eq!(forge.check().unwrap(), "main");
        let first = forge.deliver(&proposal(&format!("first {CLOSING} words"))).unwrap();
        server.state().pull_requests[0].text += "\r\nLooks good.";
        assert_eq!(forge.deliver(&proposal("second")).unwrap(), first);

        let [made] = &server.state().pull_requests[..] else { panic!("not one pull request") };
        assert_eq!(made.text, format!("{OPENING}\nsecond\n\n{CLOSING}\r\nLooks good."));
        assert!(made.is_draft);
        assert_eq!(made.labels, ["bot"]);
    }
}

#[test]
fn ours_is_found_behind_pages_of_forks_with_the_same_branch() {
    for flavor in FLAVORS {
        let (server, forge) = start(flavor);
        let first = forge.deliver(&proposal("first")).unwrap();
        let fork = mock::PullRequest { is_from_a_fork: true, ..server.state().pull_requests[0].clone() };
        server.state().pull_requests.extend(vec![fork; 150]);
        assert_eq!(forge.deliver(&proposal("second")).unwrap(), first);
        assert!(server.state().pull_requests[0].text.contains("second"));
    }
}

#[test]
fn passing_faults_and_a_lost_answer_make_one_pull_request() {
    for flavor in FLAVORS {
        let (server, forge) = start(flavor);
        server.state().faults = vec![Fault::RateLimit { seconds: 0 }, Fault::Down, Fault::LostAnswer];
        assert_eq!(forge.deliver(&proposal("text")).unwrap().warnings, [""; 0]);
        assert_eq!(server.state().pull_requests.len(), 1);
    }
}

#[test]
fn a_long_rate_limit_is_not_waited_for_and_is_not_final() {
    for flavor in FLAVORS {
        let (server, forge) = start(flavor);
        server.state().faults = vec![Fault::RateLimit { seconds: 3000 }];
        let error = forge.deliver(&proposal("text")).unwrap_err();
        assert!(!error.is_final() && error.to_string().contains("asks for a wait"), "{error}");
    }
}

#[test]
fn a_refusal_is_final_and_has_the_forges_words_and_a_remedy() {
    for flavor in FLAVORS {
        let (server, forge) = start(flavor);
        let error = with_token(&server, "wrong").check().unwrap_err();
        assert!(error.is_final() && error.to_string().contains("_TOKEN is not valid"), "{error}");
        let error = forge.deliver(&PullRequest { base: "gone".into(), ..proposal("text") }).unwrap_err();
        assert!(error.is_final() && error.to_string().contains("invalid"), "{error}");
    }
}
