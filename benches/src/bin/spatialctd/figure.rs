//! Venegas's (2024) Figure 4.7: every method on every task that suits it.

use std::collections::BTreeMap;

use cellmosaic::eval::Scores;
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::pipeline::{ChosenMethod, METHODS};
use cellmosaic::{Error, Run, Table};
use cellmosaic_benches::{Result, geometric_mean, peers};

use crate::cases::{Answer, Case, Measured, TASKS, measure, print_head};
use crate::ridge;

const GNN: &str = "gnn-deconvolver";

enum Entrant {
    /// The slide's true mean composition.
    Constant,
    Ridge,
    /// A method, and whether it is given the labelled spots.
    Method(ChosenMethod, bool),
}

impl Entrant {
    fn measure(&self, case: &Case) -> Result<Option<Measured>> {
        let settings = match self {
            Self::Constant => "constant".to_owned(),
            Self::Ridge => "ridge".to_owned(),
            Self::Method(method, is_taught) => format!("{method:?} {is_taught}"),
        };
        measure(&case.name, &settings, &case.truth, || self.fit(case))
    }

    fn fit(&self, case: &Case) -> Result<Answer> {
        let proportions = match self {
            Self::Constant => {
                let (truth, mean) = (&case.truth, case.truth.row_shares().values().row_mean());
                Table::new(
                    DMatrix::from_fn(truth.rows().len(), mean.len(), |_, column| mean[column]),
                    truth.rows(),
                    truth.columns(),
                )?
            }
            Self::Ridge => ridge::predict(&case.labelled, &case.spots)?,
            Self::Method(method, is_taught) => {
                let sources = if *is_taught {
                    case.sources.clone().with_labelled(case.labelled.clone())
                } else {
                    case.sources.clone()
                };
                match method.fit_dyn(&case.spots, &sources, &Run::default()) {
                    Err(Error::MissingInput { .. }) => return Ok(None),
                    fit => fit?.composition.proportions,
                }
            }
        };
        Ok(Some((proportions, None)))
    }
}

/// Those that learn from the labelled spots come first, and the constant guess last.
fn entrants() -> Result<Vec<(String, Entrant)>> {
    let mut entrants = vec![
        (format!("{GNN} (labelled)"), Entrant::Method(ChosenMethod::named(GNN, &[])?, true)),
        (
            format!("{GNN} (labelled, no edges)"),
            Entrant::Method(ChosenMethod::named(GNN, &["edges=false".parse()?])?, true),
        ),
        ("ridge (labelled)".into(), Entrant::Ridge),
        ("auto (labelled)".into(), Entrant::Method(ChosenMethod::named("auto", &[])?, true)),
    ];
    for entry in METHODS {
        entrants.push((entry.name.into(), Entrant::Method(entry.with_settings(&[])?, false)));
    }
    entrants.push(("constant guess".into(), Entrant::Constant));
    Ok(entrants)
}

/// An entrant's name, and its fit of each case.
type Row = (String, Vec<Option<Measured>>);
type Metric = (&'static str, fn(&Scores) -> f64, usize);

/// Each metric's name, value and decimals.
const METRICS: [Metric; 4] = [
    ("MSE × 1000", |scores| 1000.0 * scores.mse, 2),
    ("MAE × 100", |scores| 100.0 * scores.mae, 2),
    ("Pearson", |scores| scores.pearson, 3),
    ("JSD", |scores| scores.js_divergence, 3),
];

/// Runs the entrants whose names begin with one of `wanted`, or all, and prints the tables.
pub(crate) fn run(wanted: &[&str]) -> Result<()> {
    let (cases, mut rows) = (Case::all()?, Vec::<Row>::new());
    for (name, entrant) in entrants()? {
        if wanted.is_empty() || wanted.iter().any(|wanted| name.starts_with(wanted)) {
            rows.push((name, cases.iter().map(|case| entrant.measure(case)).collect::<Result<_>>()?));
        }
    }
    let names = Vec::from_iter(cases.iter().map(|case| case.name.as_str()));
    for (title, value, decimals) in METRICS {
        print_by_case(title, &names, &rows, |fit| format!("{:.decimals$}", value(&fit.scores)));
    }
    print_by_case("Seconds", &names, &rows, |fit| format!("{:.1}", fit.seconds));
    print_summary(&rows);
    print_beside_peers(&rows)
}

fn print_by_case(title: &str, cases: &[&str], rows: &[Row], text: impl Fn(&Measured) -> String) {
    print_head(title, cases);
    for (name, fits) in rows {
        println!(
            "| {name} | {} |",
            Vec::from_iter(fits.iter().map(|fit| fit.as_ref().map_or("–".into(), &text))).join(" | ")
        );
    }
}

/// The geometric mean of each metric over the four `ctd-*` cases, and over the four that have single cells.
fn print_summary(rows: &[Row]) {
    let titles = METRICS.map(|metric| metric.0);
    print_head("Geometric means: ctd-*, then those with cells", &[titles, titles].concat());
    for (name, fits) in rows {
        let mean = |fits: &[Option<Measured>], (_, value, decimals): Metric| {
            let values: Option<Vec<f64>> = fits.iter().map(|fit| Some(value(&fit.as_ref()?.scores))).collect();
            values.map_or("–".into(), |values| format!("{:.decimals$}", geometric_mean(&values)))
        };
        let means = fits.chunks(4).flat_map(|fits| METRICS.map(|metric| mean(fits, metric)));
        println!("| {name} | {} |", Vec::from_iter(means).join(" | "));
    }
}

/// The RMSE of those that learn from labelled spots, and of every method in `peers.csv`.
fn print_beside_peers(rows: &[Row]) -> Result<()> {
    let (peers, mut errors) = (peers()?, BTreeMap::<String, Vec<f64>>::new());
    for peer in TASKS.iter().flat_map(|task| peers.iter().filter(move |peer| peer.task == *task)) {
        errors.entry(format!("peers.csv: {}", peer.method)).or_default().push(peer.rmse);
    }
    for (name, fits) in rows.iter().filter(|row| row.0.contains("labelled")) {
        errors.insert(name.clone(), fits[..TASKS.len()].iter().flatten().map(|fit| fit.scores.rmse).collect());
    }
    let mut errors = Vec::from_iter(errors.into_iter().filter(|(_, errors)| errors.len() == TASKS.len()));
    errors.sort_by(|first, second| geometric_mean(&first.1).total_cmp(&geometric_mean(&second.1)));
    print_head("RMSE", &[&TASKS[..], &["Geometric mean"]].concat());
    for (name, errors) in errors {
        let each = Vec::from_iter(errors.iter().map(|error| format!("{error:.4}"))).join(" | ");
        println!("| {name} | {each} | {:.4} |", geometric_mean(&errors));
    }
    Ok(())
}
