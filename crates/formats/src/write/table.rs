//! Tables as CSV, formatted on all threads.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use cellmosaic_core::{Groups, Names, Table};
use cellmosaic_files::InFile;
use cellmosaic_files::write_whole;
use rayon::prelude::*;

use crate::column::Cells;
use crate::text::escape;
use crate::{Frame, Result};

/// The values that one thread formats at a time.
const BLOCK_VALUES: usize = 1 << 15;

/// Writes `table` as CSV, with `corner` as the heading of the row names. The file is written atomically.
///
/// Integers are exact, and other numbers have the fewest digits that preserve single precision. A name that a
/// spreadsheet would run as a formula is prefixed with an apostrophe, which this crate's readers remove.
///
/// # Errors
/// If the file cannot be written.
pub fn write_table(path: impl AsRef<Path>, corner: &str, table: &Table) -> Result<()> {
    write_whole(path.as_ref(), |path| format_table(File::create(path)?, corner, table))
}

/// As [`write_table`], for proportions, probabilities and numbers of cells: rounded to seven decimals, which is shorter
/// and faster where most values are tiny.
///
/// # Errors
/// If the file cannot be written.
pub fn write_shares(path: impl AsRef<Path>, corner: &str, table: &Table) -> Result<()> {
    write_whole(path.as_ref(), |path| write_lines(&mut File::create(path)?, corner, table, Precision::Decimals))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Precision {
    Single,
    Decimals,
}

/// As [`write_table`], to any writer.
///
/// ```
/// use cellmosaic_core::{Table, nalgebra::dmatrix};
///
/// let table = Table::new(dmatrix![0.25, 3.0], ["a"], ["Müller, glia", "=1+1"])?;
/// let mut text = Vec::new();
/// cellmosaic_formats::format_table(&mut text, "spot", &table)?;
/// assert_eq!(String::from_utf8(text)?, "spot,\"Müller, glia\",'=1+1\na,0.25,3\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// Any error of the writer.
pub fn format_table(mut out: impl Write, corner: &str, table: &Table) -> io::Result<()> {
    write_lines(&mut out, corner, table, Precision::Single)
}

fn write_lines(out: &mut dyn Write, corner: &str, table: &Table, precision: Precision) -> io::Result<()> {
    out.write_all(&line_of([corner].into_iter().chain(table.columns().iter().map(String::as_str))))?;
    let (n_rows, step) = (table.rows().len(), BLOCK_VALUES.div_ceil(table.columns().len().max(1)));
    let blocks: Vec<Range<usize>> = (0..n_rows).step_by(step).map(|first| first..n_rows.min(first + step)).collect();
    let (mut ready, mut next) = (Vec::<Vec<u8>>::new(), Vec::new());
    // One batch is written while the next is formatted; an empty one at the end writes the last.
    for batch in blocks.chunks(8 * rayon::current_num_threads().min(8)).chain([&[][..]]) {
        next.resize(batch.len(), Vec::new());
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                next.par_iter_mut()
                    .zip(batch)
                    .for_each(|(text, rows)| format_rows(table, rows.clone(), precision, text))
            });
            ready.iter().try_for_each(|text| out.write_all(text))
        })?;
        std::mem::swap(&mut ready, &mut next);
    }
    out.flush()
}

fn format_rows(table: &Table, rows: Range<usize>, precision: Precision, text: &mut Vec<u8>) {
    // The table is stored by column; a turned copy of the block is read in order.
    let block = table.values().rows(rows.start, rows.len()).transpose();
    let (mut whole, mut shortest) = (itoa::Buffer::new(), zmij::Buffer::new());
    text.clear();
    for (name, values) in table.rows()[rows].iter().zip(block.column_iter()) {
        push_name(text, name);
        for &value in values.as_slice() {
            if precision == Precision::Decimals && (0.0..9.9).contains(&value) {
                push_decimals(text, value);
                continue;
            }
            let digits = match value as f32 {
                _ if value == value as i64 as f64 => whole.format(value as i64),
                single if single.is_finite() => shortest.format_finite(single),
                _ => shortest.format(value),
            };
            text.push(b',');
            text.extend_from_slice(digits.as_bytes());
        }
        text.push(b'\n');
    }
}

/// A comma, and a value from 0 to under 10 to seven decimals, without the zeros that end it.
#[inline]
fn push_decimals(text: &mut Vec<u8>, value: f64) {
    // The eight digits are split in halves within one word, which leaves each in a byte and the first lowest.
    let scaled = u64::from((value * 1e7 + 0.5) as u32);
    let fours = (scaled / 10_000) | ((scaled % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let twos = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    let digits = tens | ((twos - 10 * tens) << 8);
    let decimals = 8 - (digits >> 8).leading_zeros() as usize / 8;
    let digits = (digits | u64::from_le_bytes([b'0'; 8])).to_le_bytes();
    let mut field = [b',', digits[0], b'.', 0, 0, 0, 0, 0, 0, 0];
    field[3..].copy_from_slice(&digits[1..]);
    let end = text.len() + 2 + decimals + usize::from(decimals > 0);
    text.extend_from_slice(&field);
    text.truncate(end);
}

fn push_name(text: &mut Vec<u8>, name: &str) {
    let name = escape(name);
    // Quoting the other separators keeps a spreadsheet that splits on them from finding a formula within.
    if name.contains([',', '"', '\n', '\r', ';', '\t']) {
        text.extend_from_slice(format!("\"{}\"", name.replace('"', "\"\"")).as_bytes());
    } else {
        text.extend_from_slice(name.as_bytes());
    }
}

fn line_of<'a>(names: impl Iterator<Item = &'a str>) -> Vec<u8> {
    let mut line = Vec::new();
    for name in names {
        push_name(&mut line, name);
        line.push(b',');
    }
    line.pop();
    line.push(b'\n');
    line
}

/// Writes labels and numbers as CSV, with the rows under the heading `corner`. What is missing is an empty cell.
///
/// Numbers are in single precision, unless they are too small or large for it.
///
/// # Errors
/// If the file cannot be written.
pub fn write_frame(path: impl AsRef<Path>, corner: &str, frame: &Frame) -> Result<()> {
    write_whole(path.as_ref(), |path| {
        let (mut out, mut shortest) = (BufWriter::new(File::create(path)?), zmij::Buffer::new());
        out.write_all(&line_of([corner].into_iter().chain(frame.columns().map(|(heading, _)| heading))))?;
        for (row, name) in frame.rows().iter().enumerate() {
            let mut line = Vec::new();
            push_name(&mut line, name);
            for (_, column) in frame.columns() {
                line.push(b',');
                match &column.cells {
                    Cells::Numbers(numbers) if numbers[row].is_nan() => {}
                    Cells::Numbers(numbers) => line.extend(match numbers[row] as f32 {
                        single if single.is_normal() => shortest.format_finite(single).bytes(),
                        _ => shortest.format(numbers[row]).bytes(),
                    }),
                    _ => push_name(&mut line, &column.label(row).unwrap_or_default()),
                }
            }
            line.push(b'\n');
            out.write_all(&line)?;
        }
        out.flush()
    })
}

/// Writes a CSV with the `rows` under the heading `corner`, and a column for each named set of labels.
///
/// # Errors
/// If a column does not have one label for each row, or the file cannot be written.
pub fn write_labels(path: impl AsRef<Path>, corner: &str, rows: &Names, columns: &[(&str, &Groups)]) -> Result<()> {
    for (_, labels) in columns {
        cellmosaic_core::Error::check_length("labels", rows.len(), labels.len()).in_file(path.as_ref())?;
    }
    write_whole(path.as_ref(), |path| {
        let mut out = BufWriter::new(File::create(path)?);
        out.write_all(&line_of([corner].into_iter().chain(columns.iter().map(|&(heading, _)| heading))))?;
        for (row, name) in rows.iter().enumerate() {
            let labels = columns.iter().map(|(_, labels)| labels.label(row));
            out.write_all(&line_of([name.as_str()].into_iter().chain(labels)))?;
        }
        out.flush()
    })
}

#[cfg(test)]
mod tests {
    use super::push_decimals;

    #[test]
    fn decimals_are_those_of_the_standard_library() {
        for scaled in (0..99_000_000).step_by(997).chain([1, 10, 9_999_999, 10_000_000, 5_000_000]) {
            let (value, mut text) = (f64::from(scaled) / 1e7, Vec::new());
            push_decimals(&mut text, value + 3e-8);
            assert_eq!(text, format!(",{value}").as_bytes());
        }
    }
}
