//! The cost of each of a batch's runs, in one file that all of them share.
//!
//! The runs keep the cap through this file, so it holds whether or not the batch's own process is alive. Each run has a
//! slot of a fixed size, which is written in place: a report must stay cheap with many thousands of runs.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use shotclock_core::batch::{Balance, RunKey};

use crate::error::{At, Result};
use crate::layout::BatchFolder;

/// The item's number and the run's as 32 bits each, and the dollars as a float of 64, all little-endian.
const SLOT_BYTES: usize = 16;

impl BatchFolder {
    /// Takes a runner's word for all that its run has cost. That may be less than before, if it was an estimate.
    pub fn report_cost(&self, key: RunKey, cost_usd: f64) -> Result<Balance> {
        self.update_costs([(key, cost_usd)].into(), |_, new| new)
    }

    /// Takes the costs in records. A runner that was killed may have reported more than it had recorded.
    pub fn raise_costs(&self, costs: BTreeMap<RunKey, f64>) -> Result<Balance> {
        self.update_costs(costs, f64::max)
    }

    pub fn balance(&self) -> Result<Balance> {
        self.raise_costs(BTreeMap::new())
    }

    /// A batch that has been removed has no cap.
    fn update_costs(&self, costs: BTreeMap<RunKey, f64>, merge: fn(f64, f64) -> f64) -> Result<Balance> {
        let Some(settings) = self.settings()? else { return Ok(Balance::default()) };
        let path = self.spending();
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let all = file.and_then(|file| update(file, costs, merge)).at("write", &path)?;
        Ok(Balance::of(all, settings.budget_usd))
    }
}

/// Returns every run's cost.
fn update(
    mut file: File,
    mut news: BTreeMap<RunKey, f64>,
    merge: fn(f64, f64) -> f64,
) -> io::Result<Vec<f64>> {
    file.lock()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let write = |index: usize, key, cost| file.write_all_at(&encode(key, cost), (index * SLOT_BYTES) as u64);

    let mut costs = Vec::new();
    for (key, old) in bytes.as_chunks().0.iter().map(decode) {
        let cost = news.remove(&key).map_or(old, |new| merge(old, new));
        if cost != old {
            write(costs.len(), key, cost)?;
        }
        costs.push(cost);
    }
    for (key, cost) in news.into_iter().filter(|(_, cost)| *cost > 0.0) {
        write(costs.len(), key, cost)?;
        costs.push(cost);
    }
    Ok(costs)
}

fn encode(key: RunKey, cost: f64) -> [u8; SLOT_BYTES] {
    (u128::from(key.item) | u128::from(key.run) << 32 | u128::from(cost.to_bits()) << 64).to_le_bytes()
}

fn decode(slot: &[u8; SLOT_BYTES]) -> (RunKey, f64) {
    let bits = u128::from_le_bytes(*slot);
    (RunKey { item: bits as u32, run: (bits >> 32) as u32 }, f64::from_bits((bits >> 64) as u64))
}
