//! One view of raw spots and of normalised tables.

use cellmosaic_core::{CellsPerSpot, Counts, Error, Result, Spots, Table};
use cellmosaic_normalize::{Background, Negatives, SizeFactors};
use cellmosaic_numeric::stats::quantile;
use nalgebra::DVector;
use rayon::prelude::*;

use super::{Scaling, SpatialDecon};

/// The background of spots that come with no negative probes.
const USUAL_BACKGROUND: f64 = 0.1;
const MOST_DENSE_VALUES: u64 = 100_000_000;

/// Segments that are already normalised. Each table is segments × genes, joined to the first by name.
#[derive(Clone, Debug, PartialEq)]
pub struct Segments {
    /// Normalised values on a linear scale.
    pub expression: Table,
    /// The background on that scale, such as [`Background::table`]. With `None`, the `background` setting is used.
    pub background: Option<Table>,
    /// The raw counts, which set the gene weights. With `None`, all genes have equal weights.
    pub raw: Option<Table>,
    /// The number of nuclei in each segment.
    pub nuclei: CellsPerSpot,
}

impl From<Table> for Segments {
    fn from(expression: Table) -> Self {
        Self { expression, background: None, raw: None, nuclei: CellsPerSpot::Unknown }
    }
}

/// The values of one segment in some genes.
pub(super) struct Segment {
    pub(super) expression: Vec<f64>,
    pub(super) background: Vec<f64>,
    pub(super) raw: Option<Vec<f64>>,
}

pub(super) struct Inputs {
    pub(super) spots: Spots,
    level: f64,
    values: Values,
}

enum Values {
    Counts { factors: DVector<f64>, background: Option<Background> },
    Tables(Segments),
}

impl Inputs {
    pub(super) fn of_spots(spots: &Spots, settings: &SpatialDecon) -> Result<Self> {
        let controls = spots.controls().filter(|_| settings.background.is_none());
        let background = controls.map(Negatives::from_controls).transpose()?.map(|probes| probes.background());
        let values = Values::Counts { factors: size_factors(spots, settings.scaling)?, background };
        Ok(Self { spots: spots.clone(), level: settings.background.unwrap_or(USUAL_BACKGROUND), values })
    }

    pub(super) fn of_segments(segments: &Segments, settings: &SpatialDecon) -> Result<Self> {
        let expression = &segments.expression;
        let counts = Counts::from_dense(expression.values(), expression.rows(), expression.columns())?;
        let join = |table: &Table| {
            let rows = table.rows().locate(expression.rows(), "segments of the background or raw counts")?;
            let genes = table.columns().locate(expression.columns(), "genes of the background or raw counts")?;
            let joined = table.select_rows(&rows).select_columns(&genes);
            joined.check_non_negative("background or raw count").map(|()| joined)
        };
        let background = segments.background.as_ref().map(join).transpose()?;
        let raw = segments.raw.as_ref().map(join).transpose()?;
        Ok(Self {
            spots: Spots::new(counts).with_cells_per_spot(segments.nuclei.clone())?,
            level: settings.background.unwrap_or(USUAL_BACKGROUND),
            values: Values::Tables(Segments { background, raw, ..segments.clone() }),
        })
    }

    /// Takes indices among the spots and genes given.
    pub(super) fn segment(&self, spot: usize, genes: &[usize]) -> Segment {
        let gather = |value: &dyn Fn(usize) -> f64| genes.iter().map(|&gene| value(gene)).collect::<Vec<f64>>();
        match &self.values {
            Values::Tables(Segments { expression, background, raw, .. }) => {
                let row = |table: &Table| gather(&|gene| table.values()[(spot, gene)]);
                let background = background.as_ref().map_or_else(|| vec![self.level; genes.len()], row);
                Segment { expression: row(expression), background, raw: raw.as_ref().map(row) }
            }
            Values::Counts { factors, background } => {
                let (counts, scale) = (dense_row(self.spots.counts(), spot), factors[spot].recip());
                let raw: Vec<f64> = genes.iter().map(|&gene| counts[gene]).collect();
                let background = match background {
                    Some(background) => gather(&|gene| background.of(spot, gene) * scale),
                    None => vec![self.level * scale; genes.len()],
                };
                Segment { expression: raw.iter().map(|count| count * scale).collect(), background, raw: Some(raw) }
            }
        }
    }

    /// Checks that a segments × genes table may be held.
    pub(super) fn check_dense(&self) -> Result<()> {
        let found = self.spots.len() as u64 * self.spots.counts().n_genes() as u64;
        Error::check_limit(
            "segments × genes",
            found,
            MOST_DENSE_VALUES,
            "turn residuals and reverse off, or fit fewer segments or genes",
        )
    }
}

fn dense_row(counts: &Counts, row: usize) -> Vec<f64> {
    let mut dense = vec![0.0; counts.n_genes()];
    counts.row(row).for_each(|(gene, count)| dense[gene] = count.into());
    dense
}

/// The factors of the spots that can be fitted, and 1 for the others.
fn size_factors(spots: &Spots, scaling: Scaling) -> Result<DVector<f64>> {
    let (counts, mut factors) = (spots.counts(), DVector::from_element(spots.len(), 1.0));
    if scaling == Scaling::None {
        return Ok(factors);
    }
    let totals = counts.row_totals();
    let used: Vec<usize> = (0..spots.len()).filter(|&spot| spots.on_tissue()[spot] && totals[spot] > 0.0).collect();
    let statistic = |&spot: &usize| match scaling {
        Scaling::UpperQuartile => quantile(&mut dense_row(counts, spot), 0.75),
        _ => totals[spot],
    };
    let statistics = DVector::from_vec(used.par_iter().map(statistic).collect());
    let found = SizeFactors::new(&spots.names().select(&used), "upper quartile", statistics)?;
    used.iter().zip(found.factors()).for_each(|(&spot, &factor)| factors[spot] = factor);
    Ok(factors)
}
