//! `limits.output`: whether the run has written all that it may.

use bytesize::ByteSize;

use crate::usage::Usage;

/// Past the cap the agent's events are dropped, all but its usage.
#[derive(Debug)]
pub struct OutputCap {
    cap: ByteSize,
    is_exceeded: bool,
    /// Usage that was reported past the cap. It becomes one event, so that a flood of it cannot fill the disk.
    unrecorded: Option<Usage>,
}

impl OutputCap {
    pub fn new(cap: ByteSize, bytes_written: u64) -> Self {
        Self { cap, is_exceeded: bytes_written > cap.0, unrecorded: None }
    }

    pub fn is_exceeded(&self) -> bool {
        self.is_exceeded
    }

    /// Returns whether this is the first count that is past the cap.
    pub fn on_wrote(&mut self, bytes: u64) -> bool {
        let is_first = bytes > self.cap.0 && !self.is_exceeded;
        self.is_exceeded |= is_first;
        is_first
    }

    pub fn hold_usage(&mut self, usage: Usage) {
        self.unrecorded = Some(self.unrecorded.unwrap_or_default().plus(usage));
    }

    pub fn take_usage(&mut self) -> Option<Usage> {
        self.unrecorded.take()
    }

    pub fn describe_excess(&self) -> String {
        format!("the run's journal and logs grew past {} (limits.output)", self.cap)
    }
}
