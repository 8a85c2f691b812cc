//! The tables of the GNN-C2L paper, and the time that its networks add to cell2location.
//!
//! Usage: `gnn_c2l  [real] [synthetic] [depths]`, by default all three; or `gnn_c2l time FOLDER`.
//! Fits run side by side, one a thread. Each is saved as it ends, so a run that was stopped resumes.

use std::sync::atomic::{AtomicUsize, Ordering};

use cellmosaic::bayes::Cell2location;
use cellmosaic::eval::{Comparison, Design, Scores, Simulator, SyntheticCells};
use cellmosaic::neural::{GatC2l, MlpC2l, SgcC2l};
use cellmosaic::numeric::stats::mean;
use cellmosaic::{DynMethod, Names, Run, Sources, Spots, Table};
use cellmosaic_benches::{Result, Results, Task, geometric_mean, timed};

const PAPER_SPOTS: usize = 2500;
const SEEDS: u64 = 5;
const DEPTH_SEEDS: u64 = 2;
/// The paper's threshold of abundance, above which a type is present.
const PRESENT: f64 = 0.1;
const MODELS: [Model; 4] = [Model::Plain, Model::Mlp, Model::Sgc(1), Model::Gat(1)];

/// A method, with its number of layers.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Model {
    Plain,
    Mlp,
    Sgc(usize),
    Gat(usize),
}

impl Model {
    fn method(self, model: Cell2location) -> Box<dyn DynMethod> {
        match self {
            Self::Plain => Box::new(model),
            Self::Mlp => Box::new(MlpC2l { hold_platform: false, model, ..MlpC2l::default() }),
            Self::Sgc(layers) => {
                Box::new(SgcC2l { hold_platform: false, self_weight: 2.0, layers, model, ..SgcC2l::default() })
            }
            Self::Gat(layers) => Box::new(GatC2l { hold_platform: false, layers, model, ..GatC2l::default() }),
        }
    }

    fn name(self) -> String {
        let name = self.method(Cell2location::default()).name();
        if let Self::Sgc(layers @ 2..) | Self::Gat(layers @ 2..) = self {
            format!("{name}-{layers}")
        } else {
            name.into()
        }
    }
}

/// One table: a data set, and the models and seeds to fit to it.
struct Experiment {
    name: String,
    spots: Spots,
    sources: Sources,
    truth: Table,
    subsets: Vec<(&'static str, Names)>,
    models: Vec<Model>,
    seeds: u64,
}

impl Experiment {
    fn real(name: &str) -> Result<Self> {
        let task = Task::load(name)?;
        let (spots, sources) = (task.spots_with_mean_cells()?, Sources::from(&task.signatures));
        let truth = task.truth.ok_or("the task has no truth")?;
        Ok(Self { name: name.into(), spots, sources, truth, subsets: Vec::new(), models: MODELS.into(), seeds: SEEDS })
    }

    /// The paper's design on made-up nuclei: as many as it had, with a sixth of the genes and so of 3,000 counts.
    fn synthetic(models: Vec<Model>, seeds: u64) -> Result<Self> {
        let run = Run::seeded(100);
        let nuclei = SyntheticCells {
            genes: 2000,
            types: 49,
            cells_per_type: 166,
            counts_per_cell: 500.0,
            ..Default::default()
        };
        let simulator = Simulator { spots: PAPER_SPOTS, design: Design::Paper, ..Simulator::default() };
        let tissue = simulator.simulate(&nuclei.reference(&run)?, &run)?;
        let subsets = tissue.subsets.into_iter().map(|(subset, types)| (subset.name(), types)).collect();
        let (name, sources) = ("synthetic".to_owned(), Sources::from(&tissue.signatures));
        Ok(Self { name, spots: tissue.spots, sources, truth: tissue.truth, subsets, models, seeds })
    }

    /// The scores of all types, and then of each subset.
    fn scores(&self, model: Model, seed: u64) -> Result<Vec<Scores>> {
        Results::open("gnn-c2l").get_or_run(&format!("{}_{}_{seed}", self.name, model.name()), || {
            let method = model.method(Cell2location { detection_alpha: 200.0, ..Cell2location::default() });
            let fit = method.fit_dyn(&self.spots, &self.sources, &Run::seeded(seed))?;
            eprintln!("{}, {}, seed {seed}: {} steps", self.name, model.name(), fit.convergence.steps);
            let all = Comparison::new(&self.truth, fit.proportions())?.present_above(PRESENT);
            let subsets = self.subsets.iter().map(|(_, types)| Ok(all.subset(types)?.scores()));
            [Ok(all.scores())].into_iter().chain(subsets).collect()
        })
    }

    /// Prints the table, and returns the mean RMSE of each model.
    fn print(&self) -> Result<Vec<f64>> {
        let of_model = |&model: &Model| (0..self.seeds).map(|seed| self.scores(model, seed)).collect();
        let all: Vec<Vec<Vec<Scores>>> = self.models.iter().map(of_model).collect::<Result<_>>()?;
        println!(
            "\n{}, {} seeds\n\n| Types | Model | R | JSD | AUPRC | RMSE |\n|---|---|---|---|---|---|",
            self.name, self.seeds
        );
        for (index, subset) in ["all"].into_iter().chain(self.subsets.iter().map(|subset| subset.0)).enumerate() {
            for (model, runs) in self.models.iter().zip(&all) {
                let column = |metric: fn(&Scores) -> f64| Vec::from_iter(runs.iter().map(|run| metric(&run[index])));
                let columns = [column(|of| of.pearson), column(|of| of.jsd), column(|of| of.auprc)];
                let (cells, rmse) = (columns.map(|values| spread(&values)).join(" | "), mean(&column(|of| of.rmse)));
                println!("| {subset} | {} | {cells} | {rmse:.4} |", model.name());
            }
        }
        Ok(all.iter().map(|runs| mean(&Vec::from_iter(runs.iter().map(|run| run[0].rmse)))).collect())
    }
}

/// The mean and, as in the paper, the standard deviation whose divisor is the number of runs.
fn spread(values: &[f64]) -> String {
    let centre = mean(values);
    format!("{centre:.3} ± {:.3}", mean(&Vec::from_iter(values.iter().map(|value| (value - centre).powi(2)))).sqrt())
}

/// Makes every fit that is not saved yet, in order, each on a pool of one thread.
fn fit_all(experiments: &[Experiment]) -> Result<()> {
    let mut fits = Vec::new();
    for experiment in experiments {
        for seed in 0..experiment.seeds {
            fits.extend(experiment.models.iter().map(|&model| (experiment, model, seed)));
        }
    }
    let next = AtomicUsize::new(0);
    let work = || -> Result<()> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
        while let Some(&(experiment, model, seed)) = fits.get(next.fetch_add(1, Ordering::Relaxed)) {
            pool.install(|| experiment.scores(model, seed))?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let workers = Vec::from_iter((0..rayon::current_num_threads()).map(|_| scope.spawn(work)));
        workers.into_iter().try_for_each(|worker| worker.join().map_err(|_| "a fit panicked")?)
    })
}

/// Times each method with its defaults, on all threads.
fn time(folder: &str) -> Result<()> {
    let task = Task::load(folder)?;
    let (spots, sources, mut plain) = (task.spots_with_mean_cells()?, Sources::from(&task.signatures), None);
    for model in MODELS {
        let (fit, seconds) =
            timed(|| model.method(Cell2location::default()).fit_dyn(&spots, &sources, &Run::default()));
        let (fit, ratio) = (fit?, seconds / *plain.get_or_insert(seconds));
        let (steps, rmse) = (fit.convergence.steps, task.score(fit.proportions())?.rmse);
        println!("| {} | {seconds:.1} s | {ratio:.2} | {steps} | {rmse:.4} |", model.name());
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    if let ["time", folder] = arguments[..] {
        return time(folder);
    }
    let mut experiments = Vec::new();
    for &table in if arguments.is_empty() { &["real", "synthetic", "depths"] } else { &arguments[..] } {
        let depths = [1, 2, 4, 6].into_iter().flat_map(|layers| [Model::Sgc(layers), Model::Gat(layers)]);
        match table {
            "real" => experiments.extend([Experiment::real("merfish-mpoa")?, Experiment::real("seqfish-embryo")?]),
            "synthetic" => experiments.push(Experiment::synthetic(MODELS.into(), SEEDS)?),
            "depths" => experiments.push(Experiment::synthetic(depths.collect(), DEPTH_SEEDS)?),
            other => return Err(format!("there is no table {other:?}; choose real, synthetic or depths").into()),
        }
    }
    fit_all(&experiments)?;
    let mut real = Vec::new();
    for experiment in &experiments {
        let errors = experiment.print()?;
        real.extend(experiment.subsets.is_empty().then_some(errors));
    }
    for (index, model) in MODELS.iter().enumerate().skip(1).filter(|_| !real.is_empty()) {
        let ratio = geometric_mean(&Vec::from_iter(real.iter().map(|errors| errors[index] / errors[0])));
        println!("\nRMSE of {} over cell2location's on the real tasks: {ratio:.3}", model.name());
    }
    Ok(())
}
