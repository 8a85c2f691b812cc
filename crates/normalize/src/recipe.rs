//! The steps from a table of expression to a normalised one, in the order of the GeoMx tools.

use std::borrow::Cow;

use cellmosaic_core::{Error, Groups, Names, Note, NoteKind, Result, Table};
use nalgebra::DMatrix;
use serde::Serialize;

use crate::{GeNorm, Negatives, Profiles, SizeFactors, Stability, from_cycles, log2, zeros_as_ones};

/// The statistic from which each sample's size factor is computed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scaling {
    /// The geometric mean of the genes that geNorm finds most stable.
    #[serde(rename = "genorm")]
    GeNorm {
        /// How the genes are ranked.
        ranking: GeNorm,
        /// The number of genes to use; `None` for the fewest with a pairwise variation V(n/n+1) under 0.15.
        best: Option<usize>,
    },
    /// The geometric mean of these genes.
    Housekeeping(Vec<String>),
    /// The upper quartile of the sample's values.
    Q3,
    /// The geometric mean of the negative probes of each gene's pool.
    Negative,
    /// The sample's total, or library size.
    Total,
    /// No scaling.
    None,
}

/// A whole normalisation. In order, it converts qPCR cycle numbers to quantities, replaces zeros by ones, scales the
/// samples, builds signatures and takes logarithms. Each step is optional.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    /// The amplification efficiency, usually 2, if the values are qPCR cycle numbers.
    pub cycle_efficiency: Option<f64>,
    /// Whether to read each 0 as 1, as the GeoMx tools do.
    pub zeros_as_ones: bool,
    /// What to divide each sample by.
    pub scaling: Scaling,
    /// With `Some(c)`, the result is log₂(x + c).
    pub log_pseudocount: Option<f64>,
    /// How to make signatures of labelled samples.
    pub profiles: Profiles,
}

/// The result of a [`Recipe`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Normalized {
    /// Each table, by the name of its file.
    pub tables: Vec<(&'static str, Table)>,
    /// Notes on the genes that were chosen, and on anything that was left out.
    pub notes: Vec<Note>,
}

impl Recipe {
    /// Normalises a samples × genes `table`.
    ///
    /// `probes` names the columns that are negative probes, and `pools` gives the probe pool of each column. If
    /// `labels` gives the samples' types, signatures are built too.
    ///
    /// # Errors
    /// If a step refuses the values, or a setting is out of range.
    pub fn apply(
        &self,
        mut table: Table,
        probes: &Names,
        pools: Option<&Groups>,
        labels: Option<&[Option<Cow<'_, str>>]>,
    ) -> Result<Normalized> {
        if let Some(efficiency) = self.cycle_efficiency {
            table = from_cycles(&table, efficiency)?;
        }
        if self.zeros_as_ones {
            table = zeros_as_ones(&table);
        }
        let mut done = Normalized::default();
        let mut genes = self.scale(&table, probes, pools, &mut done)?;
        if let Some(labels) = labels {
            let labelled = Vec::from_iter((0..labels.len()).filter(|&sample| labels[sample].is_some()));
            let types = Groups::from_labels(labels.iter().flatten());
            let signatures = self.profiles.of_table(&genes.select_rows(&labelled), &types)?;
            done.notes.push(Note::info(
                NoteKind::Summary,
                format!("signatures are made from {} labelled samples", labelled.len()),
            ));
            done.notes.extend_from_slice(signatures.notes());
            done.tables.push(("signatures.csv", signatures.table().clone()));
        }
        if let Some(pseudocount) = self.log_pseudocount {
            genes = log2(&genes, pseudocount)?;
        }
        done.tables.push(("normalized.csv", genes.transpose()));
        Ok(done)
    }

    /// The scaled genes of `table`, without its negative `probes`.
    fn scale(&self, table: &Table, probes: &Names, pools: Option<&Groups>, done: &mut Normalized) -> Result<Table> {
        let (mut genes, mut negatives) = (table.clone(), None);
        if !probes.is_empty() {
            let (rest, split) = Negatives::split(table, probes, pools)?;
            (genes, negatives) = (rest, Some(split));
        }
        let factors = match &self.scaling {
            Scaling::GeNorm { ranking, best } => {
                let stability = ranking.rank(&genes)?;
                let chosen = stability.best(best.unwrap_or_else(|| enough_genes(&stability, &mut done.notes)))?;
                done.notes
                    .extend(Note::info(NoteKind::GenesUsed, "housekeeping genes chosen by geNorm").about(&chosen));
                done.tables.push(("genorm.csv", stability.table()));
                Some(SizeFactors::housekeeping(&genes, &chosen)?)
            }
            Scaling::Housekeeping(chosen) => Some(SizeFactors::housekeeping(&genes, &chosen.iter().collect())?),
            Scaling::Q3 => Some(SizeFactors::quantile(&genes, 0.75)?),
            Scaling::Total => Some(SizeFactors::total(&genes)?),
            Scaling::Negative => {
                let negatives = negatives.as_mut().ok_or(Error::Empty { what: "negative probes" })?;
                let columns = Vec::from_iter(negatives.factors()?.iter().map(|pool| pool.factors().clone()));
                let pools = negatives.background().levels().columns().clone();
                done.tables.push(("factors.csv", Table::new(DMatrix::from_columns(&columns), genes.rows(), pools)?));
                (genes, *negatives) = negatives.normalize(&genes)?;
                None
            }
            Scaling::None => None,
        };
        if let Some(factors) = factors {
            genes = factors.apply(&genes)?;
            negatives = negatives.map(|negatives| negatives.scaled(&factors)).transpose()?;
            done.tables.push(("factors.csv", factors.table()));
        }
        done.tables.extend(negatives.map(|negatives| ("background.csv", negatives.background().levels().clone())));
        Ok(genes)
    }
}

/// The usual number of genes; or, where the V curve never falls far enough, the number at its lowest point.
fn enough_genes(stability: &Stability, notes: &mut Vec<Note>) -> usize {
    let cutoff = Stability::USUAL_CUTOFF;
    stability.enough_genes(cutoff).unwrap_or_else(|| {
        let lowest = stability.variation().iter().zip(2..).min_by(|left, right| left.0.total_cmp(right.0));
        notes.push(Note::warning(
            NoteKind::Unsuitable,
            format!("V(n/n+1) never falls under {cutoff}, so its lowest point sets n"),
        ));
        lowest.map_or(3, |(_, count)| count.max(3))
    })
}
