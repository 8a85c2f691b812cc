//! One spot's regression: on every gene, or on those that its zeros' series leaves.

use super::likelihood::{Likelihood, SpotLoss};
use super::zeros::Zeros;
use crate::regression::{Design, Minimum, Ordered, Stop, minimise};

/// What the fits of all spots share. Weights here are counts: the w of the model times the spot's total.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub(super) ordered: &'a Ordered<'a>,
    pub(super) design: &'a Design,
    pub(super) totals: &'a [f64],
    pub(super) stop: Stop,
}

pub(super) struct Spot<'a> {
    pub(super) problem: Problem<'a>,
    pub(super) loss: SpotLoss<'a>,
    /// The rows that the loss has, and their counts, unless it has all.
    part: Option<(Design, Vec<f64>)>,
}

impl<'a> Problem<'a> {
    pub(super) fn zeros(&self, likelihood: &'a Likelihood) -> Zeros<'a> {
        Zeros::new(self.design, |mean| likelihood.score_of_zero(mean))
    }

    /// With a row for every gene.
    pub(super) fn whole_spot(self, spot: usize, likelihood: &'a Likelihood) -> Spot<'a> {
        let loss = SpotLoss::new(likelihood, &self.ordered.counts(spot), self.totals[spot]);
        Spot { problem: self, loss, part: None }
    }

    pub(super) fn spot(self, spot: usize, likelihood: &'a Likelihood, zeros: &Zeros<'_>) -> Spot<'a> {
        let Some((design, counts, remainder)) = zeros.split(&Vec::from_iter(self.ordered.entries(spot))) else {
            return self.whole_spot(spot, likelihood);
        };
        let loss = SpotLoss::new(likelihood, &counts, self.totals[spot]);
        let loss = loss.with_remainder(remainder, &counts, self.design.n_rows());
        Spot { problem: self, loss, part: Some((design, counts)) }
    }
}

impl Spot<'_> {
    fn design(&self) -> &Design {
        self.part.as_ref().map_or(self.problem.design, |part| &part.0)
    }

    pub(super) fn fit(&self, types: &[usize], start: Vec<f64>, tolerance: f64) -> Minimum {
        minimise(self.design(), types, &self.loss, start, Stop { tolerance, ..self.problem.stop })
    }

    /// Fits every type, from an `earlier` fit if there is one.
    pub(super) fn fit_all(&self, earlier: Option<&Minimum>) -> Minimum {
        let types = self.problem.design.all();
        let start = match (earlier, self.part.as_ref().zip(self.loss.remainder.as_ref())) {
            _ if self.loss.is_empty => {
                return Minimum { weights: vec![0.0; types.len()], loss: 0.0, steps: 0, converged: true };
            }
            (Some(earlier), _) => earlier.weights.clone(),
            (None, Some(((design, counts), remainder))) => remainder.start(design, counts),
            (None, None) => vec![self.loss.total / types.len() as f64; types.len()],
        };
        self.fit(types, start, self.problem.stop.tolerance)
    }
}

#[cfg(test)]
mod tests {
    use cellmosaic_core::rand::RngExt;
    use cellmosaic_core::{Counts, Matched, Names, Run, Signatures, Spots};
    use nalgebra::DMatrix;

    use super::*;

    #[test]
    fn the_series_gives_the_fits_and_scores_of_all_the_genes() {
        let (n_genes, n_types, n_spots) = (3000, 8, 30);
        let mut random = Run::seeded(3).stream("test", 0);
        let levels = Vec::from_iter((0..n_genes).map(|_| (6.0 * random.random::<f64>().powi(4)).exp()));
        let mut shares = DMatrix::from_fn(n_genes, n_types, |gene, _| levels[gene] * random.random::<f64>().powi(4));
        shares.column_iter_mut().for_each(|mut column| column /= column.sum());
        let counts = DMatrix::from_fn(n_spots, n_genes, |spot, gene| {
            let mean = (3 + 10 * spot) as f64 * (0.7 * shares[(gene, spot % n_types)] + 0.3 * shares[(gene, spot % 3)]);
            (mean + random.random::<f64>()).floor()
        });
        let genes = Names::numbered("g", n_genes);
        let spots = Spots::new(Counts::from_dense(&counts, Names::numbered("s", n_spots), &genes).unwrap());
        let matched =
            Matched::new(&spots, &Signatures::new(shares, genes, Names::numbered("t", n_types)).unwrap()).unwrap();
        let ordered = Ordered::new(&matched, 0..matched.n_genes());
        let design = Design::new(ordered.select(matched.signatures().values()));
        let totals =
            Vec::from_iter((0..matched.n_spots()).map(|spot| ordered.entries(spot).map(|entry| entry.1).sum()));
        let problem = Problem {
            ordered: &ordered,
            design: &design,
            totals: &totals,
            stop: Stop { tolerance: 1e-5, max_steps: 200 },
        };

        for likelihood in [0.1, 0.5, 1.0].map(Likelihood::new) {
            let zeros = problem.zeros(&likelihood);
            for (index, &total) in totals.iter().enumerate() {
                let [short, whole] = [problem.spot(index, &likelihood, &zeros), problem.whole_spot(index, &likelihood)];
                assert!(short.design().n_rows() < n_genes / 2);
                let [short, whole] =
                    [&short, &whole].map(|spot| (spot.fit_all(None), spot.fit(&[0], vec![total], 1e-5)));
                let apart: f64 = short.0.weights.iter().zip(&whole.0.weights).map(|(a, b)| (a - b).abs()).sum();
                // Doublet mode compares such differences with 5 and 20.
                let gains = [&short, &whole].map(|(all, one)| one.loss - all.loss);
                let case = format!("σ {}, spot {index}: {apart}, {gains:?}", likelihood.sigma);
                assert!(
                    short.0.converged && apart < 0.03 * total + 0.5 && (gains[0] - gains[1]).abs() < 0.25,
                    "{case}"
                );
            }
        }
    }
}
