//! The loss, as a function of a few sums over the predicted counts Ŷ.

use cellmosaic_core::{CellsPerSpot, Counts, Error, Method, Result, Spots};

use super::{Tangram, TangramDensity};

/// The slide, and how predictions are judged against it.
pub(super) struct Objective<'a> {
    pub(super) settings: &'a Tangram,
    pub(super) counts: &'a Counts,
    /// The number of cells to keep, in the constrained mode.
    pub(super) target: Option<f64>,
    pub(super) gene_norms: Vec<f64>,
    pub(super) spot_norms: Vec<f64>,
    /// The share of all cells that each spot should get.
    pub(super) density: Vec<f64>,
}

/// For each gene or each spot, Σ Ŷ Y and Σ Ŷ².
pub(super) struct Overlaps {
    pub(super) products: Vec<f64>,
    pub(super) squares: Vec<f64>,
}

/// For each gene or each spot, a and b in the gradient a Y + b Ŷ.
pub(super) struct Factors {
    pub(super) of_counts: Vec<f64>,
    pub(super) of_prediction: Vec<f64>,
}

/// The loss, with its gradient with respect to Ŷ and to the cells in each spot.
pub(super) struct Evaluation {
    pub(super) loss: f64,
    pub(super) gene_scores: Vec<f64>,
    pub(super) genes: Factors,
    /// `None` unless the spots' cosines count.
    pub(super) spots: Option<Factors>,
    pub(super) of_masses: Vec<f64>,
}

impl<'a> Objective<'a> {
    pub(super) fn new(settings: &'a Tangram, spots: &'a Spots, target: Option<f64>) -> Result<Self> {
        let counts = spots.counts();
        let (mut gene_norms, mut spot_norms) = (vec![0.0; counts.n_genes()], vec![0.0; counts.n_rows()]);
        for (&count, (spot, gene)) in counts.matrix() {
            gene_norms[gene as usize] += f64::from(count).powi(2);
            spot_norms[spot as usize] += f64::from(count).powi(2);
        }
        gene_norms.iter_mut().chain(&mut spot_norms).for_each(|norm: &mut f64| *norm = norm.sqrt());
        let mut density = match (settings.density, spots.cells_per_spot(), spots.cells_per_spot().mean()) {
            (TangramDensity::Counts, ..) => counts.row_totals().data.into(),
            (TangramDensity::Uniform, ..) => vec![1.0; spots.len()],
            (TangramDensity::Cells, CellsPerSpot::Each(cells), Some(mean)) => {
                cells.iter().map(|cells| cells.unwrap_or(mean)).collect()
            }
            (TangramDensity::Cells, ..) => {
                let needs = "the number of cells in each spot for density=cells";
                return Err(Error::MissingInput { method: Tangram::NAME, needs });
            }
        };
        let total: f64 = density.iter().sum();
        density.iter_mut().for_each(|share| *share /= total);
        Ok(Self { settings, counts, target, gene_norms, spot_norms, density })
    }

    pub(super) fn n_spots(&self) -> usize {
        self.counts.n_rows()
    }

    pub(super) fn weighs_spots(&self) -> bool {
        self.settings.spot_weight > 0.0
    }

    /// The cosines and the density. `masses` are the cells in each spot; `spots` is given if their cosines count.
    pub(super) fn evaluate(&self, genes: &Overlaps, spots: Option<&Overlaps>, masses: &[f64]) -> Evaluation {
        let (mut loss, weight, total) = (0.0, self.settings.density_weight, masses.iter().sum::<f64>());
        let of_spot = |(&mass, &wanted): (&f64, &f64)| {
            let mass = mass.max(1e-20 * total);
            if wanted > 0.0 {
                loss += weight * wanted * (wanted * total / mass).ln();
            }
            weight * (total.recip() - wanted / mass)
        };
        let of_masses = masses.iter().zip(&self.density).map(of_spot).collect();
        let (gene_scores, genes) = cosines(genes, &self.gene_norms, self.settings.gene_weight, &mut loss);
        let spots = spots.map(|spots| cosines(spots, &self.spot_norms, self.settings.spot_weight, &mut loss).1);
        Evaluation { loss, gene_scores, genes, spots, of_masses }
    }
}

/// Takes `weight` times the mean cosine from `loss`. What has no counts is left out of the mean.
fn cosines(overlaps: &Overlaps, norms: &[f64], weight: f64, loss: &mut f64) -> (Vec<f64>, Factors) {
    let weight = weight / norms.iter().filter(|&&norm| norm > 0.0).count() as f64;
    let [mut cosines, mut of_counts, mut of_prediction] = [(); 3].map(|()| vec![0.0; norms.len()]);
    for (at, ((product, square), norm)) in overlaps.products.iter().zip(&overlaps.squares).zip(norms).enumerate() {
        let lengths = square.sqrt() * norm;
        if lengths != 0.0 {
            cosines[at] = product / lengths;
            (of_counts[at], of_prediction[at]) = (-weight / lengths, weight * cosines[at] / square);
            *loss -= weight * cosines[at];
        }
    }
    (cosines, Factors { of_counts, of_prediction })
}
