//! Merging the candidates that say the same.

use cellmosaic_core::nalgebra::DVector;
use cellmosaic_numeric::stats::highest;

use super::candidates::{Candidate, LEAST_BITS};
use super::pattern::{Background, Pattern};

/// Two are merged if the cosines of their aligned patterns and of their effects reach either pair of these. Words
/// of seven bases that overlap in five have 0.71.
const ALIKE: [[f64; 2]; 2] = [[0.7, 0.8], [0.92, 0.5]];
/// The merged motifs of each task that go on to be measured.
const EACH_TASK: usize = 8;
/// The most that go on in all, unless there are more than half as many tasks.
const MOST_MOTIFS: usize = 64;

/// A weighted sum of aligned candidates.
#[derive(Clone)]
struct Cluster {
    /// The sum of their shares less the background's.
    departures: Pattern,
    effects: DVector<f64>,
    weight: f64,
}

impl Cluster {
    fn new(Candidate { pattern, effects }: Candidate, background: &Background) -> Self {
        let weight = effects.map(|effect| effect.max(0.0)).norm_squared();
        let departure = |shares: &[f64; 4]| [0, 1, 2, 3].map(|base| weight * (shares[base] - background.0[base]));
        Self { departures: Pattern(pattern.0.iter().map(departure).collect()), effects: effects * weight, weight }
    }

    /// The best cosine with `other` on this strand, and the position here that then lies under its first.
    fn align(&self, other: &Pattern) -> (f64, isize) {
        let [own, other] = [&self.departures, other].map(|pattern| pattern.0.as_flattened());
        let inner = |one: &[f64], other: &[f64]| one.iter().zip(other).map(|(one, other)| one * other).sum::<f64>();
        let at = |offset: isize| inner(&own[4 * offset.max(0) as usize..], &other[4 * (-offset).max(0) as usize..]);
        let offsets = 1 - other.len() as isize / 4..own.len() as isize / 4;
        let best = offsets.map(|offset| (at(offset), offset)).max_by(|one, other| one.0.total_cmp(&other.0));
        let (product, offset) = best.unwrap_or_default();
        (product / (inner(own, own) * inner(other, other)).sqrt(), offset)
    }

    /// How alike the patterns must be for `other` to join, given how their effects agree.
    fn least_likeness(&self, other: &Self) -> Option<f64> {
        let agreement = self.effects.dot(&other.effects) / (self.effects.norm() * other.effects.norm());
        ALIKE.iter().find(|[_, least]| agreement >= *least).map(|[likeness, _]| *likeness)
    }

    fn absorb(&mut self, other: &Self, facing: &Pattern, offset: isize) {
        let own = &mut self.departures.0;
        own.splice(..0, vec![[0.0; 4]; (-offset).max(0) as usize]);
        let first = offset.max(0) as usize;
        own.resize(own.len().max(first + facing.0.len()), [0.0; 4]);
        cellmosaic_numeric::rows::add(own[first..].as_flattened_mut(), facing.0.as_flattened());
        self.effects += &other.effects;
        self.weight += other.weight;
    }

    fn pattern(&self, background: &Background) -> Option<Pattern> {
        let shares =
            |sums: &[f64; 4]| [0, 1, 2, 3].map(|base| (background.0[base] + sums[base] / self.weight).max(0.0));
        let (core, _) = Pattern(self.departures.0.iter().map(shares).collect()).core(LEAST_BITS, background)?;
        (!core.is_run() && core.0.len() <= cellmosaic_dna::motif::WIDEST_MOTIF).then_some(core)
    }
}

/// The strongest first, each joins the cluster that it is most like, or starts one.
fn gather(mut pending: Vec<Cluster>) -> Vec<Cluster> {
    pending.sort_by(|one, other| other.weight.total_cmp(&one.weight));
    let mut clusters: Vec<Cluster> = Vec::new();
    for next in pending {
        let strands = [next.departures.clone(), next.departures.reverse_complement()];
        let mut alignments = Vec::new();
        for (index, cluster) in clusters.iter().enumerate() {
            let Some(least) = cluster.least_likeness(&next) else { continue };
            let both = strands.iter().map(|facing| (cluster.align(facing), index, facing));
            alignments.extend(both.filter(|((likeness, _), ..)| *likeness >= least));
        }
        match alignments.into_iter().max_by(|one, other| one.0.0.total_cmp(&other.0.0)) {
            Some(((_, offset), index, facing)) => clusters[index].absorb(&next, facing, offset),
            None => clusters.push(next),
        }
    }
    clusters
}

/// The merged motifs that raise some task most. The tasks take turns to choose.
pub(super) fn merge(candidates: Vec<Candidate>, background: &Background) -> Vec<Pattern> {
    let tasks = candidates.first().map_or(0, |candidate| candidate.effects.len());
    let single = candidates.into_iter().map(|candidate| Cluster::new(candidate, background));
    // Clusters grow alike as they gather their members, so they are gathered once more.
    let clusters = gather(gather(single.filter(|cluster| cluster.weight > 1e-12).collect()));
    let merged: Vec<_> = clusters
        .iter()
        .filter_map(|cluster| Some((cluster.pattern(background)?, &cluster.effects / cluster.weight)))
        .collect();
    let of_task =
        |task: usize| highest(merged.iter().map(|own| own.1[task]).enumerate().filter(|own| own.1 > 0.0), EACH_TASK);
    let by_task: Vec<Vec<usize>> = (0..tasks).map(of_task).collect();
    let mut chosen = Vec::new();
    for &index in (0..EACH_TASK).flat_map(|rank| by_task.iter().filter_map(move |own| own.get(rank))) {
        if !chosen.contains(&index) && chosen.len() < MOST_MOTIFS.max(2 * tasks) {
            chosen.push(index);
        }
    }
    chosen.into_iter().map(|index| merged[index].0.clone()).collect()
}
