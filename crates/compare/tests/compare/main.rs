//! The tests of the crate, on made-up studies whose answers are known.

mod composition;
mod designs;
mod expression;
mod niches;

use cellmosaic_compare::Design;
use cellmosaic_core::{Composition, Counts, Groups, Names, Positions, Run, Shares, Spots, Status, Stream, Table};
use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::{Distribution, Poisson, StandardNormal};

const TYPES: usize = 4;

fn normal(stream: &mut Stream) -> f64 {
    stream.sample(StandardNormal)
}

/// A field of variance 1 on a square, with patches about five spots wide.
fn field(side: usize, stream: &mut Stream) -> DMatrix<f64> {
    let mut blur =
        DMatrix::from_fn(side, side + 12, |row, column| (-(row as f64 + 6.0 - column as f64).powi(2) / 8.0).exp());
    blur /= blur.row(0).norm();
    &blur * DMatrix::from_fn(side + 12, side + 12, |_, _| normal(stream)) * blur.transpose()
}

fn composition_of(weights: DMatrix<f64>) -> Composition {
    let (n_spots, n_types) = weights.shape();
    let shares =
        Table::new(weights, Names::numbered("spot", n_spots), Names::numbered("type", n_types)).unwrap().row_shares();
    Composition::new(shares.clone(), Shares::Cells, shares, vec![Status::Fitted; n_spots])
}

/// Square slides, each a donor, on which the types lie in patches.
struct Study {
    side: usize,
    composition: Composition,
    positions: Positions,
    slides: Groups,
    stream: Stream,
}

impl Study {
    /// `weight` is given a spot and a type.
    fn new(n_slides: usize, side: usize, seed: u64, weight: impl Fn(usize, usize) -> f64) -> Self {
        let (area, mut stream) = (side * side, Run::seeded(seed).stream("study", 0));
        let mut weights = DMatrix::zeros(n_slides * area, TYPES);
        for (slide, index) in (0..n_slides).flat_map(|slide| (0..TYPES).map(move |index| (slide, index))) {
            let donor = 0.2 * normal(&mut stream);
            for (spot, patch) in (slide * area..).zip(field(side, &mut stream).iter()) {
                weights[(spot, index)] = weight(spot, index) * (donor + 0.6 * patch + normal(&mut stream)).exp();
            }
        }
        let composition = composition_of(weights);
        let grid = DMatrix::from_fn(n_slides * area, 2, |spot, axis| [spot % side, spot % area / side][axis] as f64);
        let slides = Groups::from_labels((0..n_slides * area).map(|spot| format!("{:02}", spot / area)));
        Self { side, positions: Positions::new(grid, composition.spots()).unwrap(), composition, slides, stream }
    }

    fn design<S: AsRef<str>>(&self, label: impl Fn(usize) -> S) -> Design {
        let design = Design::new((0..self.slides.len()).map(|spot| Some(label(spot)))).unwrap();
        design.with_slides(self.slides.clone()).unwrap().with_positions(self.positions.clone()).unwrap()
    }

    /// The first half of all the spots against the second.
    fn halves(&self) -> Design {
        self.design(|spot| ["a", "b"][2 * spot / self.slides.len()])
    }

    /// The same on each slide.
    fn halves_of_each(&self) -> Design {
        self.design(|spot| ["a", "b"][2 * spot / (self.side * self.side) % 2])
    }

    /// 200 genes. Gene `g` below 80 is a marker of type `g % 4`, and `fold` is given a spot, a gene and a type.
    fn counts(&mut self, fold: impl Fn(usize, usize, usize) -> f64) -> Spots {
        let base =
            |gene: usize, index: usize| if gene >= 80 { 4.0 } else { [0.02, 30.0][usize::from(gene % TYPES == index)] };
        let shares = self.composition.rna_shares.values();
        let counts = DMatrix::from_fn(shares.nrows(), 200, |spot, gene| {
            let mean: f64 =
                (0..TYPES).map(|index| shares[(spot, index)] * base(gene, index) * fold(spot, gene, index)).sum();
            Poisson::new(mean).unwrap().sample(&mut self.stream)
        });
        let counts = Counts::from_dense(&counts, self.composition.spots(), Names::numbered("gene", 200)).unwrap();
        Spots::new(counts).with_slides(self.slides.clone()).unwrap()
    }
}

fn share_below(level: f64, p_values: &[f64]) -> f64 {
    p_values.iter().filter(|&&p| p < level).count() as f64 / p_values.len() as f64
}
