//! The genes that RNA-Sieve fits.

use cellmosaic_core::{Matched, Note, NoteKind};
use cellmosaic_numeric::stats::{mean, median};
use serde::{Deserialize, Serialize};

use super::RnaSieve;
use super::cells::Cells;

/// The protocols of the reference and of the samples.
///
/// When they differ, Erdmann-Pham et al. (2021) drop the genes that are outliers, in median absolute deviations from
/// the median, on any of four statistics over the types: the largest mean, the largest variance, the largest
/// variance-to-mean ratio, and the smallest ratio of the samples' total to a mean. The cut-offs are theirs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Protocols {
    /// Both come from the same protocol, so no genes are filtered as outliers.
    #[default]
    Same,
    /// A plate-based reference, such as Smart-seq2, and droplet samples.
    PlateToDroplet,
    /// A droplet reference and plate-based samples.
    DropletToPlate,
}

/// The matched genes that pass, or all of them if those are fewer than the types.
pub(super) fn genes(settings: &RnaSieve, matched: &Matched, cells: &Cells) -> (Vec<usize>, Note) {
    let mut bulk = vec![0.0; matched.n_genes()];
    for sample in 0..matched.n_spots() {
        matched.row(sample).for_each(|(gene, count)| bulk[gene] += f64::from(count));
    }
    let is_seen = |&gene: &usize| bulk[gene] > 0.0 && cells.detected.row(gene).max() > settings.least_detected;
    let mut genes: Vec<usize> = (0..bulk.len()).filter(is_seen).collect();
    if settings.protocols != Protocols::Same && !genes.is_empty() {
        genes = typical(settings.protocols, &genes, cells, &bulk);
    }
    if genes.len() < matched.n_types() {
        let note =
            Note::warning(NoteKind::GenesUsed, "fewer genes than types pass RNA-Sieve's filters, so all are used");
        return ((0..bulk.len()).collect(), note);
    }
    let note = Note::info(NoteKind::GenesUsed, format!("genes that pass RNA-Sieve's filters: {}", genes.len()));
    (genes, note)
}

fn typical(protocols: Protocols, genes: &[usize], cells: &Cells, bulk: &[f64]) -> Vec<usize> {
    let of_genes = |statistic: &dyn Fn(usize) -> f64| Vec::from_iter(genes.iter().map(|&gene| statistic(gene)));
    let over_mean = |variance: f64, mean: f64| if mean > 0.0 { variance / mean } else { 0.0 };
    let dispersions = of_genes(&|gene| cells.variances.row(gene).zip_map(&cells.means.row(gene), over_mean).max());
    let ratios = of_genes(&|gene| bulk[gene] / cells.means.row(gene).max());
    let (below, above) = if protocols == Protocols::PlateToDroplet {
        let (centre, spread) = centre_and_spread(&ratios);
        (3.0, if spread < 0.55 * centre && skewness(&ratios) < 105.0 { 1.0 } else { 5.0 })
    } else {
        let bands = [(40.0, 4.0), (60.0, 1.0)];
        (f64::MAX, bands.into_iter().find(|band| skewness(&dispersions) <= band.0).map_or(7.0, |band| band.1))
    };
    let (means, variances) =
        (of_genes(&|gene| cells.means.row(gene).max()), of_genes(&|gene| cells.variances.row(gene).max()));
    let mut is_kept = vec![true; genes.len()];
    for (values, below) in [(means, below), (variances, below), (dispersions, below), (ratios, f64::MAX)] {
        let (centre, spread) = centre_and_spread(&values);
        let allowed = centre - below * spread..=centre + above * spread;
        is_kept.iter_mut().zip(values).for_each(|(is_kept, value)| *is_kept &= allowed.contains(&value));
    }
    genes.iter().zip(is_kept).filter_map(|(&gene, is_kept)| is_kept.then_some(gene)).collect()
}

/// The median, and the median absolute deviation from it.
fn centre_and_spread(values: &[f64]) -> (f64, f64) {
    let centre = median(&mut values.to_vec());
    (centre, median(&mut Vec::from_iter(values.iter().map(|value| (value - centre).abs()))))
}

fn skewness(values: &[f64]) -> f64 {
    let centre = mean(values);
    let moment = |power| mean(&Vec::from_iter(values.iter().map(|value| (value - centre).powi(power))));
    moment(3) / moment(2).powf(1.5).max(f64::MIN_POSITIVE)
}
