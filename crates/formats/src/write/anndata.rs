//! AnnData's encodings, written through rust-hdf5.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, SparseMatrix, Table};
use cellmosaic_files::write_whole;
use rayon::prelude::*;
use rust_hdf5::{H5Dataset, H5File, H5Group, H5Type, HBool, Result, VarLenUnicode};

use crate::Frame;
use crate::column::{Cells, Column, Dtype, Scalar};
use crate::layouts::anndata::TRUE_HEADINGS;

/// The values converted at a time, so that no second copy of a matrix is held.
const PIECE_VALUES: usize = 1 << 16;

/// A group of an .h5ad file that is being written.
pub struct Group(H5Group);

/// Writes an .h5ad file whole, given its root to fill.
pub fn write_h5ad(path: &Path, fill: impl FnOnce(&Group) -> Result<()>) -> crate::Result<()> {
    let write = |path: &Path| {
        // Without times, the same data give the same bytes.
        let file = H5File::options().no_locking().track_times(false).create(path)?;
        // The file is closed after a failure too, or dropping it would print a complaint of its own.
        let filled = file
            .set_attr_string("encoding-type", "anndata")
            .and_then(|()| file.set_attr_string("encoding-version", "0.1.0"))
            .and_then(|()| fill(&Group(file.root_group())));
        filled.and(file.close_no_sync())
    };
    write_whole(path, |path| write(path).map_err(io::Error::other))
}

fn encoded(dataset: &H5Dataset, encoding: &str) -> Result<()> {
    for (name, value) in [("encoding-type", encoding), ("encoding-version", "0.2.0")] {
        dataset.new_attr::<VarLenUnicode>().shape(()).create(name)?.write_string(value)?;
    }
    Ok(())
}

impl Group {
    fn group(&self, name: &str, encoding: &str, version: &str) -> Result<Self> {
        let group = self.0.create_group(name)?;
        group.set_attr_string("encoding-type", encoding)?;
        group.set_attr_string("encoding-version", version)?;
        Ok(Self(group))
    }

    pub fn dict(&self, name: &str) -> Result<Self> {
        self.group(name, "dict", "0.1.0")
    }

    pub fn text(&self, name: &str, text: &str) -> Result<()> {
        encoded(&self.0.write_vlen_strings_nd(name, &[text], &[])?, "string")
    }

    pub fn number(&self, name: &str, number: f64) -> Result<()> {
        let dataset = self.0.new_dataset::<f64>().scalar().create(name)?;
        dataset.write_raw(&[number])?;
        encoded(&dataset, "numeric-scalar")
    }

    pub fn texts(&self, name: &str, texts: &[String]) -> Result<()> {
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        encoded(&self.0.write_vlen_strings(name, &texts)?, "string-array")
    }

    /// An array of this shape, whose rows `first..first + len` are `rows(first, len)`.
    pub(super) fn array<T: H5Type>(
        &self,
        name: &str,
        shape: &[usize],
        mut rows: impl FnMut(usize, usize) -> Vec<T>,
    ) -> Result<()> {
        let mut counts: Vec<u64> = shape.iter().map(|&len| len as u64).collect();
        let dataset = self.0.new_dataset::<T>().shape(&counts).create(name)?;
        let (mut starts, step) =
            (vec![0; shape.len()], PIECE_VALUES.div_ceil(shape[1..].iter().product::<usize>().max(1)));
        for first in (0..shape[0]).step_by(step) {
            let len = step.min(shape[0] - first);
            (starts[0], counts[0]) = (first as u64, len as u64);
            dataset.write_slice(&starts, &counts, &rows(first, len))?;
        }
        encoded(&dataset, "array")
    }

    pub fn list<S: Copy, T: H5Type>(&self, name: &str, values: &[S], convert: impl Fn(S) -> T) -> Result<()> {
        self.array(name, &[values.len()], |first, len| values[first..first + len].iter().map(|&v| convert(v)).collect())
    }

    pub fn dense<T: H5Type>(&self, name: &str, values: &DMatrix<f64>, convert: impl Fn(f64) -> T) -> Result<()> {
        let (n_rows, entries) = (values.nrows(), values.as_slice());
        let rows = |first: usize, len: usize| {
            let mut rows = Vec::with_capacity(len * values.ncols());
            for row in first..first + len {
                rows.extend((0..values.ncols()).map(|column| convert(entries[column * n_rows + row])));
            }
            rows
        };
        self.array(name, &[values.nrows(), values.ncols()], rows)
    }

    /// A sparse matrix, of integers if all its values are whole and below 2²³.
    pub fn sparse(&self, name: &str, matrix: &SparseMatrix) -> Result<()> {
        let group = self.group(name, if matrix.is_csr() { "csr_matrix" } else { "csc_matrix" }, "0.1.0")?;
        group.0.set_attr_array_numeric("shape", &[matrix.rows() as i64, matrix.cols() as i64])?;
        // Adding 2²³ leaves a smaller whole number in the low bits. Unlike a cast, that vectorises.
        const SHIFT: f32 = 8_388_608.0;
        let is_whole = |value: f32| (0.0..SHIFT).contains(&value) & (value + SHIFT - SHIFT == value);
        if matrix.data().par_chunks(PIECE_VALUES).all(|piece| piece.iter().fold(true, |all, &v| all & is_whole(v))) {
            group.list("data", matrix.data(), |value| ((value + SHIFT).to_bits() - SHIFT.to_bits()) as i32)?;
        } else {
            group.list("data", matrix.data(), |value| value)?;
        }
        // SciPy's compiled routines need both lists in one type.
        if i32::try_from(matrix.nnz()).is_ok() {
            group.list("indices", matrix.indices(), |index| index as i32)?;
            return group.list("indptr", &matrix.proper_indptr(), |start| start as i32);
        }
        group.list("indices", matrix.indices(), i64::from)?;
        group.list("indptr", &matrix.proper_indptr(), |start| start as i64)
    }

    /// The data frame `name` of labels and numbers.
    pub fn frame(&self, name: &str, frame: &Frame) -> Result<()> {
        let headings: Names = frame.columns().map(|(heading, _)| heading).collect();
        let (group, nodes) = self.empty_frame(name, Some(&frame.rows), &headings)?;
        frame.columns().zip(nodes).try_for_each(|((_, column), node)| group.column(&node, column))
    }

    /// The data frame `name` in single precision. With `rows_of_obs` it shares the index of `obs`.
    pub fn table(&self, name: &str, table: &Table, rows_of_obs: bool) -> Result<()> {
        let (group, nodes) = self.empty_frame(name, (!rows_of_obs).then_some(table.rows()), table.columns())?;
        let (n_rows, mut part) = (table.rows().len(), Vec::new());
        nodes.iter().enumerate().try_for_each(|(index, node)| {
            group.array(node, &[n_rows], |first, len| {
                part.resize(len, 0.0);
                table.read_column(index, first, &mut part);
                part.iter().map(|&value| value as f32).collect()
            })
        })
    }

    /// A data frame with its index, and the names of the nodes that its columns must fill.
    fn empty_frame(&self, name: &str, rows: Option<&Names>, headings: &Names) -> Result<(Self, Vec<String>)> {
        let (group, nodes) = (self.group(name, "dataframe", "0.2.0")?, node_names(headings));
        let listed = |attribute, names: &[String]| match names {
            [] => group.0.set_attr_array_numeric::<f64>(attribute, &[]),
            _ => group.0.set_attr_string_array(attribute, &Vec::from_iter(names.iter().map(String::as_str))),
        };
        group.0.set_attr_string("_index", "_index")?;
        listed("column-order", &nodes)?;
        if nodes != **headings {
            listed(TRUE_HEADINGS, headings)?;
        }
        let mut parents = HashSet::new();
        for parent in nodes.iter().flat_map(|node| node.match_indices('/').map(|(end, _)| &node[..end])) {
            if parents.insert(parent) {
                group.0.create_group(parent)?;
            }
        }
        match rows {
            Some(rows) => group.texts("_index", rows)?,
            None => group.0.link("_index", "/obs/_index")?,
        }
        Ok((group, nodes))
    }

    fn column(&self, name: &str, column: &Column) -> Result<()> {
        let column = column.settled();
        let missing = Vec::from_iter((0..column.len()).map(|row| match &column.cells {
            Cells::Numbers(numbers) => numbers[row].is_nan(),
            _ => column.stored(row).is_none(),
        }));
        let encoding = match (column.dtype, &column.cells) {
            (Some(Dtype::Categories { of, is_ordered }), Cells::Coded { codes, names }) => {
                let group = self.group(name, "categorical", "0.2.0")?;
                group.0.set_attr_numeric("ordered", &HBool::from(is_ordered))?;
                group.list("codes", codes, |code| if (code as usize) < names.len() { code as i32 } else { -1 })?;
                return group.values("categories", &Column::from_labels(names).typed(Dtype::Plain(of)));
            }
            _ if !missing.contains(&true) => return self.values(name, &column),
            (Some(Dtype::Plain(Scalar::Flag)), _) => "nullable-boolean",
            (Some(Dtype::Plain(Scalar::Whole)), _) => "nullable-integer",
            // Older versions of anndata know no missing strings.
            (_, Cells::Coded { .. }) => return self.column(name, &column.cells.clone().into()),
            _ => return self.values(name, &column),
        };
        let group = self.group(name, encoding, "0.1.0")?;
        group.values("values", &column)?;
        group.list("mask", &missing, HBool::from)
    }

    /// A plain array of the column's type, or of strings where that cannot hold the values.
    fn values(&self, name: &str, column: &Column) -> Result<()> {
        let texts = || (0..column.len()).map(|row| column.stored(row));
        match (column.dtype, &column.cells) {
            (Some(Dtype::Plain(Scalar::Text)), _) => {}
            (Some(Dtype::Plain(Scalar::Whole)), Cells::Coded { .. }) => {
                let wholes = texts().map(|text| text.map_or(Some(0), |text| text.parse().ok()));
                if let Some(wholes) = wholes.collect::<Option<Vec<i128>>>() {
                    return match wholes.iter().all(|&whole| i64::try_from(whole).is_ok()) {
                        true => self.list(name, &wholes, |whole| whole as i64),
                        false => self.list(name, &wholes, |whole| whole as u64),
                    };
                }
            }
            (dtype, _) => {
                if let (Some(Dtype::Plain(scalar)), Ok(numbers)) = (dtype, column.numbers()) {
                    return match scalar {
                        Scalar::Flag => self.list(name, &numbers, |value| HBool::from(value == 1.0)),
                        Scalar::Whole => self.list(name, &numbers, |value| value as i64),
                        Scalar::Single => self.list(name, &numbers, |value| value as f32),
                        _ => self.list(name, &numbers, |value| value),
                    };
                }
            }
        }
        self.texts(name, &Vec::from_iter(texts().map(|text| text.unwrap_or_default().into_owned())))
    }
}

/// The node that holds each column.
///
/// HDF5 reads `L2/3 IT` as a path, which serves unless it is malformed or runs through another column. Only
/// then is the heading changed, to its place and its letters without slashes.
fn node_names(headings: &Names) -> Vec<String> {
    let all: HashSet<&str> = headings.iter().map(String::as_str).chain(["_index"]).collect();
    let mut used = HashSet::from(["_index"]);
    let mut nodes = Vec::new();
    for (place, heading) in headings.iter().enumerate() {
        let is_path = heading.split('/').all(|part| !matches!(part, "" | "." | "..")) && !heading.contains('\0');
        let is_clear = heading.match_indices('/').all(|(end, _)| !all.contains(&heading[..end]));
        let mut node = heading.clone();
        if !(is_path && is_clear && used.insert(heading)) {
            node = format!("{} ({place})", heading.replace(['/', '\0'], "_"));
            while all.contains(node.as_str()) {
                node.push('_');
            }
        }
        nodes.push(node);
    }
    nodes
}
