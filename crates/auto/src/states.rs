//! The reference as a few profiles for each type, so that variation within a type is not taken for another type.

use std::ops::Range;

use cellmosaic_core::{Counts, Run, SparseMatrix};
use cellmosaic_normalize::Transform;
use cellmosaic_numeric::{KMeans, pca};
use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::constants::Constants;
use crate::rows::Rows;

pub(crate) const MOST_STATES: usize = 100;
const CELLS_PER_STATE: usize = 5;
const COMPONENTS: usize = 10;
/// Keeps the rate of a gene that a cluster never shows above zero.
const LEAST_FOLD: f64 = 1e-9;

/// The profiles that spots are mixtures of. A type's states average to a profile that sums to about 1.
pub(crate) struct States {
    /// Genes × states.
    pub(crate) profiles: Rows,
    /// The type of each state, in rising order.
    pub(crate) owners: Vec<usize>,
    /// Each state's share of its type's cells.
    pub(crate) frequencies: Vec<f32>,
    pub(crate) n_types: usize,
}

impl States {
    /// One state for each type.
    pub(crate) fn of_types(profiles: &DMatrix<f64>) -> Self {
        let (n_genes, n_types) = profiles.shape();
        let fill = |gene, row: &mut [f32]| row.iter_mut().zip(&profiles.row(gene)).for_each(|(to, &x)| *to = x as f32);
        let profiles = Rows::build(n_genes, n_types, fill);
        Self { profiles, owners: (0..n_types).collect(), frequencies: vec![1.0; n_types], n_types }
    }

    /// Up to `most` clusters of each type's cells.
    pub(crate) fn of_cells(
        profiles: &DMatrix<f64>,
        cells: &[Counts],
        most: usize,
        constants: &Constants,
        run: &Run,
    ) -> Self {
        let states_of = |(owner, cells): (usize, &Counts)| {
            let labels = cluster(cells, most.min(cells.n_rows() / CELLS_PER_STATE), owner, constants, run);
            let states = cluster_profiles(profiles.column(owner).as_slice(), cells, &labels, constants.state_shrinkage);
            states.into_iter().map(move |(profile, frequency)| (owner, profile, frequency))
        };
        let states: Vec<_> = cells.par_iter().enumerate().flat_map_iter(states_of).collect();
        let fill =
            |gene: usize, row: &mut [f32]| row.iter_mut().zip(&states).for_each(|(to, state)| *to = state.1[gene]);
        Self {
            profiles: Rows::build(profiles.nrows(), states.len(), fill),
            owners: states.iter().map(|state| state.0).collect(),
            frequencies: states.iter().map(|state| state.2).collect(),
            n_types: profiles.ncols(),
        }
    }

    /// Shares that give every type the same, split as in the reference.
    pub(crate) fn even_shares(&self) -> Vec<f32> {
        self.frequencies.iter().map(|frequency| frequency / self.n_types as f32).collect()
    }

    /// The states of each type.
    pub(crate) fn ranges(&self) -> Vec<Range<usize>> {
        let start = |index: usize| self.owners.partition_point(|&owner| owner < index);
        (0..self.n_types).map(|index| start(index)..start(index + 1)).collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.owners.len()
    }
}

/// The most states a type may have, up to `wanted`, if there is room for `room` in all.
pub(crate) fn states_that_fit(cells: &[Counts], wanted: usize, room: usize) -> usize {
    let total =
        |most: usize| cells.iter().map(|cells| (cells.n_rows() / CELLS_PER_STATE).clamp(1, most)).sum::<usize>();
    (1..=wanted).rev().find(|&most| total(most) <= room).unwrap_or(1)
}

/// The roots of each row's shares, in which counting noise is about the same for every gene.
pub(crate) fn root_shares(counts: &Counts) -> SparseMatrix {
    let mut roots = Transform::Total(1.0).apply(counts);
    roots.map_inplace(|share| share.sqrt());
    roots
}

/// Up to `most` clusters: more for each principal component that stands clear of the last.
fn cluster(cells: &Counts, most: usize, owner: usize, constants: &Constants, run: &Run) -> Vec<usize> {
    let (mut stream, mut labels) = (run.stream("states", owner as u64), vec![0; cells.n_rows()]);
    if most > 1 {
        let (mut roots, totals) = (root_shares(cells), cells.gene_totals());
        let weights = abundance_weights(totals.as_slice(), constants);
        for mut row in roots.outer_iterator_mut() {
            row.iter_mut().for_each(|(gene, root)| *root *= weights[gene].sqrt() as f32);
        }
        let components = pca(&roots, COMPONENTS, &mut stream);
        let noise = constants.state_gap * components.variances.as_slice().last().unwrap_or(&0.0);
        let directions = components.variances.iter().filter(|&&variance| variance > noise).count();
        let clusters = most.min(1 + (constants.states_per_direction * directions as f64) as usize);
        if clusters > 1 {
            labels = KMeans { clusters, restarts: 1, max_steps: 10 }.fit(&components.scores, &mut stream).labels;
        }
    }
    labels
}

/// The weight that a gene's abundance alone gives it: the reference's error in it is relative, and so does not shrink.
pub(crate) fn abundance_weights(totals: &[f64], constants: &Constants) -> Vec<f64> {
    let mean = (totals.iter().sum::<f64>() / totals.len() as f64).max(f64::MIN_POSITIVE);
    totals.iter().map(|total| (1.0 + constants.abundance_weight * total / mean).recip()).collect()
}

/// Each cluster's profile and share of the cells. A cluster scales the signature, which need not be the plain mean.
fn cluster_profiles(signature: &[f64], cells: &Counts, labels: &[usize], shrinkage: f64) -> Vec<(Vec<f32>, f32)> {
    let clusters = labels.iter().max().map_or(1, |last| last + 1);
    let (mut sums, mut sizes) = (DMatrix::<f64>::zeros(signature.len(), clusters), vec![0.0; clusters]);
    for (cell, &label) in labels.iter().enumerate() {
        sizes[label] += 1.0;
        cells.row(cell).for_each(|(gene, count)| sums[(gene, label)] += f64::from(count));
    }
    let totals = sums.column_sum();
    let profile = |cluster: usize| {
        let (size, all) = (sizes[cluster], labels.len() as f64);
        let rate = |(gene, &rate): (usize, &f64)| {
            let fold = if totals[gene] > 0.0 { all * sums[(gene, cluster)] / totals[gene] } else { size };
            (rate * (fold + shrinkage + LEAST_FOLD) / (size + shrinkage)) as f32
        };
        (signature.iter().enumerate().map(rate).collect(), (size / all) as f32)
    };
    (0..clusters).map(profile).collect()
}
