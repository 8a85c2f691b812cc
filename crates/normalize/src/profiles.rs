//! A profile for each cell type, from labelled samples or cells.

use cellmosaic_core::{Error, Groups, Names, Note, NoteKind, Reference, Result, Scale, Signatures, Table};
use cellmosaic_numeric::stats::median;
use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// How a gene is averaged over the cells or samples of one type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Average {
    /// The arithmetic mean.
    #[default]
    Mean,
    /// The median. It suits deeply sequenced GeoMx segments; in droplet data most medians are zero.
    Median,
}

/// Builds signatures from labelled cells or samples (the rows). By default a type's profile is the mean of its rows.
///
/// | Recipe | Settings |
/// |---|---|
/// | Venegas (2024), section 2.2.2 | `average: Median`, `equal_medians: true`, on normalised segments |
/// | SpatialDecon, up to its factor of 5 | `least_genes: 101`, `least_rows: 16` |
///
/// `equal_totals` and `equal_medians` remove true differences in RNA per cell, so their signatures are
/// [`Scale::Relative`].
///
/// ```
/// use cellmosaic_core::{Groups, Table, nalgebra::dmatrix};
/// use cellmosaic_normalize::{Average, Profiles};
///
/// let segments = Table::new(dmatrix![1.0; 2.0; 90.0], ["a", "b", "c"], ["CD3E"])?;
/// let medians = Profiles { average: Average::Median, ..Profiles::default() };
/// assert_eq!(medians.of_table(&segments, &Groups::single("T", 3))?.values()[0], 2.0);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Profiles {
    /// Whether a type's profile is the mean or the median of its cells or samples.
    pub average: Average,
    /// Whether each cell or sample is first normalised to the median library size (or to 1, if most are empty).
    pub equal_totals: bool,
    /// Whether each profile is then rescaled so that its median over genes equals that of the first type's.
    pub equal_medians: bool,
    /// Cells or samples with fewer detected genes than this are left out.
    pub least_genes: usize,
    /// Types with fewer remaining cells or samples than this are left out.
    pub least_rows: usize,
    /// Whether to leave out the types whose label [names no real type](is_unclear_label), such as unknown, doublet or
    /// low quality.
    pub drop_unclear_labels: bool,
}

/// Whether a label names no real type: it is empty, unknown, unspecified or not available, or it mentions doublets,
/// dividing or mitotic cells, low quality or filtering. Case is ignored.
#[doc(hidden)]
pub fn is_unclear_label(label: &str) -> bool {
    let label = label.trim().to_lowercase();
    ["", "na", "unknown", "unspecified", "not available"].contains(&label.as_str())
        || ["doublet", "dividing", "low q", "filtered", "mitotic"].iter().any(|word| label.contains(word))
}

impl Profiles {
    /// The profiles of a samples × genes table.
    ///
    /// # Errors
    /// If a value is negative or missing, the number of labels is not the number of rows, no type is left, or
    /// `equal_medians` is set and a profile's median is zero.
    pub fn of_table(&self, expression: &Table, labels: &Groups) -> Result<Signatures> {
        Error::check_length("labels, one per sample", expression.rows().len(), labels.len())?;
        expression.check_non_negative("expression")?;
        let row =
            |row| expression.values().row(row).iter().copied().enumerate().filter(|entry| entry.1 > 0.0).collect();
        self.build(&row, expression.rows(), expression.columns(), labels)
    }

    /// The profiles of a single-cell reference. The counts stay sparse.
    ///
    /// # Errors
    /// If no type is left, or `equal_medians` is set and a profile's median is zero.
    pub fn of_reference(&self, reference: &Reference) -> Result<Signatures> {
        let counts = reference.counts();
        let row =
            |row| counts.row(row).filter(|entry| entry.1 > 0.0).map(|(gene, count)| (gene, f64::from(count))).collect();
        let signatures = self.build(&row, counts.rows(), counts.genes(), reference.labels())?;
        Ok(signatures.with_notes(reference.signatures().notes().iter().cloned()))
    }

    fn build(&self, row: &NonZeros<'_>, rows: &Names, genes: &Names, labels: &Groups) -> Result<Signatures> {
        let summary = |index| {
            let entries = row(index);
            (entries.len(), entries.iter().map(|entry| entry.1).sum::<f64>())
        };
        let (detected, totals): (Vec<usize>, Vec<f64>) = (0..rows.len()).into_par_iter().map(summary).unzip();
        let target = Some(median(&mut totals.clone())).filter(|&total| total > 0.0).unwrap_or(1.0);
        let scaled_row = |index: usize| {
            let mut entries = row(index);
            if self.equal_totals {
                entries.iter_mut().for_each(|entry| entry.1 *= target / totals[index]);
            }
            entries
        };

        let is_kept = |index: usize| detected[index] >= self.least_genes;
        let mut members = labels.members();
        members.iter_mut().for_each(|members| members.retain(|&index| is_kept(index)));
        let (types, dropped): (Vec<usize>, Vec<usize>) = (0..members.len()).partition(|&cell_type| {
            members[cell_type].len() >= self.least_rows.max(1)
                && !(self.drop_unclear_labels && is_unclear_label(&labels.names()[cell_type]))
        });
        if types.is_empty() {
            return Err(unsuitable("no type passes the filters".into(), "lower least_genes or least_rows"));
        }
        let profile = |&cell_type: &usize| self.average.of(&members[cell_type], &scaled_row, genes.len());
        let profiles: Vec<Vec<f64>> = types.par_iter().map(profile).collect();
        let (mut values, names) =
            (DMatrix::from_vec(genes.len(), types.len(), profiles.concat()), labels.names().select(&types));
        if self.equal_medians {
            equalise_medians(&mut values, &names)?;
        }

        let shallow: Names = (0..rows.len()).filter(|&index| !is_kept(index)).map(|index| &rows[index]).collect();
        let signatures = Signatures::new(values, genes, names)?
            .with_cells_per_type(types.iter().map(|&cell_type| members[cell_type].len()).collect())?
            .with_notes(
                Note::info(NoteKind::CellsLeftOut, "rows with too few detected genes, left out of the profiles")
                    .about(&shallow),
            )
            .with_notes(
                Note::warning(NoteKind::TypesLeftOut, "types given no profile").about(&labels.names().select(&dropped)),
            );
        Ok(if self.equal_totals || self.equal_medians { signatures.with_scale(Scale::Relative) } else { signatures })
    }
}

/// Gives the positive `(gene, value)` pairs of a row.
type NonZeros<'a> = dyn Fn(usize) -> Vec<(usize, f64)> + Sync + 'a;

impl Average {
    fn of(self, members: &[usize], row: &NonZeros<'_>, n_genes: usize) -> Vec<f64> {
        let entries = members.iter().flat_map(|&index| row(index));
        if self == Self::Mean {
            let mut sums = vec![0.0; n_genes];
            entries.for_each(|(gene, value)| sums[gene] += value);
            return sums.into_iter().map(|sum| sum / members.len() as f64).collect();
        }
        let mut by_gene = vec![Vec::new(); n_genes];
        entries.for_each(|(gene, value)| by_gene[gene].push(value));
        let middle = |mut values: Vec<f64>| {
            if 2 * values.len() < members.len() {
                return 0.0;
            }
            values.resize(members.len(), 0.0);
            median(&mut values)
        };
        by_gene.into_iter().map(middle).collect()
    }
}

fn equalise_medians(profiles: &mut DMatrix<f64>, types: &Names) -> Result<()> {
    let medians: Vec<f64> = profiles.column_iter().map(|column| median(&mut column.as_slice().to_vec())).collect();
    if let Some(silent) = medians.iter().position(|&median| median == 0.0) {
        let cause = format!("the median gene of type {:?} is zero, so medians cannot be made equal", types[silent]);
        return Err(unsuitable(cause, "turn equal_medians off, and use means for single cells"));
    }
    profiles.column_iter_mut().zip(&medians).for_each(|(mut column, median)| column *= medians[0] / median);
    Ok(())
}

fn unsuitable(cause: String, remedy: &str) -> Error {
    Error::Unsuitable { method: "profiles", cause, remedy: remedy.into() }
}
