//! Communities by the Leiden algorithm.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::hint::black_box;

use cellmosaic_core::{Error, Groups, Names, Result, Run, Stream, setting};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::Graph;
use crate::graph::FETCHED;

/// The Leiden algorithm, which finds connected communities of high modularity (Traag, Waltman and van Eck 2019).
///
/// Modularity is Q = Σ_c [ e_c / m − γ (k_c / m)² ], where e_c is the weight inside community c, k_c its summed degree,
/// m the total weight, and γ the resolution. The graph is first made [symmetric](Graph::symmetric). In the refinement
/// phase, Traag et al. choose a merge at random, strongly favouring the best; this implementation takes the best.
///
/// ```
/// use cellmosaic_core::Run;
/// use cellmosaic_graph::{Graph, Leiden};
///
/// let two_triangles = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 5), (5, 3)];
/// let graph = Graph::from_edges(6, two_triangles.map(|(from, to)| (from, to, 1.0)))?;
/// let communities = Leiden::default().communities(&graph, &Run::default())?;
/// assert_eq!(communities.codes(), [0, 0, 0, 1, 1, 1]);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Leiden {
    /// Higher values give more and smaller communities. Default 1.
    pub resolution: f64,
    /// How many times the whole algorithm runs, each time from the last result. Default 2.
    pub rounds: usize,
}

impl Default for Leiden {
    fn default() -> Self {
        Self { resolution: 1.0, rounds: 2 }
    }
}

impl Leiden {
    /// The community of each node, named "0", "1", … from the largest down. An isolated node has its own.
    ///
    /// # Errors
    /// If a setting is out of range, or the run is cancelled.
    pub fn communities(&self, graph: &Graph, run: &Run) -> Result<Groups> {
        setting::non_negative("resolution", self.resolution)?;
        setting::at_least("rounds", self.rounds, 1)?;
        let graph = graph.symmetric();
        let degrees = graph.degrees();
        let penalty = self.resolution / degrees.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let finest = Level { graph, degrees, penalty };
        let mut labels: Vec<usize> = (0..finest.len()).collect();
        for round in 0..self.rounds {
            run.report("finding communities", round, self.rounds)?;
            labels = finest.improve(labels, &mut run.stream("leiden", round as u64));
        }
        Ok(by_size(&labels))
    }

    /// The modularity of `communities` at this resolution; zero for a graph with no edges.
    ///
    /// # Errors
    /// If there is not one label for each node.
    pub fn modularity(&self, graph: &Graph, communities: &Groups) -> Result<f64> {
        Error::check_length("community labels", graph.n_nodes(), communities.len())?;
        let (codes, mut degrees, mut inside) = (communities.codes(), vec![0.0; communities.n_groups()], 0.0);
        for (node, neighbour, weight) in graph.symmetric().edges() {
            degrees[codes[node]] += f64::from(weight);
            inside += if codes[node] == codes[neighbour] { f64::from(weight) } else { 0.0 };
        }
        let whole = degrees.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        Ok(inside / whole - self.resolution * degrees.iter().map(|degree| (degree / whole).powi(2)).sum::<f64>())
    }
}

/// The graph, or a coarser one whose nodes are sets of its nodes.
#[derive(Clone)]
struct Level {
    graph: Graph,
    degrees: Vec<f64>,
    /// The resolution over the whole weight.
    penalty: f64,
}

impl Level {
    fn len(&self) -> usize {
        self.degrees.len()
    }

    /// Moves nodes, refines and coarsens until nothing merges.
    fn improve(&self, mut labels: Vec<usize>, stream: &mut Stream) -> Vec<usize> {
        let (mut level, mut node_of) = (self.clone(), Vec::from_iter(0..self.len()));
        loop {
            level.move_nodes(&mut labels, stream);
            let parts = by_size(&level.refine(&labels, stream));
            if parts.n_groups() == level.len() {
                // Refined parts are always connected, which the labels need not be.
                return node_of;
            }
            node_of.iter_mut().for_each(|node| *node = parts.codes()[*node]);
            let (communities, members) = (by_size(&labels), parts.members());
            labels = members.iter().map(|members| communities.codes()[members[0]]).collect();
            level = level.coarsened(parts.codes(), &members);
        }
    }

    fn shuffled(&self, stream: &mut Stream) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.len()).collect();
        order.shuffle(stream);
        order
    }

    fn totals(&self, labels: &[usize]) -> Vec<f64> {
        let mut totals = vec![0.0; self.len()];
        labels.iter().zip(&self.degrees).for_each(|(&label, degree)| totals[label] += degree);
        totals
    }

    fn others(&self, node: usize) -> impl Iterator<Item = (usize, f64)> {
        let edges = self.graph.row(node).map(|(other, weight)| (other as usize, f64::from(weight)));
        edges.filter(move |&(other, _)| other != node)
    }

    /// Brings into the cache what visits to `nodes` will read: their edges, the `labels` at both ends, and those
    /// labels' entries in `by_label`. The nodes come in random order, so a visit would otherwise be mostly waiting.
    fn fetch(&self, nodes: &[usize], labels: &[usize], by_label: [&[f64]; 2]) {
        self.graph.fetch(nodes.iter().copied());
        let (mut ends, mut sum) = (Vec::with_capacity(16 * nodes.len()), 0.0);
        for &node in nodes {
            ends.push(node as u32);
            ends.extend_from_slice(self.graph.neighbours(node));
            sum += self.degrees[node] + self.graph.weights(node).last().map_or(0.0, |&weight| f64::from(weight));
        }
        let entries = ends.iter().map(|&end| by_label.map(|values| values[labels[end as usize]].to_bits()));
        black_box((sum, entries.fold(0, |bits, [first, second]| bits | first | second)));
    }

    /// Moves each node to its best community, and looks again at the neighbours of those that moved.
    fn move_nodes(&self, labels: &mut [usize], stream: &mut Stream) {
        let (mut totals, mut sizes) = (self.totals(labels), vec![0_usize; self.len()]);
        labels.iter().for_each(|&label| sizes[label] += 1);
        let mut unused: Vec<usize> = (0..self.len()).filter(|&label| sizes[label] == 0).collect();
        let (mut queue, mut is_queued) = (VecDeque::from(self.shuffled(stream)), vec![true; self.len()]);
        let mut links = Links::new(self.len());
        for visit in 0_usize.. {
            if self.graph.fetches_at(visit) {
                let next = queue.as_slices().0;
                self.fetch(&next[..FETCHED.min(next.len())], labels, [&totals, &links.weights]);
            }
            let Some(node) = queue.pop_front() else { break };
            is_queued[node] = false;
            let (old, degree) = (labels[node], self.degrees[node]);
            totals[old] -= degree;
            sizes[old] -= 1;
            if sizes[old] == 0 {
                totals[old] = 0.0;
                unused.push(old);
            }
            links.gather(self.others(node).map(|(other, weight)| (labels[other], weight)));
            let gain = |label: usize| links.weights[label] - self.penalty * degree * totals[label];
            // The margin keeps rounding from moving a node to and fro.
            let mut best = (old, gain(old) + 1e-9 * degree);
            for &label in links.labels.iter().chain(unused.last()) {
                best = if gain(label) > best.1 { (label, gain(label)) } else { best };
            }
            let new = best.0;
            unused.pop_if(|label| *label == new);
            (labels[node], totals[new], sizes[new]) = (new, totals[new] + degree, sizes[new] + 1);
            for (other, _) in self.others(node).filter(|&(other, _)| new != old && labels[other] != new) {
                if !std::mem::replace(&mut is_queued[other], true) {
                    queue.push_back(other);
                }
            }
        }
    }

    /// Splits each community into well-connected parts, grown from single nodes.
    fn refine(&self, labels: &[usize], stream: &mut Stream) -> Vec<usize> {
        let inside = |node: usize| self.others(node).filter(move |&(other, _)| labels[other] == labels[node]);
        let (community_totals, mut totals) = (self.totals(labels), self.degrees.clone());
        let mut outward: Vec<f64> = (0..self.len()).map(|node| inside(node).map(|edge| edge.1).sum()).collect();
        let (mut parts, mut is_alone) = (Vec::from_iter(0..self.len()), vec![true; self.len()]);
        let mut links = Links::new(self.len());
        let order = self.shuffled(stream);
        for (visit, &node) in order.iter().enumerate() {
            if self.graph.fetches_at(visit) {
                let next = &order[visit..order.len().min(visit + FETCHED)];
                self.fetch(next, &parts, [&totals, &outward]);
                self.fetch(next, labels, [&community_totals, &links.weights]);
            }
            let whole = community_totals[labels[node]];
            let is_connected = |part: usize| outward[part] >= self.penalty * totals[part] * (whole - totals[part]);
            if !is_alone[node] || !is_connected(node) {
                continue;
            }
            links.gather(inside(node).map(|(other, weight)| (parts[other], weight)));
            let gain = |part: usize| links.weights[part] - self.penalty * self.degrees[node] * totals[part];
            let candidates = links.labels.iter().copied().filter(|&part| is_connected(part) && gain(part) >= 0.0);
            if let Some(part) = candidates.max_by(|&first, &second| gain(first).total_cmp(&gain(second))) {
                outward[part] += outward[node] - 2.0 * links.weights[part];
                totals[part] += self.degrees[node];
                (parts[node], is_alone[part]) = (part, false);
            }
        }
        parts
    }

    fn coarsened(&self, parts: &[usize], members: &[Vec<usize>]) -> Self {
        let graph = Graph::from_rows(members.len(), |part, row| {
            if self.graph.fetches_at(part) {
                self.graph.fetch(members[part..].iter().take(FETCHED).flatten().copied());
            }
            let edges = members[part].iter().flat_map(|&node| self.graph.row(node));
            let coarse = edges.map(|(other, weight)| (parts[other as usize] as u32, weight));
            row.extend(coarse.filter(|&(other, _)| other as usize != part));
        });
        let degrees = members.iter().map(|members| members.iter().map(|&node| self.degrees[node]).sum()).collect();
        Self { graph, degrees, penalty: self.penalty }
    }
}

/// The weight from one node to each label that it touches.
struct Links {
    weights: Vec<f64>,
    labels: Vec<usize>,
}

impl Links {
    fn new(len: usize) -> Self {
        Self { weights: vec![0.0; len], labels: Vec::new() }
    }

    fn gather(&mut self, edges: impl Iterator<Item = (usize, f64)>) {
        self.labels.drain(..).for_each(|label| self.weights[label] = 0.0);
        for (label, weight) in edges {
            if self.weights[label] == 0.0 {
                self.labels.push(label);
            }
            self.weights[label] += weight;
        }
    }
}

/// Groups labels, each below their number, from the largest group down and then by first member.
pub(crate) fn by_size(labels: &[usize]) -> Groups {
    let (mut sizes, mut order) = (vec![0_usize; labels.len()], Vec::new());
    for &label in labels {
        order.extend((sizes[label] == 0).then_some(label));
        sizes[label] += 1;
    }
    order.sort_by_key(|&label| Reverse(sizes[label]));
    let mut codes = vec![0; labels.len()];
    order.iter().enumerate().for_each(|(code, &label)| codes[label] = code);
    let names: Names = (0..order.len()).map(|code| code.to_string()).collect();
    Groups::from_codes(labels.iter().map(|&label| codes[label]).collect(), names).expect("each code has its own name")
}
