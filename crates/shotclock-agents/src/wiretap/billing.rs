//! How a POST to a model's API is paid for, going by its path.

use percent_encoding::percent_decode_str;

/// The ends of the paths that count tokens, choose a model, search or cancel.
#[rustfmt::skip]
const FREE: [&str; 10] = [
    "/count_tokens", "/count-tokens", "/count-tokens:rawpredict", ":counttokens", "/input_tokens",
    "/models/session", "/models/session/intent", "/auto", "/alpha/search", "/cancel",
];
const BATCHES: [&str; 4] =
    ["/batches", ":batchgeneratecontent", ":asyncbatchembedcontent", "/batchpredictionjobs"];

/// When a request uses tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Billing {
    /// While it is answered, so the answer should state them.
    InTheAnswer,
    /// After its answer, where the gateway cannot count them.
    Batch,
    Free,
}

impl Billing {
    pub fn of(path: &str) -> Self {
        let path = percent_decode_str(path).decode_utf8_lossy().to_ascii_lowercase();
        let ends_with = |end: &&str| path.trim_end_matches('/').ends_with(end);
        if BATCHES.iter().any(ends_with) {
            Self::Batch
        } else if FREE.iter().any(ends_with) {
            Self::Free
        } else {
            Self::InTheAnswer
        }
    }
}
