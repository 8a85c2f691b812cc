//! A k-d tree whose searches break ties by index, and stay quick when many points coincide.

/// The most points in a leaf.
const LEAF: usize = 12;

/// Subtrees smaller than this are built on one thread.
const SERIAL: usize = 1 << 13;

/// A point, and its index among all the points of all slides.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Point<const D: usize> {
    pub(crate) at: [f64; D],
    pub(crate) index: u32,
}

/// Gathers what a search is looking for. Distances are squared.
pub(crate) trait Collector {
    /// Whether a point at this distance with this index could be kept. If not, neither could a later or farther one.
    fn wants(&self, distance: f64, index: u32) -> bool;

    /// Takes a point that is wanted.
    fn take(&mut self, distance: f64, index: u32);
}

/// The best `(distance, index)` pairs seen so far, in order.
#[derive(Clone, Debug)]
pub(crate) struct Best(Vec<(f64, u32)>);

impl Best {
    const VACANT: (f64, u32) = (f64::INFINITY, u32::MAX);

    /// Room for `count` pairs, which must be at least one.
    pub(crate) fn new(count: usize) -> Self {
        Self(vec![Self::VACANT; count])
    }

    pub(crate) fn clear(&mut self) {
        self.0.fill(Self::VACANT);
    }

    pub(crate) fn pairs(&self) -> &[(f64, u32)] {
        &self.0
    }
}

#[inline(always)]
fn precedes(first: (f64, u32), second: (f64, u32)) -> bool {
    first.0 <= second.0 && (first.0 < second.0 || first.1 < second.1)
}

impl Collector for Best {
    #[inline(always)]
    fn wants(&self, distance: f64, index: u32) -> bool {
        precedes((distance, index), self.0[self.0.len() - 1])
    }

    #[inline(always)]
    fn take(&mut self, distance: f64, index: u32) {
        let mut place = self.0.len() - 1;
        while place > 0 && precedes((distance, index), self.0[place - 1]) {
            self.0[place] = self.0[place - 1];
            place -= 1;
        }
        self.0[place] = (distance, index);
    }
}

#[derive(Clone, Copy, Debug)]
struct Node<const D: usize> {
    low: [f64; D],
    high: [f64; D],
    split: f64,
    axis: u32,
    least_index: u32,
}

/// A complete tree: each node halves its points, and is followed by its first subtree and then its second.
#[derive(Debug)]
pub(crate) struct Tree<const D: usize> {
    points: Vec<Point<D>>,
    nodes: Vec<Node<D>>,
}

impl<const D: usize> Tree<D> {
    pub(crate) fn new(mut points: Vec<Point<D>>) -> Self {
        let leaves = points.len().div_ceil(LEAF).next_power_of_two();
        let blank = Node { low: [0.0; D], high: [0.0; D], split: 0.0, axis: 0, least_index: 0 };
        let mut nodes = vec![blank; 2 * leaves - 1];
        build(&mut points, &mut nodes);
        Self { points, nodes }
    }

    /// The points, in an order that keeps close ones together.
    pub(crate) fn points(&self) -> &[Point<D>] {
        &self.points
    }

    /// Offers `collector` every point but `from` that it could want.
    pub(crate) fn search(&self, from: &Point<D>, collector: &mut impl Collector) {
        search(&self.points, &self.nodes, from, collector);
    }
}

fn build<const D: usize>(points: &mut [Point<D>], nodes: &mut [Node<D>]) {
    let (node, below) = nodes.split_first_mut().expect("a subtree has a root");
    let (mut low, mut high, mut least_index) = ([f64::INFINITY; D], [f64::NEG_INFINITY; D], u32::MAX);
    for point in &*points {
        for axis in 0..D {
            low[axis] = if point.at[axis] < low[axis] { point.at[axis] } else { low[axis] };
            high[axis] = if point.at[axis] > high[axis] { point.at[axis] } else { high[axis] };
        }
        least_index = least_index.min(point.index);
    }
    *node = Node { low, high, least_index, ..*node };
    if below.is_empty() {
        return;
    }
    let side = |axis: usize| high[axis] - low[axis];
    let axis = (1..D).fold(0, |longest, axis| if side(axis) > side(longest) { axis } else { longest });
    let middle = points.len() / 2;
    if side(axis) > 0.0 {
        points.select_nth_unstable_by(middle, |first, second| first.at[axis].total_cmp(&second.at[axis]));
    } else {
        // Coincident points are ranked by index, so this lets a search skip all but the first few.
        points.select_nth_unstable_by_key(middle, |point| point.index);
    }
    (node.axis, node.split) = (axis as u32, points[middle].at[axis]);
    let ((left, right), (left_nodes, right_nodes)) = (points.split_at_mut(middle), below.split_at_mut(below.len() / 2));
    if middle < SERIAL {
        build(left, left_nodes);
        build(right, right_nodes);
    } else {
        rayon::join(|| build(left, left_nodes), || build(right, right_nodes));
    }
}

fn search<const D: usize>(points: &[Point<D>], nodes: &[Node<D>], from: &Point<D>, collector: &mut impl Collector) {
    let (node, below) = (&nodes[0], &nodes[1..]);
    if below.is_empty() {
        for point in points {
            let distance = squared_length::<D>(|axis| point.at[axis] - from.at[axis]);
            if collector.wants(distance, point.index) && point.index != from.index {
                collector.take(distance, point.index);
            }
        }
        return;
    }
    let ((left, right), (left_nodes, right_nodes)) =
        (points.split_at(points.len() / 2), below.split_at(below.len() / 2));
    let offset = from.at[node.axis as usize] - node.split;
    let (near, far) = if offset <= 0.0 {
        ((left, left_nodes), (right, right_nodes))
    } else {
        ((right, right_nodes), (left, left_nodes))
    };
    search(near.0, near.1, from, collector);
    if collector.wants(offset * offset, 0) {
        let Node { low, high, least_index, .. } = &far.1[0];
        let gap = squared_length::<D>(|axis| (low[axis] - from.at[axis]).max(from.at[axis] - high[axis]).max(0.0));
        if collector.wants(gap, *least_index) {
            search(far.0, far.1, from, collector);
        }
    }
}

#[inline(always)]
fn squared_length<const D: usize>(along: impl Fn(usize) -> f64) -> f64 {
    (1..D).fold(along(0) * along(0), |sum, axis| sum + along(axis) * along(axis))
}
