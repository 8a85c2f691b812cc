//! A k-d tree whose searches break ties by index, and stay quick when many points coincide.

use std::array::from_fn;

use cellmosaic_numeric::vectorized;

/// The points in every leaf but the last.
pub(crate) const LEAF: usize = 8;

/// Subtrees smaller than this are built on one thread.
const SERIAL: usize = 1 << 13;

/// A point, and its index among all the points of all slides.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Point<const D: usize> {
    pub(crate) at: [f64; D],
    pub(crate) index: u32,
}

/// One number for each point of a leaf. A leaf's points are searched from together, in vector lanes.
pub(crate) type Lanes = [f64; LEAF];

/// Gathers what a search is looking for. Distances are squared, and indices are floats to share their lanes.
pub(crate) trait Collector {
    /// Whether any lane could keep a point at these distances with this index. If not, none could keep a later or a
    /// farther one.
    fn wants(&self, distances: &Lanes, index: f64) -> bool;

    /// Offers a point to every lane. In its own lane, its distance is infinite.
    fn take(&mut self, distances: Lanes, index: f64);
}

#[derive(Clone, Copy, Debug)]
struct Node<const D: usize> {
    low: [f64; D],
    high: [f64; D],
    split: f64,
    axis: u32,
    least_index: u32,
}

/// Each node halves its leaves, and is followed by its first subtree and then its second.
#[derive(Debug)]
pub(crate) struct Tree<const D: usize> {
    points: Vec<Point<D>>,
    nodes: Vec<Node<D>>,
}

impl<const D: usize> Tree<D> {
    pub(crate) fn new(mut points: Vec<Point<D>>) -> Self {
        let leaves = points.len().div_ceil(LEAF).max(1);
        let blank = Node { low: [0.0; D], high: [0.0; D], split: 0.0, axis: 0, least_index: 0 };
        let mut nodes = vec![blank; 2 * leaves - 1];
        build(&mut points, &mut nodes);
        Self { points, nodes }
    }

    /// The points, in an order that keeps close ones together.
    pub(crate) fn points(&self) -> &[Point<D>] {
        &self.points
    }

    /// Offers `collector` every point that it could want, as seen from each point of `leaf`, which is a chunk of
    /// [`points`](Self::points). Spare lanes repeat the last.
    pub(crate) fn search(&self, leaf: &[Point<D>], collector: &mut impl Collector) {
        let point = |lane: usize| &leaf[lane.min(leaf.len() - 1)];
        let from: [Lanes; D] = from_fn(|axis| from_fn(|lane| point(lane).at[axis]));
        let (own, guide): (Lanes, _) = (from_fn(|lane| point(lane).index.into()), point(LEAF / 2).at);
        vectorized(
            #[inline(always)]
            || {
                // Subtrees yet to be seen, as their node, first leaf and number of leaves. One is added at each depth.
                let (mut pending, mut len) = ([[0, 0, self.nodes.len().div_ceil(2)]; u32::BITS as usize], 1);
                while len > 0 {
                    len -= 1;
                    let [mut node, mut first, mut leaves] = pending[len];
                    let Node { low, high, least_index, .. } = &self.nodes[node];
                    if !collector.wants(&gaps(&from, low, high), f64::from(*least_index)) {
                        continue;
                    }
                    while leaves > 1 {
                        let (Node { axis, split, .. }, half) = (self.nodes[node], leaves / 2);
                        let halves = [[node + 1, first, half], [node + 2 * half, first + half, leaves - half]];
                        let near = usize::from(guide[axis as usize] > split);
                        ([node, first, leaves], pending[len]) = (halves[near], halves[1 - near]);
                        len += 1;
                    }
                    for Point { at, index } in self.points[first * LEAF..].iter().take(LEAF) {
                        let (distances, index) = (distances(&from, at, &own, f64::from(*index)), f64::from(*index));
                        if collector.wants(&distances, index) {
                            collector.take(distances, index);
                        }
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn distances<const D: usize>(from: &[Lanes; D], to: &[f64; D], own: &Lanes, index: f64) -> Lanes {
    let mut sums = own.map(|own| if own == index { f64::INFINITY } else { 0.0 });
    for (from, to) in from.iter().zip(to) {
        sums = from_fn(|lane| sums[lane] + (from[lane] - to) * (from[lane] - to));
    }
    sums
}

/// The squared distances to a box.
#[inline(always)]
fn gaps<const D: usize>(from: &[Lanes; D], low: &[f64; D], high: &[f64; D]) -> Lanes {
    let mut sums = [0.0; LEAF];
    for axis in 0..D {
        let gaps = from[axis].map(|at| at - smaller(larger(at, low[axis]), high[axis]));
        sums = from_fn(|lane| sums[lane] + gaps[lane] * gaps[lane]);
    }
    sums
}

/// Unlike `f64::min`, one instruction.
#[inline(always)]
pub(crate) fn smaller(first: f64, second: f64) -> f64 {
    if first < second { first } else { second }
}

#[inline(always)]
pub(crate) fn larger(first: f64, second: f64) -> f64 {
    if first > second { first } else { second }
}

fn build<const D: usize>(points: &mut [Point<D>], nodes: &mut [Node<D>]) {
    let (node, below) = nodes.split_first_mut().expect("a subtree has a root");
    let (mut low, mut high, mut least_index) = ([f64::INFINITY; D], [f64::NEG_INFINITY; D], u32::MAX);
    for point in &*points {
        for axis in 0..D {
            low[axis] = smaller(point.at[axis], low[axis]);
            high[axis] = larger(point.at[axis], high[axis]);
        }
        least_index = least_index.min(point.index);
    }
    *node = Node { low, high, least_index, ..*node };
    if below.is_empty() {
        return;
    }
    let side = |axis: usize| high[axis] - low[axis];
    let axis = (1..D).fold(0, |longest, axis| if side(axis) > side(longest) { axis } else { longest });
    let half = points.len().div_ceil(LEAF) / 2;
    let middle = half * LEAF;
    if side(axis) > 0.0 {
        points.select_nth_unstable_by(middle, |first, second| first.at[axis].total_cmp(&second.at[axis]));
    } else {
        // Coincident points are ranked by index, so this lets a search skip all but the first few.
        points.select_nth_unstable_by_key(middle, |point| point.index);
    }
    (node.axis, node.split) = (axis as u32, points[middle].at[axis]);
    let ((left, right), (left_nodes, right_nodes)) = (points.split_at_mut(middle), below.split_at_mut(2 * half - 1));
    if middle < SERIAL {
        build(left, left_nodes);
        build(right, right_nodes);
    } else {
        rayon::join(|| build(left, left_nodes), || build(right, right_nodes));
    }
}
