//! CSV, with commas, semicolons or tabs.

use std::cmp::Reverse;

use csv::{ReaderBuilder, StringRecord};

use super::{Rows, RowsError, at, column_name};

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
}

pub(super) fn parse(text: &str, is_wanted: &dyn Fn(&str) -> bool) -> Result<Rows, RowsError> {
    let layouts = DELIMITERS.map(|delimiter| Layout::with(text, delimiter, is_wanted));
    let best = layouts.into_iter().min_by_key(|layout| Reverse((layout.wanted, layout.columns)));
    let Layout { delimiter, titles, .. } = best.ok_or(RowsError::Empty)?;

    let mut lines = Lines::new(text, delimiter).skip(titles);
    let header = lines.next().ok_or(RowsError::Empty)??;
    let mut rows = Rows::default();
    if titles > 0 {
        rows.warnings
            .push(format!("the header is on line {}, and what is above it is left out", header.number));
    }
    for name in header.cells.iter().filter(|name| !name.is_empty()) {
        rows.add_column(header.number, name)?;
    }
    for line in lines {
        let line = line?;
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
    let names = header.cells.iter().filter(|name| !name.is_empty());
    if names.zip(&values).all(|(name, value)| name.eq_ignore_ascii_case(value)) {
        return Err(at(line.number, "it repeats the header; remove one of the two"));
    }
    Ok(values)
}

/// Where the header is if the file has one delimiter, and how well that fits.
struct Layout {
    delimiter: char,
    /// How many rows are above the header.
    titles: usize,
    /// How many of the header's names the job uses.
    wanted: usize,
    columns: usize,
}

impl Layout {
    /// The header is the row with the most names that the job uses. If it uses none, it is the first full row.
    fn with(text: &str, delimiter: char, is_wanted: &dyn Fn(&str) -> bool) -> Self {
        let top: Vec<Line> = Lines::new(text, delimiter).take(MAX_TITLE_ROWS).map_while(Result::ok).collect();
        let mut best = Self { delimiter, titles: 0, wanted: 0, columns: top.first().map_or(0, Line::filled) };
        for (titles, line) in top.iter().enumerate() {
            let wanted = line.cells.iter().filter(|cell| is_wanted(&column_name(cell))).count();
            // A title in a spreadsheet has the delimiters of a whole row, which tells it from a lone column's name.
            let is_first_full = best.wanted == 0
                && best.columns == 1
                && line.filled() > 1
                && top[..titles].iter().all(|above| above.cells.len() == line.cells.len());
            if wanted > best.wanted || is_first_full {
                best = Self { delimiter, titles, wanted, columns: line.filled() };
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
                Ok(Some(line)) if line.filled() == 0 => {}
                read => return read.transpose(),
            }
        }
    }
}
