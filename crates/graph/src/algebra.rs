//! Graphs made from graphs.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cellmosaic_core::{Error, Groups, Result, SparseMatrix, setting};
use petgraph::unionfind::UnionFind;

use crate::Graph;
use crate::communities::by_size;
use crate::graph::matrix_from_rows;

impl Graph {
    /// Has an edge both ways wherever there is one either way, with the larger of the two weights.
    pub fn symmetric(&self) -> Self {
        let reversed = self.transposed();
        Self::from_rows(self.n_nodes(), |node, row| {
            row.extend(self.row(node).map(|(other, weight)| (other, weight.max(reversed.weight(node, other)))));
            row.extend(reversed.row(node).filter(|&(other, _)| self.weight(node, other) == 0.0));
        })
    }

    /// Keeps the edges that go both ways, with the smaller of the two weights.
    pub fn mutual(&self) -> Self {
        self.reweighted(|node, other, weight| weight.min(self.weight(other, node as u32).into()))
    }

    /// The weighted sum of graphs on the same nodes.
    ///
    /// # Errors
    /// If there are none, their numbers of nodes differ, or a weight is negative or not finite.
    pub fn union(parts: &[(f32, &Self)]) -> Result<Self> {
        let n_nodes = parts.first().ok_or(Error::Empty { what: "graphs" })?.1.n_nodes();
        for &(factor, graph) in parts {
            setting::non_negative("weight of a graph", factor.into())?;
            Error::check_length("nodes", n_nodes, graph.n_nodes())?;
        }
        let fill = |node, row: &mut Vec<_>| {
            for (factor, graph) in parts {
                row.extend(graph.row(node).map(|(other, weight)| (other, factor * weight)));
            }
        };
        Self::from_rows(n_nodes, fill).checked()
    }

    /// Joins each node, with weight 1, to the others that it reaches along at most `hops` edges.
    ///
    /// # Errors
    /// If `hops` is zero, or there would be more than [`MOST_EDGES`](Self::MOST_EDGES) edges.
    pub fn within_hops(&self, hops: usize) -> Result<Self> {
        setting::at_least("hops", hops, 1)?;
        let total = AtomicUsize::new(0);
        let graph = Self::from_rows(self.n_nodes(), |node, row| {
            if total.load(Relaxed) > Self::MOST_EDGES {
                return;
            }
            let (mut reached, mut frontier) = (vec![node as u32], vec![node as u32]);
            for _ in 0..hops {
                frontier = frontier.iter().flat_map(|&from| self.neighbours(from as usize)).copied().collect();
                frontier.retain(|other| reached.binary_search(other).is_err());
                if frontier.is_empty() {
                    break;
                }
                frontier.sort_unstable();
                frontier.dedup();
                reached.extend(&frontier);
                reached.sort();
            }
            row.extend(reached.into_iter().filter(|&other| other as usize != node).map(|other| (other, 1.0)));
            total.fetch_add(row.len(), Relaxed);
        });
        Self::check_edges(total.into_inner())?;
        Ok(graph)
    }

    /// The symmetric graph whose weights are the Jaccard overlap of the two ends' neighbourhoods, each end included.
    pub fn shared_neighbours(&self) -> Self {
        let closed = self.looped(1.0);
        let overlap = |node, other, _| {
            let (ours, theirs) = (closed.neighbours(node), closed.neighbours(other));
            let shared = ours.iter().filter(|member| theirs.binary_search(member).is_ok()).count();
            shared as f64 / (ours.len() + theirs.len() - shared) as f64
        };
        self.reweighted(overlap).symmetric()
    }

    /// Gives every node one edge to itself of this weight, in place of any it had. Zero removes the loops.
    ///
    /// # Errors
    /// If `weight` is negative or not finite.
    pub fn with_self_loops(&self, weight: f32) -> Result<Self> {
        setting::non_negative("weight of a self-loop", weight.into())?;
        Ok(self.looped(weight))
    }

    pub(crate) fn looped(&self, weight: f32) -> Self {
        Self::from_rows(self.n_nodes(), |node, row| {
            row.extend(self.row(node).filter(|&(other, _)| other as usize != node).chain([(node as u32, weight)]));
        })
    }

    /// D⁻¹ A, which averages over each node's neighbours. D holds the [degrees](Self::degrees).
    pub fn row_normalized(&self) -> Self {
        let degrees = self.degrees();
        self.reweighted(|node, _, weight| weight / degrees[node])
    }

    /// D^−½ A D^−½. An edge to a node that has no neighbours of its own is dropped.
    pub fn normalized(&self) -> Self {
        let scale = |degree: f64| if degree > 0.0 { degree.sqrt().recip() } else { 0.0 };
        let scales: Vec<f64> = self.degrees().into_iter().map(scale).collect();
        self.reweighted(|node, other, weight| scales[node] * weight * scales[other])
    }

    /// D − A.
    pub fn laplacian(&self) -> SparseMatrix {
        let degrees = self.degrees();
        self.subtracted_from(|node| degrees[node] as f32)
    }

    /// I − D^−½ A D^−½, with a row of zeros for a node that has no neighbours.
    pub fn normalized_laplacian(&self) -> SparseMatrix {
        self.normalized().subtracted_from(|node| f32::from(!self.neighbours(node).is_empty()))
    }

    /// The connected pieces, ignoring direction, named "0", "1", … from the largest down.
    pub fn components(&self) -> Groups {
        let mut sets = UnionFind::<usize>::new(self.n_nodes());
        for (node, neighbour, _) in self.edges() {
            sets.union(node, neighbour);
        }
        by_size(&sets.into_labeling())
    }

    fn reweighted(&self, weight: impl Fn(usize, usize, f64) -> f64 + Sync) -> Self {
        Self::from_rows(self.n_nodes(), |node, row| {
            row.extend(self.row(node).map(|(other, old)| (other, weight(node, other as usize, old.into()) as f32)));
        })
    }

    fn subtracted_from(&self, diagonal: impl Fn(usize) -> f32 + Sync) -> SparseMatrix {
        matrix_from_rows(self.n_nodes(), &|node, row| {
            row.extend(self.row(node).map(|(other, weight)| (other, -weight)).chain([(node as u32, diagonal(node))]));
        })
    }
}
