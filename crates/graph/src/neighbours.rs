//! Lists of neighbours with their distances.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use cellmosaic_core::{Error, Groups, Result, SparseMatrix, large_zeros, setting};

use crate::Graph;
use crate::graph::sort_by_small_key;

/// Each point's neighbours, nearest first, with their distances.
///
/// A point is never its own neighbour, though another point at the same position can be. Ties in distance go to the
/// lower index, so the lists do not depend on the search or on the number of threads.
///
/// ```
/// use cellmosaic_core::{Positions, nalgebra::dmatrix};
/// use cellmosaic_graph::Neighbours;
///
/// let positions = Positions::new(dmatrix![0.0, 0.0; 3.0, 4.0; 1.0, 0.0], ["a", "b", "c"])?;
/// let neighbours = Neighbours::nearest(&positions, None, 2)?;
/// assert_eq!(neighbours.of(0), [2, 1]);
/// assert_eq!(neighbours.distances(0), [1.0, 5.0]);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbours {
    starts: Vec<usize>,
    indices: Vec<u32>,
    distances: Vec<f64>,
}

impl Neighbours {
    /// The number of points.
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether there are no points.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The neighbours of `point`, nearest first. Panics if it is out of range.
    #[inline]
    pub fn of(&self, point: usize) -> &[u32] {
        &self.indices[self.starts[point]..self.starts[point + 1]]
    }

    /// The distances from `point` to [its neighbours](Self::of). Panics if it is out of range.
    #[inline]
    pub fn distances(&self, point: usize) -> &[f64] {
        &self.distances[self.starts[point]..self.starts[point + 1]]
    }

    /// The graph that joins each point to its neighbours with weight 1.
    pub fn graph(&self) -> Graph {
        let (len, mut indices) = (self.len(), large_zeros(self.indices.len()));
        indices.copy_from_slice(&self.indices);
        let mut weights = large_zeros(indices.len());
        weights.fill(1.0);
        self.starts.windows(2).for_each(|ends| sort_by_small_key(&mut indices[ends[0]..ends[1]], |&index| index));
        Graph::of_valid(SparseMatrix::new((len, len), self.starts.clone(), indices, weights))
    }

    /// The graph with weights exp(−d² / (2 `width`²)) at distance d.
    ///
    /// # Errors
    /// Unless `width` is finite and above zero.
    pub fn gaussian(&self, width: f64) -> Result<Graph> {
        setting::positive("width", width)?;
        self.weighted(|distance| (-0.5 * (distance / width).powi(2)).exp())
    }

    /// The graph whose weights are a function of distance. Edges of weight zero are left out.
    ///
    /// # Errors
    /// If a weight is negative or not finite.
    pub fn weighted(&self, weight: impl Fn(f64) -> f64 + Sync) -> Result<Graph> {
        let weights = |point| self.distances(point).iter().map(|&distance| weight(distance) as f32);
        Graph::from_rows(self.len(), |point, row| row.extend(self.of(point).iter().copied().zip(weights(point))))
            .checked()
    }
}

/// Lists of known lengths that threads fill in any order.
pub(crate) struct Lists {
    starts: Vec<usize>,
    indices: Vec<AtomicU32>,
    distances: Vec<AtomicU64>,
}

impl Lists {
    pub(crate) fn new(lengths: impl IntoIterator<Item = usize>) -> Result<Self> {
        let mut total = 0;
        let ends = lengths.into_iter().map(|length| {
            total += length;
            total
        });
        let starts = [0].into_iter().chain(ends).collect();
        Graph::check_edges(total)?;
        let indices = large_zeros(total).into_iter().map(AtomicU32::new).collect();
        Ok(Self { starts, indices, distances: large_zeros(total).into_iter().map(AtomicU64::new).collect() })
    }

    /// Fills the list of `point` with `(distance, neighbour)` pairs.
    #[inline]
    pub(crate) fn set(&self, point: usize, pairs: impl Iterator<Item = (f64, u32)>) {
        for (slot, (distance, index)) in (self.starts[point]..self.starts[point + 1]).zip(pairs) {
            self.indices[slot].store(index, Relaxed);
            self.distances[slot].store(distance.to_bits(), Relaxed);
        }
    }

    pub(crate) fn finish(self) -> Neighbours {
        Neighbours {
            starts: self.starts,
            indices: self.indices.into_iter().map(AtomicU32::into_inner).collect(),
            distances: self.distances.into_iter().map(|bits| f64::from_bits(bits.into_inner())).collect(),
        }
    }
}

/// The slide of each of `len` points: those given, or one for all.
pub(crate) fn slides_or_one(slides: Option<&Groups>, len: usize) -> Result<Groups> {
    Graph::check_nodes(len)?;
    let slides = slides.cloned().unwrap_or_else(|| Groups::single("slide", len));
    Error::check_length("slide labels", len, slides.len())?;
    Ok(slides)
}

/// Lists with room for each point's `count` nearest, or for all the others on a smaller slide.
pub(crate) fn nearest_lists(slides: &Groups, count: usize) -> Result<Lists> {
    setting::at_least("neighbours", count, 1)?;
    let sizes = slides.sizes();
    Lists::new(slides.codes().iter().map(|&slide| count.min(sizes[slide] - 1)))
}

/// A power of two near the largest of `values`. Dividing by it is exact, and keeps squares within range.
pub(crate) fn unit_of(values: impl Iterator<Item = f64>) -> f64 {
    let largest = values.fold(f64::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits())
}
