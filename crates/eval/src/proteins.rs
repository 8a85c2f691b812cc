//! A check that needs no true composition: proteins measured in the same spots.

use cellmosaic_core::{Error, Names, Result, Table};
use cellmosaic_numeric::stats::{pearson, ranks};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// The correlation of one protein with the cell types that it marks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProteinScores {
    /// The protein.
    pub name: String,
    /// The number of spots that were compared.
    pub spots: usize,
    /// Pearson's correlation; 0 if either side is constant.
    pub pearson: f64,
    /// Spearman's rank correlation, which does not depend on the protein's scale.
    pub spearman: f64,
}

/// Correlates each marker protein with the summed estimate of the types that it marks (Venegas 2024, section 4.2,
/// after Danaher et al. 2022).
///
/// For a protein x that marks the types T, that is the correlation over spots s of x_s with Σ_{k ∈ T} q_sk.
/// `estimate` is spots × types and is used as given, whether it holds proportions or cell numbers. `proteins` is spots
/// × proteins. Spots are matched by name, and a spot is skipped if either table lacks it, it was not fitted, or its
/// protein value is NaN.
///
/// ```
/// use cellmosaic_core::{Names, Table, nalgebra::dmatrix};
/// use cellmosaic_eval::score_proteins;
///
/// let spots = ["a", "b", "c"];
/// let shares = Table::new(dmatrix![0.1, 0.1, 0.8; 0.1, 0.4, 0.5; 0.6, 0.2, 0.2], spots, ["CD4 T", "CD8 T", "B"])?;
/// let proteins = Table::new(dmatrix![20.0; 50.0; 80.0], spots, ["CD3"])?;
/// let scores = score_proteins(&proteins, &shares, &[("CD3".into(), Names::from(["CD4 T", "CD8 T"]))])?;
/// assert!(scores[0].pearson > 0.999);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
///
/// # Errors
/// If a spot's name repeats, a protein or type of `markers` is in no column, an estimate is negative or not finite, a
/// protein is infinite, or under three spots are left for a protein.
pub fn score_proteins(proteins: &Table, estimate: &Table, markers: &[(String, Names)]) -> Result<Vec<ProteinScores>> {
    proteins.rows().check_unique("spot")?;
    estimate.rows().check_unique("spot")?;
    estimate.check_non_negative("estimate")?;
    let (rows, totals) = (proteins.rows().positions(estimate.rows()), estimate.values().column_sum());
    let fitted = rows.into_iter().enumerate().filter(|&(spot, _)| totals[spot] > 0.0);
    let pairs: Vec<_> = fitted.filter_map(|(spot, row)| Some((spot, row?))).collect();
    let columns = proteins.columns().locate(&markers.iter().map(|marker| &marker.0).collect(), "proteins")?;

    let of_protein = |((name, types), column): (&(String, Names), usize)| {
        let types = estimate.columns().locate(types, "cell types of the estimate")?;
        let (mut levels, mut sums) = (Vec::with_capacity(pairs.len()), Vec::with_capacity(pairs.len()));
        for &(spot, row) in &pairs {
            let value = proteins.values()[(row, column)];
            if value.is_infinite() {
                let (row, column) = (proteins.rows()[row].clone(), name.clone());
                return Err(Error::Value {
                    what: "protein",
                    row,
                    column,
                    value,
                    expected: "finite, or NaN if missing",
                });
            } else if !value.is_nan() {
                levels.push(value);
                sums.push(types.iter().map(|&cell_type| estimate.values()[(spot, cell_type)]).sum());
            }
        }
        if levels.len() < 3 {
            let (own, other) = (proteins.rows().examples(), estimate.rows().examples());
            return Err(Error::Unsuitable {
                method: "the correlation with proteins",
                cause: format!("{name:?} has a value in {} fitted spots, and 3 are needed", levels.len()),
                remedy: format!("name the spots alike in the proteins ({own}) and the estimate ({other})"),
            });
        }
        let spearman = pearson(&ranks(&levels), &ranks(&sums));
        Ok(ProteinScores { name: name.clone(), spots: levels.len(), pearson: pearson(&levels, &sums), spearman })
    };
    markers.par_iter().zip(columns).map(of_protein).collect::<Vec<_>>().into_iter().collect()
}
