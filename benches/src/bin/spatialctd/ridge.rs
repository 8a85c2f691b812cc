//! The simplest thing to learn from labelled spots: a ridge regression.

use cellmosaic::nalgebra::DMatrix;
use cellmosaic::numeric::{View, gram, product, project_on_simplex};
use cellmosaic::{Counts, LabelledSpots, Names, Spots, Table};
use cellmosaic_benches::Result;

/// Regresses shares on the roots of each gene's share, and projects on the simplex.
///
/// The penalty is the one with the least leave-one-out error on the labelled spots.
pub(crate) fn predict(labelled: &LabelledSpots, spots: &Spots) -> Result<Table> {
    let theirs = labelled.spots().counts().genes().lookup();
    let genes: Names = spots.counts().genes().iter().filter(|name| theirs.contains_key(name.as_str())).collect();
    let (known, query) = (roots(labelled.spots().counts(), &genes)?, roots(spots.counts(), &genes)?);
    let shares = labelled.truth().row_shares().into_values();
    let (centre, mean) = (known.row_mean(), shares.row_mean());
    let [known, query] = [known, query].map(|roots| roots.map_with_location(|_, gene, root| root - centre[gene]));
    let targets = shares.map_with_location(|_, column, share| share - mean[column]);

    let eigen = gram(&known).symmetric_eigen();
    let rotated = product(&known, &eigen.eigenvectors);
    let (squares, cross) = (rotated.map(|value| value * value), product(View::from(&rotated).t(), &targets));
    let solve = |penalty: f64| {
        let inverses = eigen.eigenvalues.map(|value| (value.max(0.0) + penalty).recip());
        let weights = cross.map_with_location(|row, _, cross| cross * inverses[row]);
        let leverages = (&squares * inverses).add_scalar((known.nrows() as f64).recip());
        let residuals = &targets - product(&rotated, &weights);
        (residuals.map_with_location(|row, _, residual| residual / (1.0 - leverages[row])).norm(), weights)
    };
    let fits = (-8..=4).map(|half_decades| solve(10_f64.powf(f64::from(half_decades) / 2.0)));
    let (_, weights) = fits.min_by(|first, second| first.0.total_cmp(&second.0)).ok_or("no penalty")?;

    let centred = product(&query, &product(&eigen.eigenvectors, &weights)).transpose();
    let mut found = centred.map_with_location(|row, _, share| share + mean[row]);
    found.as_mut_slice().chunks_mut(mean.len()).for_each(project_on_simplex);
    Ok(Table::new(found.transpose(), spots.names(), labelled.truth().columns())?)
}

fn roots(counts: &Counts, genes: &Names) -> Result<DMatrix<f64>> {
    let counts = counts.select_genes(&counts.genes().locate(genes, "genes")?);
    Ok(Table::new(counts.to_dense(), counts.rows(), genes)?.row_shares().values().map(f64::sqrt))
}
