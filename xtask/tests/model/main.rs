//! The real agents, driven by the real binary, against a real model that llama.cpp serves on loopback.
//!
//! The model is far too small to code. It shows that streams, usage and errors which no test has scripted come through.
//! `cargo xtask test-model` installs all of it and runs this in a network namespace.

mod server;

use std::ffi::OsString;
use std::time::Duration;

use shotclock_testkit::{Ran, Scratch};

use self::server::{Server, Tokens};

const KEY: &str = "made-up-key-0123456789";
/// The longest context that the model was trained for.
const FULL_CONTEXT: u32 = 8192;
/// Has every answer end after one sentence. Left alone, the model often goes on for ever.
const ONE_SENTENCE: [&str; 2] = ["--grammar", r#"root ::= [A-Za-z ]{30,60} ".""#];
/// Only a hang takes this long, even on a loaded machine.
const TOTAL: Duration = Duration::from_secs(600);

/// An agent, and one API that it speaks.
struct Client {
    /// Reading a prompt is most of the server's work, so these also shorten the agent's own.
    settings: &'static str,
    base_path: &'static str,
}

const CLAUDE_MESSAGES: Client = Client {
    settings: "kind = 'claude'\nmodel = 'claude-haiku-4-5'\nargs = ['--system-prompt', 'Be brief.', '--tools', '']",
    base_path: "",
};
const CODEX_RESPONSES: Client = Client {
    settings: "kind = 'codex'\nmodel = 'smol'\nargs = ['-c', 'instructions=\"Be brief.\"', '-c', 'skills.include_instructions=false']",
    base_path: "/v1",
};
const PI_MESSAGES: Client = Client {
    settings: "kind = 'pi'\nmodel = 'anthropic/claude-haiku-4-5'\nargs = ['--system-prompt', 'Be brief.']",
    base_path: "",
};
const PI_RESPONSES: Client = Client {
    settings: "kind = 'pi'\nmodel = 'openai/gpt-4o'\nargs = ['--system-prompt', 'Be brief.']",
    base_path: "/v1",
};
const PI_CHAT: Client = Client {
    settings: "kind = 'pi'\nmodel = 'local/smol'\nargs = ['--system-prompt', 'Be brief.']",
    base_path: "/v1",
};
const OPENCODE_CHAT: Client =
    Client { settings: "kind = 'opencode'\nmodel = 'local/smol'", base_path: "/v1" };

fn provided(variable: &str) -> OsString {
    std::env::var_os(variable).expect("run these tests with `cargo xtask test-model`")
}

/// A job in the full sandbox. `settings` may go on with keys of `[limits]`.
fn job(client: &Client, server: &Server, settings: &str) -> Scratch {
    assert!(procfs::net::route().unwrap().is_empty(), "real agents run only where there is no network");
    let job = format!(
        "[agent]\n{}\nbase_url = '{}{}'\napi_key_env = 'SERVER_KEY'\n\
         [limits]\ntotal = '{}s'\nfirst_byte = 'off'\nidle = 'off'\nwrap_up = 'off'\n{settings}",
        client.settings,
        server.url(),
        client.base_path,
        TOTAL.as_secs(),
    );
    Scratch::new(provided("SHOTCLOCK_BIN")).env("SERVER_KEY", KEY).job(&job)
}

#[track_caller]
fn run(scratch: &Scratch) -> Ran {
    scratch.start().allow(TOTAL).finish()
}

fn recorded_tokens(ran: &Ran) -> Tokens {
    let count = |field: &str| ran.record["usage"][field].as_u64().unwrap();
    assert_eq!(count("cache_write_tokens"), 0, "llama.cpp charges for no cache");
    Tokens {
        input: count("input_tokens"),
        cached: count("cache_read_tokens"),
        output: count("output_tokens"),
    }
}

fn the_tokens_are_the_servers(client: &Client) {
    let server = Server::start(FULL_CONTEXT, &ONE_SENTENCE);
    // The retry repeats the first prompt, which the server has cached by then.
    let scratch = job(client, &server, "[validate]\ncommand = 'test $SHOTCLOCK_ITERATION = 2'");
    let ran = run(&scratch).ended("succeeded");

    let tokens = server.tokens();
    assert!(tokens.input > 0 && tokens.cached > 0 && tokens.output > 0, "{}", server.log());
    assert_eq!(recorded_tokens(&ran), tokens, "{}", server.log());
    assert!(!ran.warned("without stating its usage"), "{ran:?}");
    assert!(ran.text("summary").ends_with('.'), "{ran:?}");
}

fn an_overflow_of_the_context_is_named(client: &Client) {
    let server = Server::start(256, &[]);
    let scratch = job(client, &server, "");
    let long_prompt = "Add up all of these: ".to_owned() + &"1 2 3 ".repeat(100);
    let ran = scratch
        .spawn(scratch.command(&["run", "job.toml", "--json", "-p", &long_prompt]))
        .allow(TOTAL)
        .finish();

    let ran = ran.ended("agent_error/failed");
    assert!(ran.text("message").contains("too long for the model's context"), "{ran:?}");
    assert!(ran.text("message").contains("exceeds the available context size (256 tokens)"), "{ran:?}");
    assert_eq!(recorded_tokens(&ran), Tokens { input: 0, cached: 0, output: 0 });
}

/// The one answer of the run would go on until the context is full, and state its usage only then.
fn assert_stops_an_endless_answer(client: &Client, cap: &str, outcome: &str) {
    let server = Server::start(FULL_CONTEXT, &["--ignore-eos"]);
    let ran = run(&job(client, &server, cap)).ended(outcome);

    let log = server.log_when_idle();
    assert!(log.contains("cancel task") && !log.contains("eval time"), "the answer came to its end: {log}");
    assert_eq!(server.lengths().len(), 1, "{log}");
    assert!(recorded_tokens(&ran).output >= 100, "{ran:?}");
    assert!(ran.warned("estimated from its length"), "{ran:?}");
}

fn the_cap_on_cost_stops_a_stream(client: &Client) {
    // Each token of output costs a cent.
    let cap = "cost_usd = 1\n[agent.prices]\ninput = 0\noutput = 10000";
    assert_stops_an_endless_answer(client, cap, "over_budget/cost");
}

/// Only for an API that states no input before the end either, since that alone would reach this cap.
fn the_cap_on_tokens_stops_a_stream(client: &Client) {
    assert_stops_an_endless_answer(client, "tokens = 100", "over_budget/tokens");
}

macro_rules! suite {
    ($($scenario:ident for $($client:ident)*;)*) => {$(
        mod $scenario {$(
            #[test]
            #[expect(non_snake_case, reason = "a test is named for its client")]
            fn $client() {
                super::$scenario(&super::$client);
            }
        )*}
    )*};
}

suite! {
    the_tokens_are_the_servers for CLAUDE_MESSAGES CODEX_RESPONSES PI_MESSAGES PI_RESPONSES PI_CHAT OPENCODE_CHAT;
    an_overflow_of_the_context_is_named for CLAUDE_MESSAGES CODEX_RESPONSES PI_MESSAGES PI_RESPONSES PI_CHAT OPENCODE_CHAT;
    the_cap_on_cost_stops_a_stream for CLAUDE_MESSAGES CODEX_RESPONSES PI_MESSAGES PI_CHAT OPENCODE_CHAT;
    the_cap_on_tokens_stops_a_stream for PI_RESPONSES PI_CHAT;
}

#[test]
fn a_tools_chat_completion_that_asks_for_no_usage_is_counted() {
    let server = Server::start(FULL_CONTEXT, &ONE_SENTENCE);
    // The model is too small to call a tool, so a wrapper around the agent makes the request.
    let wrapper = r#"curl -sSf http://127.0.0.1:61001/chat/completions -H "authorization: Bearer $MODEL_API_KEY" \
                     -d '{"stream": true, "messages": [{"role": "user", "content": "Hello"}]}' > /dev/null && exec pi "$@""#;
    let client = Client {
        settings: "kind = 'pi'\nmodel = 'local/smol'\ncommand = ['work/pi']\nargs = ['--system-prompt', 'Be brief.']",
        ..PI_CHAT
    };
    let ran = run(&job(&client, &server, "").program("work/pi", wrapper)).ended("succeeded");
    assert_eq!(server.lengths().len(), 2, "{}", server.log());
    assert_eq!(recorded_tokens(&ran), server.tokens(), "{}", server.log());
}

#[test]
fn an_answer_that_the_server_cuts_off_fails_the_turn() {
    let server = Server::start(256, &["--ignore-eos"]);
    let ran = run(&job(&PI_CHAT, &server, "")).ended("agent_error/failed");
    assert!(ran.text("message").contains("cut off"), "{ran:?}");
    assert_eq!(recorded_tokens(&ran), server.tokens(), "{}", server.log());
}
