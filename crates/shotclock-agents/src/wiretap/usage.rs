//! Finding the token counts in the body of an answer.

use memchr::memmem;
use serde::Deserialize;
use shotclock_core::usage::Usage;

use super::event::ApiEvent;

/// The last event of a response can repeat all of it.
const MAX_LINE_BYTES: usize = 8 << 20;

/// Reads the body of one successful response.
#[derive(Debug, Default)]
pub struct UsageReader {
    /// The start of a line whose end has not arrived.
    line: Vec<u8>,
    /// Each mention of usage in a body is a running total.
    total: Usage,
}

impl UsageReader {
    /// Takes the next bytes, and returns the tokens that they add.
    pub fn read(&mut self, bytes: &[u8]) -> Option<ApiEvent> {
        let before = self.total;
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.line.len() < MAX_LINE_BYTES {
                self.line.extend_from_slice(piece);
            }
            // An answer that is not streamed is one document, however many lines it has.
            if piece.ends_with(b"\n") && !self.line.starts_with(b"{") {
                self.end_line();
            }
        }
        self.growth_since(before)
    }

    /// Ends the body, and returns the tokens that its last line adds.
    pub fn finish(&mut self) -> Option<ApiEvent> {
        let before = self.total;
        self.end_line();
        self.growth_since(before)
    }

    fn end_line(&mut self) {
        if let Some(usage) = usage_in(&self.line) {
            self.total = self.total.max(usage);
        }
        self.line.clear();
    }

    fn growth_since(&self, before: Usage) -> Option<ApiEvent> {
        (self.total != before).then(|| ApiEvent::Tokens(self.total.since(before)))
    }
}

/// A whole answer, or one event of a stream.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    #[serde(alias = "response")]
    message: Option<Box<Event>>,
    #[serde(alias = "usageMetadata")]
    usage: Option<Tokens>,
}

/// The counts, under the names of every API.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    #[serde(alias = "prompt_tokens", alias = "promptTokenCount")]
    input_tokens: Option<u64>,
    #[serde(alias = "completion_tokens", alias = "candidatesTokenCount")]
    output_tokens: Option<u64>,
    #[serde(rename = "thoughtsTokenCount")]
    thought_tokens: Option<u64>,
    // Anthropic counts these two apart from the input, and the others count cached tokens in it.
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    #[serde(alias = "cachedContentTokenCount")]
    cached_tokens: Option<u64>,
    #[serde(alias = "prompt_tokens_details")]
    input_tokens_details: Option<Box<Tokens>>,
}

impl Tokens {
    fn usage(&self) -> Usage {
        let in_details = self.input_tokens_details.as_ref().and_then(|details| details.cached_tokens);
        let cached = self.cached_tokens.or(in_details).unwrap_or(0);
        Usage {
            input_tokens: self.input_tokens.unwrap_or(0).saturating_sub(cached),
            output_tokens: self.output_tokens.unwrap_or(0).saturating_add(self.thought_tokens.unwrap_or(0)),
            cache_read_tokens: self.cache_read_input_tokens.unwrap_or(cached),
            cache_write_tokens: self.cache_creation_input_tokens.unwrap_or(0),
            cost_usd: None,
        }
    }
}

fn usage_in(line: &[u8]) -> Option<Usage> {
    // Items lines mention usage, and the rest are not worth parsing.
    memmem::find(line, b"\"usage")?;
    let json = line.strip_prefix(b"data:").unwrap_or(line);
    let event: Event = serde_json::from_slice(json).ok()?;
    let tokens = match event.usage {
        Some(tokens) => tokens,
        None => event.message?.usage?,
    };
    Some(tokens.usage())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANTHROPIC_STREAM: &str = concat!(
        r#"data: {"message":{"usage":{"input_tokens":80,"cache_read_input_tokens":20,"output_tokens":1}}}"#,
        "\n\n",
        r#"data: {"usage":{"output_tokens":10}}"#,
        "\n\n",
    );
    const RESPONSES_STREAM: &str = concat!(
        r#"data: {"response":{"usage":null}}"#,
        "\r\n",
        r#"data: {"response":{"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":20},"#,
        r#""output_tokens":10}}}"#,
        "\r\n",
    );
    const CHAT_DOCUMENT: &str = r#"{
        "usage":{"prompt_tokens":100,
        "prompt_tokens_details":{"cached_tokens":20},"completion_tokens":10}}"#;
    const GOOGLE_STREAM: &str = concat!(
        r#"data: {"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":20,"#,
        r#""candidatesTokenCount":4,"thoughtsTokenCount":6}}"#,
        "\n",
    );

    fn total_of(body: &str, chunk_size: usize) -> Usage {
        let mut reader = UsageReader::default();
        let mut events = Vec::new();
        for chunk in body.as_bytes().chunks(chunk_size) {
            events.extend(reader.read(chunk));
        }
        events.extend(reader.finish());

        let mut total = Usage::default();
        for event in events {
            let ApiEvent::Tokens(tokens) = event else { panic!("{event:?}") };
            total = total.plus(tokens);
        }
        total
    }

    #[test]
    fn each_api_gives_the_same_tokens_however_its_answer_is_cut() {
        let expected =
            Usage { input_tokens: 80, output_tokens: 10, cache_read_tokens: 20, ..Usage::default() };
        for body in [ANTHROPIC_STREAM, RESPONSES_STREAM, CHAT_DOCUMENT, GOOGLE_STREAM] {
            for chunk_size in [1, 7, 1000] {
                assert_eq!(total_of(body, chunk_size), expected, "{body}");
            }
        }
    }
}
