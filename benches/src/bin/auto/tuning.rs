//! The model with parts switched off, or with other constants.

use std::collections::{BTreeMap, BTreeSet};

use cellmosaic::numeric::stats::mean;
use cellmosaic_auto::tuning::constants;
use cellmosaic_benches::Result;

use crate::cases::Case;
use crate::measure::Variant;

/// Each part of the model, and the values that switch it off.
const PARTS: [(&str, &str); 21] = [
    ("Nothing", ""),
    ("Marker genes", "markers=1e9"),
    ("States", "states_per_type=1"),
    ("Gene factors", "gene_prior=1e6"),
    ("Gene-by-type factors", "type_prior=1e6"),
    ("A slide's own programme", "programme_penalty=1e3"),
    ("Its steadiness", "programme_steadiness=0"),
    ("Weights for abundance", "abundance_weight=0"),
    ("Weights for specificity", "specificity_power=0"),
    ("The reference's sampling error", "sampling_weight=0,type_prior_sampling=0"),
    ("Weights for dispersion", "dispersion_power=0"),
    ("Neighbours", "neighbours=0"),
    ("The Dirichlet prior", "neighbour_prior=0"),
    ("Doubt in the reference's cell sizes", "size_doubt=0"),
    ("Cell sizes from the slide", "size_variance=0"),
    ("The hurdle model", "unshrunk=1e6"),
    ("The leak between types", "leak=0"),
    ("Its test for whole cells", "evenness=0"),
    ("The allowance for an exact model", "half_excess=1e-9"),
    ("Nothing, with a tenth of the tolerance", "tolerance=0.0002,max_steps=3000"),
    ("Nothing, with five steps", "max_steps=5"),
];
/// These set the intervals and presence, not the proportions.
const OF_INTERVALS: [&str; 5] = ["cell_error", "misfit_error", "counting_error", "downward_reach", "presence_cells"];

fn print_row(title: &str, cases: &[&Case], losses: &[f64]) {
    let mut groups: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    cases.iter().zip(losses).for_each(|(case, &loss)| groups.entry(case.group()).or_default().push(loss));
    let cell = |(group, losses): (&String, &Vec<f64>)| {
        let (mean, worst) = (mean(losses), losses.iter().copied().fold(f64::MIN, f64::max));
        if group.starts_with("slide") {
            format!("{:+.3} ({:+.3})", -mean, -worst)
        } else {
            format!("{:.3} ({:.2})", mean.exp(), worst.exp())
        }
    };
    println!("| {title} | {} |", Vec::from_iter(groups.iter().map(cell)).join(" | "));
}

fn print_header(first: &str, cases: &[&Case]) {
    let groups = BTreeSet::from_iter(cases.iter().map(|case| case.group()));
    println!("\n| {first} | {} |", Vec::from_iter(groups).join(" | "));
}

/// Each group's mean, and its worst task, under each of the titled variants.
pub(crate) fn compare(cases: &[&Case], variants: &[(&str, &str)]) -> Result<Vec<Vec<f64>>> {
    print_header("Variant", cases);
    let of_variant = |&(title, text): &(&str, &str)| {
        let losses = Variant::parse(text)?.losses(cases)?;
        print_row(title, cases, &losses);
        Ok(losses)
    };
    variants.iter().map(of_variant).collect()
}

pub(crate) fn ablation(cases: &[&Case]) -> Result<()> {
    compare(cases, &PARTS).map(drop)
}

/// A constant, with every case's loss at a lower value, at its own and at a higher one.
struct Trial {
    name: &'static str,
    value: f64,
    losses: [Vec<f64>; 3],
}

const STEP: f64 = 1.6;

impl Trial {
    /// The value at the bottom of the parabola through the weighted losses, within the range that was tried.
    fn best(&self, weights: &[f64]) -> f64 {
        let [lower, own, higher] = self.losses.each_ref().map(|losses| cellmosaic::numeric::dot(losses, weights));
        let (slope, curvature) = ((higher - lower) / 2.0, higher + lower - 2.0 * own);
        // Half of the way, since the constants all move at once and some do the same job.
        self.value * STEP.powf(0.5 * (-slope / curvature.max(1e-3)).clamp(-1.0, 1.0))
    }
}

/// Simulations are kinder than tissue and differ from it, so they count for less.
fn importance(case: &Case) -> f64 {
    if case.entry.family == "simulation" { 0.3 } else { 1.0 }
}

/// Each group of tasks counts by its importance, and the tasks of `left_out` for nothing.
fn choose(trials: &[Trial], cases: &[&Case], left_out: &str) -> Variant {
    let counts = |case: &&&Case| case.entry.tissue != left_out;
    let size = |case: &Case| cases.iter().filter(counts).filter(|other| other.group() == case.group()).count();
    let n_groups = BTreeSet::from_iter(cases.iter().map(|case| case.group())).len();
    let weights = Vec::from_iter(
        cases.iter().map(|case| if counts(&case) { importance(case) / (n_groups * size(case)) as f64 } else { 0.0 }),
    );
    let changes = trials.iter().map(|trial| (trial.name.to_owned(), trial.best(&weights))).collect();
    Variant { changes, ..Variant::default() }
}

/// Lowers and raises each constant. Then fits each tissue with the values that did best on the others.
pub(crate) fn sweep(cases: &[&Case]) -> Result<()> {
    let mut trials = Vec::new();
    print_header("Constant", cases);
    for (name, value) in constants().into_iter().filter(|(name, _)| !OF_INTERVALS.contains(name)) {
        let at = |value: f64| -> Result<Vec<f64>> {
            let losses = Variant { changes: vec![(name.to_owned(), value)], ..Variant::default() }.losses(cases)?;
            print_row(&format!("`{name}` {value:.3}"), cases, &losses);
            Ok(losses)
        };
        trials.push(Trial {
            name,
            value,
            losses: [at(value / STEP)?, Variant::default().losses(cases)?, at(value * STEP)?],
        });
    }
    let mut losses = vec![0.0; cases.len()];
    for tissue in BTreeSet::from_iter(cases.iter().map(|case| case.entry.tissue.as_str())) {
        let (places, own): (Vec<usize>, Vec<&Case>) =
            cases.iter().enumerate().filter(|(_, case)| case.entry.tissue == tissue).unzip();
        places.into_iter().zip(choose(&trials, cases, tissue).losses(&own)?).for_each(|(at, loss)| losses[at] = loss);
    }
    print_row("Each tissue left out", cases, &losses);
    let on_all = choose(&trials, cases, "");
    print_row("No tissue left out", cases, &on_all.losses(cases)?);
    println!("\n{}", Vec::from_iter(on_all.changes.iter().map(|(name, value)| format!("{name}={value:.4}"))).join(","));
    Ok(())
}
