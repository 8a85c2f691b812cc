//! Finding the separator and the header from the first lines of a table.

use std::collections::BTreeMap;
use std::io::Read;

use cellmosaic_files::BUFFER_BYTES;

use super::keys::names_rows;
use super::line::Line;
use super::number::is_number;

/// How lines and cells are separated.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub(super) delimiter: u8,
    line_end: u8,
}

impl Dialect {
    /// The separator that gives most lines the same number of cells, with those lines.
    pub(super) fn detect(head: &[u8]) -> Option<(Self, Vec<Line>)> {
        let line_end = if head.contains(&b'\n') { b'\n' } else { b'\r' };
        let mut best: Option<(usize, Self, Vec<Line>)> = None;
        for delimiter in *b"\t;,| " {
            // Names often hold spaces and bars, so these are tried only if nothing else splits half the lines.
            let is_settled = best.as_ref().is_some_and(|(even, _, lines)| 2 * even >= lines.len());
            if !head.contains(&delimiter) || (is_settled && b"| ".contains(&delimiter)) {
                continue;
            }
            let dialect = Self { delimiter, line_end };
            let mut reader = dialect.reader(head);
            let lines: Vec<Line> = std::iter::from_fn(|| {
                let mut line = Line::default();
                reader.next(&mut line).unwrap_or(false).then_some(line)
            })
            .collect();
            let (width, even) = commonest(lines.iter().map(|line| line.cells.len()).filter(|&width| width > 1));
            let short_header = lines.first().is_some_and(|line| line.cells.len() + 1 == width && width > 2);
            let even = even + usize::from(short_header);
            if even > best.as_ref().map_or(0, |best| best.0) {
                best = Some((even, dialect, lines));
            }
        }
        best.map(|(_, dialect, lines)| (dialect, lines))
    }

    pub(super) fn reader<R: Read>(self, text: R) -> LineReader<impl Read + use<R>> {
        // A last line end makes the count of lines exact.
        let text = text.chain(std::io::repeat(self.line_end).take(1));
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).buffer_capacity(BUFFER_BYTES).delimiter(self.delimiter);
        LineReader { dialect: self, reader: builder.terminator(csv::Terminator::Any(self.line_end)).from_reader(text) }
    }
}

/// The commonest value, the largest on a tie, and how often it comes.
fn commonest(values: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut times = BTreeMap::new();
    values.for_each(|value| *times.entry(value).or_insert(0) += 1);
    times.into_iter().max_by_key(|&(_, times)| times).unwrap_or((0, 0))
}

pub(super) struct LineReader<R> {
    dialect: Dialect,
    reader: csv::Reader<R>,
}

impl<R: Read> LineReader<R> {
    /// Reads the next line that says something; false at the end.
    pub(super) fn next(&mut self, line: &mut Line) -> csv::Result<bool> {
        while self.reader.read_byte_record(&mut line.cells)? {
            let position = self.reader.position();
            line.number = if self.dialect.line_end == b'\n' { position.line() - 1 } else { position.record() };
            if self.dialect.delimiter == b' ' && line.cells.iter().any(<[u8]>::is_empty) {
                line.cells = line.cells.iter().filter(|cell| !cell.is_empty()).collect();
            }
            if !line.says_nothing() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The place of the header among the first lines: those before it are titles.
pub(super) fn find_header(lines: &[Line]) -> usize {
    let (filled, _) = commonest(lines[lines.len() / 2..].iter().map(Line::filled));
    let is_title = |place: usize| {
        let (line, below) = (&lines[place], &lines[place + 1..]);
        let has_corner = !line.cell(0).is_empty();
        match filled.saturating_sub(line.filled()) {
            0 => false,
            // Either R left the corner out, and values follow, or this is a title, and the header follows.
            1 => has_corner && filled <= 4 && !starts_with_values(below),
            _ => line.filled() <= 4 && !(has_corner && names_rows(line.cell(0)) && starts_with_values(below)),
        }
    };
    (0..lines.len() - 1).find(|&place| !is_title(place)).unwrap_or(0)
}

/// Whether the first line holds a number, or a label that comes again below, and no heading of names.
fn starts_with_values(lines: &[Line]) -> bool {
    let Some((line, below)) = lines.split_first() else { return false };
    let is_value = |column| is_number(line.cell(column)) || below.iter().any(|l| l.cell(column) == line.cell(column));
    !line.cell(0).is_empty() && !names_rows(line.cell(0)) && (1..line.width()).any(is_value)
}
