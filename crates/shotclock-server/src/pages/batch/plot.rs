//! Each variation's pass rate, against what one of its successes costs.

use shotclock_core::usage::dollars;
use shotclock_core::views::stats::Stats;

use super::grid::Grid;
use crate::pages::drawing::percent;

/// The share of the plot that is kept free on each side, so that no point is cut off.
const MARGIN: f64 = 0.06;

pub(super) struct Comparison<'a> {
    /// The one with the cheapest successes first. A point has its variation's place here as its number.
    pub variations: Vec<(&'a str, Stats)>,
    pub points: Vec<Point>,
    /// The position and the label of each mark.
    pub cost_ticks: Vec<(String, String)>,
    pub rate_ticks: Vec<(String, String)>,
}

pub(super) struct Point {
    pub number: usize,
    pub x: String,
    pub y: String,
    /// The ends of the rate's interval.
    pub low: String,
    pub high: String,
}

impl<'a> Comparison<'a> {
    pub fn of(grid: &Grid<'a>) -> Self {
        let mut variations = Vec::new();
        for (column, name) in grid.variations.iter().enumerate() {
            let runs =
                grid.rows.iter().flat_map(|row| &row.cells[column]).filter(|record| record.ended.is_some());
            variations.push((*name, Stats::of(&Vec::from_iter(runs.copied().cloned()))));
        }
        variations.retain(|(_, stats)| stats.runs > 0);
        variations.sort_by(|(_, one), (_, other)| one.cmp_by_price(other));

        let costs = variations.iter().filter_map(|(_, stats)| stats.cost_per_success_usd);
        let dearest = costs.fold(0.04, f64::max);
        let along = |share: f64| percent(MARGIN + share * (1.0 - 2.0 * MARGIN));
        let point = |((_, stats), number): (&(&str, Stats), usize)| {
            let [low, high] = stats.pass_rate_interval?.map(|rate| along(1.0 - rate));
            let x = along(stats.cost_per_success_usd? / dearest);
            Some(Point { number, x, y: along(1.0 - stats.pass_rate?), low, high })
        };
        Self {
            points: variations.iter().zip(1..).filter_map(point).collect(),
            cost_ticks: [0.0, 0.5, 1.0].map(|share| (along(share), dollars(share * dearest))).into(),
            rate_ticks: [0.0, 0.5, 1.0].map(|rate| (along(1.0 - rate), format!("{}%", rate * 100.0))).into(),
            variations,
        }
    }
}
