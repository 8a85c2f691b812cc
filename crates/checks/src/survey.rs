//! A sample of the spots beside the reference, from which every check is made.

use cellmosaic_core::Matched;
use cellmosaic_counts::bulk;
use cellmosaic_numeric::stats::highest;
use nalgebra::{DMatrix, DVector};

/// The sample is one spot in this many, within these bounds: a large slide has shallow spots, and time to spare.
const ONE_IN: usize = 20;
const SAMPLE: [usize; 2] = [1000, 8000];
/// The summed counts are fitted on the markers, and on about this many other genes.
const BULK_GENES: usize = 1000;
const MARKERS: usize = 20;
const FEWEST_MARKERS: usize = 4;

pub(crate) struct Survey<'a> {
    pub(crate) matched: &'a Matched,
    /// Indices of matched spots.
    pub(crate) spots: Vec<usize>,

    pub(crate) depths: Vec<f64>,
    /// Each gene's share of the sample's counts.
    pub(crate) observed: DVector<f64>,
    /// Genes × types, each column summing to 1.
    pub(crate) profiles: DMatrix<f64>,
    /// The mixture of the profiles that comes nearest to `observed`, and its rate in each gene.
    pub(crate) mixture: DVector<f64>,
    pub(crate) expected: DVector<f64>,
    /// The standard deviation of the log of `observed` over `expected`: the platform effect.
    pub(crate) spread: f64,
    /// A share too small to matter, added before dividing.
    pub(crate) floor: f64,
    /// The genes that best set each type apart.
    pub(crate) markers: Vec<Vec<usize>>,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(matched: &'a Matched) -> Self {
        let spots = spread_indices(matched.n_spots(), (matched.n_spots() / ONE_IN).clamp(SAMPLE[0], SAMPLE[1]));
        let mut totals = DVector::zeros(matched.n_genes());
        let depth = |&spot: &usize| {
            matched.row(spot).map(|(gene, count)| (gene, f64::from(count))).fold(0.0, |depth, (gene, count)| {
                totals[gene] += count;
                depth + count
            })
        };
        let (depths, floor) = (Vec::from_iter(spots.iter().map(depth)), 0.1 / matched.n_genes() as f64);
        let mut profiles = matched.signatures().values().clone();
        profiles.column_iter_mut().for_each(|mut column| column /= column.sum());
        let markers = markers(&profiles, &totals, floor);

        let step = matched.n_genes().div_ceil(BULK_GENES);
        let genes = sorted_once(markers.iter().flatten().copied().chain((0..matched.n_genes()).step_by(step)));
        let bulk = bulk::fit(&profiles.select_rows(&genes), totals.select_rows(&genes).as_slice());
        let (observed, mixture) = (&totals / totals.sum(), &bulk.mixture / bulk.mixture.sum());
        let (expected, spread) = (&profiles * &mixture, bulk.spread);
        Self { matched, spots, depths, observed, profiles, mixture, expected, spread, floor, markers }
    }

    /// The sample's counts, spots × `genes`.
    pub(crate) fn counts(&self, genes: &[usize]) -> DMatrix<f32> {
        // The other genes land in a spare column, which spares a branch that cannot be predicted.
        let mut columns = vec![genes.len(); self.matched.n_genes()];
        genes.iter().enumerate().for_each(|(column, &gene)| columns[gene] = column);
        let mut counts = DMatrix::zeros(self.spots.len(), genes.len() + 1);
        for (row, &spot) in self.spots.iter().enumerate() {
            self.matched.row(spot).for_each(|(gene, count)| counts[(row, columns[gene])] = count);
        }
        counts.remove_column(genes.len())
    }

    /// The log of a gene's share of the counts over that in the mixture.
    pub(crate) fn log_excess(&self, gene: usize) -> f64 {
        ((self.observed[gene] + self.floor) / (self.expected[gene] + self.floor)).ln()
    }
}

/// For each type, the detected genes with the largest log fold over its rivals, times the root of their rate.
fn markers(profiles: &DMatrix<f64>, totals: &DVector<f64>, floor: f64) -> Vec<Vec<usize>> {
    let n_others = (profiles.ncols() - 1).max(1) as f64;
    let two_largest = |gene: usize| {
        profiles.row(gene).fold([0.0_f64; 2], |[first, second], rate| [first.max(rate), second.max(first.min(rate))])
    };
    let (largest, sums) = (Vec::from_iter((0..totals.len()).map(two_largest)), profiles.column_sum());
    let detected = || (0..totals.len()).filter(|&gene| totals[gene] > 0.0);
    let of_type = |rates: &[f64]| {
        let fold = |gene: usize| {
            let ([first, second], rate) = (largest[gene], rates[gene]);
            let rival = if rate < first { first } else { second };
            (rate + floor) / (0.5 * (rival + (sums[gene] - rate) / n_others) + floor)
        };
        let leads =
            detected().filter(|&gene| fold(gene) > 1.0).map(|gene| (gene, fold(gene).ln() * rates[gene].sqrt()));
        let best = highest(leads, MARKERS);
        if best.len() < FEWEST_MARKERS {
            highest(detected().map(|gene| (gene, fold(gene))), FEWEST_MARKERS)
        } else {
            best
        }
    };
    profiles.as_slice().chunks(totals.len()).map(of_type).collect()
}

pub(crate) fn sorted_once(indices: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut indices = Vec::from_iter(indices);
    indices.sort_unstable();
    indices.dedup();
    indices
}

/// At most `most` of the indices below `len`, spread evenly, with offsets that avoid aliasing with a lattice.
#[doc(hidden)]
pub fn spread_indices(len: usize, most: usize) -> Vec<usize> {
    const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
    let kept = most.min(len);
    let pick = |block: usize| {
        let (start, end) = (block * len / kept, (block + 1) * len / kept);
        start + ((block as f64 * GOLDEN_RATIO).fract() * (end - start) as f64) as usize
    };
    (0..kept).map(pick).collect()
}
