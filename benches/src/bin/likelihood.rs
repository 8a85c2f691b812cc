//! The figures of `docs/likelihood-solvers.md`.
//!
//! Usage: `likelihood accuracy | coverage`.

use cellmosaic::counts::NegativeBinomial;
use cellmosaic::nalgebra::{self, DMatrix, dmatrix};
use cellmosaic::rand::RngExt;
use cellmosaic::solvers::{Rctd, RnaSieve};
use cellmosaic::{Counts, Groups, Method, Names, Reference, Run, Spots, Stream, Table};
use cellmosaic_benches::{Result, Task, peers};
use rand_distr::StandardNormal;

const GENES: usize = 400;
const TYPES: usize = 4;
const REPLICATES: usize = 150;
/// The negative binomial size of a gene in one cell.
const SIZE: f64 = 3.0;

fn main() -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("accuracy") => accuracy(),
        Some("coverage") => coverage(),
        _ => Err("usage: likelihood accuracy | coverage".into()),
    }
}

fn accuracy() -> Result<()> {
    println!("| Task | rctd-py | `rctd`, RNA | Ratio |\n|---|---|---|---|");
    for peer in peers()?.iter().filter(|peer| peer.method == "rctd") {
        let task = Task::load(&peer.task)?;
        let rctd = Rctd::default().fit(&task.spots, task.sources(), &Run::default())?.composition;
        let rna = task.score(&rctd.rna_shares)?.rmse;
        println!("| {} | {:.4} | {rna:.4} | {:.3} |", peer.task, peer.rmse, rna / peer.rmse);
    }
    Ok(())
}

/// A tissue and how it is sampled. Spreads are standard deviations on the log scale.
struct Scenario {
    reference_cells: usize,
    sample_cells: f64,
    type_spread: f64,
    size_spread: f64,
}

impl Scenario {
    /// A fresh reference, and a sample of other cells for each row of `truth`.
    fn draw(&self, means: &DMatrix<f64>, truth: &DMatrix<f64>, stream: &mut Stream) -> Result<(Spots, Reference)> {
        let mut size = || (self.size_spread * (stream.sample::<f64, _>(StandardNormal) - self.size_spread / 2.0)).exp();
        let sizes: Vec<f64> = (0..TYPES * self.reference_cells).map(|_| size()).collect();
        let summed = truth.map(|share| (0..(share * self.sample_cells).round() as usize).map(|_| size()).sum::<f64>());
        let mut count = |mean, size| stream.sample(NegativeBinomial::new(mean, size).expect("both are positive"));
        let cells =
            DMatrix::from_fn(sizes.len(), GENES, |cell, gene| count(means[(gene, cell % TYPES)] * sizes[cell], SIZE));
        let bulk = DMatrix::from_fn(truth.nrows(), GENES, |sample, gene| {
            let of_type =
                |column| count(means[(gene, column)] * summed[(sample, column)], SIZE * summed[(sample, column)]);
            (0..TYPES).map(of_type).sum()
        });
        let named = |counts: &DMatrix<f64>| {
            Counts::from_dense(counts, Names::numbered("row", counts.nrows()), Names::numbered("gene", GENES))
        };
        let labels = Groups::from_labels((0..sizes.len()).map(|cell| (cell % TYPES).to_string()));
        Ok((Spots::new(named(&bulk)?), Reference::new(named(&cells)?, labels)?))
    }
}

fn coverage() -> Result<()> {
    let truth = dmatrix![0.1, 0.2, 0.3, 0.4; 0.7, 0.15, 0.1, 0.05; 0.05, 0.55, 0.2, 0.2];
    println!("| Reference cells a type | Cells a sample | Spread of types | Spread of cell size | 90% | 95% |");
    println!("|---|---|---|---|---|---|");
    for (reference_cells, sample_cells, type_spread, size_spread) in [
        (100, 3000.0, 0.4, 0.0),
        (100, 100.0, 1.0, 0.3),
        (40, 1000.0, 1.0, 0.0),
        (30, 20.0, 1.0, 0.3),
        (8, 500.0, 0.5, 0.0),
    ] {
        let (scenario, mut stream) = (
            Scenario { reference_cells, sample_cells, type_spread, size_spread },
            Run::default().stream("coverage", 0),
        );
        let levels: Vec<f64> = (0..GENES).map(|_| stream.sample(StandardNormal)).collect();
        let means = DMatrix::from_fn(GENES, TYPES, |gene, column| {
            (levels[gene] + 0.2 * column as f64 + scenario.type_spread * stream.sample::<f64, _>(StandardNormal)).exp()
        });
        let held = |lower: &Table, upper: &Table| {
            let holds = |share, low, high| f64::from(low <= share && share <= high);
            truth.zip_zip_map(lower.values(), upper.values(), holds).mean() / REPLICATES as f64
        };
        let (mut at_90, mut at_95) = (0.0, 0.0);
        for _ in 0..REPLICATES {
            let (bulk, reference) = scenario.draw(&means, &truth, &mut stream)?;
            let fit = RnaSieve::default().fit(&bulk, &reference, &Run::default())?;
            let intervals = fit.composition.intervals.ok_or("no intervals")?;
            at_90 += held(&intervals.lower, &intervals.upper);
            at_95 += held(&fit.extras.lower, &fit.extras.upper);
        }
        println!("| {reference_cells} | {sample_cells} | {type_spread} | {size_spread} | {at_90:.3} | {at_95:.3} |");
    }
    Ok(())
}
