//! How close estimated proportions are to the truth.

use cellmosaic_core::{Error, Names, Note, NoteKind, Result, Table};
use cellmosaic_numeric::average_precision;
use cellmosaic_numeric::stats::{js_divergence, pearson};
use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// Rounding in another program's output may leave a share this far below zero.
const ROUNDING: f64 = 1e-9;
/// The smallest estimate that enters a cross-entropy, which would otherwise be infinite.
const SMALLEST_SHARE: f64 = 1e-12;

/// The scores of an estimate, with p the true and q the estimated proportions of a spot. Logarithms are natural.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// The root mean squared error: the square root of [`mse`](Self::mse).
    pub rmse: f64,
    /// The Pearson correlation of p and q over all spots and types; 0 if either is constant.
    pub pearson: f64,
    /// The mean over spots of the Jensen–Shannon *distance*, which is the square root of the divergence and at most
    /// 0.833.
    pub jsd: f64,
    /// The area under the precision–recall curve (average precision) for detecting a type's presence from its estimated
    /// proportion, averaged over the types that are present in any spot; 0 if none is.
    pub auprc: f64,
    /// The mean of (p − q)² over all entries.
    pub mse: f64,
    /// The mean of |p − q| over all entries.
    pub mae: f64,
    /// The mean Jensen–Shannon divergence of a spot, ½ Σ p ln(p/m) + ½ Σ q ln(q/m) with m = (p + q)/2.
    pub js_divergence: f64,
    /// The mean of −Σ p ln q over spots, with q raised to at least 10⁻¹².
    pub cross_entropy: f64,
    /// The mean of Σ |p − q| / Σ (p + q) over spots.
    pub bray_curtis: f64,
}

/// The scores of one cell type, over all spots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TypeScores {
    /// The cell type.
    pub name: String,
    /// Its mean true proportion.
    pub true_mean: f64,
    /// Its mean estimated proportion.
    pub estimated_mean: f64,
    /// The root mean squared error of its proportion.
    pub rmse: f64,
    /// The mean absolute error of its proportion.
    pub mae: f64,
    /// The Pearson correlation of its true and estimated proportions; 0 if either is constant.
    pub pearson: f64,
    /// Its average precision (AUPRC); `None` if it is present in no spot.
    pub auprc: Option<f64>,
}

/// The [`Scores`] of `estimate`, both tables being spots × types. See [`Comparison::new`].
///
/// # Errors
/// As for [`Comparison::new`].
pub fn score(truth: &Table, estimate: &Table) -> Result<Scores> {
    Ok(Comparison::new(truth, estimate)?.scores())
}

/// A truth and an estimate, aligned by name and ready to be scored.
///
/// ```
/// use cellmosaic_core::{Table, nalgebra::dmatrix};
/// use cellmosaic_eval::Comparison;
///
/// let cells = Table::new(dmatrix![3.0, 1.0; 0.0, 2.0], ["a", "b"], ["T", "B"])?;
/// let found = Table::new(dmatrix![0.5, 0.5; 1.0, 0.0], ["a", "b"], ["B", "T"])?;
/// let comparison = Comparison::new(&cells, &found)?;
/// assert_eq!(comparison.scores().mae, 0.125);
/// assert_eq!(comparison.by_type()[0].auprc, Some(1.0));
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
///
/// The R, JSD and AUPRC of Viñas et al. (2023, GNN-C2L) are the `pearson`, `jsd` and `auprc` of
/// `comparison.present_above(0.1).subset(&types)?`. They add jitter to break tied scores; here ties have one threshold.
#[derive(Clone, Debug)]
pub struct Comparison {
    abundance: Table,
    truth: Table,
    estimate: Table,
    presence_threshold: f64,
    is_subset: bool,
    notes: Vec<Note>,
}

impl Comparison {
    /// Aligns two spots × types tables of cell numbers or proportions, and scales each row to sum to 1.
    ///
    /// Every spot of `truth` is scored, so one that was not fitted is scored as a row of zeros. A type that is missing
    /// from either table counts as zero there.
    ///
    /// # Errors
    /// If a spot of the truth has no estimate, the tables name no type in common, a name repeats, or a value is
    /// negative or not finite.
    pub fn new(truth: &Table, estimate: &Table) -> Result<Self> {
        for table in [truth, estimate] {
            table.rows().check_unique("spot")?;
            table.columns().check_unique("cell type")?;
        }
        if truth.values().is_empty() {
            return Err(Error::Empty { what: "true compositions" });
        }
        let estimate = estimate.select_rows(&estimate.rows().locate(truth.rows(), "spots of the estimate")?);
        let (added, lacking) = (missing_from(truth, &estimate), missing_from(&estimate, truth));
        if added.len() == estimate.columns().len() {
            estimate.columns().locate(truth.columns(), "cell types of the estimate")?;
        }
        let types: Names = truth.columns().iter().chain(added.iter()).collect();
        let abundance = on_types(&checked(truth, "true composition")?, &types)?;
        // Summing in the estimate's own order keeps rounding, and so ties, independent of the truth's order.
        let estimate = on_types(&checked(&estimate, "estimate")?.row_shares(), &types)?;
        let doubts = [
            ("types that only the estimate has, whose truth is taken as 0", added),
            ("types that only the truth has, whose estimate is taken as 0", lacking),
            ("spots whose truth is all zeros, included in the scores", empty_rows(&abundance)),
            ("spots whose estimate is all zeros, included in the scores", empty_rows(&estimate)),
        ];
        let notes = doubts
            .iter()
            .filter_map(|(message, names)| Note::warning(NoteKind::MissingNames, *message).about(names))
            .collect();
        let truth = abundance.row_shares();
        Ok(Self { abundance, truth, estimate, presence_threshold: 0.0, is_subset: false, notes })
    }

    /// Counts a type as present in a spot where its truth, as given, is above `threshold`. The default is 0.
    #[must_use]
    pub fn present_above(self, threshold: f64) -> Self {
        Self { presence_threshold: threshold, ..self }
    }

    /// The comparison on a subset of the types, as in Viñas et al. (2023).
    ///
    /// Errors, correlation and AUPRC use the proportions unchanged. Distances between compositions use proportions
    /// rescaled to sum to 1 over the subset, and only the spots that truly hold one of its types.
    ///
    /// # Errors
    /// If `types` is empty or names a type that neither table has.
    pub fn subset(&self, types: &Names) -> Result<Self> {
        if types.is_empty() {
            return Err(Error::Empty { what: "cell types in the subset" });
        }
        let columns = self.types().locate(types, "cell types being scored")?;
        let [abundance, truth, estimate] =
            [&self.abundance, &self.truth, &self.estimate].map(|table| table.select_columns(&columns));
        Ok(Self { abundance, truth, estimate, is_subset: true, ..self.clone() })
    }

    /// The baseline that any method should beat: the comparison of the truth with an estimate that gives every spot the
    /// true mean composition.
    #[must_use]
    pub fn constant_guess(&self) -> Self {
        let (truth, means) = (self.truth.values(), self.truth.values().row_mean());
        let guess = DMatrix::from_fn(truth.nrows(), truth.ncols(), |_, column| means[column]);
        let estimate = Table::new(guess, self.truth.rows(), self.types()).expect("the shape of the truth");
        Self { estimate, ..self.clone() }
    }

    /// The types being scored: those of the truth, then any that only the estimate has.
    pub fn types(&self) -> &Names {
        self.truth.columns()
    }

    /// Notes on the types that only one table has, and on spots that are all zeros.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The scores over all spots and types.
    pub fn scores(&self) -> Scores {
        let (types, spots) = (self.by_type(), self.by_spot());
        let distance = |column| mean(spots.values().column(column).iter().copied());
        let mse = mean(types.iter().map(|scores| scores.rmse.powi(2)));
        Scores {
            rmse: mse.sqrt(),
            pearson: pearson(self.truth.values().as_slice(), self.estimate.values().as_slice()),
            jsd: distance(0),
            auprc: mean(types.iter().filter_map(|scores| scores.auprc)),
            mse,
            mae: mean(types.iter().map(|scores| scores.mae)),
            js_divergence: distance(1),
            cross_entropy: distance(2),
            bray_curtis: distance(3),
        }
    }

    /// The scores of each type.
    pub fn by_type(&self) -> Vec<TypeScores> {
        let of_type = |index| {
            let [abundance, truth, estimate] =
                [&self.abundance, &self.truth, &self.estimate].map(|table| table.column(index));
            let errors = || truth.iter().zip(estimate).map(|(truth, estimate)| (truth - estimate).abs());
            let present: Vec<bool> = abundance.iter().map(|&cells| cells > self.presence_threshold).collect();
            TypeScores {
                name: self.types()[index].clone(),
                true_mean: mean(truth.iter().copied()),
                estimated_mean: mean(estimate.iter().copied()),
                rmse: mean(errors().map(|error| error * error)).sqrt(),
                mae: mean(errors()),
                pearson: pearson(truth, estimate),
                auprc: average_precision(&present, estimate),
            }
        };
        (0..self.types().len()).into_par_iter().map(of_type).collect()
    }

    /// The distances of each spot from its truth, in the columns `jsd`, `js_divergence`, `cross_entropy` and
    /// `bray_curtis`.
    pub fn by_spot(&self) -> Table {
        let (mut truth, mut estimate) = (self.truth.clone(), self.estimate.clone());
        if self.is_subset {
            let totals = truth.values().column_sum();
            let occupied: Vec<usize> = (0..totals.len()).filter(|&spot| totals[spot] > 0.0).collect();
            [truth, estimate] = [truth, estimate].map(|table| table.select_rows(&occupied).row_shares());
        }
        let of_spot = |spot| {
            let (truth, estimate) = (truth.values().row(spot), estimate.values().row(spot));
            distances(truth.iter().copied().zip(estimate.iter().copied()))
        };
        let rows: Vec<[f64; 4]> = (0..truth.rows().len()).into_par_iter().map(of_spot).collect();
        let values = DMatrix::from_row_slice(rows.len(), 4, rows.as_flattened());
        let columns = ["jsd", "js_divergence", "cross_entropy", "bray_curtis"];
        Table::new(values, truth.rows(), columns).expect("four distances for each spot")
    }

    /// Each spot's Bray–Curtis dissimilarity from its truth, in ascending order. Plotted as a curve, lower is better,
    /// and the middle entry is the median error.
    pub fn ranked_bray_curtis(&self) -> Vec<f64> {
        let mut errors = self.by_spot().column(3).to_vec();
        errors.sort_unstable_by(f64::total_cmp);
        errors
    }
}

/// The columns of [`Comparison::by_spot`], from a spot's `(true, estimated)` shares.
fn distances(shares: impl Iterator<Item = (f64, f64)> + Clone) -> [f64; 4] {
    let divergence = js_divergence(shares.clone());
    let (mut cross_entropy, mut difference, mut total) = (0.0, 0.0, 0.0);
    for (truth, estimate) in shares {
        if truth > 0.0 {
            cross_entropy -= truth * estimate.max(SMALLEST_SHARE).ln();
        }
        difference += (truth - estimate).abs();
        total += truth + estimate;
    }

    [divergence.sqrt(), divergence, cross_entropy, if total > 0.0 { difference / total } else { 0.0 }]
}

/// The types of `other` that `table` lacks.
fn missing_from(table: &Table, other: &Table) -> Names {
    let present = table.columns().lookup();
    other.columns().iter().filter(|name| !present.contains_key(name.as_str())).collect()
}

fn empty_rows(table: &Table) -> Names {
    let totals = table.values().column_sum();
    table.rows().iter().zip(&totals).filter(|(_, total)| **total == 0.0).map(|(name, _)| name).collect()
}

fn checked(table: &Table, what: &'static str) -> Result<Table> {
    let values = table.values().map(|value| if (-ROUNDING..0.0).contains(&value) { 0.0 } else { value });
    let table = Table::new(values, table.rows(), table.columns())?;
    table.check_non_negative(what)?;
    Ok(table)
}

/// `table` with exactly the columns `types`, of which it has some.
fn on_types(table: &Table, types: &Names) -> Result<Table> {
    let mut values = DMatrix::zeros(table.rows().len(), types.len());
    for (source, target) in types.locate(table.columns(), "cell types")?.into_iter().enumerate() {
        values.set_column(target, &table.values().column(source));
    }
    Table::new(values, table.rows(), types)
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0_usize), |(sum, count), value| (sum + value, count + 1));
    sum / count.max(1) as f64
}
