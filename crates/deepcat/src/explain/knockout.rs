//! What a model predicts without a site.

use std::ops::Range;

use cellmosaic_core::Run;
use cellmosaic_core::nalgebra::DMatrix;
use rand::seq::SliceRandom;

use crate::{Model, Result};

/// The mutants that are held in memory at once.
const AT_ONCE: usize = 512;
/// A shuffle is the least like its site of this many, so that it seldom leaves the site nearly as it was.
const TRIES: usize = 3;

/// A sequence's index, and some of its bases, from 0.
pub(super) type Stretch = (usize, Range<usize>);

/// The logits before and after the bases of each stretch (a row) are shuffled.
pub(super) fn knock_out(
    model: &Model,
    sequences: &[&[u8]],
    stretches: &[Stretch],
    run: &Run,
) -> Result<[DMatrix<f64>; 2]> {
    let mut used: Vec<usize> = stretches.iter().map(|stretch| stretch.0).collect();
    used.sort_unstable();
    used.dedup();
    let whole = model.logits(&used.iter().map(|&index| sequences[index]).collect::<Vec<_>>(), run)?;
    let rows: Vec<usize> = stretches.iter().map(|stretch| used.partition_point(|&index| index < stretch.0)).collect();
    let mut after = DMatrix::zeros(stretches.len(), whole.ncols());
    for (first, batch) in (0..).step_by(AT_ONCE).zip(stretches.chunks(AT_ONCE)) {
        run.report("knocking out sites", first, stretches.len())?;
        let mut stream = run.stream("deepcat knockout", first as u64);
        let mutant = |(index, bases): &Stretch| {
            let mut mutant = sequences[*index].to_vec();
            let site = &sequences[*index][bases.clone()];
            let shuffles = (0..TRIES).map(|_| {
                let mut shuffled = site.to_vec();
                shuffled.shuffle(&mut stream);
                shuffled
            });
            let likeness = |shuffled: &Vec<u8>| shuffled.iter().zip(site).filter(|(one, other)| one == other).count();
            mutant.splice(bases.clone(), shuffles.min_by_key(likeness).unwrap_or_default());
            mutant
        };
        let mutants: Vec<Vec<u8>> = batch.iter().map(mutant).collect();
        let logits = model.logits(&mutants.iter().map(Vec::as_slice).collect::<Vec<_>>(), &Run::default())?;
        after.rows_mut(first, batch.len()).copy_from(&logits);
    }
    Ok([whole.select_rows(&rows), after])
}
