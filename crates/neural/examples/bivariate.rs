//! The toy of section 5.3 of Venegas 2024: two genes, two types, and samples that are each one normal draw.
//!
//! It calls each sample's type by the MAP rule, by NNLS and by LocNet, and draws the three decision regions.
//!
//! `cargo run --release -p cellmosaic-neural --example bivariate`

use cellmosaic_core::nalgebra::{self, DMatrix, Matrix2, Vector2, matrix, vector};
use cellmosaic_core::rand::RngExt;
use cellmosaic_core::{Counts, Groups, Method, Names, Reference, Result, Run, Spots, Stream, Table};
use cellmosaic_neural::LocNet;
use cellmosaic_solvers::{LogNormal, Nnls};
use rand_distr::StandardNormal;

const SAMPLES: usize = 1000;
const TYPES: [Normal; 2] = [
    Normal { mean: vector![45.0, 30.0], covariance: matrix![60.0, -30.0; -30.0, 20.0] },
    Normal { mean: vector![30.0, 45.0], covariance: matrix![20.0, -30.0; -30.0, 60.0] },
];
/// Each gene's counts on the maps.
const LEVELS: [f64; 11] = [10.0, 15.0, 20.0, 25.0, 30.0, 35.0, 40.0, 45.0, 50.0, 55.0, 60.0];

struct Normal {
    mean: Vector2<f64>,
    covariance: Matrix2<f64>,
}

impl Normal {
    /// A draw, floored at zero as counts are.
    fn draw(&self, stream: &mut Stream) -> Vector2<f64> {
        let factor = self.covariance.cholesky().expect("a covariance is positive definite").unpack();
        (self.mean + factor * Vector2::from_fn(|_, _| stream.sample(StandardNormal))).sup(&Vector2::zeros())
    }

    /// The log density, less ln 2π.
    fn ln_density(&self, point: &Vector2<f64>) -> f64 {
        let (precision, offset) = (self.covariance.try_inverse().expect("it is definite"), point - self.mean);
        -0.5 * (offset.dot(&(precision * offset)) + self.covariance.determinant().ln())
    }
}

/// The likelier type of each point, with equal priors.
fn map_rule(points: &[Vector2<f64>]) -> Vec<usize> {
    points.iter().map(|point| usize::from(TYPES[1].ln_density(point) > TYPES[0].ln_density(point))).collect()
}

fn larger_share(proportions: &Table) -> Vec<usize> {
    proportions.values().row_iter().map(|shares| usize::from(shares[1] > shares[0])).collect()
}

/// Draws of the two types in turn.
fn draw(stream: &mut Stream) -> Vec<Vector2<f64>> {
    (0..SAMPLES).map(|sample| TYPES[sample % 2].draw(stream)).collect()
}

fn counts(points: &[Vector2<f64>]) -> Result<Counts> {
    let values = DMatrix::from_fn(points.len(), 2, |row, gene| points[row][gene]);
    Counts::from_dense(&values, Names::numbered("sample", points.len()), ["gene 1", "gene 2"])
}

fn main() -> Result<()> {
    let run = Run::default();
    let labels = Groups::from_labels((0..SAMPLES).map(|sample| ["type 1", "type 2"][sample % 2]));
    let reference = Reference::new(counts(&draw(&mut run.stream("reference", 0)))?, labels)?;
    let samples = draw(&mut run.stream("samples", 0));
    let grid = Vec::from_iter(LEVELS.iter().rev().flat_map(|&second| LEVELS.map(|first| vector![first, second + 0.5])));
    let (spots, grid_spots) = (Spots::new(counts(&samples)?), Spots::new(counts(&grid)?));

    let nnls = |spots| Nnls::default().fit(spots, &reference, &run).map(|fit| larger_share(fit.proportions()));
    let locnet = LocNet::default().fit(&spots, &reference, &run)?;
    // A new point gets LocNet's call from log-normal regression on the profiles that it learned.
    let on_grid = LogNormal::default().fit(&grid_spots, &locnet.extras.profiles, &run)?;
    for (name, calls, map) in [
        ("MAP", map_rule(&samples), map_rule(&grid)),
        ("NNLS", nnls(&spots)?, nnls(&grid_spots)?),
        ("LocNet", larger_share(locnet.proportions()), larger_share(on_grid.proportions())),
    ] {
        let right = calls.iter().enumerate().filter(|(sample, call)| sample % 2 == **call).count();
        println!("{name}: {right} of {SAMPLES} right (gene 1 across and gene 2 up, from 10 to 60)");
        for row in map.chunks(LEVELS.len()) {
            println!("    {}", String::from_iter(row.iter().map(|&call| ["1 ", ". "][call])));
        }
    }
    Ok(())
}
