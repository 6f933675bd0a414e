//! The git folders of a private copy, the agent's commits and the checkout, with real git.

mod checkout;
mod commits;
mod copies;
mod fixture;
mod settings;
mod uncommitted;
