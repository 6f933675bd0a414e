//! The result of looking for a secret at one place.

/// What begins at one place. Of several results for a place, the greatest holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Found {
    Nothing,
    Secret {
        bytes: usize,
    },
    /// The answer depends on input that has not arrived.
    Undecided,
}

/// Whether more input can follow the bytes at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Input {
    Partial,
    Complete,
}

impl Input {
    /// The result for a match that reaches the end of the bytes unfinished.
    pub fn ran_out(self) -> Found {
        match self {
            Self::Partial => Found::Undecided,
            Self::Complete => Found::Nothing,
        }
    }
}
