//! A sheet of an Excel workbook as the text that Excel would save.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{DataRef, Reader, SheetVisible, Xlsx};
use cellmosaic_files::unwound;

use crate::{Error, Result};

/// More cells than this, filled or not, are refused.
const MOST_CELLS: usize = 1 << 26;
/// Excel's own limits.
const LARGEST_SHEET: (u32, u32) = (1 << 20, 1 << 14);

fn open(path: &Path) -> Result<Xlsx<BufReader<File>>> {
    calamine::open_workbook(path).map_err(|cause: calamine::XlsxError| Error::damaged(path, "workbook", cause))
}

/// The visible sheets that hold something.
pub(crate) fn sheet_names(path: &Path) -> Result<Vec<String>> {
    unwound(path, || {
        let mut book = open(path)?;
        let visible = book.sheets_metadata().iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
        let mut names: Vec<String> = visible.map(|sheet| sheet.name.clone()).collect();
        names.retain(|name| {
            book.worksheet_cells_reader(name).is_ok_and(|mut cells| !matches!(cells.next_cell(), Ok(None)))
        });
        Ok(names)
    })
}

/// The sheet of that name, or the only one, with tabs between its cells.
pub(super) fn sheet_text(path: &Path, name: Option<&str>) -> Result<Vec<u8>> {
    let names = sheet_names(path)?;
    let name = match (name, names.as_slice()) {
        (Some(name), _) if names.iter().any(|known| known == name) => name,
        (None | Some("X" | "counts"), [only]) => only,
        (Some(name), _) => return Err(Error::choice(path, format!("it has no sheet {name:?}"), &names, "matrix")),
        (None, _) => {
            let cause = format!("it has the sheets [{}], not just one", cellmosaic_files::list(&names));
            return Err(Error::needs_option(
                path,
                cause,
                "save the one you mean by itself, or name the counts",
                "matrix",
            ));
        }
    };
    let rows = unwound(path, || read_rows(path, name))?;
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    if rows.len() * width > MOST_CELLS {
        return Err(too_many_cells(path, name));
    }
    let mut text = csv::WriterBuilder::new().delimiter(b'\t').from_writer(Vec::new());
    for mut row in rows {
        row.resize(width, String::new());
        text.write_record(row).map_err(|cause| Error::damaged(path, name, cause))?;
    }
    text.into_inner().map_err(|cause| Error::damaged(path, name, cause))
}

fn too_many_cells(path: &Path, name: &str) -> Error {
    Error::invalid(path, name, format!("the sheet has more than {MOST_CELLS} cells"), "save it as CSV")
}

fn read_rows(path: &Path, name: &str) -> Result<Vec<Vec<String>>> {
    let damaged = |cause| Error::damaged(path, name, cause);
    let (mut book, mut rows, mut n_cells) = (open(path)?, Vec::<Vec<String>>::new(), 0);
    let mut cells = book.worksheet_cells_reader(name).map_err(damaged)?;
    while let Some(cell) = cells.next_cell().map_err(damaged)? {
        let (row, column) = cell.get_position();
        let text = match cell.get_value() {
            DataRef::Empty => continue,
            DataRef::Int(number) => number.to_string(),
            DataRef::Float(number) => number.to_string(),
            DataRef::Bool(flag) => flag.to_string(),
            DataRef::SharedString(text) => (*text).to_owned(),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
            DataRef::Error(error) => error.to_string(),
            // Excel turns genes such as MARCH1 into dates, which must not pass for numbers.
            DataRef::DateTime(date) => format!("date {}", date.as_f64()),
        };
        if row >= LARGEST_SHEET.0 || column >= LARGEST_SHEET.1 || n_cells > MOST_CELLS {
            return Err(too_many_cells(path, name));
        }
        let (row, column) = (row as usize, column as usize);
        rows.resize(rows.len().max(row + 1), Vec::new());
        let added = (column + 1).saturating_sub(rows[row].len());
        rows[row].extend(std::iter::repeat_n(String::new(), added));
        (rows[row][column], n_cells) = (text, n_cells + added);
    }
    Ok(rows)
}
