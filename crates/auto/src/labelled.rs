//! Learning the method's own errors from spots of known composition.

use cellmosaic_checks::spread_indices;
use cellmosaic_core::{Error, LabelledSpots, Matched, Note, NoteKind, Result, Run};
use cellmosaic_numeric::{Pca, View, ViewMut, axpy, gram, multiply, pca, product, project_on_simplex};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use crate::rows::Rows;
use crate::states::root_shares;

/// The most labelled spots that are used, and the most that anchor the kernel.
pub(crate) const MOST_SPOTS: usize = 4000;
const MOST_LANDMARKS: usize = 400;
const LEAST_SPOTS: usize = 10;
const COMPONENTS: usize = 60;
/// The squared width of each kernel, over the total variance of its inputs.
const SQUARED_WIDTH: f64 = 4.0;
/// The weight of the kernel on the estimated shares, beside that on the genes.
const SHARES_WEIGHT: f64 = 0.3;
/// A little of the first estimate is kept, so that shares which the correction sets to zero keep their order.
const CORRECTED: f32 = 0.98;
const JITTER: f64 = 1e-5;
const SPOTS_IN_A_TILE: usize = 256;
const SPOTS_IN_A_ROUND: usize = 64 * SPOTS_IN_A_TILE;

/// The labelled spots with their fit.
pub(crate) struct Examples<'a> {
    pub(crate) labelled: &'a LabelledSpots,
    pub(crate) matched: &'a Matched,
    pub(crate) shares: &'a Rows,
}

/// Corrects `shares` by kernel ridge regression of the examples' errors on their genes and shares.
///
/// Returns the share of the examples' squared error that is left when each is left out in turn.
pub(crate) fn correct(
    matched: &Matched,
    shares: &mut Rows,
    examples: &Examples<'_>,
    notes: &mut Vec<Note>,
    run: &Run,
) -> Result<f64> {
    let (spots, estimates, errors) = known_errors(matched, examples, notes)?;
    if spots.len() < LEAST_SPOTS {
        notes.push(Note::warning(
            NoteKind::NotUsed,
            format!("only {} usable labelled spots, so they were not used; give {LEAST_SPOTS} or more", spots.len()),
        ));
        return Ok(1.0);
    }
    // Both sets of spots are described by the genes that they have in common.
    let theirs = examples.matched.signatures().genes().lookup();
    let shared = matched.signatures().genes().iter().enumerate();
    let (ours, theirs): (Vec<usize>, Vec<usize>) =
        shared.filter_map(|(gene, name)| Some((gene, *theirs.get(name.as_str())?))).unzip();
    if ours.is_empty() {
        let (spots, reference) =
            (matched.signatures().genes().examples(), examples.matched.signatures().genes().examples());
        return Err(Error::NoSharedGenes { spots, reference });
    }
    let counts = examples.matched.counts().select(&spots, &theirs);
    let genes = pca(&root_shares(&counts), COMPONENTS, &mut run.stream("labelled components", 0));
    let inputs = [genes.scores.clone(), estimates.map(f64::sqrt)];
    let kernel = Kernel::new(&inputs);
    let Some(ridge) = Ridge::fit(&kernel, &inputs, &errors) else { return Ok(1.0) };

    let mut axes = vec![None; matched.n_genes()];
    ours.iter().enumerate().for_each(|(shared, &gene)| axes[gene] = Some(genes.axes.row(shared).transpose()));
    let (n_spots, n_types) = (shares.len(), shares.width());
    for start in (0..n_spots).step_by(SPOTS_IN_A_ROUND) {
        run.report("labelled spots", start, n_spots)?;
        let end = n_spots.min(start + SPOTS_IN_A_ROUND);
        let correct_tile = |first: usize| {
            let len = SPOTS_IN_A_TILE.min(end - first);
            let own = DMatrix::from_fn(len, n_types, |row, column| f64::from(shares.row(first + row)[column]));
            let inputs = [scores(matched, first, len, &genes, &axes), own.map(f64::sqrt)];
            let mut corrected = (ridge.predict(&kernel.at(&inputs)) + own).transpose();
            corrected.as_mut_slice().chunks_mut(n_types).for_each(project_on_simplex);
            corrected
        };
        let tiles: Vec<DMatrix<f64>> =
            (start..end).into_par_iter().step_by(SPOTS_IN_A_TILE).map(correct_tile).collect();
        for (spot, corrected) in (start..end).zip(tiles.iter().flat_map(|tile| tile.as_slice().chunks(n_types))) {
            let kept = |(share, &corrected): (&mut f32, &f64)| *share += CORRECTED * (corrected as f32 - *share);
            shares.row_mut(spot).iter_mut().zip(corrected).for_each(kept);
        }
    }
    let gain = 100.0 * (1.0 - ridge.error_left.sqrt());
    notes.push(Note::info(
        NoteKind::Summary,
        format!("learned from {} labelled spots, which cut their cross-validated error by {gain:.0}%", spots.len()),
    ));
    Ok(ridge.error_left)
}

/// The usable examples, with their estimates and errors on the types of `matched`.
fn known_errors(
    matched: &Matched,
    examples: &Examples<'_>,
    notes: &mut Vec<Note>,
) -> Result<(Vec<usize>, DMatrix<f64>, DMatrix<f64>)> {
    let (truth, types) = (examples.labelled.truth(), matched.signatures().types());
    let columns: Vec<Option<usize>> = types.iter().map(|name| truth.columns().position(name)).collect();
    if columns.iter().all(Option::is_none) {
        types.locate(truth.columns(), "cell types of the reference")?;
    }
    let is_stray = |&column: &usize| !columns.contains(&Some(column)) && truth.values().column(column).max() > 0.0;
    let strays = truth.columns().select(&Vec::from_iter((0..truth.columns().len()).filter(is_stray)));
    notes.extend(
        Note::warning(NoteKind::TypesLeftOut, "types of the labelled spots that the reference lacks, left out")
            .about(&strays),
    );
    let known = |spot: usize, index: usize| {
        columns[index].map_or(0.0, |column| truth.values()[(examples.matched.spot_indices()[spot], column)])
    };
    let total = |spot: usize| (0..types.len()).map(|index| known(spot, index)).sum::<f64>();
    let spots: Vec<usize> = (0..examples.shares.len()).filter(|&spot| total(spot) > 0.0).collect();
    let totals: Vec<f64> = spots.iter().map(|&spot| total(spot)).collect();
    let fitted: Vec<_> = types.iter().map(|name| examples.matched.signatures().types().position(name)).collect();
    let estimates = DMatrix::from_fn(spots.len(), types.len(), |row, index| {
        fitted[index].map_or(0.0, |column| f64::from(examples.shares.row(spots[row])[column]))
    });
    let errors = estimates.map_with_location(|row, index, estimate| known(spots[row], index) / totals[row] - estimate);
    Ok((spots, estimates, errors))
}

/// The principal components of `len` spots from `first` on.
fn scores(matched: &Matched, first: usize, len: usize, genes: &Pca, axes: &[Option<DVector<f64>>]) -> DMatrix<f64> {
    let centre = genes.axes.tr_mul(&genes.means);
    let mut scores = DMatrix::zeros(len, centre.len());
    for row in 0..len {
        let (mut sum, mut total) = (DVector::zeros(centre.len()), f64::MIN_POSITIVE);
        for (axis, count) in matched.row(first + row).filter_map(|(gene, count)| Some((axes[gene].as_ref()?, count))) {
            axpy(sum.as_mut_slice(), f64::from(count.sqrt()), axis.as_slice());
            total += f64::from(count);
        }
        scores.set_row(row, &(sum / total.sqrt() - &centre).transpose());
    }
    scores
}

/// The sum of two Gaussian kernels, between any spot and a few of the examples.
struct Kernel {
    landmarks: [DMatrix<f64>; 2],
    squared_widths: [f64; 2],
}

impl Kernel {
    fn new(inputs: &[DMatrix<f64>; 2]) -> Self {
        let chosen = spread_indices(inputs[0].nrows(), MOST_LANDMARKS);
        Self {
            landmarks: inputs.each_ref().map(|inputs| inputs.select_rows(&chosen)),
            squared_widths: inputs.each_ref().map(|inputs| (SQUARED_WIDTH * inputs.row_variance().sum()).max(1e-12)),
        }
    }

    /// Spots × landmarks.
    fn at(&self, inputs: &[DMatrix<f64>; 2]) -> DMatrix<f64> {
        let mut values = DMatrix::zeros(inputs[0].nrows(), self.landmarks[0].nrows());
        let mut cross = values.clone();
        for (part, weight) in [1.0, SHARES_WEIGHT].into_iter().enumerate() {
            let (inputs, landmarks) = (&inputs[part], &self.landmarks[part]);
            multiply(ViewMut::from(&mut cross), inputs, View::from(landmarks).t());
            let [own, theirs] = [inputs, landmarks].map(|points| points.map(|x| x * x).column_sum());
            for (column, (mut values, cross)) in values.column_iter_mut().zip(cross.column_iter()).enumerate() {
                values.zip_zip_apply(&cross, &own, |value, cross, own| {
                    *value += weight * ((2.0 * cross - own - theirs[column]) / self.squared_widths[part]).exp();
                });
            }
        }
        values
    }
}

/// Ridge regression on the kernel's Nyström features, with the penalty of least leave-one-out error.
struct Ridge {
    /// Landmarks × types.
    coefficients: DMatrix<f64>,
    error_left: f64,
}

impl Ridge {
    /// `None` if no penalty does better than no correction.
    fn fit(kernel: &Kernel, inputs: &[DMatrix<f64>; 2], errors: &DMatrix<f64>) -> Option<Self> {
        let n_landmarks = kernel.landmarks[0].nrows();
        let identity = DMatrix::identity(n_landmarks, n_landmarks);
        let root = (kernel.at(&kernel.landmarks) + &identity * JITTER).cholesky()?;
        let whitening = root.l().solve_lower_triangular(&identity)?.transpose();
        let features = product(&kernel.at(inputs), &whitening);
        let eigen = gram(&features).try_symmetric_eigen(1e-12, 100 * n_landmarks)?;
        let rotated = product(&features, &eigen.eigenvectors);
        let (squares, cross) = (rotated.map(|x| x * x), product(View::from(&rotated).t(), errors));
        let solve = |penalty: f64| {
            let inverses = eigen.eigenvalues.map(|value| (value.max(0.0) + penalty).recip());
            let weights = cross.map_with_location(|row, _, cross| cross * inverses[row]);
            let (residuals, leverages) = (errors - product(&rotated, &weights), &squares * inverses);
            let left_out = residuals.map_with_location(|row, _, residual| residual / (1.0 - leverages[row]));
            (left_out.norm_squared() / errors.norm_squared(), weights)
        };
        let penalties = (-5..=6).map(|half_decades| 10_f64.powf(f64::from(half_decades) / 2.0));
        let (error_left, weights) =
            penalties.map(solve).filter(|fit| fit.0 < 1.0).min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(Self { coefficients: product(&whitening, &product(&eigen.eigenvectors, &weights)), error_left })
    }

    fn predict(&self, kernel: &DMatrix<f64>) -> DMatrix<f64> {
        product(kernel, &self.coefficients)
    }
}
