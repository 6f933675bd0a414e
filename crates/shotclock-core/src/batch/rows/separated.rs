//! CSV, with commas, semicolons or tabs.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use csv::{ReaderBuilder, StringRecord};

use super::{Rows, RowsError, at, column_name};
use crate::job::key_for_column;

/// Of two that fit equally well, the earlier is taken.
const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// How far down the header may be.
const MAX_TITLE_ROWS: usize = 20;

/// A row that has something in it.
struct Line {
    number: usize,
    cells: Vec<String>,
}

impl Line {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The columns that it would name as a header. One from a file that was joined on has that file's byte order mark.
    fn names(&self) -> BTreeSet<String> {
        let filled = self.cells.iter().filter(|cell| !cell.is_empty());
        filled.map(|cell| column_name(cell.trim_matches(['\u{feff}', '"']))).collect()
    }

    /// Whether it is the line below the header of a Markdown table.
    fn is_a_rule(&self) -> bool {
        let is_dashes = |cell: &String| cell.contains("--") && cell.chars().all(|c| c == '-' || c == ':');
        self.cells.iter().all(|cell| cell.is_empty() || is_dashes(cell))
    }
}

pub(super) fn parse(text: &str, is_wanted: &dyn Fn(&str) -> bool) -> Result<Rows, RowsError> {
    let layouts = DELIMITERS.map(|delimiter| Layout::with(text, delimiter, is_wanted));
    let best = layouts.into_iter().min_by_key(|layout| Reverse((layout.fit, layout.columns)));
    let Layout { delimiter, titles, rival, .. } = best.ok_or(RowsError::Empty)?;

    let mut lines = Lines::new(text, delimiter).skip(titles);
    let header = lines.next().ok_or(RowsError::Empty)??;
    if let Some(line) = rival {
        let problem =
            format!("it is not clear which is the header, this or line {}; remove any title", header.number);
        return Err(at(line, problem));
    }
    let mut rows = Rows::default();
    if titles > 0 {
        rows.warnings
            .push(format!("the header is on line {}, and what is above it is left out", header.number));
    }
    for name in header.cells.iter().filter(|name| !name.is_empty()) {
        rows.add_column(header.number, name)?;
    }
    let names = header.names();
    for line in lines {
        let line = line?;
        if line.names() == names {
            return Err(at(line.number, "it repeats the header; remove one of the two"));
        }
        rows.add_row(line.number, &values_under(&header, &line)?)?;
    }
    Ok(rows)
}

fn values_under<'a>(header: &Line, line: &'a Line) -> Result<Vec<&'a str>, RowsError> {
    let mut values = Vec::new();
    for (index, cell) in line.cells.iter().enumerate() {
        if header.cells.get(index).is_some_and(|name| !name.is_empty()) {
            values.push(cell.as_str());
        } else if !cell.is_empty() {
            let problem = format!(
                "cell {} has no column in the header on line {}; name the column, or put a value that holds the \
                 delimiter in quotes",
                index + 1,
                header.number
            );
            return Err(at(line.number, problem));
        }
    }
    if values.len() < header.filled() {
        let problem =
            format!("it has {} of the header's {} cells; add the rest", values.len(), header.filled());
        return Err(at(line.number, problem));
    }
    Ok(values)
}

/// Where the header is if the file has one delimiter, and how well that fits.
struct Layout {
    delimiter: char,
    /// How many rows are above the header.
    titles: usize,
    /// How many of the header's names the job asks for, and how many are keys.
    fit: (usize, usize),
    columns: usize,
    /// The line of a later row that has as many keys, where the job asks for no name.
    rival: Option<usize>,
}

impl Layout {
    /// The header is the row that fits best. If none fits at all, it is the first full row.
    fn with(text: &str, delimiter: char, is_wanted: &dyn Fn(&str) -> bool) -> Self {
        let top: Vec<Line> = Lines::new(text, delimiter).take(MAX_TITLE_ROWS).map_while(Result::ok).collect();
        let columns = top.first().map_or(0, Line::filled);
        let mut best = Self { delimiter, titles: 0, fit: (0, 0), columns, rival: None };
        for (titles, line) in top.iter().enumerate() {
            let names = line.names();
            let keys = names.iter().filter(|name| key_for_column(name).is_some()).count();
            let fit = (names.iter().filter(|name| is_wanted(name)).count(), keys);
            // A title in a spreadsheet has the delimiters of a whole row, which tells it from a lone column's name.
            let is_first_full = best.fit == (0, 0)
                && best.columns == 1
                && line.filled() > 1
                && top[..titles].iter().all(|above| above.cells.len() == line.cells.len());
            if fit > best.fit || is_first_full {
                best = Self { delimiter, titles, fit, columns: line.filled(), rival: None };
            } else if fit == best.fit && matches!(fit, (0, 1..)) && names != top[best.titles].names() {
                best.rival.get_or_insert(line.number);
            }
        }
        best
    }
}

/// The rows that have something in them.
///
/// The reader forgives a stray quote, and takes all up to the next one for a single value. So each cell is compared
/// with the text that it came from.
struct Lines<'a> {
    reader: csv::Reader<&'a [u8]>,
    record: StringRecord,
    delimiter: char,
    /// The text that is still to be compared.
    rest: &'a str,
    number: usize,
}

impl<'a> Lines<'a> {
    fn new(text: &'a str, delimiter: char) -> Self {
        let mut builder = ReaderBuilder::new();
        let reader = builder.has_headers(false).flexible(true).delimiter(delimiter as u8);
        Self {
            reader: reader.from_reader(text.as_bytes()),
            record: StringRecord::new(),
            delimiter,
            rest: text,
            number: 1,
        }
    }

    fn read(&mut self) -> Result<Option<Line>, RowsError> {
        if !self.reader.read_record(&mut self.record).map_err(|error| at(self.number, error.to_string()))? {
            return Ok(None);
        }
        self.advance_to(self.rest.trim_start_matches(['\r', '\n']));
        let mut cells = Vec::new();
        let mut rest = self.rest;
        for cell in &self.record {
            let is_quoted = rest.starts_with('"');
            let written = if is_quoted { &format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell };
            let after =
                rest.strip_prefix(written).filter(|_| is_quoted || !cell.trim_start().starts_with('"'));
            let Some(after) = after else {
                let problem = "a quote is not closed, or is not at the edge of its cell; put the whole value in \
                               quotes, and write each quote inside it twice";
                return Err(at(self.number, problem));
            };
            rest = after.strip_prefix(self.delimiter).unwrap_or(after);
            cells.push(if is_quoted && !cell.trim().is_empty() { cell } else { cell.trim() }.to_owned());
        }
        let line = Line { number: self.number, cells };
        self.advance_to(rest);
        Ok(Some(line))
    }

    fn advance_to(&mut self, rest: &'a str) {
        self.number += self.rest[..self.rest.len() - rest.len()].matches(['\r', '\n']).count();
        self.rest = rest;
    }
}

impl Iterator for Lines<'_> {
    type Item = Result<Line, RowsError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.read() {
                Ok(Some(line)) if line.filled() == 0 || line.is_a_rule() => {}
                read => return read.transpose(),
            }
        }
    }
}
