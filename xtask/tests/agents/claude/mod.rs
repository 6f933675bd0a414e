//! What is particular to Claude Code.

mod example;
mod login;
mod provider;
mod pull_request;
mod retries;
mod setup;
mod tasks;
