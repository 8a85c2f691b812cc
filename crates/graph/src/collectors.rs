//! What a search of the tree can look for.

use std::array::from_fn;

use crate::tree::{Collector, LEAF, Lanes, larger, smaller};

/// Whether the first `(distance, index)` ranks before the second. It has no branch, so lanes can share it.
#[inline(always)]
fn precedes(first: (f64, f64), second: (f64, f64)) -> bool {
    (first.0 < second.0) | ((first.0 == second.0) & (first.1 < second.1))
}

#[inline(always)]
fn any_lane(holds: impl Fn(usize) -> bool) -> bool {
    (0..LEAF).fold(false, |any, lane| any | holds(lane))
}

/// The nearest points so far.
pub(crate) struct Nearest {
    /// The distances and indices of each rank.
    ranks: Vec<[Lanes; 2]>,
    /// Where the next ranks are written. Writing in place compiles to masked stores, which are slow on AMD.
    spare: Vec<[Lanes; 2]>,
}

impl Nearest {
    const VACANT: [Lanes; 2] = [[f64::MAX; LEAF]; 2];

    /// Room for `count` points, which must be at least one.
    pub(crate) fn new(count: usize) -> Self {
        Self { ranks: vec![Self::VACANT; count], spare: vec![Self::VACANT; count] }
    }

    pub(crate) fn clear(&mut self) {
        self.ranks.fill(Self::VACANT);
    }

    pub(crate) fn of(&self, lane: usize) -> impl Iterator<Item = (f64, u32)> {
        self.ranks.iter().map(move |[distances, indices]| (distances[lane], indices[lane] as u32))
    }
}

impl Collector for Nearest {
    #[inline(always)]
    fn wants(&self, distances: &Lanes, index: f64) -> bool {
        let [worst, indices] = &self.ranks[self.ranks.len() - 1];
        any_lane(|lane| precedes((distances[lane], index), (worst[lane], indices[lane])))
    }

    /// Each rank keeps the better of what it has and what it is offered, and passes the other on.
    #[inline(always)]
    fn take(&mut self, mut distances: Lanes, index: f64) {
        let mut indices = [index; LEAF];
        std::mem::swap(&mut self.ranks, &mut self.spare);
        for (rank, &[held, held_indices]) in self.ranks.iter_mut().zip(&self.spare) {
            let choose = |lane: usize, if_better: &Lanes, otherwise: &Lanes| {
                let is_better = precedes((distances[lane], indices[lane]), (held[lane], held_indices[lane]));
                std::hint::select_unpredictable(is_better, if_better[lane], otherwise[lane])
            };
            *rank = [
                from_fn(|lane| smaller(distances[lane], held[lane])),
                from_fn(|lane| choose(lane, &indices, &held_indices)),
            ];
            (distances, indices) = (
                from_fn(|lane| larger(distances[lane], held[lane])),
                from_fn(|lane| choose(lane, &held_indices, &indices)),
            );
        }
    }
}

/// The points up to a distance, which must be finite.
pub(crate) struct Ball {
    limit: f64,
    /// The points that are near enough in some lane.
    offered: Vec<(Lanes, u32)>,
}

impl Ball {
    pub(crate) fn new(radius: f64) -> Self {
        Self { limit: (radius * radius).min(f64::MAX), offered: Vec::new() }
    }

    pub(crate) fn clear(&mut self) {
        self.offered.clear();
    }

    /// Appends the points of one lane to `found`.
    pub(crate) fn add_lane(&self, lane: usize, found: &mut Vec<(f64, u32)>) {
        let mut len = found.len();
        found.resize(len + self.offered.len(), (0.0, 0));
        for (distances, index) in &self.offered {
            found[len] = (distances[lane], *index);
            len += usize::from(distances[lane] <= self.limit);
        }
        found.truncate(len);
    }
}

impl Collector for Ball {
    #[inline(always)]
    fn wants(&self, distances: &Lanes, _: f64) -> bool {
        any_lane(|lane| distances[lane] <= self.limit)
    }

    #[inline(always)]
    fn take(&mut self, distances: Lanes, index: f64) {
        self.offered.push((distances, index as u32));
    }
}

/// The least distance above zero.
pub(crate) struct Gap(pub(crate) Lanes);

impl Collector for Gap {
    #[inline(always)]
    fn wants(&self, distances: &Lanes, _: f64) -> bool {
        any_lane(|lane| distances[lane] < self.0[lane])
    }

    #[inline(always)]
    fn take(&mut self, distances: Lanes, _: f64) {
        self.0 =
            from_fn(|lane| if distances[lane] > 0.0 { smaller(distances[lane], self.0[lane]) } else { self.0[lane] });
    }
}
