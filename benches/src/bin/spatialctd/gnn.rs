//! GNNDeconvolver alone: what each departure from the original gains, the four sample splits, and its speed.

use std::collections::BTreeMap;

use cellmosaic::eval::{Split, Splitting};
use cellmosaic::neural::GnnDeconvolver;
use cellmosaic::{Groups, LabelledSpots, Method, Names, Run, Spots, Table};
use cellmosaic_benches::{Result, geometric_mean, timed};

use crate::cases::{Case, Measured, TASKS, measure, print_head};

fn measure_gnn(
    task: &str,
    settings: &GnnDeconvolver,
    labelled: &[LabelledSpots],
    spots: &Spots,
    truth: &Table,
) -> Result<Measured> {
    let fit = || {
        let fit = settings.fit_labelled(spots, labelled, &Run::default())?;
        Ok(Some((fit.composition.proportions, Some(fit.extras.chosen.validation_rmse))))
    };
    Ok(measure(task, &format!("{settings:?}"), truth, fit)?.ok_or("no fit")?)
}

/// The original with one pair of its twenty settings.
fn one_original(epochs: usize) -> GnnDeconvolver {
    GnnDeconvolver { rates: vec![0.001], weight_decays: vec![0.001], epochs, ..GnnDeconvolver::original() }
}

/// The validation and test errors of the original, of the defaults, and of the defaults with one change undone.
pub(crate) fn remedies() -> Result<()> {
    let (default, original) = (GnnDeconvolver::default, GnnDeconvolver::original());
    let variants = [
        ("The original, one setting for 500 epochs", one_original(500)),
        ("The defaults", default()),
        ("… with the original's graph, s = 1", GnnDeconvolver { edge_shares: original.edge_shares, ..default() }),
        ("… with no edges", GnnDeconvolver { edges: false, ..default() }),
        ("… with cross-entropy", GnnDeconvolver { loss: original.loss, ..default() }),
        ("… scaled to 10,000 counts", GnnDeconvolver { total: original.total, ..default() }),
        ("… not refitted", GnnDeconvolver { refit: false, ..default() }),
    ];
    let cases = TASKS.into_iter().map(Case::load).collect::<Result<Vec<_>>>()?;
    print_head("Geometric mean of RMSE", &["Validation", "Query"]);
    for (name, settings) in variants {
        let fit = |case: &Case| {
            measure_gnn(&case.name, &settings, std::slice::from_ref(&case.labelled), &case.spots, &case.truth)
        };
        let fits = cases.iter().map(fit).collect::<Result<Vec<_>>>()?;
        let validation = geometric_mean(&Vec::from_iter(fits.iter().filter_map(|fit| fit.validation_rmse)));
        println!(
            "| {name} | {validation:.4} | {:.4} |",
            geometric_mean(&Vec::from_iter(fits.iter().map(|fit| fit.scores.rmse)))
        );
    }
    Ok(())
}

/// The five lung samples of two patients, under each setting that they allow.
pub(crate) fn sample_splits() -> Result<()> {
    let (mut samples, mut patients) = (BTreeMap::new(), BTreeMap::new());
    for patient in ["ctd-lung", "ctd-lung5"] {
        let case = Case::load(patient)?;
        for set in [case.labelled, LabelledSpots::new(case.spots, &case.truth)?] {
            for name in set.spots().slides().names().iter() {
                let [_, sample] = Split { labelled: Names::default(), query: name.clone() }.select(&set)?;
                let name = format!("{patient}-{}", samples.len());
                samples.insert(name.clone(), sample);
                patients.insert(name, patient);
            }
        }
    }
    print_head("Setting", &["Runs", "MSE × 1000", "MAE × 100", "Pearson", "JSD"]);
    for setting in Splitting::ALL {
        let mut scores = Vec::new();
        for split in setting.splits(&Groups::from_labels(patients.keys()), &Groups::from_labels(patients.values()))? {
            let (query, labelled) =
                (&samples[&split.query], Vec::from_iter(split.labelled.iter().map(|name| samples[name].clone())));
            let task = format!("{}-from-{}", split.query, split.labelled.join("-"));
            scores
                .push(measure_gnn(&task, &GnnDeconvolver::default(), &labelled, query.spots(), query.truth())?.scores);
        }
        let each = Vec::from_iter(
            scores.iter().map(|run| [1000.0 * run.mse, 100.0 * run.mae, run.pearson, run.js_divergence]),
        );
        let mean = |metric: usize| geometric_mean(&Vec::from_iter(each.iter().map(|run| run[metric])));
        let means =
            [0, 1, 2, 3].map(|metric| if each.is_empty() { "–".into() } else { format!("{:.3}", mean(metric)) });
        println!("| {setting:?} | {} | {} |", each.len(), means.join(" | "));
    }
    Ok(())
}

/// The seconds of the fits that `peers/supervised.py` makes in torch-geometric.
pub(crate) fn speed(task: &str) -> Result<()> {
    let case = Case::load(task)?;
    let sources = case.sources.with_labelled(case.labelled);
    for (name, settings) in [("default", GnnDeconvolver::default()), ("original, 200 epochs", one_original(200))] {
        let (fit, seconds) = timed(|| settings.fit(&case.spots, &sources, &Run::default()));
        println!("{name}: {seconds:.2} s, validation RMSE {:.4}", fit?.extras.chosen.validation_rmse);
    }
    Ok(())
}
