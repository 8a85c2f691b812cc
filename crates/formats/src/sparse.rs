//! A compressed matrix that is reshaped in place, so that reading never holds two copies.

use cellmosaic_core::{Counts, Names, SparseMatrix, large_zeros};
use rayon::prelude::*;

/// In a map of indices, one that is left out.
pub(crate) const DROPPED: u32 = u32::MAX;

/// Lanes (rows or columns) of entries. Within a lane, indices may repeat and come in any order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sparse {
    pub(crate) starts: Vec<usize>,
    pub(crate) indices: Vec<u32>,
    pub(crate) values: Vec<f32>,
    /// Every index is below this.
    pub(crate) width: usize,
}

/// Neighbouring rows or columns of a matrix.
pub(crate) struct Block<'a> {
    pub(crate) lanes: &'a Sparse,
    pub(crate) first: usize,
    pub(crate) by_row: bool,
}

impl Block<'_> {
    /// Calls `visit(row, column, value)` for each stored entry.
    #[inline]
    pub(crate) fn for_each(&self, mut visit: impl FnMut(usize, usize, f32)) {
        for lane in 0..self.lanes.n_lanes() {
            let (entries, lane) = (self.lanes.lane(lane), self.first + lane);
            if self.by_row {
                entries.for_each(|(column, value)| visit(lane, column as usize, value));
            } else {
                entries.for_each(|(row, value)| visit(row as usize, lane, value));
            }
        }
    }
}

/// Concatenates the rows of all `parts` on `genes`, with zeros for the genes that a part lacks. Each part is dropped
/// once it has been copied.
#[doc(hidden)]
pub fn stack_counts(
    parts: impl Iterator<Item = Counts>,
    names: &Names,
    genes: &Names,
) -> cellmosaic_core::Result<Counts> {
    let mut lanes = Sparse::new(genes.len());
    for counts in parts {
        let places = Vec::from_iter(
            genes.positions(counts.genes()).iter().map(|place| place.map_or(DROPPED, |place| place as u32)),
        );
        lanes.append(&counts.into_matrix().into(), &places);
    }
    Counts::new(lanes.into_matrix(), names, genes)
}

impl Sparse {
    pub(crate) fn new(width: usize) -> Self {
        Self { starts: vec![0], indices: Vec::new(), values: Vec::new(), width }
    }

    pub(crate) fn n_lanes(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub(crate) fn lane(&self, lane: usize) -> impl Iterator<Item = (u32, f32)> + '_ {
        let stored = self.starts[lane]..self.starts[lane + 1];
        self.indices[stored.clone()].iter().copied().zip(self.values[stored].iter().copied())
    }

    /// Adds an entry to the open lane, unless it is zero.
    #[inline]
    pub(crate) fn push(&mut self, index: u32, value: f32) {
        if value != 0.0 {
            self.indices.push(index);
            self.values.push(value);
        }
    }

    /// Adds a whole lane from its dense values.
    pub(crate) fn push_lane(&mut self, values: impl Iterator<Item = f64>) {
        values.zip(0..).for_each(|(value, index)| self.push(index, value as f32));
        self.end_lane();
    }

    pub(crate) fn end_lane(&mut self) {
        self.starts.push(self.values.len());
    }

    /// Keeps the entries for which `change(lane, index, value)` gives a new index.
    fn retain(&mut self, mut change: impl FnMut(usize, u32, f32) -> Option<u32>) {
        let (mut kept, mut start) = (0, 0);
        for lane in 0..self.n_lanes() {
            let end = self.starts[lane + 1];
            for entry in start..end {
                if let Some(index) = change(lane, self.indices[entry], self.values[entry]) {
                    (self.indices[kept], self.values[kept]) = (index, self.values[entry]);
                    kept += 1;
                }
            }
            (self.starts[lane + 1], start) = (kept, end);
        }
        self.truncate(kept);
    }

    fn truncate(&mut self, len: usize) {
        self.indices.truncate(len);
        self.indices.shrink_to_fit();
        self.values.truncate(len);
        self.values.shrink_to_fit();
    }

    /// Keeps the given lanes, which must rise.
    pub(crate) fn keep_lanes(&mut self, lanes: &[usize]) {
        if lanes.len() < self.n_lanes() {
            let places = places_of(lanes, self.n_lanes());
            self.retain(|lane, index, _| (places[lane] != DROPPED).then_some(index));
            self.starts = [0].into_iter().chain(lanes.iter().map(|&lane| self.starts[lane + 1])).collect();
        }
    }

    /// Leaves the lanes that are flagged with no entry.
    pub(crate) fn empty_lanes(&mut self, flags: &[bool]) {
        self.retain(|lane, index, _| (!flags[lane]).then_some(index));
    }

    /// The matrix of `n_lanes` in which lane `places[i]` has the entries of lane `i`.
    pub(crate) fn gathered(self, places: &[u32], n_lanes: usize) -> Self {
        if places.is_sorted() {
            let start = |lane| self.starts[places.partition_point(|&place| (place as usize) < lane)];
            return Self { starts: (0..=n_lanes).map(start).collect(), ..self };
        }
        self.transposed_as(places, n_lanes).transposed()
    }

    /// Gives index `i` the index `places[i]`, which is below `width` or [`DROPPED`].
    pub(crate) fn remap(&mut self, places: &[u32], width: usize) {
        if !places.iter().copied().eq((0..).take(self.width)) {
            self.retain(|_, index, _| Some(places[index as usize]).filter(|&place| place != DROPPED));
        }
        self.width = width;
    }

    /// A copy of the entries whose index has a place.
    pub(crate) fn extract(&self, places: &[u32], width: usize) -> Self {
        let mut part = Self::new(width);
        part.append(self, places);
        part
    }

    /// Adds the lanes of `other`, with their indices mapped as by [`remap`](Self::remap).
    pub(crate) fn append(&mut self, other: &Self, places: &[u32]) {
        for lane in 0..other.n_lanes() {
            let placed = other.lane(lane).map(|(index, value)| (places[index as usize], value));
            placed.filter(|&(place, _)| place != DROPPED).for_each(|(place, value)| self.push(place, value));
            self.end_lane();
        }
    }

    pub(crate) fn transposed(self) -> Self {
        let labels: Vec<u32> = (0..).take(self.n_lanes()).collect();
        self.transposed_as(&labels, labels.len())
    }

    /// The transpose, in which lane `i` becomes the index `labels[i]`, below `width`.
    ///
    /// Entries move a band of new lanes at a time. The source shrinks as the untouched pages of the target fill,
    /// so the peak is about 1 + 1 / `BANDS` times the matrix.
    pub(crate) fn transposed_as(mut self, labels: &[u32], width: usize) -> Self {
        const BANDS: usize = 4;
        let mut starts = vec![0; self.width + 1];
        self.indices.iter().for_each(|&index| starts[index as usize + 1] += 1);
        (0..self.width).for_each(|lane| starts[lane + 1] += starts[lane]);
        let total = self.values.len();
        let (mut indices, mut values, mut next) = (large_zeros(total), large_zeros(total), starts.clone());
        for band in 1..=BANDS {
            let band_end = starts.partition_point(|&start| start < (total * band).div_ceil(BANDS));
            self.retain(|lane, index, value| {
                if index as usize >= band_end {
                    return Some(index);
                }
                let place = &mut next[index as usize];
                (indices[*place], values[*place]) = (labels[lane], value);
                *place += 1;
                None
            });
        }
        Self { starts, indices, values, width }
    }

    /// Sorts each lane, adds up repeated indices and drops zeros.
    pub(crate) fn tidy(&mut self) {
        // Folds with no early exit, which vectorise.
        let is_tidy = |bounds: &[usize]| {
            let (indices, values) = (&self.indices[bounds[0]..bounds[1]], &self.values[bounds[0]..bounds[1]]);
            let rises = indices.iter().zip(indices.get(1..).unwrap_or(&[])).fold(true, |all, (a, b)| all & (a < b));
            rises & values.iter().fold(true, |all, &value| all & (value != 0.0))
        };
        if self.starts.par_windows(2).all(is_tidy) {
            return;
        }
        let (mut kept, mut start, mut entries) = (0, 0, Vec::<(u32, f32)>::new());
        for lane in 0..self.n_lanes() {
            let end = self.starts[lane + 1];
            entries.clear();
            entries.extend((start..end).map(|entry| (self.indices[entry], self.values[entry])));
            entries.sort_unstable_by_key(|&(index, _)| index);
            for repeats in entries.chunk_by(|a, b| a.0 == b.0) {
                let value: f32 = repeats.iter().map(|&(_, value)| value).sum();
                if value != 0.0 {
                    (self.indices[kept], self.values[kept]) = (repeats[0].0, value);
                    kept += 1;
                }
            }
            (self.starts[lane + 1], start) = (kept, end);
        }
        self.truncate(kept);
    }

    /// The matrix with a row for each lane.
    pub(crate) fn into_matrix(mut self) -> SparseMatrix {
        let shape = (self.n_lanes(), self.width);
        let has_zero = |values: &[f32]| values.iter().fold(false, |any, &value| any | (value == 0.0));
        // sprs checks the order of the indices anyway, so the usual, tidy matrix is not checked twice.
        if !self.values.par_chunks(1 << 16).any(has_zero) {
            match SparseMatrix::try_new(shape, self.starts, self.indices, self.values) {
                Ok(matrix) => return matrix,
                Err((starts, indices, values, _)) => self = Self { starts, indices, values, width: shape.1 },
            }
        }
        self.tidy();
        SparseMatrix::new(shape, self.starts, self.indices, self.values)
    }
}

impl From<SparseMatrix> for Sparse {
    fn from(matrix: SparseMatrix) -> Self {
        let width = matrix.inner_dims();
        let (starts, indices, values) = matrix.into_raw_storage();
        Self { starts, indices, values, width }
    }
}

/// For each of `len` things, its place among `kept`, or [`DROPPED`].
pub(crate) fn places_of(kept: &[usize], len: usize) -> Vec<u32> {
    let mut places = vec![DROPPED; len];
    kept.iter().zip(0..).for_each(|(&thing, place)| places[thing] = place);
    places
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn reshaping_agrees_with_a_dense_twin(
            lanes in prop::collection::vec(prop::collection::vec((0..5_u32, 0..4_u8), 0..9), 1..7)
        ) {
            let (mut sparse, mut dense) = (Sparse::new(5), vec![[0.0; 5]; lanes.len()]);
            for (lane, entries) in lanes.iter().enumerate() {
                for &(index, value) in entries {
                    sparse.push(index, value.into());
                    dense[lane][index as usize] += f32::from(value);
                }
                sparse.end_lane();
            }
            let kept: Vec<usize> = (0..lanes.len()).step_by(2).collect();
            sparse.keep_lanes(&kept);
            sparse.remap(&[1, DROPPED, 0, 1, DROPPED], 2);
            let turned = sparse.transposed().into_matrix().to_dense();
            for (place, &lane) in kept.iter().enumerate() {
                prop_assert_eq!(turned[[0, place]], dense[lane][2]);
                prop_assert_eq!(turned[[1, place]], dense[lane][0] + dense[lane][3]);
            }
        }
    }
}
