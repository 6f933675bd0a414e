//! Content blocks, and the output of tool calls.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use serde::Deserialize;
use serde_json::value::RawValue;
use shotclock_core::agent::CallResult;

use crate::json::Items;
use crate::text::clipped;

/// How many blocks of a call's output are kept as text.
const MAX_KEPT_BLOCKS: usize = 8;

/// A block of content. ACP wraps the blocks of a call's output in a `content` of their own.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct ContentBlock<'a> {
    text: Option<&'a RawValue>,
    /// An image's bytes.
    data: Option<&'a RawValue>,
    content: Option<Box<ContentBlock<'a>>>,
}

impl<'a> ContentBlock<'a> {
    pub fn text(&self) -> Option<&'a RawValue> {
        self.unwrapped().text
    }

    fn unwrapped(&self) -> &Self {
        match &self.content {
            Some(inner) if self.text.is_none() => inner,
            _ => self,
        }
    }
}

/// What is kept of a call's output.
#[derive(Debug, Default)]
pub(crate) struct CallOutput {
    pub text: String,
    /// Of the whole output, so that results which differ only in what was cut are not taken for repeats.
    pub digest: u64,
}

impl CallOutput {
    /// `content` is a string, or a list of blocks.
    pub fn of(content: &RawValue) -> Self {
        let json = content.get();
        let text = if json.starts_with('[') {
            let blocks: Items<ContentBlock<'_>> = serde_json::from_str(json).unwrap_or_default();
            join_text(&blocks.0)
        } else {
            clipped(content)
        };
        Self { text, digest: FixedState::default().hash_one(json) }
    }

    pub fn of_blocks(blocks: &[ContentBlock<'_>]) -> Self {
        let mut digest = 0_u64;
        for block in blocks {
            let payload = block.text().or(block.unwrapped().data);
            digest = FixedState::default().hash_one((digest, payload.map(RawValue::get)));
        }
        Self { text: join_text(blocks), digest }
    }

    pub fn into_result(self, id: String, failed: bool) -> CallResult {
        CallResult { id, failed, output: self.text, digest: self.digest }
    }
}

impl From<Option<&RawValue>> for CallOutput {
    fn from(content: Option<&RawValue>) -> Self {
        Self::of(content.unwrap_or(RawValue::NULL))
    }
}

fn join_text(blocks: &[ContentBlock<'_>]) -> String {
    let mut texts = blocks.iter().take(MAX_KEPT_BLOCKS).map(|block| match block.text() {
        Some(text) => clipped(text),
        None => "[not text]".into(),
    });
    // There is nearly always one block, whose text is then not copied again.
    let mut joined = texts.next().unwrap_or_default();
    for text in texts {
        joined.push('\n');
        joined.push_str(&text);
    }
    joined
}
