//! What to type next after an error. The libraries say what failed, and leave flags and commands to this.

use shotclock_core::command::CommandError;
use shotclock_core::resumption::ResumeError;
use shotclock_runner::offline::OfflineError;

pub fn remedy(error: &anyhow::Error) -> Option<&'static str> {
    match error.downcast_ref()? {
        OfflineError::Command(CommandError::IsAQuestion { .. }) => Some("use `shotclock answer`"),
        OfflineError::Command(CommandError::NotAQuestion { .. }) => {
            Some("use `shotclock approve` or `shotclock deny`")
        }
        OfflineError::Resume(ResumeError::NoTimeLeft) => Some("add some with --extend, such as --extend 10m"),
        OfflineError::Resume(ResumeError::CostSpent { .. }) => {
            Some("raise its cap with --set limits.cost_usd=...")
        }
        OfflineError::Resume(ResumeError::TokensSpent { .. }) => {
            Some("raise its cap with --set limits.tokens=...")
        }
        _ => None,
    }
}
