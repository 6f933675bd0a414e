//! Time until the consumer has everything.

use anyhow::Result;
use xtask::{Load, Style};

use super::{ONE_WORD, delivered};
use crate::bench::Bench;
use crate::bench::contestants::{Contestant, OverHttp};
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

/// How many events there are, and each load of that many with its label.
fn small_loads(bench: &Bench) -> (usize, [(String, Load); 2]) {
    let events = bench.scaled(200_000);
    let bytes = 200;
    let loads = [
        ("text", Load::Text { deltas: events, bytes, style: Style::Plain }),
        ("tool calls and results", Load::Tools { calls: events / 2, bytes }),
    ];
    (events, loads.map(|(what, load)| (format!("{events} events of {bytes} B, {what}"), load)))
}

pub fn small_events(bench: &Bench) -> Vec<Row> {
    let (events, loads) = small_loads(bench);
    let rows =
        loads.into_iter().flat_map(|(label, load)| rates(bench, &label, Unit::EventRate, load, events));
    rows.map(|row| row.target(3.0)).collect()
}

/// Beside the one peer that has HTTP clients, and in its protocol.
pub fn over_http(bench: &Bench) -> Vec<Row> {
    let (events, loads) = small_loads(bench);
    let ours = OverHttp(bench.shotclock.driving("acp"));
    let mut contestants = bench.contestants();
    contestants.retain(|(name, _)| *name == "sandbox-agent");
    contestants.insert(0, (ours.name(), &ours));
    let row = |(label, load)| {
        let entries = bench.medians(5, &contestants, |contestant| rate(bench, contestant, load, events));
        Row::new(format!("{label}, to an HTTP client"), Unit::EventRate, entries).target(5.0)
    };
    loads.map(row).into()
}

pub fn large_events(bench: &Bench) -> Vec<Row> {
    let deltas = bench.scaled(5_000);
    let kib = 64;
    let bytes = kib * 1024;
    let rows = |what, style| {
        let label = format!("{deltas} events of {kib} KiB, {what}");
        rates(bench, &label, Unit::ByteRate, Load::Text { deltas, bytes, style }, deltas * bytes)
    };
    let mut all = rows("plain ASCII", Style::Plain);
    all.extend(rows("realistic text", Style::Realistic).into_iter().map(|row| row.target(2.0)));
    all
}

pub fn huge_line(bench: &Bench) -> Row {
    let (bytes, load) = bench.huge_line();
    let entries = bench.race(5, |contestant| relay(bench, contestant, load));
    Row::new(format!("One line of {bytes} B, time"), Unit::Time, entries)
}

/// How much of `amount` arrives in a second: a row for each adapter, all beside the same peers.
fn rates(bench: &Bench, label: &str, unit: Unit, load: Load, amount: usize) -> Vec<Row> {
    const KINDS: [&str; 4] = ["claude", "codex", "pi", "acp"];
    let ours = KINDS.map(|kind| bench.shotclock.driving(kind));
    let ours = ours.iter().map(|each| (each.name(), each as &dyn Contestant));
    let contestants: Vec<_> = ours.chain(bench.contestants().split_off(1)).collect();
    // On a shared machine the same flood can take twice as long from one run to the next.
    let entries = bench.medians(11, &contestants, |contestant| rate(bench, contestant, load, amount));
    let (ours, peers) = entries.split_at(KINDS.len());
    let row = |(kind, own): (&str, &Entry)| {
        Row::new(format!("{label} ({kind})"), unit, [std::slice::from_ref(own), peers].concat())
    };
    KINDS.into_iter().zip(ours).map(row).collect()
}

fn rate(bench: &Bench, contestant: &dyn Contestant, load: Load, amount: usize) -> Result<Figure> {
    let time = relay(bench, contestant, load)?;
    Ok(Figure { value: amount as f64 * (1.0 - time.lost) / time.value, ..time })
}

/// Seconds from the agent receiving the prompt, which leaves start-up out.
fn relay(bench: &Bench, contestant: &dyn Contestant, load: Load) -> Result<Figure> {
    let trial = Trial::new(&bench.fake_agent, load)?;
    let delivery = trial.run(contestant)?;
    let seconds = delivery.at.duration_since(trial.script.await_receipt()?.at)?.as_secs_f64();
    Ok(Figure { lost: 1.0 - delivered(contestant, load, &delivery)?, ..Figure::of(seconds) })
}
