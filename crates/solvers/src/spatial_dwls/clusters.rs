//! Clustering spots by their expression, in time linear in their number.

use cellmosaic_core::{Groups, Result, Run};
use cellmosaic_graph::{Leiden, Metric, Neighbours};
use cellmosaic_numeric::{pca, scaled_sparse};
use rayon::prelude::*;

use super::enrichment::Normalised;
use crate::selection::{by_name, spread_by_total};

const COMPONENTS: usize = 10;
const NEIGHBOURS: usize = 15;
/// Finding neighbours is quadratic, so only this many spots are clustered; the rest join the nearest centre.
const MOST_CLUSTERED: usize = 5000;

pub(super) fn find(data: &Normalised, resolution: f64, run: &Run) -> Result<Groups> {
    let (names, n_spots) = (data.counts.rows(), data.counts.n_rows());
    let logged =
        scaled_sparse(data.counts.matrix(), |spot, _, count| ((f64::from(count) * data.scales[spot]) as f32).ln_1p());
    let points = pca(&logged, COMPONENTS, &mut run.stream("spatial-dwls components", 0)).scores;
    if n_spots <= NEIGHBOURS || points.ncols() == 0 {
        return Ok(Groups::single("0", n_spots));
    }
    let sample = by_name(names, spread_by_total((0..n_spots).collect(), data.scales.as_slice(), names, MOST_CLUSTERED));
    let nearest = Neighbours::in_expression(&points.select_rows(&sample), None, NEIGHBOURS, Metric::Euclidean)?;
    let found = Leiden { resolution, ..Leiden::default() }.communities(&nearest.graph().shared_neighbours(), run)?;

    let centre_of = |members: Vec<usize>| points.select_rows(members.iter().map(|&member| &sample[member])).row_mean();
    let centres: Vec<_> = found.members().into_iter().map(centre_of).collect();
    let nearest_centre = |spot| {
        let distances = centres.iter().map(|centre| centre.metric_distance(&points.row(spot))).enumerate();
        distances.min_by(|first, second| first.1.total_cmp(&second.1)).map_or(0, |(cluster, _)| cluster)
    };
    let mut codes: Vec<usize> = (0..n_spots).into_par_iter().map(nearest_centre).collect();
    sample.iter().zip(found.codes()).for_each(|(&spot, &code)| codes[spot] = code);
    Groups::from_codes(codes, found.names())
}
