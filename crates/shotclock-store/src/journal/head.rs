//! How a line begins, and the hash chain that runs through those beginnings.
//!
//! ```text
//! {"seq":7,"prev":"<SHA-256 of the whole line before>","time":"2027-01-01T08:02:50.495Z","type":"text",…}
//! ```

use memchr::memchr;

use crate::hash::Hash;

const SEQ: &[u8] = br#"{"seq":"#;
const PREV: &[u8] = br#","prev":""#;
const TIME: &[u8] = br#","time":""#;
const TYPE: &[u8] = br#","type":""#;

/// The first fields of a line, which can be read without the rest of it.
#[derive(Clone, Copy, Debug)]
pub struct LineHead<'a> {
    pub seq: u64,
    after_seq: &'a [u8],
}

impl<'a> LineHead<'a> {
    /// This much of a line holds all of its head.
    pub const MAX_BYTES: u64 = 256;

    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let rest = line.strip_prefix(SEQ)?;
        let (digits, after_seq) = rest.split_at(memchr(b',', rest)?);
        Some(Self { seq: str::from_utf8(digits).ok()?.parse().ok()?, after_seq })
    }

    /// The hash of the line before this one.
    fn prev(self) -> Option<&'a [u8]> {
        let mut rest = self.after_seq;
        take_text(&mut rest, PREV)
    }

    /// The event's `type`.
    pub fn kind(self) -> Option<&'a str> {
        let mut rest = self.after_seq;
        take_text(&mut rest, PREV)?;
        take_text(&mut rest, TIME)?;
        str::from_utf8(take_text(&mut rest, TYPE)?).ok()
    }
}

/// Takes a field that begins with `opening`, and whose text has no escapes, from the front of `rest`.
fn take_text<'a>(rest: &mut &'a [u8], opening: &[u8]) -> Option<&'a [u8]> {
    let field = rest.strip_prefix(opening)?;
    let end = memchr(b'"', field)?;
    *rest = &field[end + 1..];
    Some(&field[..end])
}

/// The `seq` that a line of a journal begins with.
pub fn seq_of(line: &[u8]) -> Option<u64> {
    LineHead::parse(line).map(|head| head.seq)
}

/// Where a journal has got to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tip {
    pub lines: u64,
    pub bytes: u64,
    /// The hash of the last line.
    pub head: Hash,
}

impl Tip {
    pub const START: Self = Self { lines: 0, bytes: 0, head: Hash::START };

    /// Begins the next line. The event's fields follow, each after a comma, and `type` first.
    pub(super) fn write_next_head(&self, time: &str, line: &mut Vec<u8>) {
        line.extend_from_slice(SEQ);
        _ = serde_json::to_writer(&mut *line, &(self.lines + 1));
        line.extend_from_slice(PREV);
        line.extend_from_slice(self.head.as_bytes());
        line.push(b'"');
        line.extend_from_slice(TIME);
        line.extend_from_slice(time.as_bytes());
        line.push(b'"');
    }

    pub fn is_followed_by(&self, line: &[u8]) -> bool {
        let Some(next) = LineHead::parse(line) else { return false };
        next.seq == self.lines + 1 && next.prev() == Some(self.head.as_bytes())
    }

    /// Moves past a whole line, its newline included.
    pub(super) fn pass(&mut self, line: &[u8]) {
        self.lines += 1;
        self.bytes += line.len() as u64;
        self.head = Hash::of(line);
    }
}
