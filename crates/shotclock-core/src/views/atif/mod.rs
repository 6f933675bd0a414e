//! A run as a trajectory in Harbor's Agent Trajectory Interchange Format.
//!
//! [`Steps`] turns entries into steps and hands each over once it is complete, so no caller needs the whole run in
//! memory. [`Trajectory`] is what stands around them.

mod document;
mod step;
mod steps;
#[cfg(test)]
mod tests;

pub use self::document::Trajectory;
pub use self::step::Step;
pub use self::steps::Steps;
