//! A table that drops its last columns on a narrow terminal.

use anstyle::Style;
use shotclock_core::text::one_line;
use unicode_width::UnicodeWidthStr;

use super::style::{DIM, paint};

/// The spaces between two columns.
const GAP: usize = 2;
const MIN_COLUMNS: usize = 2;
const MAX_CELL_BYTES: usize = 64;

/// Rows of styled cells. The first row is the headings.
pub struct Table {
    rows: Vec<Vec<(Style, String)>>,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { rows: vec![headings.into_iter().map(|heading| (DIM, heading.into())).collect()] }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = (Style, String)>) {
        self.rows
            .push(cells.into_iter().map(|(style, text)| (style, one_line(&text, MAX_CELL_BYTES))).collect());
    }

    pub fn render(&self, width: usize) -> String {
        let mut widths: Vec<_> = (0..self.rows[0].len()).map(|column| self.width_of(column)).collect();
        while widths.len() > MIN_COLUMNS && total_width(&widths) > width {
            widths.pop();
        }
        let mut table = String::new();
        for row in &self.rows {
            let mut line = String::new();
            for ((style, text), width) in row.iter().zip(&widths) {
                line += &paint(*style, text);
                line += &" ".repeat(width + GAP - text.width());
            }
            table += line.trim_end();
            table.push('\n');
        }
        table
    }

    fn width_of(&self, column: usize) -> usize {
        let cells = self.rows.iter().map(|row| &row[column]);
        cells.map(|(_, text)| text.width()).max().unwrap_or(0)
    }
}

fn total_width(widths: &[usize]) -> usize {
    widths.iter().sum::<usize>() + GAP * (widths.len() - 1)
}
