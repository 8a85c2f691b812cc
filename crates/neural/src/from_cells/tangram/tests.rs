//! The plain twin against finite differences, and the fused steps against the twin.

use cellmosaic_core::nalgebra::DVector;
use cellmosaic_core::{Matched, Run};
use cellmosaic_train::testing::check_gradients;
use cellmosaic_train::{Values, cpu};

use super::tensors::{self, Logits, Problem};
use super::{Cells, Clusters, Mapping, Objective, Predictor, Tangram};
use crate::from_cells::testing::slide;

fn every_term() -> Tangram {
    Tangram { spot_weight: 0.7, entropy_weight: 0.001, steps: 20, ..Tangram::default() }
}

fn relative_gap(found: impl Iterator<Item = f32>, expected: &[f32]) -> f32 {
    let gap: f32 = found.zip(expected).map(|(found, expected)| (found - expected).powi(2)).sum();
    (gap / expected.iter().map(|value| value * value).sum::<f32>()).sqrt()
}

#[test]
fn gradients_match_finite_differences() {
    let ((spots, reference), settings) = (slide(6, 12, 2), every_term());
    for target in [None, Some(1.0)] {
        let objective = Objective::new(&settings, &spots, target).unwrap();
        let logits = Logits::new(6, &objective, &cpu(), &Run::default());
        let problem = Problem::new(reference.counts().to_dense().transpose().cast(), &[1.0; 6], &objective, &cpu());
        let gap = check_gradients(&logits, |logits| logits.loss(&problem));
        assert!(gap < 0.02, "{target:?}: {gap}");
    }
}

#[test]
fn the_plain_loss_bears_huge_counts_and_a_gene_that_no_cell_has() {
    let ((spots, reference), settings) = (slide(6, 12, 2), every_term());
    let objective = Objective::new(&settings, &spots, None).unwrap();
    let mut counts = reference.counts().to_dense().transpose().cast::<f32>();
    counts.row_mut(0).fill(0.0);
    let [usual, huge] = [1.0, 1e20].map(|scale| {
        let logits = Logits::new(6, &objective, &cpu(), &Run::default());
        let gradients = logits.loss(&Problem::new(&counts * scale, &[1.0; 6], &objective, &cpu())).backward();
        Values::of(logits.mapping.val().grad(&gradients).unwrap()).to_vec()
    });
    assert!(relative_gap(huge.into_iter(), &usual) < 1e-4);
}

#[test]
fn the_fused_steps_follow_the_plain_ones_in_every_mode() {
    // More than one strip of spots, and more than one block of genes and of cells.
    let ((spots, reference), settings, run) = (slide(70, 130, 35), every_term(), Run::default());
    let matched = Matched::new(&spots, reference.signatures()).unwrap();
    let (cells, means) = (matched.reference(&reference).unwrap(), matched.signatures().values());
    let (dense, sizes) = (cells.counts().to_dense().transpose(), [3.0, 1.0, 2.0]);
    let of_cells = || Box::new(Cells::new(cells.counts().matrix(), 70));
    let of_types = || Box::new(Clusters::new(means.clone(), DVector::from(sizes.to_vec()).cast()));
    type Make<'a> = &'a dyn Fn() -> Box<dyn Predictor>;
    let modes: [(Make, _, &[f32], _); 3] = [
        (&|| of_types(), means, &sizes, None),
        (&|| of_cells(), &dense, &[1.0; 105], None),
        (&|| of_cells(), &dense, &[1.0; 105], Some(30.0)),
    ];
    for (predictor, counts, masses, target) in modes {
        let objective = Objective::new(&settings, matched.spots(), target).unwrap();
        let logits = Logits::new(masses.len(), &objective, &cpu(), &run);
        let loss = logits.loss(&Problem::new(counts.clone().cast(), masses, &objective, &cpu()));
        let (expected, gradients) = (f64::from(Values::of(loss.clone())[0]), loss.backward());
        let mut mapping = Mapping::new(masses.len(), &objective, &run);
        assert!((mapping.advance(&mut *predictor(), &objective, 0) / expected - 1.0).abs() < 1e-4);
        for (fused, plain) in
            [(&mapping.logits, &logits.mapping)].into_iter().chain(mapping.filter.iter().zip(&logits.filter))
        {
            // After one step, Adam's first moment is a tenth of the way down the gradient.
            let found = fused.means.iter().map(|mean| -10.0 * mean);
            assert!(relative_gap(found, &Values::of(plain.val().grad(&gradients).unwrap())) < 1e-4);
        }

        let (fused, _) = settings.train(&mut *predictor(), masses.len(), &objective, &run).unwrap();
        let (plain, _) = tensors::train(counts.clone().cast(), masses, &objective, &cpu(), &run).unwrap();
        assert!(relative_gap(fused.shares.into_iter(), &plain.shares) < 1e-2);
        assert!(fused.gene_scores.iter().zip(plain.gene_scores).all(|(fused, plain)| (fused - plain).abs() < 1e-3));
    }
}
