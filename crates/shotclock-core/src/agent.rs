//! What an agent does, in terms that are the same for every kind.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::outcome::{Ending, Outcome, Reason, word};
use crate::text::one_line;
use crate::usage::Usage;

/// How much of a call's command or path its one line has.
const MAX_SUBJECT_BYTES: usize = 200;

/// `serde_json` stops at 128 levels, of which the document around a value needs some.
const MAX_PORTABLE_DEPTH: usize = 100;

/// What an adapter makes of an agent's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentEvent {
    Session {
        id: String,
        /// The model that the session is on, if the agent says.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<String>,
    },
    /// The session that the agent was asked to resume does not exist.
    SessionMissing,
    /// A turn is under way, whether or not a message asked for it.
    TurnStarted,
    Text {
        text: String,
        parent: Option<String>,
    },
    /// What the model has thought. It comes beside a [`Self::Progress`], and moves no clock itself.
    Reasoning {
        text: String,
        parent: Option<String>,
    },
    /// Model output that is no text, such as thinking, or tool arguments as they stream.
    Progress {
        parent: Option<String>,
    },
    /// Part of an answer has passed the gateway, whoever in the sandbox has asked for it.
    AnswerContent,
    ToolStarted(Call),
    ToolEnded(CallResult),
    /// The agent waits for an answer before it makes a call.
    Asked(Request),
    /// The agent no longer waits for that answer.
    Withdrawn {
        request: String,
    },
    /// The agent's own settings refused a call.
    Denied {
        tool: String,
    },
    /// Every background task that is running now.
    Tasks(Vec<Task>),
    /// How a call that had become a task turned out.
    TaskEnded(CallResult),
    /// Usage that has not been reported before.
    Usage(Usage),
    /// An estimate of all that the answers under way have used and not yet stated. It replaces the one before.
    UnstatedUsage(Usage),
    /// The agent is retrying a model request.
    ProviderWait {
        notice: String,
    },
    /// The request has got through.
    ProviderAnswered,
    /// A failure that no retry will mend, such as of sign-in or quota.
    Refused(Failure),
    Warning(String),
    TurnEnded(Turn),
}

/// A call of a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub tool: String,
    pub input: Json,
    /// The call that started the subagent which makes this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
}

/// What a call gave back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallResult {
    pub id: String,
    pub failed: bool,
    pub output: String,
    /// Stands for the parts of the result that `output` leaves out, such as images.
    #[serde(skip)]
    pub digest: u64,
}

/// A call or a question for which the agent waits for an answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: String,
    pub call: Option<String>,
    pub tool: String,
    pub input: Json,
    pub subject: Subject,
}

/// What a call is about, in the terms of the rules. What the agent does not say is empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Shell {
        command: String,
        dir: Option<String>,
    },
    Edit(Vec<String>),
    Read(Vec<String>),
    Fetch(Vec<String>),
    /// A question for a person, as opposed to a request for permission.
    Question,
    Other,
}

/// The answer to a [`Request`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Allow,
    /// Refuses the call, with these words for the model.
    Deny(String),
    Answer(String),
    /// End the turn, and ask again when the session is resumed.
    Defer,
}

/// A command that runs in the background.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    pub description: String,
}

/// How a turn ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// The agent's final text, where its protocol states one.
    pub text: Option<String>,
    pub failure: Option<Failure>,
    /// A message that was sent has yet to have its turn.
    pub message_pending: bool,
}

/// A failure that the agent's protocol or its exit shows. What the model writes is never one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    #[serde(deserialize_with = "word::any")]
    pub reason: Reason,
    pub message: String,
    /// When a usage limit says that it resets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resets: Option<Timestamp>,
    /// The API has rejected the request itself, so it would reject the session's history again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rejected: bool,
}

impl Failure {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), resets: None, is_rejected: false }
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self.reason, Reason::Auth | Reason::Quota)
    }

    pub fn ending(&self) -> Ending {
        match self.reason {
            Reason::Transport => Ending::at_limit(Outcome::TimedOut, self.reason, self.message.clone()),
            reason => {
                Ending { resets: self.resets, ..Ending::new(Outcome::AgentError, reason, &self.message) }
            }
        }
    }
}

/// A JSON value, kept as the text that it arrived in.
#[derive(Clone, Debug, PartialEq)]
pub struct Json(Box<str>);

impl Json {
    pub fn of(value: &impl Serialize) -> Self {
        let text = serde_json::to_string(value).unwrap_or_else(|_| "null".into());
        // serde_json keeps this key for itself, and refuses a whole line in which an object begins with it.
        // Such a value is kept as one string.
        if text.contains(r#"{"$serde_json::private::"#) {
            return Self::of(&text);
        }
        Self(text.into())
    }

    /// From pieces that together are known to be JSON. They are not parsed again.
    pub fn spliced(pieces: &[&str]) -> Self {
        Self(pieces.concat().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The value in a form that any JSON parser takes, also inside a larger document: itself, or else its
    /// text as one string.
    pub fn portable(&self) -> Self {
        match serde_json::from_str(&self.0) {
            Ok(value) if depth(&value) <= MAX_PORTABLE_DEPTH => self.clone(),
            _ => Self::of(&self.as_str()),
        }
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl From<&RawValue> for Json {
    fn from(value: &RawValue) -> Self {
        let text = value.get();
        // A line break would split the journal's line. In JSON it can only be white space.
        if text.contains('\n') { Self(text.replace('\n', " ").into()) } else { Self(text.into()) }
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    // serde cannot read a `RawValue` inside a tagged enum, so this goes by way of `Value`.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::of(&Value::deserialize(deserializer)?))
    }
}

/// A call as a person would name it: `Bash: cargo test`.
pub fn describe_call(tool: &str, input: &str) -> String {
    let fields: CallFields = serde_json::from_str(input).unwrap_or_default();
    match fields.most_telling().as_deref().unwrap_or(input) {
        "{}" | "null" => one_line(tool, 80),
        subject => format!("{}: {}", one_line(tool, 80), one_line(subject, MAX_SUBJECT_BYTES)),
    }
}

/// What [`describe_call`] shows the start of, if it has cut that short.
pub fn cut_subject_of(input: &str) -> Option<String> {
    if input.len() <= MAX_SUBJECT_BYTES {
        return None;
    }
    let fields: CallFields = serde_json::from_str(input).unwrap_or_default();
    Some(fields.most_telling().unwrap_or_else(|| input.into()))
        .filter(|whole| whole.len() > MAX_SUBJECT_BYTES)
}

/// The fields of an input that may say what a call is about.
#[derive(Default, Deserialize)]
struct CallFields {
    command: Option<String>,
    #[serde(alias = "filePath", alias = "path")]
    file_path: Option<String>,
    pattern: Option<String>,
    url: Option<String>,
    query: Option<String>,
    #[serde(alias = "question")]
    description: Option<String>,
}

impl CallFields {
    fn most_telling(self) -> Option<String> {
        self.command.or(self.file_path).or(self.pattern).or(self.url).or(self.query).or(self.description)
    }
}
