//! A stream that is one JSON array, as Google's is unless the request asks for server-sent events.

const MAX_ELEMENT_BYTES: usize = 8 << 20;

/// Splits an array into the objects in it.
#[derive(Debug, Default)]
pub(super) struct Elements {
    pending: Vec<u8>,
    /// How many objects are open.
    depth: usize,
    place: Place,
}

#[derive(Clone, Copy, Debug, Default)]
enum Place {
    #[default]
    OutsideStrings,
    InString,
    AfterBackslash,
}

impl Elements {
    /// The JSON of each object that `bytes` complete.
    pub fn read(&mut self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut elements = Vec::new();
        for &byte in bytes {
            if self.depth == 0 && byte != b'{' {
                continue;
            }
            if self.pending.len() < MAX_ELEMENT_BYTES {
                self.pending.push(byte);
            }
            match (self.place, byte) {
                (Place::OutsideStrings, b'{') => self.depth += 1,
                (Place::OutsideStrings, b'}') => self.depth -= 1,
                (Place::OutsideStrings, b'"') | (Place::AfterBackslash, _) => self.place = Place::InString,
                (Place::InString, b'"') => self.place = Place::OutsideStrings,
                (Place::InString, b'\\') => self.place = Place::AfterBackslash,
                _ => {}
            }
            if self.depth == 0 {
                elements.push(std::mem::take(&mut self.pending));
            }
        }
        elements
    }
}
