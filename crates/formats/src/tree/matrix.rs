//! Reading a stored matrix in blocks, on all threads.

use std::ops::Range;

use cellmosaic_core::large_zeros;
use rayon::prelude::*;

use super::{Array, Container, Kind, Store, check_memory};
use crate::sparse::{Block, DROPPED, Sparse, places_of};
use crate::{Error, Result};

/// The values that a thread reads before it hands them over.
const BLOCK_VALUES: usize = 1 << 21;
/// The values converted at a time: few enough to stay in cache.
const PIECE_VALUES: usize = 1 << 16;
/// The most values read at once to avoid decoding a dense chunk twice.
const LARGEST_DENSE_BLOCK: usize = 1 << 25;

#[derive(Debug)]
enum Layout {
    Dense { block_rows: usize, density: f64 },
    Compressed { starts: Vec<usize>, by_row: bool },
}

/// A spots × features matrix whose structure has been checked and whose values are still in the file.
#[derive(Debug)]
pub struct StoredMatrix {
    container: Container,
    name: String,
    shape: [usize; 2],
    layout: Layout,
}

impl StoredMatrix {
    pub(crate) fn dense(container: &Container, store: &dyn Store, name: &str, array: &Array) -> Result<Self> {
        let (&[rows, columns], Kind::Number | Kind::Bool) = (array.shape.as_slice(), array.kind) else {
            let cause = "it is not a matrix of a supported type of number";
            return Err(Error::invalid(store.path(), name, cause, "save it as integers or floats"));
        };
        let rows_within = |values: usize| (values / columns.max(1)).max(1);
        let block_rows = rows_within(BLOCK_VALUES).next_multiple_of(array.chunk_rows);
        let block_rows = block_rows.min(rows_within(LARGEST_DENSE_BLOCK));
        let layout = Layout::Dense { block_rows, density: 1.0 };
        let mut matrix = Self { container: container.clone(), name: name.into(), shape: [rows, columns], layout };
        let sample = matrix.sample(store)?;
        let density = sample.values.len() as f64 / (sample.n_lanes() * columns).max(1) as f64;
        matrix.layout = Layout::Dense { block_rows, density };
        Ok(matrix)
    }

    /// A group of `data`, `indices` and `indptr`.
    pub fn compressed(
        container: &Container,
        store: &dyn Store,
        name: &str,
        shape: [usize; 2],
        by_row: bool,
    ) -> Result<Self> {
        let (pointers, lanes) = (format!("{name}/indptr"), shape[usize::from(!by_row)]);
        if store.list(&pointers)?.shape[0] != lanes + 1 {
            return Err(store.damaged(&pointers, format_args!("its length does not fit the shape {shape:?}")));
        }
        let stored = store.list(&format!("{name}/data"))?.shape[0];
        let stored = stored.min(store.list(&format!("{name}/indices"))?.shape[0]);
        let starts = store.number_list(&pointers)?.to_sizes();
        let starts = starts.filter(|starts| starts[0] == 0 && starts.is_sorted() && starts[lanes] <= stored);
        let starts = starts.ok_or_else(|| store.damaged(&pointers, "it does not rise from 0 to the values' number"))?;
        let layout = Layout::Compressed { starts, by_row };
        Ok(Self { container: container.clone(), name: name.into(), shape, layout })
    }

    pub(crate) fn shape(&self) -> [usize; 2] {
        self.shape
    }

    pub(crate) fn n_values(&self) -> usize {
        match &self.layout {
            Layout::Dense { density, .. } => (density * self.shape[0] as f64 * self.shape[1] as f64) as usize,
            Layout::Compressed { starts, .. } => starts[self.n_lanes()],
        }
    }

    fn by_row(&self) -> bool {
        !matches!(self.layout, Layout::Compressed { by_row: false, .. })
    }

    fn n_lanes(&self) -> usize {
        self.shape[usize::from(!self.by_row())]
    }

    fn width(&self) -> usize {
        self.shape[usize::from(self.by_row())]
    }

    /// The first lanes, as rows: enough to tell what kind of values the matrix holds.
    pub(crate) fn sample(&self, store: &dyn Store) -> Result<Sparse> {
        const VALUES: usize = 1 << 18;
        let lanes = match &self.layout {
            Layout::Dense { .. } => (4 * VALUES).div_ceil(self.width().max(1)),
            Layout::Compressed { starts, .. } => starts.partition_point(|&start| start < VALUES),
        };
        let lanes = self.read_lanes(store, 0..lanes.min(self.n_lanes()))?;
        Ok(if self.by_row() { lanes } else { lanes.transposed() })
    }

    pub fn read_counts(self) -> Result<cellmosaic_core::SparseMatrix> {
        self.read_all().map(Sparse::into_matrix)
    }

    pub(crate) fn read_all(self) -> Result<Sparse> {
        let Layout::Compressed { starts, by_row } = &self.layout else {
            return self.stream(&Vec::from_iter(0..self.shape[0]), &mut |_| ());
        };
        let total = self.n_values();
        check_memory(self.container.open()?.path(), &self.name, total, if *by_row { 8 } else { 16 })?;
        let (mut indices, mut values) = (large_zeros(total), large_zeros(total));
        let share = total.div_ceil(16 * rayon::current_num_threads()).max(BLOCK_VALUES);
        let shares = indices.par_chunks_mut(share).zip(values.par_chunks_mut(share)).enumerate();
        let read =
            |(part, (indices, values))| self.read_entries(&*self.container.open()?, part * share, indices, values);
        shares.map(read).collect::<Vec<_>>().into_iter().collect::<Result<()>>()?;
        let lanes = Sparse { starts: starts.clone(), indices, values, width: self.width() };
        Ok(if *by_row { lanes } else { lanes.transposed() })
    }

    pub(crate) fn stream(&self, rows: &[usize], observe: &mut dyn FnMut(Block<'_>)) -> Result<Sparse> {
        let (by_row, places) = (self.by_row(), places_of(rows, self.shape[0]));
        let expected = (self.n_values() as f64 * rows.len() as f64 / self.shape[0].max(1) as f64) as usize;
        check_memory(self.container.open()?.path(), &self.name, expected, 8)?;
        let mut kept = Sparse::new(if by_row { self.shape[1] } else { rows.len() });
        kept.indices.reserve(expected);
        kept.values.reserve(expected);
        let read = |lanes: &Range<usize>| {
            let mut block = self.read_lanes(&*self.container.open()?, lanes.clone())?;
            block.tidy();
            Ok(block)
        };
        for batch in self.blocks().chunks(rayon::current_num_threads().min(8)) {
            let blocks: Vec<Result<Sparse>> = batch.par_iter().map(read).collect();
            for (lanes, block) in batch.iter().zip(blocks) {
                let block = block?;
                observe(Block { lanes: &block, first: lanes.start, by_row });
                if !by_row {
                    kept.append(&block, &places);
                    continue;
                }
                for row in lanes.clone().filter(|&row| places[row] != DROPPED) {
                    let stored = block.starts[row - lanes.start]..block.starts[row - lanes.start + 1];
                    kept.indices.extend_from_slice(&block.indices[stored.clone()]);
                    kept.values.extend_from_slice(&block.values[stored]);
                    kept.end_lane();
                }
            }
        }
        Ok(if by_row { kept } else { kept.transposed() })
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        let (mut blocks, mut first) = (Vec::new(), 0);
        while first < self.n_lanes() {
            let end = match &self.layout {
                Layout::Dense { block_rows, .. } => first + block_rows,
                Layout::Compressed { starts, .. } => starts.partition_point(|&at| at < starts[first] + BLOCK_VALUES),
            };
            blocks.push(first..end.min(self.n_lanes()));
            first = end;
        }
        blocks
    }

    fn read_lanes(&self, store: &dyn Store, lanes: Range<usize>) -> Result<Sparse> {
        let mut block = Sparse::new(self.width());
        if let Layout::Compressed { starts, .. } = &self.layout {
            let (first, len) = (starts[lanes.start], starts[lanes.end] - starts[lanes.start]);
            check_memory(store.path(), &self.name, len, 8)?;
            block.starts = starts[lanes.start..=lanes.end].iter().map(|start| start - first).collect();
            (block.indices, block.values) = (large_zeros(len), large_zeros(len));
            self.read_entries(store, first, &mut block.indices, &mut block.values)?;
            return Ok(block);
        }
        let (numbers, mut row) = (store.numbers(&self.name, lanes.clone())?, vec![0.0; block.width]);
        for lane in 0..lanes.len() {
            numbers.write_values(lane * row.len()..(lane + 1) * row.len(), &mut row);
            row.iter().zip(0..).for_each(|(&value, column)| block.push(column, value));
            block.end_lane();
        }
        Ok(block)
    }

    fn read_entries(&self, store: &dyn Store, first: usize, indices: &mut [u32], values: &mut [f32]) -> Result<()> {
        let (name, width) = (format!("{}/indices", self.name), u32::try_from(self.width()).unwrap_or(u32::MAX));
        for piece in pieces(store, &name, first, indices.len())? {
            let indices = &mut indices[piece.start - first..piece.end - first];
            store.fill_indices(&name, piece.start, indices)?;
            if indices.iter().fold(false, |any, &index| any | (index >= width)) {
                return Err(store.damaged(&name, format_args!("an index lies outside the shape {:?}", self.shape)));
            }
        }
        let name = format!("{}/data", self.name);
        for piece in pieces(store, &name, first, values.len())? {
            store.fill_values(&name, piece.start, &mut values[piece.start - first..piece.end - first])?;
        }
        Ok(())
    }
}

/// Cuts `len` entries of an array, from `first`, at the edges of its chunks.
fn pieces(store: &dyn Store, name: &str, first: usize, len: usize) -> Result<Vec<Range<usize>>> {
    let (step, end) = (PIECE_VALUES.next_multiple_of(store.list(name)?.chunk_rows), first + len);
    let pieces = (first / step..end.div_ceil(step)).map(|piece| first.max(piece * step)..end.min((piece + 1) * step));
    Ok(pieces.filter(|piece| !piece.is_empty()).collect())
}
