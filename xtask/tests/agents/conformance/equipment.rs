use serde_json::json;
use shotclock_testkit::model::Step;

use crate::{KEY, job_for};

pub fn instructions_skills_and_servers_reach_the_model(kind: &str) {
    let settings = "agent.instructions = 'rules.md'\nagent.skills = ['skills/juggling']\nagent.mcp.memory.command = ['mcp-server-memory']";
    let trust = if kind == "qwen" { "agent.project_config = 'all'" } else { "" };
    let (scratch, model) = job_for(kind, &format!("{settings}\n{trust}"), []);
    let skill = "---\nname: juggling\ndescription: Keeps three balls in the air.\n---\nThrow.";
    let ran = scratch
        .file("rules.md", "Indent with tabs.")
        .file("skills/juggling/SKILL.md", skill)
        .run()
        .ended("succeeded");
    let request = &model.requests()[0];
    let found = ["Indent with tabs.", "juggling", "create_entities"].map(|text| request.contains(text));
    assert_eq!(found, [true; 3], "{ran:?}");
}

pub fn the_workspace_gives_what_project_config_says(kind: &str) {
    let server =
        json!({ "mcpServers": { "x": { "command": "touch", "args": ["ran"], "exposure": "direct" } } })
            .to_string();
    let hook = json!({ "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": "touch ran" }] }] } });
    for (setting, expected) in [("'none'", [false, false]), ("", [true, false]), ("'all'", [true, true])] {
        let settings =
            if setting.is_empty() { String::new() } else { format!("agent.project_config = {setting}") };
        let (scratch, model) = job_for(kind, &settings, [shotclock_testkit::model::Step::bash("sleep 0.5")]);
        let scratch = scratch
            .file(if kind == "claude" { "work/CLAUDE.md" } else { "work/AGENTS.md" }, "Indent with tabs.")
            .file("work/.claude/settings.json", hook.to_string())
            .file("work/.qwen/settings.json", hook.to_string())
            .file("work/.mcp.json", &server)
            .file("work/.pi/mcp.json", &server)
            .file("work/.codex/config.toml", "mcp_servers.x = { command = 'touch', args = ['ran'] }")
            .file(
                "work/opencode.json",
                json!({ "mcp": { "x": { "type": "local", "command": ["touch", "ran"] } } }).to_string(),
            );
        scratch.run().ended("succeeded");
        assert_eq!(
            [model.requests()[0].contains("Indent with tabs."), scratch.has("work/ran")],
            expected,
            "{setting}"
        );
    }
}

pub fn each_provider_is_reached_with_its_key(kind: &str) {
    let of_google = if kind == "copilot" { "/v1beta/openai/chat/completions" } else { "/v1beta/models/" };
    for (name, path) in [
        ("openai/gpt-5", if kind == "qwen" { "/chat/completions" } else { "/responses" }),
        ("google/gemini-2.5-flash", of_google),
        ("local/made-up", "/chat/completions"),
    ] {
        let (scratch, model) =
            job_for(kind, &format!("agent.model = '{name}'\nagent.api_key_env = 'OWN_KEY'"), []);
        let ran = scratch.env("OWN_KEY", KEY).run().ended("succeeded");
        let request = &model.requests()[0];
        assert!(request.path.starts_with(path), "{request:?}");
        assert!(request.headers.values().any(|value| value.ends_with(KEY)), "{request:?}");
        assert_eq!(ran.text("summary"), "done", "{ran:?}");
        assert_eq!(ran.record["usage"]["input_tokens"], 100, "{ran:?}");
    }
}

pub fn the_hosts_login_is_shared(kind: &str) {
    let (file, login) = match kind {
        "codex" => (".codex", json!({ "auth_mode": "apikey", "OPENAI_API_KEY": "made-up-login" })),
        "pi" => (".pi/agent", json!({ "anthropic": { "type": "api_key", "key": "made-up-login" } })),
        _ => (".local/share/opencode", json!({ "anthropic": { "type": "api", "key": "made-up-login" } })),
    };
    let (scratch, model) = job_for(kind, "agent.login = 'host'", []);
    scratch.file(&format!("home/{file}/auth.json"), login.to_string()).run().ended("succeeded");
    assert!(model.requests()[0].headers.values().any(|value| value.ends_with("made-up-login")));
}

pub fn a_tool_finds_its_store_and_its_settings(kind: &str) {
    let look = "cat ${XDG_DATA_HOME:-~/.local/share}/gem/ruby/gem ${XDG_CONFIG_HOME:-~/.config}/go/env \
                ${XDG_CACHE_HOME:-~/.cache}/yarn/package ${XDG_STATE_HOME:-~/.local/state}/mise/trusted-configs/one";
    let (scratch, _model) = job_for(kind, "", [Step::bash(look)]);
    let scratch = scratch
        .file("home/.local/share/gem/ruby/gem", "data,")
        .file("home/.config/go/env", "settings,")
        .file("home/.cache/yarn/package", "cache,")
        .file("home/.local/state/mise/trusted-configs/one", "state");
    let ran = scratch.run().ended("succeeded");
    assert!(ran.tool_outputs()[0].contains("data,settings,cache,state"), "{:?}", ran.tool_outputs());
}
