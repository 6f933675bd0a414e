//! What is posted to a job's webhook.

use jiff::Timestamp;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::approval::Approval;
use crate::text::one_line;
use crate::time::brief;
use crate::views::record::Record;

const MAX_QUOTE_BYTES: usize = 300;

/// The body of one post.
#[derive(Debug, Serialize)]
pub struct Notification<'a> {
    #[serde(rename = "type")]
    kind: &'static str,
    timestamp: Timestamp,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval_url: Option<String>,
    record: &'a Record,
}

impl<'a> Notification<'a> {
    /// `None` unless the run has ended.
    pub fn of_ending(record: &'a Record) -> Option<Self> {
        let timestamp = record.ended?;
        let mut text = format!(
            "{} ended {} after {}",
            subject(record),
            record.status(),
            brief(record.duration(timestamp))
        );
        if let Some(changes) = record.describe_changes() {
            text += &format!("; {changes}");
        }
        if record.usage.cost_usd.is_some() {
            text += &format!("; {}", record.describe_cost());
        }
        let is_fine = record.outcome.is_some_and(|outcome| outcome.is_fine());
        if let Some(words) = record.summary.as_ref().filter(|_| is_fine).or(record.message.as_ref()) {
            text += &format!(": {}", quoted(words));
        }
        if let Some(url) = record.pull_request() {
            text += &format!(" {}", without_markup(url));
        }
        Some(Self { kind: "run.ended", timestamp, text, approval: None, approval_url: None, record })
    }

    /// `link` is the address of the page that decides the request.
    pub fn of_request(
        record: &'a Record,
        request: &'a Approval,
        link: Option<String>,
        now: Timestamp,
    ) -> Self {
        let wanted = if request.is_question { "an answer" } else { "approval" };
        let mut text = format!("{} waits for {wanted}: {}", subject(record), quoted(&request.describe()));
        if let Some(link) = &link {
            text += &format!(" {link}");
        }
        Self {
            kind: "run.approval",
            timestamp: now,
            text,
            approval: Some(&request.id),
            approval_url: link,
            record,
        }
    }

    /// The same whoever posts this, and however often. A run's id alone can be used again once it is pruned.
    pub fn id(&self) -> String {
        let occasion = self.approval.map_or_else(|| self.timestamp.to_string(), String::from);
        let digest = Sha256::digest(format!("{} {} {occasion}", self.record.run, self.record.started));
        format!("msg_{}", const_hex::encode(&digest[..16]))
    }
}

fn subject(record: &Record) -> String {
    match &record.name {
        Some(name) => format!("Run {} of {}", record.run, quoted(name)),
        None => format!("Run {}", record.run),
    }
}

/// Untrusted words as a code span. A chat's preview would fetch a link in them, so none is left whole.
fn quoted(words: &str) -> String {
    format!("`{}`", without_markup(words).replace("://", "[:]//").replace("www.", "www[.]"))
}

/// Slack acts on `<!channel>` even in a code span, and other chats on `@all` wherever they show no Markdown. They share no
/// way to escape these, so each character is replaced with one that looks like it.
fn without_markup(text: &str) -> String {
    let line = one_line(text.trim_start(), MAX_QUOTE_BYTES);
    line.replace('`', "'").replace('@', "＠").replace('<', "‹").replace('>', "›")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::Outcome;

    #[test]
    fn the_agents_words_mention_nobody_and_cannot_leave_their_span() {
        let record = Record {
            run: "r".into(),
            outcome: Some(Outcome::Succeeded),
            ended: Some(Timestamp::default()),
            summary: Some("` <!channel>\n@\u{200b}all [a](https://example.com)\u{2028}".into()),
            ..Record::default()
        };
        let text = Notification::of_ending(&record).unwrap().text;
        assert!(text.ends_with(": `' ‹!channel› ＠all [a](https[:]//example.com)`"), "{text}");
    }
}
