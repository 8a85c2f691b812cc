//! geNorm: the genes whose ratios change least from sample to sample.

mod pairwise;

use cellmosaic_core::{Error, Names, Result, Table, setting};
use cellmosaic_numeric::stats::variance;
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::expression::{Range, mean_present};
use crate::variable::highest;
use pairwise::{Pairwise, centred_logs};

/// How genes are put in order of stability.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ranking {
    /// Remove the least stable gene, recompute M on the rest, and repeat, as in Vandesompele et al. (2002).
    #[default]
    Stepwise,
    /// Sort by the M of all candidates together, as Venegas (2024) does.
    SinglePass,
}

/// Ranks housekeeping genes by geNorm (Vandesompele et al. 2002, Genome Biology 3:research0034).
///
/// The pairwise variation V_gh is the standard deviation over samples of log₂(x_g / x_h). The stability measure M_g is
/// the mean of V_gh over the other genes h, and a lower M is more stable. Neither changes when a gene or a sample is
/// rescaled. A sample with a missing value (NaN) is left out of that gene's pairs. The [crate page](crate) has an
/// example.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GeNorm {
    /// Rank only this many genes, those with the highest means. Default: all. Venegas (2024) uses 50.
    pub candidates: Option<usize>,
    /// How the genes are ranked. Default: stepwise.
    pub ranking: Ranking,
}

impl GeNorm {
    /// The maximum number of genes that can be ranked. Their pairwise variations then take 1.6 GB.
    pub const MOST_GENES: usize = 20_000;

    /// Ranks the genes of a samples × genes table on a linear scale.
    ///
    /// # Errors
    /// If there are fewer than three candidates or two samples, or more than [`MOST_GENES`](Self::MOST_GENES); if a
    /// candidate has a value that is not positive (see [`zeros_as_ones`](crate::zeros_as_ones)); or if two candidates
    /// are present together in fewer than two samples.
    pub fn rank(&self, expression: &Table) -> Result<Stability> {
        let table = self.candidates_of(expression)?;
        let (logs, genes) = (centred_logs(table.values()), table.columns());
        let pairwise = Pairwise::of(&logs, genes)?;
        let mut sums = pairwise.sums();
        let initial: Vec<f64> = sums.iter().map(|sum| sum / (genes.len() - 1) as f64).collect();

        let mut left = Vec::from_iter(0..genes.len());
        let (mut order, mut mean_stability) = (Vec::new(), Vec::new());
        while left.len() > 2 {
            let n_pairs = left.len() * (left.len() - 1);
            mean_stability.push(left.iter().map(|&gene| sums[gene]).sum::<f64>() / n_pairs as f64);
            let scores = if self.ranking == Ranking::Stepwise { &sums } else { &initial };
            let worst = left.remove(least_stable(&left, scores, genes));
            pairwise.subtract(worst, &left, &mut sums);
            order.push(worst);
        }
        // Within the last pair the two have the same M, so the first pass orders them.
        mean_stability.extend([pairwise.get(left[0], left[1]); 2]);
        order.push(left.remove(least_stable(&left, &initial, genes)));
        order.push(left[0]);
        order.reverse();
        mean_stability.reverse();

        Ok(Stability {
            genes: genes.select(&order),
            initial: order.iter().map(|&gene| initial[gene]).collect(),
            variation: variation_curve(&logs, &order),
            mean_stability,
            pairwise,
            order,
        })
    }

    fn candidates_of(&self, expression: &Table) -> Result<Table> {
        expression.columns().check_unique("gene")?;
        let table = match self.candidates {
            Some(count) => {
                setting::at_least("candidates", count, 3)?;
                Range::NotNegative.check(expression)?;
                let columns = expression.values().column_iter();
                let means: Vec<f64> = columns.map(|column| mean_present(column.iter().copied()).max(0.0)).collect();
                expression.select_columns(&highest(&means, expression.columns(), count))
            }
            None => expression.clone(),
        };
        let (n_samples, n_genes) = table.values().shape();
        if n_genes < 3 || n_samples < 2 {
            return Err(Error::Unsuitable {
                method: "geNorm",
                cause: format!("there are {n_genes} genes and {n_samples} samples"),
                remedy: "give at least 3 genes and 2 samples".into(),
            });
        }
        Error::check_limit("candidate genes", n_genes as u64, Self::MOST_GENES as u64, "rank fewer candidates")?;
        Range::Positive.check(&table)?;
        Ok(table)
    }
}

/// Where in `genes` the highest score stands. Among equal scores the last name goes first.
fn least_stable(genes: &[usize], scores: &[f64], names: &Names) -> usize {
    let mut worst = (0, scores[genes[0]]);
    for (place, &gene) in genes.iter().enumerate() {
        if scores[gene] >= worst.1 && (scores[gene] > worst.1 || names[gene] > names[genes[worst.0]]) {
            worst = (place, scores[gene]);
        }
    }
    worst.0
}

/// V(n/n+1) for n from 2: the standard deviation of the change in the mean log when the next gene joins.
fn variation_curve(logs: &DMatrix<f64>, order: &[usize]) -> Vec<f64> {
    let (mut sums, mut present) = (vec![0.0; logs.nrows()], vec![0.0; logs.nrows()]);
    let (mut curve, mut changes) = (Vec::new(), Vec::new());
    for &gene in order {
        changes.clear();
        for ((sum, present), &log) in sums.iter_mut().zip(&mut present).zip(logs.column(gene).as_slice()) {
            let (before, is_seen) = (*present, !log.is_nan());
            if before > 0.0 {
                changes.push(if is_seen { (log * before - *sum) / (before * (before + 1.0)) } else { 0.0 });
            }
            if is_seen {
                (*sum, *present) = (*sum + log, before + 1.0);
            }
        }
        curve.push(variance(&changes).sqrt());
    }
    curve.split_off(2)
}

/// The result of [`GeNorm`]. Every list runs from the most stable gene to the least.
#[derive(Clone, Debug, PartialEq)]
pub struct Stability {
    genes: Names,
    initial: Vec<f64>,
    mean_stability: Vec<f64>,
    variation: Vec<f64>,
    pairwise: Pairwise,
    /// Where each ranked gene stands in `pairwise`.
    order: Vec<usize>,
}

impl Stability {
    /// The usual cut-off on V(n/n+1), below which one more gene is not worth adding.
    pub const USUAL_CUTOFF: f64 = 0.15;

    /// The ranked genes. Stepwise exclusion leaves the first two tied, so they are ordered by their
    /// [`initial`](Self::initial) M.
    pub fn genes(&self) -> &Names {
        &self.genes
    }

    /// The best `count` genes, ready for [`SizeFactors::housekeeping`](crate::SizeFactors::housekeeping).
    ///
    /// # Errors
    /// If `count` is zero or more than were ranked.
    pub fn best(&self, count: usize) -> Result<Names> {
        setting::within("number of housekeeping genes", count, 1..=self.genes.len())?;
        Ok(self.genes[..count].iter().collect())
    }

    /// Each gene's M among all the candidates.
    pub fn initial(&self) -> &[f64] {
        &self.initial
    }

    /// Entry n − 1 is the mean M within the best n genes. The first entry repeats the second.
    pub fn mean_stability(&self) -> &[f64] {
        &self.mean_stability
    }

    /// Entry n − 2 is V(n/n+1): the standard deviation over samples of log₂ of the ratio between the factors from the
    /// best n and the best n + 1 genes.
    pub fn variation(&self) -> &[f64] {
        &self.variation
    }

    /// The smallest n with V(n/n+1) below `cutoff`, but at least 3. `None` if the curve never falls that low.
    pub fn enough_genes(&self, cutoff: f64) -> Option<usize> {
        self.variation.iter().position(|&variation| variation < cutoff).map(|index| (index + 2).max(3))
    }

    /// The genes × genes table of pairwise variations.
    pub fn pairwise_variation(&self) -> Table {
        let size = self.order.len();
        let values = DMatrix::from_fn(size, size, |row, column| self.pairwise.get(self.order[row], self.order[column]));
        Table::new(values, &self.genes, &self.genes).expect("there is one name a gene")
    }

    /// The ranked genes × (`rank`, `initial_m`, `mean_m`, `v_on_joining`).
    ///
    /// In the row of rank n, the last column is V(n−1/n); it is 0 for the first two genes.
    pub fn table(&self) -> Table {
        let ranks: Vec<f64> = (1..=self.genes.len()).map(|rank| rank as f64).collect();
        let values = [&ranks[..], &self.initial, &self.mean_stability, &[0.0; 2], &self.variation].concat();
        let columns = ["rank", "initial_m", "mean_m", "v_on_joining"];
        Table::new(DMatrix::from_vec(ranks.len(), 4, values), &self.genes, columns).expect("there is one name a gene")
    }
}
