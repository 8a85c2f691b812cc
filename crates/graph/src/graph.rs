//! A weighted graph, and its conversions to and from sprs and petgraph.

use std::hint::black_box;
use std::sync::Arc;

use cellmosaic_core::{Error, Result, SparseMatrix, large_zeros, setting};
use petgraph::EdgeType;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use rayon::prelude::*;

/// The nodes whose data are fetched from memory together.
pub(crate) const FETCHED: usize = 64;

/// A directed graph with positive weights, held as a sparse matrix whose row i lists the neighbours of node i.
/// Cheap to clone.
///
/// Multiplying by [`matrix`](Self::matrix) gives each node the weighted sum of its neighbours' values. An undirected
/// graph is one that has each edge in both directions.
///
/// ```
/// use cellmosaic_graph::Graph;
///
/// let path = Graph::from_edges(3, [(0, 1, 1.0), (1, 2, 0.5)])?.symmetric();
/// assert_eq!(path.neighbours(1), [0, 2]);
/// assert_eq!(path.degrees(), [1.0, 1.5, 0.5]);
/// assert_eq!(petgraph::algo::connected_components(&path.to_petgraph()), 1);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Graph(Arc<SparseMatrix>);

impl Graph {
    /// The maximum number of edges that a search or a k-hop graph may yield.
    pub const MOST_EDGES: usize = 1 << 29;

    /// Takes `(node, neighbour, weight)` triples. The weights of a repeated edge are added.
    ///
    /// # Errors
    /// If an end is not below `n_nodes`, or a weight is negative or not finite.
    pub fn from_edges(n_nodes: usize, edges: impl IntoIterator<Item = (usize, usize, f32)>) -> Result<Self> {
        Self::check_nodes(n_nodes)?;
        let mut rows = vec![Vec::new(); n_nodes];
        for (node, neighbour, weight) in edges {
            let end = node.max(neighbour);
            setting::require("end of an edge", end, end < n_nodes, format_args!("below the {n_nodes} nodes"))?;
            check_weight(node, neighbour, weight)?;
            rows[node].push((neighbour as u32, weight));
        }
        Self::from_rows(n_nodes, |node, row| row.extend(&rows[node])).checked()
    }

    /// Takes a square sprs matrix whose row i holds the weights of node i's neighbours.
    ///
    /// # Errors
    /// If it is not square, or a weight is negative or not finite.
    pub fn from_matrix(matrix: &SparseMatrix) -> Result<Self> {
        Error::check_length("columns, one a node", matrix.rows(), matrix.cols())?;
        Self::from_edges(matrix.rows(), matrix.iter().map(|(&weight, (row, column))| (row as _, column as _, weight)))
    }

    /// Takes a petgraph graph. An edge a → b makes b a neighbour of a; an undirected edge goes both ways.
    ///
    /// # Errors
    /// If a weight is negative or not finite.
    pub fn from_petgraph<N, E, Kind: EdgeType>(
        graph: &petgraph::Graph<N, E, Kind>,
        weight: impl Fn(&E) -> f32,
    ) -> Result<Self> {
        let edges = graph.node_indices().flat_map(|node| graph.edges(node));
        let triples = edges.map(|edge| (edge.source().index(), edge.target().index(), weight(edge.weight())));
        Self::from_edges(graph.node_count(), triples)
    }

    /// The same graph for petgraph's algorithms, with an edge from each node to each of its neighbours.
    pub fn to_petgraph(&self) -> DiGraph<(), f32> {
        let mut graph = DiGraph::with_capacity(self.n_nodes(), self.n_edges());
        for _ in 0..self.n_nodes() {
            graph.add_node(());
        }
        for (node, neighbour, weight) in self.edges() {
            graph.add_edge(NodeIndex::new(node), NodeIndex::new(neighbour), weight);
        }
        graph
    }

    /// The nodes × nodes adjacency matrix, by rows.
    pub fn matrix(&self) -> &SparseMatrix {
        &self.0
    }

    /// The number of nodes.
    pub fn n_nodes(&self) -> usize {
        self.0.rows()
    }

    /// The number of edges, counting each direction.
    pub fn n_edges(&self) -> usize {
        self.0.nnz()
    }

    /// The indices of the edges of `node` among [all the edges](Self::edges). Panics if it is out of range.
    #[inline]
    #[doc(hidden)]
    pub fn edge_range(&self, node: usize) -> std::ops::Range<usize> {
        let starts = self.0.indptr().into_raw_storage();
        starts[node]..starts[node + 1]
    }

    /// The neighbours of `node`, by index. Panics if it is out of range.
    #[inline]
    pub fn neighbours(&self, node: usize) -> &[u32] {
        &self.0.indices()[self.edge_range(node)]
    }

    /// The weights of [those neighbours](Self::neighbours).
    #[inline]
    pub fn weights(&self, node: usize) -> &[f32] {
        &self.0.data()[self.edge_range(node)]
    }

    /// Every `(node, neighbour, weight)`, in order.
    pub fn edges(&self) -> impl Iterator<Item = (usize, usize, f32)> + '_ {
        (0..self.n_nodes()).flat_map(|node| self.row(node).map(move |(other, weight)| (node, other as usize, weight)))
    }

    /// The weighted out-degree of each node: the sum of the weights of its edges.
    pub fn degrees(&self) -> Vec<f64> {
        (0..self.n_nodes()).map(|node| self.row(node).fold(0.0, |sum, (_, weight)| sum + f64::from(weight))).collect()
    }

    /// The nodes that have no neighbour.
    pub fn isolated(&self) -> Vec<usize> {
        (0..self.n_nodes()).filter(|&node| self.neighbours(node).is_empty()).collect()
    }

    /// The graph with every edge reversed.
    #[doc(hidden)]
    pub fn transposed(&self) -> Self {
        let (starts, edges) = self.arriving();
        let (indices, weights) = edges.into_iter().map(unpack).unzip();
        let starts = starts.into_iter().map(|start| start as usize).collect();
        Self::of_valid(SparseMatrix::new(self.0.shape(), starts, indices, weights))
    }

    /// The [packed](pack) edges that arrive at each node, and where each node's start.
    ///
    /// They are written to random places, so each is one word and the starts are narrow.
    pub(crate) fn arriving(&self) -> (Vec<u32>, Vec<u64>) {
        assert!(u32::try_from(self.n_edges()).is_ok(), "a graph has fewer than 2³² edges");
        // Entry i + 1 is where the next edge of row i goes, and so ends as the start of row i + 1.
        let mut starts = vec![0; self.n_nodes() + 2];
        self.0.indices().iter().for_each(|&other| starts[other as usize + 2] += 1);
        (2..starts.len()).for_each(|node| starts[node] += starts[node - 1]);
        // Finding the places first leaves the writes with nothing to wait for.
        let (mut edges, mut placed) = (large_zeros(self.n_edges()), Vec::new());
        for first in (0..self.n_nodes()).step_by(FETCHED) {
            for node in first..self.n_nodes().min(first + FETCHED) {
                placed.extend(self.row(node).map(|(other, weight)| {
                    let next = &mut starts[other as usize + 1];
                    (std::mem::replace(next, *next + 1), pack(node as u32, weight))
                }));
            }
            placed.drain(..).for_each(|(place, edge)| edges[place as usize] = edge);
        }
        starts.pop();
        (starts, edges)
    }

    /// Brings the neighbours of `nodes` into the cache. In a loop this short, the waits for memory overlap.
    pub(crate) fn fetch(&self, nodes: impl Iterator<Item = usize>) {
        let ends = |node| [self.neighbours(node).first(), self.neighbours(node).last()];
        black_box(nodes.flat_map(ends).fold(0, |bits, end| bits | end.unwrap_or(&0)));
    }

    /// Whether a loop's `step` starts a run of nodes, in a graph so large for the cache that fetching pays.
    pub(crate) fn fetches_at(&self, step: usize) -> bool {
        self.n_edges() > 1 << 19 && step.is_multiple_of(FETCHED)
    }

    /// At the first of each run of nodes, [fetches](Self::fetch) the rows of all their neighbours.
    pub(crate) fn fetch_beyond(&self, node: usize) {
        if self.fetches_at(node) {
            let edges = self.edge_range(node).start..self.edge_range(self.n_nodes().min(node + FETCHED) - 1).end;
            self.fetch(self.0.indices()[edges].iter().map(|&other| other as usize));
        }
    }

    #[inline]
    pub(crate) fn row(&self, node: usize) -> impl Iterator<Item = (u32, f32)> + '_ {
        self.neighbours(node).iter().copied().zip(self.weights(node).iter().copied())
    }

    /// The weight of an edge, or zero if there is none.
    pub(crate) fn weight(&self, node: usize, neighbour: u32) -> f32 {
        self.neighbours(node).binary_search(&neighbour).map_or(0.0, |place| self.weights(node)[place])
    }

    /// Lets `fill` list each node's edges in any order. Repeats are added and zeros dropped.
    pub(crate) fn from_rows(n_nodes: usize, fill: impl Fn(usize, &mut Vec<(u32, f32)>) + Sync) -> Self {
        Self(Arc::new(matrix_from_rows(n_nodes, |(): &mut (), node, row| fill(node, row))))
    }

    /// Takes a square matrix, by rows, whose weights are all above zero.
    pub(crate) fn of_valid(matrix: SparseMatrix) -> Self {
        Self(Arc::new(matrix))
    }

    pub(crate) fn checked(self) -> Result<Self> {
        self.edges().try_for_each(|(node, neighbour, weight)| check_weight(node, neighbour, weight))?;
        Ok(self)
    }

    pub(crate) fn check_nodes(count: usize) -> Result<()> {
        check_size("nodes", count, u32::MAX as usize - 1, "build a graph for each slide")
    }

    pub(crate) fn check_edges(count: usize) -> Result<()> {
        check_size("edges", count, Self::MOST_EDGES, "ask for fewer neighbours or hops, or a smaller radius")
    }
}

/// An edge as one number, which sorts by neighbour and then by weight.
#[inline(always)]
fn pack(neighbour: u32, weight: f32) -> u64 {
    u64::from(neighbour) << 32 | u64::from(weight.to_bits())
}

#[inline(always)]
pub(crate) fn unpack(edge: u64) -> (u32, f32) {
    ((edge >> 32) as u32, f32::from_bits(edge as u32))
}

fn check_size(what: &'static str, found: usize, limit: usize, remedy: &'static str) -> Result<()> {
    Error::check_limit(what, found as u64, limit as u64, remedy)
}

fn check_weight(node: usize, neighbour: usize, weight: f32) -> Result<()> {
    if weight >= 0.0 && weight.is_finite() {
        return Ok(());
    }
    let (row, column) = (node.to_string(), neighbour.to_string());
    Err(Error::Value { what: "weight", row, column, value: weight.into(), expected: "finite and not negative" })
}

/// Lets `fill` list the entries of each row in any order, with scratch space that it keeps from row to row.
pub(crate) fn matrix_from_rows<Scratch: Default>(
    n_nodes: usize,
    fill: impl Fn(&mut Scratch, usize, &mut Vec<(u32, f32)>) + Sync,
) -> SparseMatrix {
    const TILE: usize = 4096;
    let tile = |scratch: &mut Scratch, tile: usize| {
        let (mut row, mut entries, mut ends) = (Vec::new(), Vec::new(), Vec::with_capacity(TILE));
        for node in tile * TILE..n_nodes.min((tile + 1) * TILE) {
            row.clear();
            fill(scratch, node, &mut row);
            add_row(&mut row, &mut entries);
            ends.push(entries.len());
        }
        (entries, ends)
    };
    let tiles: Vec<_> = (0..n_nodes.div_ceil(TILE)).into_par_iter().map_init(Scratch::default, tile).collect();
    let total = tiles.iter().map(|(entries, _)| entries.len()).sum();
    let (mut starts, mut indices, mut weights) = (vec![0], large_zeros(total), large_zeros(total));
    for (entries, ends) in tiles {
        let start = starts[starts.len() - 1];
        starts.extend(ends.iter().map(|end| start + end));
        for ((index, weight), entry) in indices[start..].iter_mut().zip(&mut weights[start..]).zip(entries) {
            (*index, *weight) = entry;
        }
    }
    SparseMatrix::new((n_nodes, n_nodes), starts, indices, weights)
}

/// Appends `row` in order, with repeats added and zeros dropped.
fn add_row(row: &mut [(u32, f32)], entries: &mut Vec<(u32, f32)>) {
    sort_by_small_key(row, |&(neighbour, _)| neighbour);
    let merged = row.chunk_by(|first, second| first.0 == second.0);
    let summed = merged.map(|repeats| (repeats[0].0, repeats.iter().map(|edge| edge.1).sum::<f32>()));
    entries.extend(summed.filter(|&(_, weight)| weight != 0.0));
}

/// A stable sort. A short list is placed by counting the keys below each, which takes no branch that can be missed.
#[inline]
pub(crate) fn sort_by_small_key<T: Copy, K: Ord + Copy>(items: &mut [T], key: impl Fn(&T) -> K) {
    const SHORT: usize = 32;
    if items.is_sorted_by_key(&key) {
        return;
    }
    if items.len() > SHORT {
        return items.sort_by_key(key);
    }
    let (mut keys, mut sorted) = ([key(&items[0]); SHORT], [items[0]; SHORT]);
    keys.iter_mut().zip(&*items).for_each(|(slot, item)| *slot = key(item));
    let (keys, mut placed) = (&keys[..items.len()], [0_u8; SHORT]);
    for (item, own) in items.iter().zip(keys) {
        let below = keys.iter().map(|other| u32::from(other < own)).sum::<u32>() as usize;
        sorted[below + usize::from(placed[below])] = *item;
        placed[below] += 1;
    }
    items.copy_from_slice(&sorted[..items.len()]);
}
