//! What is particular to Claude Code.

mod login;
mod provider;
mod retries;
mod setup;
mod tasks;
