use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use shotclock_core::agent::Json;
use shotclock_core::journal::Event;
use shotclock_core::text::{GAP, cut_middle, one_line};
use shotclock_core::usage::Usage;

use super::*;

const SECRETS: [&str; 5] =
    ["hunter2", "hunter2-prod", "prod-\"é/\\pass", "aaaaaa", "first line of a key\nsecond line of a key"];
const PEM_LINE: &str = "TWFkZSB1cCBmb3IgYSB0ZXN0LCBhbmQgbm8ga2V5IG9mIGFueW9uZSdzLi4uLi4u";

fn redactor() -> Redactor {
    Redactor::new(&SECRETS.map(String::from))
}

fn token(prefix: &str, length: usize) -> String {
    format!("{prefix}{}", &"X7".repeat(length)[..length])
}

fn private_key(newline: &str) -> String {
    format!(
        "-----BEGIN RSA {0}-----{newline}{PEM_LINE}{newline}QQ=={newline}-----END RSA {0}-----",
        "PRIVATE KEY"
    )
}

/// Secrets, their starts, and what may stand beside them.
fn texts() -> impl Strategy<Value = String> {
    let mut pieces = SECRETS.map(String::from).to_vec();
    pieces.extend([
        token("ghp_", 36),
        token("AKIA", 16),
        token("sk-ant-", 20),
        private_key("\n"),
        private_key("\\n"),
    ]);
    pieces.extend([
        STANDARD.encode("hunter2"),
        "hun\x1b[01;31m\x1b[Kter2".into(),
        "hunter2-p\\u001b(B\\u001b[mrod".into(),
        "\x1b[1m".into(),
        "日本 ".into(),
        "\\n".into(),
        "a".into(),
        "-".into(),
        " ".into(),
    ]);
    let piece =
        (prop::sample::select(pieces), any::<bool>(), 0..40_usize).prop_map(|(piece, whole, bytes)| {
            if whole { piece } else { piece[..piece.floor_char_boundary(bytes)].into() }
        });
    prop::collection::vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}

fn cut_at(length: usize, cuts: &[prop::sample::Index]) -> Vec<usize> {
    let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(length + 1)).chain([0, length]).collect();
    cuts.sort_unstable();
    cuts
}

fn redact_as_reads(redactor: &Redactor, text: &str, cuts: &[usize]) -> String {
    let mut stream = Stream::default();
    let mut redacted = Vec::new();
    for cut in cuts.windows(2) {
        redacted.extend_from_slice(&stream.push(redactor, &text.as_bytes()[cut[0]..cut[1]]));
    }
    redacted.extend(stream.finish(redactor, &[]));
    String::from_utf8(redacted).unwrap()
}

/// Sends `text` as deltas, with a subagent and other events cutting in.
fn redact_as_events(redactor: &Arc<Redactor>, text: &str, cuts: &[usize]) -> String {
    let mut events = Vec::new();
    for cut in cuts.windows(2) {
        let delta = &text[text.floor_char_boundary(cut[0])..text.floor_char_boundary(cut[1])];
        events.push(Event::Text { text: delta.into(), parent: None });
        events.push(Event::Text { text: "hunt".into(), parent: Some("call".into()) });
        events.push(Event::Usage(Usage::default()));
    }
    events.push(Event::TurnEnded { text: None, failure: None });

    let mut event_redactor = EventRedactor::new(redactor.clone());
    let mut redacted = String::new();
    for event in events {
        event_redactor.redact(event, |event| {
            if let Event::Text { text, parent: None } = event {
                redacted += &text;
            }
        });
    }
    redacted
}

proptest! {
    #![proptest_config(Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn the_result_does_not_depend_on_where_reads_end(
        text in texts(),
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 0..40),
    ) {
        static REDACTOR: LazyLock<Arc<Redactor>> = LazyLock::new(|| redactor().into());
        let cuts = cut_at(text.len(), &cuts);
        let whole = REDACTOR.text(&text);
        prop_assert!(!SECRETS.iter().any(|secret| whole.contains(secret)), "{whole}");
        prop_assert_eq!(&redact_as_reads(&REDACTOR, &text, &cuts), &whole);
        prop_assert_eq!(&redact_as_events(&REDACTOR, &text, &cuts), &whole);
    }
}

#[test]
fn secrets_that_overlap_share_one_mask() {
    assert_eq!(redactor().text("a=hunter2-prod-\"é/\\pass; b=hunter2."), "a=[redacted]; b=[redacted].");
}

#[test]
fn a_secret_is_known_however_it_is_written() {
    let long = token("made-up-", 100);
    let encoded = STANDARD.encode(format!("{long}\n"));
    let forms = [
        r#"prod-\"é/\\pass"#,
        r#"prod-\"\u00e9/\\pass"#,
        "prod-%22%C3%A9%2F%5Cpass",
        "aHVudGVyMg==",
        "second line of a key",
    ];
    for form in forms {
        assert_eq!(redactor().text(form), MASK, "{form}");
    }
    let wrapped = format!("{}\n{}", &encoded[..76], &encoded[76..]);
    assert_eq!(Redactor::new(&[long]).text(&wrapped), format!("{MASK}\n{MASK}"));
    for user in ["", "u:", "us:", "use:"] {
        let header = STANDARD.encode(format!("{user}hunter2-prod and more"));
        assert!(redactor().text(&header).contains(MASK), "{user}");
    }
}

#[test]
fn colour_codes_inside_a_secret_are_masked_with_it_and_others_stay() {
    for escape in ["\x1b", "\\u001b"] {
        for at in 1.."hunter2-prod".len() {
            let (start, end) = "hunter2-prod".split_at(at);
            let text = format!("{escape}[1m{start}{escape}(B{escape}[01;31m{end}{escape}[m");
            assert_eq!(redactor().text(&text), format!("{escape}[1m{MASK}{escape}[m"));
        }
    }
}

#[test]
fn well_known_tokens_are_masked_unless_only_known_values_are_asked_for() {
    let tokens = [
        token("ghp_", 36),
        token("AKIA", 16),
        token("AIza", 35),
        token("sk-ant-", 95),
        token("eyJhbGciOi", 60),
    ];
    for token in tokens {
        assert_eq!(redactor().text(&format!("({token}) \\n{token}")), format!("({MASK}) \\n{MASK}"));
        assert_eq!(redactor().without_shapes().text(&token), token);
    }
    for newline in ["\n", "\\n"] {
        assert_eq!(
            redactor().text(&private_key(newline)),
            format!("{MASK}{newline}-----END RSA PRIVATE KEY-----")
        );
    }
}

#[test]
fn ordinary_text_and_hashes_stay_as_they_are() {
    let hash = const_hex::encode(<sha2::Sha256 as sha2::Digest>::digest("x"));
    let texts = [
        format!("sha256:{hash} task-ant-{hash} sha512-{PEM_LINE}== 123e4567-e89b-12d3-a456-426614174000"),
        r#"{"token": "abc", "password": null, "max_tokens": 4096, "key": "npm_config_cache"}"#.into(),
        "A key file starts with -----BEGIN PRIVATE KEY----- and a hunter… ASIAN markets, sk-ant-… and so on"
            .replace("hunter", "hun"),
    ];
    for text in texts {
        assert_eq!(redactor().text(&text), text);
    }
}

#[test]
fn a_cut_leaves_no_part_of_a_secret() {
    let secret = "0123456789abcdefghij";
    let dots = ".".repeat(100);
    let redactor = Redactor::new(&[secret.into()]);
    assert_eq!(redactor.text(&one_line(&format!("key {secret}"), 20)), "key [redacted]…");
    let cut = cut_middle(&format!("{secret}{dots}{secret}"), 30 + GAP.len()).into_owned();
    assert_eq!(redactor.text(&cut), format!("{MASK}{GAP}{MASK}"));
}

#[test]
fn an_escape_hides_no_token_in_a_calls_input_when_no_secret_is_known() {
    let mut json = Json::spliced(&[r#"["\u0067"#, &token("hp_", 36), r#""]"#]);
    Redactor::new(&[]).json(&mut json);
    assert_eq!(json, Json::of(&[MASK]));
}

#[test]
fn a_calls_input_stays_json() {
    let redacted = |text: &str| {
        let mut json = Json::spliced(&[text]);
        Redactor::new(&["hunter2".into(), "12345678".into()]).json(&mut json);
        json.as_str().to_owned()
    };
    assert_eq!(
        redacted(r#"{"hunter2":["\u0068unter2",12345678]}"#),
        json!({ MASK: [MASK, MASK] }).to_string()
    );
    assert_eq!(redacted(r#"{"b": 1.0, "a": "\u00e9"}"#), r#"{"b": 1.0, "a": "\u00e9"}"#);
}
