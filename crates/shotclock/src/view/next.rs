//! What a person is likely to type next about a run.

use std::path::Path;

use shotclock_core::follow_up::EarlierPart;
use shotclock_core::outcome::{Outcome, Reason};
use shotclock_core::views::record::{Record, State};
use shotclock_store::RunFolder;

/// `patch` is the run's patch, unless that is empty.
pub(super) fn next_commands(record: &Record, patch: Option<&Path>) -> Vec<String> {
    let Some(outcome) = record.outcome else { return vec![before_the_end(record)] };
    let run = &record.run;
    let command = |name: &str| format!("shotclock {name} {run}");
    // A clone of the run's own is no place to apply a change to.
    let is_in_own_clone =
        record.workspace.parent().is_some_and(|private| private.ends_with(format!("private/{run}")));
    if let Some(patch) = patch
        && outcome == Outcome::Succeeded
        && is_in_own_clone
        && !record.is_on_a_branch()
    {
        return vec![format!("git apply {}", patch.display())];
    }
    let Some(is_applied) = record.is_applied() else { return vec![for_the_reason(record)] };

    let mut commands = Vec::new();
    if !matches!(outcome, Outcome::Succeeded | Outcome::Undelivered) {
        commands.push(for_the_reason(record));
    }
    commands.push(command("diff"));
    match record.reason {
        Some(Reason::Push | Reason::PullRequest) if outcome == Outcome::Undelivered => {
            commands.push(command("resume"));
        }
        _ if is_applied => commands.push(command("undo")),
        Some(Reason::Conflict) => commands.push(command("resume")),
        Some(Reason::Tampered | Reason::Audit) => {}
        _ if is_in_own_clone || record.is_on_a_branch() => {}
        _ => commands.push(command("apply")),
    }
    let has_passed = matches!(outcome, Outcome::Succeeded | Outcome::Undelivered);
    if !has_passed && !is_in_own_clone && record.earlier.last().is_some_and(EarlierPart::is_undelivered) {
        commands.push(format!("{} --part {}", command("apply"), record.earlier.len()));
    }
    commands
}

fn for_the_reason(record: &Record) -> String {
    let Record { run, dir, .. } = record;
    match record.reason {
        Some(Reason::Total) => format!("shotclock resume {run} --extend 10m"),
        Some(
            Reason::Quota
            | Reason::Provider
            | Reason::Lost
            | Reason::Conflict
            | Reason::Push
            | Reason::PullRequest,
        ) => {
            format!("shotclock resume {run}")
        }
        Some(Reason::Auth | Reason::Spawn | Reason::Sandbox | Reason::Storage) => "shotclock doctor".into(),
        Some(Reason::Crashed) => format!("tail {}", dir.join(RunFolder::AGENT_LOG).display()),
        _ => format!("shotclock logs {run}"),
    }
}

fn before_the_end(record: &Record) -> String {
    let run = &record.run;
    match record.approvals.first() {
        Some(approval) if approval.is_question => format!("shotclock answer {run} {} TEXT", approval.id),
        Some(approval) => format!("shotclock approve {run} {}", approval.id),
        None if record.state == State::Parked => format!("shotclock resume {run}"),
        None => format!("shotclock logs {run} --follow"),
    }
}

#[cfg(test)]
mod tests {
    use shotclock_core::journal::{Changes, Delivery};

    use super::*;

    fn next(outcome: Outcome, reason: Option<Reason>, files: u64, applied: Option<bool>) -> String {
        let record = Record {
            run: "r".into(),
            outcome: Some(outcome),
            reason,
            changes: Some(Changes { files, ..Changes::default() }),
            delivery: applied.map(|applied| Delivery { applied, ..Delivery::default() }),
            ..Record::default()
        };
        next_commands(&record, None).join("; ").replace("shotclock ", "")
    }

    #[test]
    fn the_commands_follow_what_became_of_the_change() {
        assert_eq!(next(Outcome::Succeeded, None, 1, Some(true)), "diff r; undo r");
        assert_eq!(next(Outcome::Succeeded, None, 1, Some(false)), "diff r; apply r");
        assert_eq!(next(Outcome::Succeeded, None, 0, Some(true)), "logs r");
        assert_eq!(next(Outcome::Succeeded, None, 1, None), "logs r");
        for (outcome, reason, expected) in [
            (Outcome::Undelivered, Reason::Conflict, "diff r; resume r"),
            (Outcome::Undelivered, Reason::Uncommitted, "diff r; apply r"),
            (Outcome::Invalid, Reason::Attempts, "logs r; diff r; apply r"),
            (Outcome::Invalid, Reason::Tampered, "logs r; diff r"),
        ] {
            assert_eq!(next(outcome, Some(reason), 1, Some(false)), expected);
        }
    }
}
