//! A batch's runs, by row and by variation.

use std::collections::{BTreeSet, HashMap};

use shotclock_core::views::record::Record;

use crate::index::Place;

/// A run, and where it stands.
pub(super) type Placed<'a> = (&'a Record, &'a Place);

pub(super) struct Grid<'a> {
    pub variations: Vec<&'a str>,
    pub rows: Vec<GridRow<'a>>,
}

pub(super) struct GridRow<'a> {
    pub place: &'a Place,
    /// The runs of each variation, in the order of their starts.
    pub cells: Vec<Vec<&'a Record>>,
}

impl<'a> Grid<'a> {
    /// `runs` are in the order of their starts.
    pub fn of(runs: &[Placed<'a>]) -> Self {
        let variations =
            Vec::from_iter(BTreeSet::from_iter(runs.iter().map(|(_, place)| place.variation.as_str())));
        let mut rows = HashMap::new();
        for &(record, place) in runs {
            let empty = || GridRow { place, cells: vec![Vec::new(); variations.len()] };
            let row = rows.entry(place.row_digest).or_insert_with(empty);
            row.cells[variations.partition_point(|variation| *variation < place.variation.as_str())]
                .push(record);
        }
        let mut rows = Vec::from_iter(rows.into_values());
        rows.sort_by_key(|row| (row.place.row, row.place.row_digest));
        Self { variations, rows }
    }
}

impl GridRow<'_> {
    pub fn has_a_failure(&self) -> bool {
        self.cells.iter().flatten().any(|record| record.outcome.is_some_and(|outcome| !outcome.is_fine()))
    }
}
