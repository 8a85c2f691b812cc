//! One fit, scored and saved.

use std::hash::{DefaultHasher, Hash, Hasher};

use cellmosaic::auto::Auto;
use cellmosaic::{CellsPerSpot, Method, Run, Table};
use cellmosaic_auto::tuning;
use cellmosaic_benches::{Result, Results};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::cases::Case;

/// Settings, and constants that differ from the model's own.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variant {
    pub(crate) settings: Auto,
    pub(crate) changes: Vec<(String, f64)>,
}

impl Variant {
    /// From `NAME=VALUE` pairs, separated by commas. A name is that of a setting or of a constant.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let (mut settings, mut changes) = (serde_json::to_value(Auto::default())?, Vec::new());
        for pair in text.split(',').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or("expected NAME=VALUE")?;
            match settings.get_mut(name) {
                Some(setting) => *setting = value.parse()?,
                None => changes.push((name.to_owned(), value.parse()?)),
            }
        }
        Ok(Self { settings: serde_json::from_value(settings)?, changes })
    }

    fn key(&self) -> String {
        let mut hasher = DefaultHasher::new();
        format!("{self:?}{:?}", tuning::constants()).hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    }

    /// Each case's [loss](Case::loss).
    pub(crate) fn losses(&self, cases: &[&Case]) -> Result<Vec<f64>> {
        let names = Vec::from_iter(cases.iter().map(|case| &case.entry.name));
        let mut hasher = DefaultHasher::new();
        names.hash(&mut hasher);
        let loss =
            |case: &&Case| case.loss(&tuning::proportions(&self.settings, &self.changes, &case.spots, &case.sources)?);
        let key = format!("{}.{:016x}", self.key(), hasher.finish());
        Results::open("auto").get_or_run(&key, || cases.par_iter().with_max_len(1).map(loss).collect())
    }
}

/// What the fit is told besides the counts, positions and reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Told {
    Nothing,
    MeanCells,
    Nuclei,
    LabelledSpots,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Measured {
    pub(crate) rmse: f64,
    pub(crate) jsd: f64,
    pub(crate) auprc: f64,
    /// Over the entries where the type is present or estimated above 1%, as is the next.
    pub(crate) coverage: f64,
    pub(crate) width: f64,
    /// The mean squared error of the probabilities of presence.
    pub(crate) brier: f64,
    pub(crate) converged: bool,
}

pub(crate) fn measure(case: &Case, told: Told) -> Result<Measured> {
    let key = format!("{}.{told:?}.{}", case.entry.name, Variant::default().key());
    Results::open("auto").get_or_run(&key, || fit_and_score(case, told))
}

fn fit_and_score(case: &Case, told: Told) -> Result<Measured> {
    let truth = case.task.truth.as_ref().ok_or("no truth")?;
    let nuclei = truth.values().column_sum().iter().map(|&cells| Some(cells)).collect();
    let spots = match told {
        Told::Nothing => case.spots.clone().with_cells_per_spot(CellsPerSpot::Unknown)?,
        Told::Nuclei => case.spots.clone().with_cells_per_spot(CellsPerSpot::Each(nuclei))?,
        Told::MeanCells | Told::LabelledSpots => case.spots.clone(),
    };
    let sources = match case.task.labelled.clone().filter(|_| told == Told::LabelledSpots) {
        Some(labelled) => case.sources.clone().with_labelled(labelled),
        None => case.sources.clone(),
    };
    let fit = Auto::default().fit(&spots, sources, &Run::default())?;
    let (scores, truth) = (case.task.score(fit.proportions())?, on_types_of(&truth.row_shares(), fit.proportions())?);
    let intervals = fit.composition.intervals.as_ref().ok_or("no intervals")?;
    let (mut counted, mut covered, mut width, mut brier) = (0.0, 0.0, 0.0, 0.0);
    for (entry, &share) in truth.values().iter().enumerate() {
        let (lower, upper) = (intervals.lower.values()[entry], intervals.upper.values()[entry]);
        brier += (fit.extras.presence.values()[entry] - f64::from(share > 0.0)).powi(2);
        if share > 0.0 || fit.proportions().values()[entry] > 0.01 {
            counted += 1.0;
            covered += f64::from((lower..=upper).contains(&share));
            width += upper - lower;
        }
    }
    Ok(Measured {
        rmse: scores.rmse,
        jsd: scores.jsd,
        auprc: scores.auprc,
        coverage: covered / counted,
        width: width / counted,
        brier: brier / truth.values().len() as f64,
        converged: fit.convergence.converged,
    })
}

/// `truth` with the columns of `estimate`.
fn on_types_of(truth: &Table, estimate: &Table) -> Result<Table> {
    let columns = Vec::from_iter(estimate.columns().iter().map(|name| truth.columns().position(name)));
    let values = estimate
        .values()
        .map_with_location(|spot, index, _| columns[index].map_or(0.0, |column| truth.values()[(spot, column)]));
    Ok(Table::new(values, estimate.rows(), estimate.columns())?)
}
