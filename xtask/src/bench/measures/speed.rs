//! Time until the consumer has everything.

use anyhow::Result;
use xtask::{Load, Style};

use super::{ONE_WORD, delivered};
use crate::bench::Bench;
use crate::bench::contestants::Contestant;
use crate::bench::table::{Entry, Figure, Row, Unit};
use crate::bench::trial::Trial;

/// Counts from the launch of the contestant.
pub fn from_cold(bench: &Bench, contestant: &dyn Contestant) -> Result<Figure> {
    let trial = Trial::new(&bench.fake_agent, ONE_WORD)?;
    let delivery = trial.run(contestant)?;
    delivered(contestant, ONE_WORD, &delivery)?;
    Ok(Figure::of(delivery.at.duration_since(trial.scratch.launched()?)?.as_secs_f64()))
}

pub fn cold(bench: &Bench) -> Vec<Row> {
    let in_repository = bench.shotclock.in_repository();
    let mut contestants = bench.contestants();
    contestants.insert(1, (in_repository.name(), &in_repository));
    let mut plain = bench.medians(11, &contestants, |contestant| from_cold(bench, contestant));
    // A repository makes no difference to the peers, so both rows share their figures.
    let git = plain[1..].to_vec();
    plain.remove(1);
    vec![
        Row::new("Trivial run from cold, plain folder", Unit::Time, plain).target(4.0),
        Row::new("Trivial run from cold, git repository", Unit::Time, git).target(4.0),
    ]
}

pub fn small_events(bench: &Bench) -> Vec<Row> {
    let (events, bytes) = (bench.scaled(200_000), 200);
    let row = |kind, load| {
        let label = format!("{events} events of {bytes} B, {kind}");
        Row::new(label, Unit::EventRate, rates(bench, load, events)).target(3.0)
    };
    vec![
        row("text", Load::Text { deltas: events, bytes, style: Style::Plain }),
        row("tool calls and results", Load::Tools { calls: events / 2, bytes }),
    ]
}

pub fn large_events(bench: &Bench) -> Vec<Row> {
    let (deltas, kib) = (bench.scaled(5_000), 64);
    let bytes = kib * 1024;
    let row = |kind, style| {
        let entries = rates(bench, Load::Text { deltas, bytes, style }, deltas * bytes);
        Row::new(format!("{deltas} events of {kib} KiB, {kind}"), Unit::ByteRate, entries).target(2.0)
    };
    vec![row("plain ASCII", Style::Plain), row("realistic text", Style::Realistic)]
}

pub fn huge_line(bench: &Bench) -> Row {
    let (bytes, load) = bench.huge_line();
    let entries = bench.race(5, |contestant| relay(bench, contestant, load));
    Row::new(format!("One line of {bytes} B, time"), Unit::Time, entries)
}

/// How much of `amount` arrives in a second.
fn rates(bench: &Bench, load: Load, amount: usize) -> Vec<Entry> {
    bench.race(5, |contestant| {
        let time = relay(bench, contestant, load)?;
        Ok(Figure { value: amount as f64 * (1.0 - time.lost) / time.value, ..time })
    })
}

/// Seconds from the agent receiving the prompt, which leaves start-up out.
fn relay(bench: &Bench, contestant: &dyn Contestant, load: Load) -> Result<Figure> {
    let trial = Trial::new(&bench.fake_agent, load)?;
    let delivery = trial.run(contestant)?;
    let seconds = delivery.at.duration_since(trial.script.await_receipt()?.at)?.as_secs_f64();
    Ok(Figure { lost: 1.0 - delivered(contestant, load, &delivery)?, ..Figure::of(seconds) })
}
