//! R's matrices of genes × cells, dense or of the package Matrix.

use std::path::Path;

use cellmosaic_core::large_zeros;
use cellmosaic_files::quote;

use super::export;
use super::object::{Data, Object, integer};
use crate::sparse::Sparse;
use crate::{Error, Result};

/// A matrix with a lane for each cell, and such names as it has itself.
pub(super) struct Layer {
    pub(super) lanes: Sparse,
    pub(super) genes: Option<Vec<String>>,
    pub(super) cells: Option<Vec<String>>,
}

impl Layer {
    /// Takes the values over without a copy where it can. `lines` of R would make another kind of matrix readable.
    pub(super) fn read(path: &Path, name: &str, mut matrix: Object, lines: &str) -> Result<Self> {
        let (genes, cells, class) = (matrix.axis_names(0), matrix.axis_names(1), matrix.class().to_owned());
        let shape = matrix.shape().filter(|&[rows, columns]| rows > 0 && columns > 0);
        let mut indices = |slot| if let Data::Integers(bits) = matrix.take(slot).data { bits } else { Vec::new() };
        let [rows, columns, starts] = ["i", "j", "p"].map(&mut indices);
        let values = matrix.take("x").data;
        let lanes = match (class.as_str(), shape.filter(|shape| shape.iter().all(|&len| len <= LONGEST_SIDE))) {
            ("dgCMatrix", shape) => shape.and_then(|shape| compressed(starts, rows, values, shape)),
            ("dgRMatrix", shape) => {
                shape.and_then(|[width, lanes]| Some(compressed(starts, columns, values, [lanes, width])?.transposed()))
            }
            ("dgTMatrix", shape) => shape.and_then(|shape| triplets(&rows, &columns, values, shape)),
            ("dgeMatrix", shape) => shape.and_then(|shape| dense(values, shape)),
            (_, Some(shape)) if !matches!(matrix.data, Data::Nothing) => dense(matrix.data, shape),
            _ => {
                let cause = format!("{name} is of the class {}, not a plain matrix held in the file", quote(&class));
                return Err(export::after(path, cause, lines));
            }
        };
        let fits = |names: &Option<Vec<String>>, len| names.as_ref().is_none_or(|names| names.len() == len);
        match lanes.filter(|lanes| fits(&genes, lanes.width) && fits(&cells, lanes.n_lanes())) {
            Some(lanes) => Ok(Self { lanes, genes, cells }),
            None => Err(Error::damaged(path, name, "its values, indices and names do not fit its shape")),
        }
    }
}

/// The most genes or cells of a matrix.
const LONGEST_SIDE: usize = 100_000_000;

/// Whether it is a matrix of no values, as stands in an unused slot.
pub(super) fn is_empty(matrix: &Object) -> bool {
    matrix.shape().is_some_and(|shape| shape.contains(&0))
}

fn singles(values: Data) -> Option<Vec<f32>> {
    match values {
        Data::Singles(values) => Some(values),
        Data::Integers(bits) => Some(bits.into_iter().map(|bits| integer(bits) as f32).collect()),
        Data::Doubles(values) => Some(values.into_iter().map(|value| value as f32).collect()),
        _ => None,
    }
}

fn are_below(indices: &[u32], end: usize) -> bool {
    indices.iter().copied().max().is_none_or(|largest| (largest as usize) < end)
}

fn compressed(starts: Vec<u32>, indices: Vec<u32>, values: Data, [width, lanes]: [usize; 2]) -> Option<Sparse> {
    let (starts, values) = (Vec::from_iter(starts.into_iter().map(|start| start as usize)), singles(values)?);
    let is_sound = starts.len() == lanes + 1 && starts[0] == 0 && starts.is_sorted() && starts[lanes] == values.len();
    (is_sound && indices.len() == values.len() && are_below(&indices, width)).then_some(Sparse {
        starts,
        indices,
        values,
        width,
    })
}

fn triplets(rows: &[u32], columns: &[u32], values: Data, [width, lanes]: [usize; 2]) -> Option<Sparse> {
    let given = singles(values).filter(|values| values.len() == rows.len() && values.len() == columns.len())?;
    if !are_below(rows, width) || !are_below(columns, lanes) {
        return None;
    }
    let mut starts = vec![0; lanes + 1];
    columns.iter().for_each(|&lane| starts[lane as usize + 1] += 1);
    (0..lanes).for_each(|lane| starts[lane + 1] += starts[lane]);
    let (mut indices, mut values, mut next) = (large_zeros(given.len()), large_zeros(given.len()), starts.clone());
    for ((&row, &lane), value) in rows.iter().zip(columns).zip(given) {
        let place = &mut next[lane as usize];
        (indices[*place], values[*place]) = (row, value);
        *place += 1;
    }
    Some(Sparse { starts, indices, values, width })
}

fn dense(values: Data, [width, lanes]: [usize; 2]) -> Option<Sparse> {
    let (values, mut sparse) = (singles(values).filter(|values| values.len() == width * lanes)?, Sparse::new(width));
    values.chunks(width).for_each(|lane| sparse.push_lane(lane.iter().map(|&value| value.into())));
    Some(sparse)
}

/// The lanes of `parts` as one matrix, given for each new lane the part whose next lane it is.
///
/// It works from the end, and the parts shrink as the untouched pages of the whole fill, so no second copy is held.
pub(super) fn interleave(mut parts: Vec<Sparse>, owners: &[usize], width: usize) -> Sparse {
    const SHRINK_AFTER: usize = 1 << 22;
    let total = parts.iter().map(|part| part.values.len()).sum();
    let (mut indices, mut values, mut starts) = (large_zeros(total), large_zeros(total), vec![total; owners.len() + 1]);
    for (lane, &owner) in owners.iter().enumerate().rev() {
        let (part, end) = (&mut parts[owner], starts[lane + 1]);
        part.starts.pop();
        let first = part.starts[part.starts.len() - 1];
        starts[lane] = end - (part.values.len() - first);
        indices[starts[lane]..end].copy_from_slice(&part.indices[first..]);
        values[starts[lane]..end].copy_from_slice(&part.values[first..]);
        part.indices.truncate(first);
        part.values.truncate(first);
        if part.values.capacity() - first > SHRINK_AFTER {
            part.indices.shrink_to_fit();
            part.values.shrink_to_fit();
        }
    }
    Sparse { starts, indices, values, width }
}

/// The first lanes: enough to tell what kind of values the matrix holds.
pub(super) fn sample(lanes: &Sparse) -> Sparse {
    const VALUES: usize = 1 << 18;
    let taken = lanes.starts.partition_point(|&start| start < VALUES).min(lanes.n_lanes());
    let (starts, end) = (lanes.starts[..=taken].to_vec(), lanes.starts[taken]);
    Sparse { starts, indices: lanes.indices[..end].to_vec(), values: lanes.values[..end].to_vec(), width: lanes.width }
}
