//! What a spot is expected to hold before its own counts are seen.

use cellmosaic_core::{Groups, Result, Spots};
use cellmosaic_graph::Neighbours;

use crate::rows::{Rows, spread_indices};

/// The spots on which the two numbers of the prior are measured.
const MOST_SPOTS: usize = 20_000;
const MOST_BORROWED: f64 = 0.9;
const MOST_CONCENTRATION: f64 = 200.0;

/// A Dirichlet prior for each spot, centred between its slide's mean and its neighbours'.
pub(crate) struct Neighbourhood {
    neighbours: Option<Neighbours>,
    slides: Groups,
    slide_means: Rows,
    /// The weight of the neighbours: the slope of the spots' shares on theirs.
    pub(crate) borrowed: f64,
    /// The number of independent draws whose scatter matches the spots' about the prior.
    pub(crate) concentration: f64,
}

impl Neighbourhood {
    /// Learns the prior from first estimates of the spots × types `shares` of cells.
    pub(crate) fn learn(layout: &Spots, shares: &Rows, n_neighbours: usize) -> Result<Self> {
        let positions = layout.positions().filter(|_| n_neighbours > 0);
        let slides = layout.slides().clone();
        let neighbours = positions.map(|at| Neighbours::nearest(at, Some(&slides), n_neighbours)).transpose()?;
        let members = slides.members();
        let slide_means = Rows::build(members.len(), shares.width(), |slide, means| {
            let mut sums = vec![0.0; means.len()];
            for &spot in &members[slide] {
                sums.iter_mut().zip(shares.row(spot)).for_each(|(sum, &share)| *sum += f64::from(share));
            }
            means.iter_mut().zip(sums).for_each(|(mean, sum)| *mean = (sum / members[slide].len() as f64) as f32);
        });
        let mut prior = Self { neighbours, slides, slide_means, borrowed: 1.0, concentration: 0.0 };
        let [cross, squares] =
            prior.sum(shares, |own, near, mean| [(own - mean) * (near - mean), (near - mean).powi(2)]);
        prior.borrowed = if squares > 0.0 { (cross / squares).clamp(0.0, MOST_BORROWED) } else { 0.0 };
        let [one_draw, scatter] = prior.sum(shares, |own, prior, _| [prior * (1.0 - prior), (own - prior).powi(2)]);
        prior.concentration = if scatter > 0.0 { (one_draw / scatter).clamp(1.0, MOST_CONCENTRATION) } else { 1.0 };
        Ok(prior)
    }

    /// Sums `terms(own share, expected share, slide's mean)` over spots and types.
    fn sum(&self, shares: &Rows, terms: impl Fn(f32, f32, f32) -> [f32; 2]) -> [f64; 2] {
        let (mut sums, mut expected) = ([0.0; 2], vec![0.0; shares.width()]);
        for spot in spread_indices(shares.len(), MOST_SPOTS) {
            self.expect(spot, shares, &mut expected);
            let means = self.slide_means.row(self.slides.codes()[spot]);
            for ((&own, &expected), &mean) in shares.row(spot).iter().zip(&expected).zip(means) {
                sums.iter_mut().zip(terms(own, expected, mean)).for_each(|(sum, term)| *sum += f64::from(term));
            }
        }
        sums
    }

    /// Writes the prior mean of `spot`.
    pub(crate) fn expect(&self, spot: usize, shares: &Rows, expected: &mut [f32]) {
        let near = self.neighbours.as_ref().map_or(&[][..], |neighbours| neighbours.of(spot));
        let borrowed = if near.is_empty() { 0.0 } else { self.borrowed as f32 };
        let means = self.slide_means.row(self.slides.codes()[spot]);
        expected.iter_mut().zip(means).for_each(|(expected, mean)| *expected = (1.0 - borrowed) * mean);
        for &neighbour in near {
            let weight = borrowed / near.len() as f32;
            expected.iter_mut().zip(shares.row(neighbour as usize)).for_each(|(sum, share)| *sum += weight * share);
        }
    }
}
