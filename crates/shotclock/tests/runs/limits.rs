//! The limits on memory, processes and disk.
