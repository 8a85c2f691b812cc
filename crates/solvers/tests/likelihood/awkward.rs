//! Degenerate inputs give sound answers, and neither order nor threads change them.

use cellmosaic_core::{
    Counts, DynMethod, Error, Fit, Groups, Names, Output, OutputData, Reference, Run, Sources, Spots,
};
use cellmosaic_solvers::rctd::Mode;
use cellmosaic_solvers::spatialdecon::Errors;
use cellmosaic_solvers::{LogNormal, Rctd, RnaSieve, SpatialDecon};
use nalgebra::DMatrix;
use rand::RngExt;

use crate::{cells, normal, signatures, spots, stream};

/// Fits with every solver, and checks that each row is proportions or empty, and that no extra is NaN or infinite.
fn sound_fits(spots: &Spots, reference: &Reference) -> Vec<Fit<Vec<Output>>> {
    let with_mode = |mode| Rctd { mode, sigma: Some(0.5), ..Rctd::default() };
    let solvers: [&dyn DynMethod; 8] = [
        &LogNormal::default(),
        &SpatialDecon::default(),
        &SpatialDecon { errors: Errors::Original, reverse: true, residuals: true, ..SpatialDecon::default() },
        &Rctd::default(),
        &RnaSieve::default(),
        &RnaSieve { shared_rounds: 1, ..RnaSieve::default() },
        &with_mode(Mode::Doublet),
        &with_mode(Mode::Multi),
    ];
    let fit = |solver: &dyn DynMethod| match solver.fit_dyn(spots, &Sources::from(reference), &Run::default()) {
        Ok(fit) => {
            for (row, status) in fit.proportions().values().row_iter().zip(&fit.composition.status) {
                assert!(row.min() >= 0.0 && (row.sum() - f64::from(status.is_fitted())).abs() < 1e-9);
            }
            for Output { name, data, .. } in &fit.extras {
                let is_finite =
                    !matches!(data, OutputData::Table(table) if table.values().iter().any(|value| !value.is_finite()));
                assert!(is_finite, "{name} of {}", solver.name());
            }
            Some(fit)
        }
        Err(Error::NoCounts { .. } | Error::NoSharedGenes { .. }) => None,
        Err(error) => panic!("{}: {error}", solver.name()),
    };
    solvers.into_iter().filter_map(fit).collect()
}

fn reference(cells: &DMatrix<f64>, n_types: usize) -> Reference {
    let (names, genes) = (Names::numbered("cell", cells.nrows()), Names::numbered("gene", cells.ncols()));
    let labels = Groups::from_labels((0..cells.nrows()).map(|cell| (cell % n_types).to_string()));
    Reference::new(Counts::from_dense(cells, names, genes).unwrap(), labels).unwrap()
}

#[test]
fn tiny_sparse_inputs_of_every_shape_are_fitted() {
    let mut fitted = 0;
    for seed in 0..36 {
        let mut stream = stream(seed);
        let [n_spots, n_genes, n_types, per_type] = [12, 14, 5, 3].map(|most| stream.random_range(1..=most));
        let (density, largest) = (stream.random_range(0.2..1.0), [1.0, 20.0, 1e12][seed as usize % 3]);
        let mut count = |_, _| f64::from(stream.random_bool(density)) * f64::ceil(largest * stream.random::<f64>());
        let reference = reference(&DMatrix::from_fn(n_types * per_type, n_genes, &mut count), n_types);
        fitted +=
            sound_fits(&spots(&DMatrix::from_fn(n_spots, n_genes, count), reference.counts().genes()), &reference)
                .len();
    }
    assert!(fitted > 32 * 8, "{fitted}");
}

/// With a twin, the last type is a copy of the first, cell for cell.
fn tissue(n_genes: usize, n_types: usize, has_twin: bool) -> (Spots, Reference) {
    let mut stream = stream(1);
    let means = signatures(n_genes, n_types, 1.0, &mut stream);
    let mut noisy = |mean: f64| (mean * (0.3 * normal(&mut stream)).exp()).round();
    let mut counts =
        DMatrix::from_fn(20 * n_types, n_genes, |cell, gene| noisy(5.0 * means.values()[(gene, cell % n_types)]));
    for first in (0..20 * n_types).step_by(n_types).filter(|_| has_twin) {
        let copy = counts.row(first).into_owned();
        counts.set_row(first + n_types - 1, &copy);
    }
    let mixed = (cells(24, n_types, 40.0, &mut crate::stream(2)) * means.values().transpose()).map(noisy);
    (spots(&mixed, means.genes()), reference(&counts, n_types))
}

#[test]
fn order_changes_nothing_even_with_identical_types_or_more_types_than_genes() {
    for (n_genes, n_types, has_twin) in [(80, 4, false), (80, 4, true), (5, 8, false), (30, 1, false)] {
        let (slide, reference) = tissue(n_genes, n_types, has_twin);
        let reversed = |len: usize| Vec::from_iter((0..len).rev());
        let (cells, types) = (reversed(20 * n_types), reversed(n_types));
        let other =
            Reference::new(reference.counts().select(&cells, &reversed(n_genes)), reference.labels().select(&cells));
        let after =
            sound_fits(&slide.select(&reversed(24), &reversed(n_genes)), &other.unwrap().select_types(&types).unwrap());
        assert_eq!(after.len(), 8);
        for (solver, (before, after)) in sound_fits(&slide, &reference).iter().zip(after).enumerate() {
            let (before, after) = (before.proportions().values(), after.proportions().select_rows(&reversed(24)));
            let change = (before - after.select_columns(&types).values()).amax();
            assert!(change < 1e-9, "solver {solver}, {n_genes} genes, twin {has_twin}: {change}");
            // Doublet and multi modes must choose one twin, and a shared round gives each its own means. The others
            // split them, to rounding over the ridge.
            if has_twin && solver < 5 {
                let gap = (before.column(0) - before.column(n_types - 1)).amax();
                assert!(gap < 1e-6, "solver {solver}: {gap}");
            }
        }
    }
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let (slide, reference) = tissue(80, 4, false);
    let on = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| sound_fits(&slide, &reference))
    };
    assert!(on(1) == on(3));
}
