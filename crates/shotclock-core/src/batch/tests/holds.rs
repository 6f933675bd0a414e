//! Providers that refuse, and folders that runs cannot share.

use super::*;

/// Odd items have the provider `a`, and even ones `b`.
fn machine(jobs: usize, on_refusal: OnRefusal) -> Machine {
    let mut machine = Machine::new(jobs, on_refusal);
    for item in 1..=6 {
        machine.add(item, lane(if item % 2 == 1 { "a" } else { "b" }), 0);
    }
    machine
}

/// Starts what may start, and returns the ids.
fn start(machine: &mut Machine, now: Timestamp) -> Vec<String> {
    let mut ids = Vec::new();
    while let Some(key) = machine.next(now) {
        machine.observe(key, None);
        ids.push(key.id_in("b"));
    }
    ids
}

fn end(machine: &mut Machine, id: &str, rest: &Rest) {
    machine.observe(RunKey::from_id("b", id).unwrap(), Some(rest));
}

fn refused(at: i64) -> Rest {
    rest(Outcome::AgentError, Some(Reason::Quota), minute(at), minute(at))
}

fn passed(at: i64) -> Rest {
    rest(Outcome::Succeeded, None, minute(at), minute(at))
}

#[test]
fn a_local_batch_goes_on_only_with_the_other_providers() {
    let mut machine = machine(1, OnRefusal::Stop);
    assert_eq!(start(&mut machine, minute(0)), ["b-1"]);
    end(&mut machine, "b-1", &refused(0));
    for id in ["b-2", "b-4", "b-6"] {
        assert_eq!(start(&mut machine, minute(60)), [id]);
        end(&mut machine, id, &passed(60));
    }
    assert!(machine.is_over());
    assert_eq!(machine.waiting(), 2);
}

#[test]
fn a_queue_tries_one_run_every_five_minutes_or_at_the_reset() {
    let mut machine = machine(4, OnRefusal::Wait);
    machine.observe(RunKey { item: 1, run: 1 }, Some(&refused(0)));
    assert_eq!(start(&mut machine, minute(4)), ["b-2", "b-4", "b-6"]);
    for id in ["b-2", "b-4", "b-6"] {
        end(&mut machine, id, &passed(4));
    }
    assert!(!machine.is_over());
    assert_eq!(start(&mut machine, minute(5)), ["b-3"]);

    end(&mut machine, "b-3", &Rest { resets: Some(minute(90)), ..refused(5) });
    assert_eq!(start(&mut machine, minute(89)), [""; 0]);
    assert_eq!(start(&mut machine, minute(90)), ["b-3.2"], "a probe costs its item no turn");
    end(&mut machine, "b-3.2", &passed(90));
    assert_eq!(start(&mut machine, minute(90)), ["b-5"]);
    assert_eq!(machine.holds(), []);
}

#[test]
fn runs_that_work_in_one_folder_take_turns() {
    let mut machine = Machine::new(4, OnRefusal::Stop);
    for (item, folder) in [(1, "x"), (2, "x"), (3, "y")] {
        machine.add(item, Lane { folder: Some(folder.into()), ..lane("a") }, 0);
    }
    assert_eq!(start(&mut machine, minute(0)), ["b-1", "b-3"]);
    end(&mut machine, "b-1", &passed(0));
    assert_eq!(start(&mut machine, minute(0)), ["b-2"]);
}
