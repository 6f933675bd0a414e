//! The folds over a journal that people and programs look at.

pub mod atif;
pub mod event_line;
mod final_text;
pub mod notification;
pub mod patch;
pub mod pull_request;
pub mod record;
pub mod span;
pub mod stats;
pub mod timeline;
