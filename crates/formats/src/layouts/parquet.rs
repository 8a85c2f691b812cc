//! Flat Parquet tables, such as the positions of Visium HD and Xenium, and the shapes of SpatialData.

use std::fs::File;
use std::path::Path;

use cellmosaic_files::unwound;
use parquet::basic::Type;
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::{BoolType, ByteArrayType, DataType, DoubleType, FloatType, Int32Type, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::Value;

use super::outline::Outline;
use crate::text::names_spots;
use crate::{Column, Error, Frame, Result};

const BATCH_ROWS: usize = 1 << 14;
/// A table that claims more rows than this for each of its bytes is refused; names alone take more room.
const MOST_ROWS_A_BYTE: usize = 8;

pub(crate) fn read(path: &Path) -> Result<Frame> {
    let (mut columns, _) = read_file(path)?;
    let key = columns.iter().position(|(heading, _)| names_spots(heading) || heading == "__index_level_0__");
    let (_, names) = columns.remove(key.unwrap_or(0));
    Ok(Frame { columns, ..Frame::new(path, names_in(&names)) })
}

/// A data frame of pandas, whose rows are named by its index.
#[cfg(feature = "zarr")]
pub(super) fn read_indexed(path: &Path) -> Result<Frame> {
    let (mut columns, pandas) = read_file(path)?;
    let index = &pandas["index_columns"][0];
    let names = match columns.iter().position(|(heading, _)| index == heading) {
        Some(key) => names_in(&columns.remove(key).1),
        None => {
            let [start, step] = [("start", 0), ("step", 1)].map(|(key, usual)| index[key].as_i64().unwrap_or(usual));
            (0..columns[0].1.len() as i128)
                .map(|row| (i128::from(start) + i128::from(step) * row).to_string())
                .collect()
        }
    };
    Ok(Frame { columns, ..Frame::new(path, names) })
}

fn names_in(column: &Column) -> Vec<String> {
    column.labels().map(|name| name.unwrap_or_default().into()).collect()
}

/// The columns, at least one, and what pandas noted of them.
type Contents = (Vec<(String, Column)>, Value);

fn read_file(path: &Path) -> Result<Contents> {
    let file = File::open(path).map_err(|cause| Error::read(path, cause))?;
    let refuse = |cause| match cause {
        ParquetError::NYI(_) => Error::invalid(path, "Parquet", cause, "save it with Snappy or Zstandard"),
        _ => Error::damaged(path, "Parquet", cause),
    };
    let contents = unwound(path, || read_columns(file).map_err(refuse))?;
    if contents.0.is_empty() {
        return Err(Error::unrecognised(path, "it has no column of names or numbers", "give a table of positions"));
    }
    Ok(contents)
}

fn read_columns(file: File) -> Result<Contents, ParquetError> {
    let most_rows = MOST_ROWS_A_BYTE * file.metadata()?.len() as usize;
    let file = SerializedFileReader::new(file)?;
    let summary = file.metadata().file_metadata();
    let rows = usize::try_from(summary.num_rows()).ok().filter(|&rows| rows <= most_rows);
    let rows = rows.ok_or_else(|| ParquetError::General(format!("it declares {} rows", summary.num_rows())))?;
    let pandas = summary.key_value_metadata().into_iter().flatten().find(|entry| entry.key == "pandas");
    let pandas: Value = pandas.and_then(|entry| serde_json::from_str(entry.value.as_ref()?).ok()).unwrap_or_default();
    let mut columns = Vec::new();
    for (place, field) in summary.schema_descr().columns().iter().enumerate() {
        let cells = Cells { file: &file, place, rows };
        let column = match field.physical_type() {
            _ if field.max_rep_level() > 0 || field.max_def_level() > 1 => continue,
            Type::BOOLEAN => Column::from_numbers(cells.read::<BoolType, _>(f64::NAN, |&flag| flag.into())?),
            Type::INT32 => Column::from_numbers(cells.read::<Int32Type, _>(f64::NAN, |&value| value.into())?),
            Type::FLOAT => Column::from_numbers(cells.read::<FloatType, _>(f64::NAN, |&value| value.into())?),
            Type::DOUBLE => Column::from_numbers(cells.read::<DoubleType, _>(f64::NAN, |&value| value)?),
            Type::INT64 if names_spots(field.name()) || pandas["index_columns"][0] == field.name() => {
                Column::from_labels(cells.read::<Int64Type, _>(String::new(), ToString::to_string)?)
            }
            Type::INT64 => Column::from_numbers(cells.read::<Int64Type, _>(f64::NAN, |&value| value as f64)?),
            Type::BYTE_ARRAY if field.name() == "geometry" => {
                let centres = cells.read::<ByteArrayType, _>(None, |shape| Outline::centre_of_binary(shape.data()))?;
                let along = |axis: usize| centres.iter().map(|centre| centre.map_or(f64::NAN, |at| at[axis])).collect();
                columns
                    .extend([("x", 0), ("y", 1)].map(|(name, axis)| (name.into(), Column::from_numbers(along(axis)))));
                continue;
            }
            Type::BYTE_ARRAY => Column::from_labels(
                cells.read::<ByteArrayType, _>(String::new(), |text| String::from_utf8_lossy(text.data()).into())?,
            ),
            Type::INT96 | Type::FIXED_LEN_BYTE_ARRAY => continue,
        };
        columns.push((field.name().to_owned(), column));
    }
    Ok((columns, pandas))
}

/// One column, through all row groups.
struct Cells<'a> {
    file: &'a SerializedFileReader<File>,
    place: usize,
    rows: usize,
}

impl Cells<'_> {
    fn read<T: DataType, C: Clone>(&self, missing: C, convert: impl Fn(&T::T) -> C) -> Result<Vec<C>, ParquetError> {
        let mut cells = Vec::new();
        for group in 0..self.file.num_row_groups() {
            let group = self.file.get_row_group(group)?;
            let mut reader = get_typed_column_reader::<T>(group.get_column_reader(self.place)?);
            while cells.len() <= self.rows {
                let (mut values, mut is_present) = (Vec::new(), Vec::new());
                let (rows, ..) = reader.read_records(BATCH_ROWS, Some(&mut is_present), None, &mut values)?;
                if rows == 0 {
                    break;
                }
                // A required column has no flags.
                is_present.resize(rows, 1);
                let mut values = values.iter().map(&convert);
                let cell = |&flag: &i16| if flag > 0 { values.next() } else { None }.unwrap_or_else(|| missing.clone());
                cells.extend(is_present.iter().map(cell));
            }
        }
        let uneven = || ParquetError::General(format!("column {} does not have {} rows", self.place + 1, self.rows));
        (cells.len() == self.rows).then_some(cells).ok_or_else(uneven)
    }
}
