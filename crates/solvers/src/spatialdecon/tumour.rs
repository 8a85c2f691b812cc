//! Profiles of a tumour, learned from segments that hold nothing else.

use cellmosaic_core::{Error, Matched, Names, Result, Signatures, Table, setting};
use cellmosaic_numeric::stats::{mean, quantile};
use nalgebra::DMatrix;

use super::inputs::Inputs;
use super::{SpatialDecon, TUMOUR};
use crate::selection::by_name;

const MOST_PURE_SEGMENTS: usize = 2000;
/// Profiles are matched to the signatures at this quantile.
const LEVEL: f64 = 0.9;

/// The shared genes × profiles table, or `None` if no segment is called pure.
pub(super) fn profiles(settings: &SpatialDecon, inputs: &Inputs, signatures: &Signatures) -> Result<Option<Table>> {
    if settings.pure_tumour.is_empty() {
        return Ok(None);
    }
    let (spots, matched) = (&inputs.spots, Matched::new(&inputs.spots, signatures)?);
    let mut pure = spots.names().locate(&settings.pure_tumour.iter().collect(), "spots")?;
    pure.sort_unstable();
    pure.dedup();
    Error::check_limit("pure tumour segments", pure.len() as u64, MOST_PURE_SEGMENTS as u64, "name a sample of them")?;
    for &spot in &pure {
        let is_fitted = matched.spot_indices().binary_search(&spot).is_ok();
        setting::require("pure_tumour", &spots.names()[spot], is_fitted, "a segment on the tissue that has counts")?;
    }

    let genes = by_name(spots.counts().genes(), 0..spots.counts().n_genes());
    let segments: Vec<_> = pure.iter().map(|&spot| inputs.segment(spot, &genes)).collect();
    let values = segments.iter().flat_map(|segment| &segment.expression);
    let least = values.copied().filter(|&value| value > 0.0).fold(f64::INFINITY, f64::min);
    let logs = DMatrix::from_fn(genes.len(), pure.len(), |gene, index| {
        (segments[index].expression[gene].max(least) - segments[index].background[gene]).max(least / 20.0).log2()
    });

    let shared = by_name(matched.signatures().genes(), 0..matched.n_genes());
    let on_shared = matched.signatures().select_genes(&shared);
    let rows = spots.counts().genes().select(&genes).locate(on_shared.genes(), "genes of the spots")?;
    let level = |values: &[f64]| quantile(&mut values.to_vec(), LEVEL);
    let mut levels: Vec<f64> = on_shared.values().column_iter().map(|column| level(column.as_slice())).collect();
    levels.sort_unstable_by(f64::total_cmp);
    let profile = |members: &Vec<usize>| {
        let profile = logs.select_columns(members).column_mean().select_rows(&rows).map(f64::exp2);
        &profile * (mean(&levels).max(0.001) / level(profile.as_slice()))
    };
    let profiles: Vec<_> = complete_linkage(&logs, settings.tumour_profiles).iter().map(profile).collect();
    let names: Names = (1..=profiles.len()).map(|number| format!("{TUMOUR} {number}")).collect();
    Table::new(DMatrix::from_columns(&profiles), on_shared.genes(), names).map(Some)
}

/// The signatures on the genes of `tumour`, with its profiles as further types.
pub(super) fn append(signatures: &Signatures, tumour: &Table) -> Result<Signatures> {
    let given = signatures.select_genes(&signatures.genes().locate(tumour.rows(), "genes of the signatures")?);
    let types: Names = given.types().iter().chain(tumour.columns().iter()).collect();
    let values = [given.values().as_slice(), tumour.values().as_slice()].concat();
    let appended = Signatures::new(DMatrix::from_vec(given.n_genes(), types.len(), values), given.genes(), types)?;
    Ok(appended.with_scale(given.scale()).with_notes(given.notes().iter().cloned()))
}

/// Merges the columns into at most `count` clusters, in order of their first members.
fn complete_linkage(points: &DMatrix<f64>, count: usize) -> Vec<Vec<usize>> {
    let products = cellmosaic_numeric::gram(points);
    let mut distances = products.map_with_location(|a, b, both| products[(a, a)] + products[(b, b)] - 2.0 * both);
    let mut clusters: Vec<Vec<usize>> = (0..points.ncols()).map(|point| vec![point]).collect();
    while clusters.len() > count {
        let mut nearest = (f64::INFINITY, 0, 1);
        for (later, cluster) in clusters.iter().enumerate() {
            for (earlier, other) in clusters[..later].iter().enumerate() {
                if distances[(other[0], cluster[0])] < nearest.0 {
                    nearest = (distances[(other[0], cluster[0])], earlier, later);
                }
            }
        }
        let (joining, kept) = (clusters.remove(nearest.2), clusters[nearest.1][0]);
        let farthest = distances.column(kept).sup(&distances.column(joining[0]));
        distances.set_column(kept, &farthest);
        distances.set_row(kept, &farthest.transpose());
        clusters[nearest.1].extend(joining);
    }
    clusters
}
