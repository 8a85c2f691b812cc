//! Operations on graphs: symmetrisation, union, normalisation and Laplacians.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cellmosaic_core::{Error, Groups, Result, SparseMatrix, large_zeros, setting};
use petgraph::unionfind::UnionFind;

use crate::Graph;
use crate::communities::by_size;
use crate::graph::{matrix_from_rows, unpack};

impl Graph {
    /// The undirected graph with an edge wherever this one has an edge in either direction, with the larger weight.
    pub fn symmetric(&self) -> Self {
        let ((bounds, arriving), n_nodes) = (self.arriving(), self.n_nodes());
        let (mut indices, mut weights) = (large_zeros(2 * self.n_edges()), large_zeros(2 * self.n_edges()));
        let mut starts = vec![0; n_nodes + 1];
        for (node, bounds) in bounds.windows(2).enumerate() {
            let (mut len, mut theirs) = (starts[node], &arriving[bounds[0] as usize..bounds[1] as usize]);
            let mut add = |edge| {
                (indices[len], weights[len]) = edge;
                len += 1;
            };
            // Most edges of a graph of neighbours go both ways, so these branches are well predicted.
            for (own, mut weight) in self.row(node) {
                while let Some((other, back)) = theirs.first().copied().map(unpack).filter(|edge| edge.0 <= own) {
                    theirs = &theirs[1..];
                    if other == own {
                        weight = weight.max(back);
                        break;
                    }
                    add((other, back));
                }
                add((own, weight));
            }
            theirs.iter().copied().map(unpack).for_each(add);
            starts[node + 1] = len;
        }
        indices.truncate(starts[n_nodes]);
        weights.truncate(starts[n_nodes]);
        Self::of_valid(SparseMatrix::new((n_nodes, n_nodes), starts, indices, weights))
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
        let fill = |reached: &mut Vec<bool>, node: usize, row: &mut Vec<(u32, f32)>| {
            if total.load(Relaxed) > Self::MOST_EDGES {
                return;
            }
            self.fetch_beyond(node);
            reached.resize(self.n_nodes(), false);
            reached[node] = true;
            row.push((node as u32, 0.0));
            let mut frontier = 0..1;
            for _ in 0..hops {
                for place in frontier.clone() {
                    let (others, mut len) = (self.neighbours(row[place].0 as usize), row.len());
                    row.resize(len + others.len(), (0, 1.0));
                    for &other in others {
                        row[len].0 = other;
                        len += usize::from(!std::mem::replace(&mut reached[other as usize], true));
                    }
                    row.truncate(len);
                }
                frontier = frontier.end..row.len();
                if frontier.is_empty() {
                    break;
                }
            }
            row.iter().for_each(|&(other, _)| reached[other as usize] = false);
            total.fetch_add(row.len() - 1, Relaxed);
        };
        let graph = Self::of_valid(matrix_from_rows(self.n_nodes(), fill));
        Self::check_edges(total.into_inner())?;
        Ok(graph)
    }

    /// The shared-nearest-neighbour (SNN) graph: it is symmetric, and an edge's weight is the Jaccard index of the
    /// neighbourhoods of its two nodes, each of which includes the node itself.
    pub fn shared_neighbours(&self) -> Self {
        let closed = self.looped(1.0);
        let fill = |is_ours: &mut Vec<bool>, node: usize, row: &mut Vec<(u32, f32)>| {
            let ours = closed.neighbours(node);
            closed.fetch_beyond(node);
            is_ours.resize(self.n_nodes(), false);
            ours.iter().for_each(|&member| is_ours[member as usize] = true);
            for &other in self.neighbours(node) {
                let theirs = closed.neighbours(other as usize);
                let shared: usize = theirs.iter().map(|&member| usize::from(is_ours[member as usize])).sum();
                row.push((other, (shared as f64 / (ours.len() + theirs.len() - shared) as f64) as f32));
            }
            ours.iter().for_each(|&member| is_ours[member as usize] = false);
        };
        Self::of_valid(matrix_from_rows(self.n_nodes(), fill)).symmetric()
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
        if weight == 0.0 && (0..self.n_nodes()).all(|node| !self.neighbours(node).contains(&(node as u32))) {
            return self.clone();
        }
        Self::from_rows(self.n_nodes(), |node, row| {
            row.extend(self.row(node).filter(|&(other, _)| other as usize != node).chain([(node as u32, weight)]));
        })
    }

    /// The row-normalised adjacency D⁻¹ A, which averages over each node's neighbours. D is the diagonal matrix of the
    /// [degrees](Self::degrees).
    pub fn row_normalized(&self) -> Self {
        let degrees = self.degrees();
        self.reweighted(|node, _, weight| weight / degrees[node])
    }

    /// The symmetrically normalised adjacency D^−½ A D^−½. An edge to a node with no neighbours of its own is dropped.
    pub fn normalized(&self) -> Self {
        let scale = |degree: f64| if degree > 0.0 { degree.sqrt().recip() } else { 0.0 };
        let scales: Vec<f64> = self.degrees().into_iter().map(scale).collect();
        self.reweighted(|node, other, weight| scales[node] * weight * scales[other])
    }

    /// The Laplacian D − A.
    pub fn laplacian(&self) -> SparseMatrix {
        let degrees = self.degrees();
        self.subtracted_from(|node| degrees[node] as f32)
    }

    /// The normalised Laplacian I − D^−½ A D^−½, with a row of zeros for a node that has no neighbours.
    pub fn normalized_laplacian(&self) -> SparseMatrix {
        self.normalized().subtracted_from(|node| f32::from(!self.neighbours(node).is_empty()))
    }

    /// The connected components, ignoring direction, named "0", "1", … from the largest down.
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
        matrix_from_rows(self.n_nodes(), |(): &mut (), node, row| {
            row.extend(self.row(node).map(|(other, weight)| (other, -weight)).chain([(node as u32, diagonal(node))]));
        })
    }
}
