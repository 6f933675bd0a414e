//! Applying changes to real folders and repositories, and taking them back.

mod commits;
mod files;
mod fixture;
mod property;
