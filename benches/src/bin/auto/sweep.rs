//! Choosing the constants with one tissue left out.

use cellmosaic::auto::Auto;
use cellmosaic::numeric::stats::mean;
use cellmosaic_benches::{Result, geometric_mean};
use serde_json::Value;

use crate::accuracy::best_peer;
use crate::cases::Case;
use crate::measure::{Measured, Told, measure};

/// Each constant is tried at these multiples of its default.
const MULTIPLES: [f64; 3] = [1.0, 0.5, 2.0];

/// The loss that a constant answers for.
fn loss(constant: &str, found: &Measured) -> f64 {
    match constant {
        "presence_cells" | "presence_unseen" => found.brier,
        "cell_error" | "misfit_error" | "counting_error" | "downward_reach" => found.interval_score,
        _ => found.rmse,
    }
}

fn scaled(settings: &Auto, constant: &str, multiple: f64) -> Result<Auto> {
    let mut settings = serde_json::to_value(settings)?;
    let value = &mut settings["constants"][constant];
    *value = Value::from(value.as_f64().ok_or("a constant is not a number")? * multiple);
    Ok(serde_json::from_value(settings)?)
}

/// Tries each constant by itself on every case. Then each given task is fitted with every constant at the
/// multiple that did best on the other tissues.
pub(crate) fn run(cases: &[Case], settings: &Auto) -> Result<()> {
    let constants = serde_json::to_value(&settings.constants)?;
    let given = Vec::from_iter(cases.iter().filter(|case| case.kind == "given"));
    let mut left_out = vec![settings.clone(); given.len()];
    println!("| Constant | Default | Loss at half | Loss at double |");
    for (constant, default) in constants.as_object().ok_or("no constants")? {
        let mut losses = Vec::new();
        for multiple in MULTIPLES {
            let changed = scaled(settings, constant, multiple)?;
            let of_case = |case| Ok(loss(constant, &measure(case, Told::MeanCells, &changed)?));
            losses.push(cases.iter().map(of_case).collect::<Result<Vec<f64>>>()?);
        }
        let without = |tissue: &str, choice: usize| {
            let kept = cases.iter().zip(&losses[choice]).filter(|(case, _)| case.tissue() != tissue);
            geometric_mean(&Vec::from_iter(kept.map(|(_, &loss)| loss)))
        };
        let [half, double] = [1, 2].map(|choice| 100.0 * (without("", choice) / without("", 0) - 1.0));
        println!("| `{constant}` | {default} | {half:+.1}% | {double:+.1}% |");
        for (case, chosen) in given.iter().zip(&mut left_out) {
            let by_loss =
                |&one: &usize, &other: &usize| without(case.tissue(), one).total_cmp(&without(case.tissue(), other));
            *chosen = scaled(chosen, constant, MULTIPLES[(0..MULTIPLES.len()).min_by(by_loss).unwrap_or(0)])?;
        }
    }
    for told in [Told::MeanCells, Told::LabelledSpots] {
        let (mut ratios, mut coverages) = (Vec::new(), Vec::new());
        for (case, chosen) in
            given.iter().zip(&left_out).filter(|(case, _)| told == Told::MeanCells || case.labelled.is_some())
        {
            let found = measure(case, told, chosen)?;
            ratios.push(found.rmse / best_peer(case)?);
            coverages.push(found.coverage);
        }
        println!("left out, {told:?}: RMSE ratio {:.3}, by task {ratios:.2?}", geometric_mean(&ratios));
        println!("left out, {told:?}: coverage {:.3}, by task {coverages:.2?}", mean(&coverages));
    }
    Ok(())
}
