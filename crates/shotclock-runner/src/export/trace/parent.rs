//! The W3C trace context of whoever asked for a run.

pub(super) struct Parent {
    pub trace: [u8; 16],
    pub span: [u8; 8],
    pub is_sampled: bool,
}

impl Parent {
    pub fn parse(text: &str) -> Option<Self> {
        let fields: Vec<_> = text.trim().split('-').collect();
        let ["00", trace, span, flags] = fields[..] else { return None };
        let trace = const_hex::decode_to_array(trace).ok()?;
        let span = const_hex::decode_to_array(span).ok()?;
        let [flags] = const_hex::decode_to_array(flags).ok()?;
        if trace == [0; 16] || span == [0; 8] {
            return None;
        }
        Some(Self { trace, span, is_sampled: flags & 1 == 1 })
    }
}

/// `text` as the journal keeps it, if it is a `traceparent`.
pub(crate) fn trace_parent(text: &str) -> Option<String> {
    Parent::parse(text)?;
    Some(text.trim().to_ascii_lowercase())
}
