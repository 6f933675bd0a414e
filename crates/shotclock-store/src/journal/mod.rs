//! Writing and reading `events.jsonl`.

mod access;
mod batch;
mod file;
mod head;
mod line;
mod reader;
mod release;
mod replica;
mod tail;
mod write_behind;
mod writer;
mod writer_thread;

pub(crate) use self::access::WriteAccess;
pub use self::head::{LineHead, Tip, seq_of};
pub(crate) use self::reader::chain_tip;
pub use self::reader::{Reader, entries_of, lines_of};
pub use self::replica::Replica;
pub use self::tail::Tail;
pub use self::writer::Journal;
