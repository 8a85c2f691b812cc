//! One fit, scored and saved.

use std::hash::{DefaultHasher, Hash, Hasher};

use cellmosaic::auto::Auto;
use cellmosaic::eval::score;
use cellmosaic::{CellsPerSpot, Method, Run, Table};
use cellmosaic_benches::{Result, Results, timed};
use serde::{Deserialize, Serialize};

use crate::cases::Case;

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
    /// Over the entries where the type is present or estimated above 1%, as are the next two.
    pub(crate) coverage: f64,
    pub(crate) width: f64,
    /// The width, plus 20 times each miss: the proper score of a 90% interval.
    pub(crate) interval_score: f64,
    /// The mean squared error of the probabilities of presence.
    pub(crate) brier: f64,
    pub(crate) spread: f64,
    pub(crate) dispersion: f64,
    pub(crate) seconds: f64,
}

pub(crate) fn measure(case: &Case, told: Told, settings: &Auto) -> Result<Measured> {
    let mut hasher = DefaultHasher::new();
    serde_json::to_string(settings)?.hash(&mut hasher);
    let key = format!("{}.{told:?}.{:016x}", case.name(), hasher.finish());
    Results::open("auto").get_or_run(&key, || fit_and_score(case, told, settings))
}

fn fit_and_score(case: &Case, told: Told, settings: &Auto) -> Result<Measured> {
    let nuclei = case.truth.values().column_sum().iter().map(|&cells| Some(cells)).collect();
    let spots = match told {
        Told::Nothing => case.spots.clone().with_cells_per_spot(CellsPerSpot::Unknown)?,
        Told::Nuclei => case.spots.clone().with_cells_per_spot(CellsPerSpot::Each(nuclei))?,
        Told::MeanCells | Told::LabelledSpots => case.spots_with_mean_cells()?,
    };
    let sources = match case.labelled.clone().filter(|_| told == Told::LabelledSpots) {
        Some(labelled) => case.sources.clone().with_labelled(labelled),
        None => case.sources.clone(),
    };
    let (fit, seconds) = timed(|| settings.fit(&spots, sources, &Run::default()));
    let fit = fit?;
    let scores = score(&case.truth, fit.proportions())?;
    let truth = on_types_of(&case.truth.row_shares(), fit.proportions())?;
    let intervals = fit.composition.intervals.as_ref().ok_or("no intervals")?;
    let (mut counted, mut covered, mut width, mut missed, mut brier) = (0.0, 0.0, 0.0, 0.0, 0.0);
    for (entry, &share) in truth.values().iter().enumerate() {
        let (lower, upper) = (intervals.lower.values()[entry], intervals.upper.values()[entry]);
        brier += (fit.extras.presence.values()[entry] - f64::from(share > 0.0)).powi(2);
        if share > 0.0 || fit.proportions().values()[entry] > 0.01 {
            counted += 1.0;
            covered += f64::from((lower..=upper).contains(&share));
            width += upper - lower;
            missed += (lower - share).max(share - upper).max(0.0);
        }
    }
    Ok(Measured {
        rmse: scores.rmse,
        jsd: scores.jsd,
        auprc: scores.auprc,
        coverage: covered / counted,
        width: width / counted,
        interval_score: (width + 20.0 * missed) / counted,
        brier: brier / truth.values().len() as f64,
        spread: fit.extras.platform.spread(),
        dispersion: fit.extras.platform.dispersion(),
        seconds,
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
