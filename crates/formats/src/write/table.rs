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
const BLOCK_VALUES: usize = 1 << 13;
/// A comma, a digit, a point and seven decimals.
const LONGEST_DECIMALS: usize = 10;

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
    for batch in blocks.chunks(16 * rayon::current_num_threads().min(8)).chain([&[][..]]) {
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
    let (n_rows, mut block) = (rows.len(), vec![0.0; rows.len() * table.columns().len()]);
    block.chunks_mut(n_rows).enumerate().for_each(|(index, column)| table.read_column(index, rows.start, column));
    text.clear();
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            let is_small = |value: &f64| (0.0..9.9).contains(value);
            let (mut digits, mut line) = (Vec::new(), vec![0; LONGEST_DECIMALS * table.columns().len()]);
            let mut has_large = vec![precision == Precision::Single; n_rows];
            if precision == Precision::Decimals {
                // The digits are found by column, in vectors; only joining them into lines is serial.
                digits.resize(block.len(), 0);
                for (digits, column) in digits.chunks_mut(n_rows).zip(block.chunks(n_rows)) {
                    for ((digits, has_large), value) in digits.iter_mut().zip(&mut has_large).zip(column) {
                        (*digits, *has_large) = (decimal_digits(*value), *has_large | !is_small(value));
                    }
                }
            }
            for (row, name) in table.rows()[rows].iter().enumerate() {
                push_name(text, name);
                let entries = (row..block.len()).step_by(n_rows);
                if has_large[row] {
                    for at in entries {
                        if precision == Precision::Decimals && is_small(&block[at]) {
                            let len = put_decimals(&mut line, digits[at]);
                            text.extend_from_slice(&line[..len]);
                        } else {
                            push_number(text, block[at]);
                        }
                    }
                } else {
                    let mut len = 0;
                    for at in entries {
                        len += put_decimals(&mut line[len..], digits[at]);
                    }
                    text.extend_from_slice(&line[..len]);
                }
                text.push(b'\n');
            }
        },
    );
}

/// A comma, and a value with the shortest digits that keep single precision.
fn push_number(text: &mut Vec<u8>, value: f64) {
    let (mut whole, mut shortest) = (itoa::Buffer::new(), zmij::Buffer::new());
    let digits = match value as f32 {
        _ if value == value as i64 as f64 => whole.format(value as i64),
        single if single.is_finite() => shortest.format_finite(single),
        _ => shortest.format(value),
    };
    text.push(b',');
    text.extend_from_slice(digits.as_bytes());
}

/// The units and seven decimals of a value from 0 to under 10, one in each byte and the first lowest.
#[inline(always)]
fn decimal_digits(value: f64) -> u64 {
    /// Adding this leaves the nearest whole number in the low bits. Unlike a cast, that vectorises.
    const ROUNDER: f64 = (1_u64 << 52) as f64;
    let scaled = (value * 1e7 + ROUNDER).to_bits() & 0x7ff_ffff;
    // The eight digits are split in halves within one word; each multiplication and shift is a division.
    let upper = (scaled * 3_518_437_209) >> 45;
    let fours = upper | ((scaled - 10_000 * upper) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let twos = hundreds | (fours.wrapping_sub(100 * hundreds) << 16);
    let tens = (twos.wrapping_mul(103) >> 10) & 0x000f_000f_000f_000f;
    tens | (twos.wrapping_sub(10 * tens) << 8)
}

/// Writes a comma and the number with these [`decimal_digits`], and gives their length without trailing zeros.
#[inline(always)]
fn put_decimals(line: &mut [u8], digits: u64) -> usize {
    let (field, letters) = (&mut line[..LONGEST_DECIMALS], digits | u64::from_le_bytes([b'0'; 8]));
    field[..2].copy_from_slice(&[b',', letters as u8]);
    field[2..].copy_from_slice(&(letters & !0xff | u64::from(b'.')).to_le_bytes());
    LONGEST_DECIMALS - (digits & !0xff).leading_zeros() as usize / 8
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
    use cellmosaic_core::nalgebra::dmatrix;

    use super::*;

    #[test]
    fn decimals_are_those_of_the_standard_library() {
        for scaled in (0..99_000_000).step_by(997).chain([1, 10, 9_999_999, 10_000_000, 5_000_000]) {
            let (value, mut line) = (f64::from(scaled) / 1e7, [0; LONGEST_DECIMALS]);
            let len = put_decimals(&mut line, decimal_digits(value + 3e-8));
            assert_eq!(&line[..len], format!(",{value}").as_bytes());
        }
    }

    #[test]
    fn a_large_value_leaves_its_neighbours_in_decimals() {
        let (values, mut text) = (dmatrix![0.123_456_789, 12.5; 1e-9, 2.0; -1.0, 1e6], Vec::new());
        let table = Table::new(values, ["a", "b", "c"], ["x", "y"]).unwrap();
        write_lines(&mut text, "spot", &table, Precision::Decimals).unwrap();
        assert_eq!(String::from_utf8(text).unwrap(), "spot,x,y\na,0.1234568,12.5\nb,0,2\nc,-1,1000000\n");
    }
}
