//! The kinds of agent, and what each can do. The refusals, the state machine, `doctor` and the manual
//! all go by this one table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::outcome::display_as_serialized;

/// Which agent a job runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Claude,
    Codex,
    Pi,
    Opencode,
    Gemini,
    Copilot,
    Qwen,
    ClaudeAcp,
    /// Any other agent that speaks the Agent Client Protocol, as the five before it do.
    Acp,
    Command,
    Script,
}

display_as_serialized!(Kind);

/// Something that only some kinds of agent can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ability {
    /// Keeps a conversation, which takes feedback and can be resumed.
    Session,
    /// Takes a message while a turn is under way.
    MidTurn,
    /// Reports its tool calls.
    Tools,
    /// Reports its background tasks.
    Tasks,
    /// Starts a turn unasked when a background task ends.
    WakesItself,
    /// Has its tokens counted while a turn is under way.
    Tokens,
    /// Reports its cost while a turn is under way.
    Cost,
    /// Can be given a model, an API and a login.
    Model,
    /// Can be told how hard the model is to think.
    Effort,
    /// Can be given instructions and skills.
    Instructions,
    /// Can be given MCP servers.
    Mcp,
    /// Can be told what to load from the workspace.
    ProjectConfig,
    /// Can be made to submit every call for approval.
    SubmitsAll,
    /// Keeps a call that waits for approval while the run is parked.
    Defers,
    /// Can have its turn interrupted without a restart.
    Interrupts,
}

impl Ability {
    /// Every ability, and how it is described to users.
    pub const ALL: [(Self, &str); 15] = [
        (Self::Session, "live retry, resume"),
        (Self::MidTurn, "messages in mid-turn"),
        (Self::Tools, "tool calls"),
        (Self::Tasks, "background tasks"),
        (Self::WakesItself, "own turn after a task"),
        (Self::Tokens, "tokens in mid-turn"),
        (Self::Cost, "cost in mid-turn"),
        (Self::Model, "model, login"),
        (Self::Effort, "effort"),
        (Self::Instructions, "instructions, skills"),
        (Self::Mcp, "mcp"),
        (Self::ProjectConfig, "project_config"),
        (Self::SubmitsAll, "made to submit its calls"),
        (Self::Defers, "keeps a parked call"),
        (Self::Interrupts, "interrupted in place"),
    ];
}

impl Kind {
    #[rustfmt::skip]
    pub const ALL: [Self; 11] = [
        Self::Claude, Self::Codex, Self::Pi, Self::Opencode, Self::Gemini, Self::Copilot, Self::Qwen, Self::ClaudeAcp,
        Self::Acp, Self::Command, Self::Script,
    ];

    pub fn can(self, ability: Ability) -> bool {
        use Ability::*;
        #[rustfmt::skip]
        let abilities: &[Ability] = match self {
            Self::Claude => return true,
            Self::Codex => &[Session, MidTurn, Tools, Tasks, Tokens, Model, Effort, Instructions, Mcp, ProjectConfig, SubmitsAll, Interrupts],
            Self::Pi => &[Session, MidTurn, Tools, Tokens, Cost, Model, Effort, Instructions, Mcp, ProjectConfig, SubmitsAll, Interrupts],
            Self::Opencode => &[Session, Tools, Tokens, Model, Effort, Instructions, Mcp, ProjectConfig, SubmitsAll, Interrupts],
            Self::Qwen => &[Session, Tools, Tokens, Model, Effort, Instructions, Mcp, ProjectConfig, SubmitsAll, Interrupts],
            Self::Gemini | Self::Copilot | Self::ClaudeAcp => &[Session, Tools, Tokens, Model, Effort, Instructions, Mcp, Interrupts],
            Self::Acp => &[Session, Tools, Mcp, Interrupts],
            Self::Command => &[],
            Self::Script => &[Session, MidTurn, Tools, Tasks, Tokens, Cost, SubmitsAll],
        };
        abilities.contains(&ability)
    }

    /// Whether `agent.model` can name a provider, as `provider/model`.
    pub fn takes_any_provider(self) -> bool {
        matches!(self, Self::Pi | Self::Opencode | Self::Copilot | Self::Qwen)
    }

    /// The levels of `agent.effort`, for an agent that would not refuse another by itself.
    pub(super) fn effort_levels(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Gemini => Some(&["low", "medium", "high"]),
            Self::Claude | Self::ClaudeAcp | Self::Qwen => Some(&["low", "medium", "high", "xhigh", "max"]),
            Self::Pi => Some(&["off", "minimal", "low", "medium", "high", "xhigh", "max"]),
            _ => None,
        }
    }

    /// Whether this kind's name of a `model` means the same to `other`.
    pub(super) fn shares_model_with(self, other: Self, model: &str) -> bool {
        let are_claude = [self, other].iter().all(|kind| matches!(kind, Self::Claude | Self::ClaudeAcp));
        let names_provider = model.contains('/') && self.takes_any_provider() && other.takes_any_provider();
        self == other || are_claude || names_provider
    }

    /// Every kind's name, as a list to show to users.
    pub fn names() -> String {
        Self::ALL.map(|kind| kind.to_string()).join(", ")
    }

    /// The kind that `value` names, in any letter case.
    pub(super) fn from_value(value: &toml::Value) -> Option<Self> {
        toml::Value::from(value.as_str()?.to_lowercase()).try_into().ok()
    }

    /// The preset for an ACP agent that is started as `program`.
    pub(super) fn preset_for(program: &str) -> Option<Self> {
        match program.rsplit('/').next()? {
            "opencode" => Some(Self::Opencode),
            "gemini" => Some(Self::Gemini),
            "copilot" => Some(Self::Copilot),
            "qwen" => Some(Self::Qwen),
            "claude-agent-acp" => Some(Self::ClaudeAcp),
            _ => None,
        }
    }
}
