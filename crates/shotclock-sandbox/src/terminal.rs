//! A terminal of its own for a person's shell. A confined program is never given the user's real one.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};

use crate::sys;

/// A pseudo-terminal that stands in for the one on stdin, which passes every key on until this is dropped.
#[derive(Debug)]
pub struct Terminal {
    ours: File,
    settings_before: Termios,
}

impl Terminal {
    /// Also returns the end to give the program.
    pub fn open() -> io::Result<(Self, OwnedFd)> {
        let settings_before = tcgetattr(io::stdin())?;
        let (ours, theirs) = sys::open_pty()?;
        tcsetattr(&theirs, OptionalActions::Now, &settings_before)?;
        let mut raw = settings_before.clone();
        raw.make_raw();
        let terminal = Self { ours: ours.into(), settings_before };
        terminal.resize()?;
        tcsetattr(io::stdin(), OptionalActions::Drain, &raw)?;
        Ok((terminal, theirs))
    }

    /// Gives it the size that the real terminal has now.
    pub fn resize(&self) -> io::Result<()> {
        Ok(tcsetwinsize(&self.ours, tcgetwinsize(io::stdin())?)?)
    }

    /// Takes what is typed, and gives what the program prints.
    pub fn stream(&self) -> io::Result<File> {
        self.ours.try_clone()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.settings_before);
    }
}
