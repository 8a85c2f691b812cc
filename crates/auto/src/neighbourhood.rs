//! What a spot is expected to hold before its own counts are seen.

use cellmosaic_checks::spread_indices;
use cellmosaic_core::{Groups, Result, Spots};
use cellmosaic_graph::Neighbours;
use serde::{Deserialize, Serialize};

use crate::constants::Constants;
use crate::rows::Rows;

/// The spots on which a [`Smoothness`] is measured.
const MOST_SPOTS: usize = 20_000;
const MOST_CONCENTRATION: f64 = 200.0;

/// Which spots lie on which slide, and next to which.
pub(crate) struct Layout {
    neighbours: Option<Neighbours>,
    pub(crate) slides: Groups,
    /// The spots of each slide.
    pub(crate) members: Vec<Vec<usize>>,
}

impl Layout {
    pub(crate) fn new(spots: &Spots, n_neighbours: usize) -> Result<Self> {
        let (positions, slides) = (spots.positions().filter(|_| n_neighbours > 0), spots.slides().clone());
        let neighbours = positions.map(|at| Neighbours::nearest(at, Some(&slides), n_neighbours)).transpose()?;
        Ok(Self { neighbours, members: slides.members(), slides })
    }
}

/// How well spots are foretold by those around them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Smoothness {
    /// The weight of the neighbours. `None` if it was measured on a sample too thin to hold a spot's true ones.
    pub(crate) borrowed: Option<f64>,
    /// The number of independent draws whose scatter matches the spots' about what is expected of them.
    pub(crate) concentration: f64,
    /// The same for the type that scatters most.
    #[serde(default)]
    pub(crate) least_concentration: f64,
}

/// Proportions expected between a spot's slide's mean and its neighbours'.
pub(crate) struct Neighbourhood<'a> {
    layout: &'a Layout,
    shares: &'a Rows,
    slide_means: Rows,
    borrowed: f64,
}

impl<'a> Neighbourhood<'a> {
    /// From estimates of the spots × types `shares` of cells. The neighbours' weight is measured unless it is given.
    pub(crate) fn new(layout: &'a Layout, shares: &'a Rows, borrowed: Option<f64>, constants: &Constants) -> Self {
        let members = &layout.members;
        let slide_means = Rows::build(members.len(), shares.width(), |slide, means| {
            let mut sums = vec![0.0; means.len()];
            for &spot in &members[slide] {
                sums.iter_mut().zip(shares.row(spot)).for_each(|(sum, &share)| *sum += f64::from(share));
            }
            means.iter_mut().zip(sums).for_each(|(mean, sum)| *mean = (sum / members[slide].len() as f64) as f32);
        });
        let mut prior = Self { layout, shares, slide_means, borrowed: 1.0 };
        prior.borrowed = borrowed.unwrap_or_else(|| {
            let sums = prior.sums(|own, near, mean| [(own - mean) * (near - mean), (near - mean).powi(2)]);
            let [cross, squares] = total(&sums);
            if squares > 0.0 { ((cross / squares).clamp(0.0, 1.0) * constants.neighbour_weight).min(1.0) } else { 0.0 }
        });
        prior
    }

    /// That of these spots, or else of their `study`.
    pub(crate) fn smoothness(&self, study: Option<Smoothness>) -> Smoothness {
        let borrowed = Some(self.borrowed);
        study.map(|study| Smoothness { borrowed, ..study }).unwrap_or_else(|| {
            let sums = self.sums(|own, prior, _| [prior * (1.0 - prior), (own - prior).powi(2)]);
            let ratio = |[one_draw, scatter]: [f64; 2]| {
                if scatter > 0.0 { (one_draw / scatter).clamp(1.0, MOST_CONCENTRATION) } else { 1.0 }
            };
            // A little of every type's sums keeps a type that is all but absent from being the least.
            let all = total(&sums);
            let by_type = sums.iter().map(|own| ratio([0, 1].map(|part| own[part] + 0.01 * all[part])));
            Smoothness { borrowed, concentration: ratio(all), least_concentration: by_type.fold(f64::MAX, f64::min) }
        })
    }

    /// Sums `terms(own share, expected share, slide's mean)` over the spots, for each type.
    fn sums(&self, terms: impl Fn(f32, f32, f32) -> [f32; 2]) -> Vec<[f64; 2]> {
        let (mut sums, mut expected) = (vec![[0.0; 2]; self.shares.width()], vec![0.0; self.shares.width()]);
        for spot in spread_indices(self.shares.len(), MOST_SPOTS) {
            self.expect(spot, &mut expected);
            let (own, means) = (self.shares.row(spot), self.slide_mean(spot));
            for (index, sums) in sums.iter_mut().enumerate() {
                let terms = terms(own[index], expected[index], means[index]);
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += f64::from(term));
            }
        }
        sums
    }

    fn slide_mean(&self, spot: usize) -> &[f32] {
        self.slide_means.row(self.layout.slides.codes()[spot])
    }

    /// Writes the prior mean of `spot`.
    pub(crate) fn expect(&self, spot: usize, expected: &mut [f32]) {
        let near = self.layout.neighbours.as_ref().map_or(&[][..], |neighbours| neighbours.of(spot));
        let borrowed = if near.is_empty() { 0.0 } else { self.borrowed as f32 };
        expected.iter_mut().zip(self.slide_mean(spot)).for_each(|(expected, mean)| *expected = (1.0 - borrowed) * mean);
        for &neighbour in near {
            let (weight, shares) = (borrowed / near.len() as f32, self.shares.row(neighbour as usize));
            expected.iter_mut().zip(shares).for_each(|(sum, share)| *sum += weight * share);
        }
    }
}

fn total(by_type: &[[f64; 2]]) -> [f64; 2] {
    [0, 1].map(|part| by_type.iter().map(|sums| sums[part]).sum())
}
