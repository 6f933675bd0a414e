//! The rules: what each input and timer does in each phase. Every file adds methods to the machine.

mod approvals;
mod caps;
mod closing;
mod commands;
mod judging;
mod launching;
mod parking;
mod pauses;
mod recovery;
mod resources;
mod reviewing;
mod services;
mod stream;
mod timers;
mod turns;
