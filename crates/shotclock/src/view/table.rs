//! A table that sheds its last columns on a narrow terminal.

use anstyle::Style;
use shotclock_core::text::one_line;
use unicode_width::UnicodeWidthStr;

use super::style::{DIM, paint};

const GAP: usize = 2;

pub struct Table {
    rows: Vec<Vec<(Style, String)>>,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { rows: vec![headings.into_iter().map(|heading| (DIM, heading.into())).collect()] }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = (Style, String)>) {
        self.rows.push(cells.into_iter().map(|(style, text)| (style, one_line(&text, 64))).collect());
    }

    pub fn render(&self, width: usize) -> String {
        let widest = |column: usize| self.rows.iter().map(|row| row[column].1.width()).max().unwrap_or(0);
        let mut widths: Vec<usize> = (0..self.rows[0].len()).map(widest).collect();
        while widths.len() > 2 && widths.iter().map(|column| column + GAP).sum::<usize>() - GAP > width {
            widths.pop();
        }
        let line = |row: &Vec<(Style, String)>| {
            let cells = row
                .iter()
                .zip(&widths)
                .map(|((style, text), width)| paint(*style, text) + &" ".repeat(width + GAP - text.width()));
            cells.collect::<String>().trim_end().to_owned() + "\n"
        };
        self.rows.iter().map(line).collect()
    }
}
