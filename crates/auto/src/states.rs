//! The reference as a few profiles for each type, and how well each gene tells its types apart.

use cellmosaic_core::{Counts, Matched, Reference, Result, Run, Signatures, SparseMatrix};
use cellmosaic_normalize::Transform;
use cellmosaic_numeric::{KMeans, pca};
use nalgebra::DMatrix;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use crate::Constants;
use crate::rows::Rows;

/// The most cells of a type that are looked at, however large the atlas.
const MOST_CELLS: usize = 800;
const CELLS_PER_STATE: usize = 5;
const COMPONENTS: usize = 10;
const LEAST_FLOOR: f64 = 1e-9;
const LEAST_RELIABILITY: f64 = 1e-4;

/// A random sample of each matched type's reference cells, on the matched genes.
pub(crate) fn sample_cells(matched: &Matched, reference: &Reference, run: &Run) -> Result<Vec<Counts>> {
    let genes = reference.counts().genes().locate(matched.signatures().genes(), "genes of the reference")?;
    let types = reference.labels().names().locate(matched.signatures().types(), "types of the reference")?;
    let members = reference.labels().members();
    let sample = |(index, &label): (usize, &usize)| {
        let mut cells = members[label].clone();
        cells.shuffle(&mut run.stream("reference cells", index as u64));
        reference.counts().select(&cells[..cells.len().min(MOST_CELLS)], &genes)
    };
    Ok(types.par_iter().enumerate().map(sample).collect())
}

/// Genes × types shares of RNA, each with a little of the mean profile.
pub(crate) fn floored_profiles(signatures: &Signatures, floor: f64) -> DMatrix<f64> {
    let (mut profiles, floor) = (signatures.values().clone(), floor.max(LEAST_FLOOR));
    profiles.column_iter_mut().zip(&signatures.totals()).for_each(|(mut column, &total)| column /= total);
    let mean = profiles.column_mean();
    profiles.column_iter_mut().for_each(|mut column| column.axpy(floor / (1.0 + floor), &mean, 1.0 / (1.0 + floor)));
    profiles
}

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
    pub(crate) fn of_cells(profiles: &DMatrix<f64>, cells: &[Counts], most: usize, shrinkage: f64, run: &Run) -> Self {
        let states_of = |(owner, cells): (usize, &Counts)| {
            let labels = cluster(cells, most.min(cells.n_rows() / CELLS_PER_STATE), owner, run);
            let states = cluster_profiles(profiles.column(owner).as_slice(), cells, &labels, shrinkage);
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

fn cluster(cells: &Counts, clusters: usize, owner: usize, run: &Run) -> Vec<usize> {
    let mut stream = run.stream("states", owner as u64);
    let scores = (clusters > 1).then(|| pca(&root_shares(cells), COMPONENTS, &mut stream).scores);
    match scores.filter(|scores| scores.ncols() > 0) {
        Some(scores) => KMeans { clusters, restarts: 1, max_steps: 10 }.fit(&scores, &mut stream).labels,
        None => vec![0; cells.n_rows()],
    }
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
            (rate * (fold + shrinkage + LEAST_FLOOR) / (size + shrinkage)) as f32
        };
        (signature.iter().enumerate().map(rate).collect(), (size / all) as f32)
    };
    (0..clusters).map(profile).collect()
}

/// A weight from 0 to 1 for each gene, low where the types' means differ by no more than their sampling error.
pub(crate) fn reliability(cells: &[Counts], constants: &Constants) -> Vec<f64> {
    let (n_genes, n_types) = (cells[0].n_genes(), cells.len());
    let n_cells: usize = cells.iter().map(Counts::n_rows).sum();
    // Too few cells leave nothing to measure the error with.
    if n_types < 2 || n_cells < 2 * n_types {
        return vec![1.0; n_genes];
    }
    let (mut sums, mut by_cell, mut by_type) = (vec![0.0; n_genes], vec![0.0; n_genes], vec![0.0; n_genes]);
    for cells in cells {
        let (depths, totals) = (cells.row_totals(), cells.gene_totals());
        for (cell, depth) in depths.iter().enumerate().filter(|&(_, &depth)| depth > 0.0) {
            cells.row(cell).for_each(|(gene, count)| by_cell[gene] += f64::from(count).powi(2) / depth);
        }
        let depth = depths.sum().max(f64::MIN_POSITIVE);
        for (gene, total) in totals.iter().enumerate() {
            sums[gene] += total;
            by_type[gene] += total * total / depth;
        }
    }
    let depth: f64 = sums.iter().sum();
    let weight = |gene: usize| {
        let share = sums[gene] / depth;
        let between = (by_type[gene] - share * sums[gene]) / (n_types - 1) as f64;
        let within = ((by_cell[gene] - by_type[gene]) / (n_cells - n_types) as f64).max(share);
        let squared = (between / within).powi(2);
        // `max` also replaces the NaN of a gene that the sample never saw.
        (squared / (squared + constants.half_weight_f.powi(2))).max(LEAST_RELIABILITY)
    };
    (0..n_genes).map(weight).collect()
}
