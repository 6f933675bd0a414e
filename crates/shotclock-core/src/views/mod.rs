//! The folds over a journal that people and programs look at.

mod final_text;
pub mod record;
pub mod remark;
pub mod span;
pub mod timeline;
