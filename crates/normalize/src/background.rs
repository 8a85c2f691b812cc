//! Negative control probes, and the background that they measure in each probe pool.

use cellmosaic_core::{Controls, Error, Groups, Names, Result, Table};
use nalgebra::DMatrix;

use crate::SizeFactors;
use crate::expression::{Range, geometric_means, like, mean_present};

/// Negative control probes, with the probe pool (GeoMx module) of each probe and of each gene.
///
/// ```
/// use cellmosaic_core::{Groups, Table, nalgebra::dmatrix};
/// use cellmosaic_normalize::Negatives;
///
/// let table = Table::new(dmatrix![50.0, 2.0, 70.0, 8.0], ["roi"], ["CD3E", "Neg-a", "LYZ", "Neg-b"])?;
/// let pools = Groups::from_labels(["a", "a", "b", "b"]);
/// let (genes, negatives) = Negatives::split(&table, &["Neg-a", "Neg-b"].into(), Some(&pools))?;
/// assert_eq!(negatives.background().table(genes.columns())?.get("roi", "LYZ"), Some(8.0));
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Negatives {
    probes: Table,
    /// The probes of each pool of `gene_pools`.
    members: Vec<Vec<usize>>,
    gene_pools: Groups,
}

impl Negatives {
    /// Takes samples × probes values, the pool of each probe, and the pool of each gene. Pools are joined by name.
    ///
    /// # Errors
    /// If a value is negative, the number of pool labels is not the number of probes, or a pool of genes has no probe.
    pub fn new(probes: Table, probe_pools: &Groups, gene_pools: Groups) -> Result<Self> {
        Error::check_length("probe pools", probes.columns().len(), probe_pools.len())?;
        if probe_pools.is_empty() {
            return Err(Error::Empty { what: "negative probes" });
        }
        Range::NotNegative.check(&probes)?;
        let pools = probe_pools.names().locate(gene_pools.names(), "pools that have a negative probe")?;
        let by_pool = probe_pools.members();
        Ok(Self { members: pools.into_iter().map(|pool| by_pool[pool].clone()).collect(), probes, gene_pools })
    }

    /// The probes that came with a slide.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn from_controls(controls: &Controls) -> Result<Self> {
        let probes = Table::new(controls.counts.to_dense(), controls.counts.rows(), controls.counts.genes())?;
        Self::new(probes, &controls.probe_pools, controls.gene_pools.clone())
    }

    /// Splits a table into its genes and the named negative probes. `pools` labels every column; with `None` there is
    /// one pool.
    ///
    /// # Errors
    /// If a probe is not a column of the table, or as for [`new`](Self::new).
    pub fn split(table: &Table, probes: &Names, pools: Option<&Groups>) -> Result<(Table, Self)> {
        let n_columns = table.columns().len();
        let pools = pools.cloned().unwrap_or_else(|| Groups::single("all", n_columns));
        Error::check_length("probe pools", n_columns, pools.len())?;
        let mut is_probe = vec![false; n_columns];
        table.columns().locate(probes, "genes of the table")?.into_iter().for_each(|probe| is_probe[probe] = true);
        let (probes, genes): (Vec<usize>, Vec<usize>) = (0..n_columns).partition(|&column| is_probe[column]);
        let negatives = Self::new(table.select_columns(&probes), &pools.select(&probes), pools.select(&genes))?;
        Ok((table.select_columns(&genes), negatives))
    }

    /// The samples × probes values.
    pub fn probes(&self) -> &Table {
        &self.probes
    }

    /// The probes divided by the size factors of their samples, as the genes were.
    ///
    /// # Errors
    /// If a sample has no factor.
    pub fn scaled(&self, factors: &SizeFactors) -> Result<Self> {
        Ok(Self { probes: factors.apply(&self.probes)?, ..self.clone() })
    }

    /// The background, which is the arithmetic mean of each pool's probes. Scale the probes first if the genes were
    /// scaled.
    pub fn background(&self) -> Background {
        let mean = |sample, pool: usize| {
            mean_present(self.members[pool].iter().map(|&probe| self.probes.values()[(sample, probe)]))
        };
        let levels = DMatrix::from_fn(self.probes.rows().len(), self.members.len(), mean);
        let levels = Table::new(levels, self.probes.rows(), self.gene_pools.names()).expect("one column per pool");
        Background { levels, gene_pools: self.gene_pools.clone() }
    }

    /// The size factors of each pool of genes, from the geometric mean of its probes.
    ///
    /// # Errors
    /// If a probe is zero; see [`zeros_as_ones`](crate::zeros_as_ones).
    pub fn factors(&self) -> Result<Vec<SizeFactors>> {
        let of_pool = |probes: &Vec<usize>| {
            let means = geometric_means(&self.probes.select_columns(probes))?;
            SizeFactors::new(self.probes.rows(), "geometric mean of the negative probes", means)
        };
        self.members.iter().map(of_pool).collect()
    }

    /// Negative-probe scaling: divides each gene, and each probe, by the [`factors`](Self::factors) of its own pool.
    ///
    /// # Errors
    /// If `expression` has other genes or samples than the probes describe, or as for [`factors`](Self::factors).
    pub fn normalize(&self, expression: &Table) -> Result<(Table, Self)> {
        Error::check_length("genes", self.gene_pools.len(), expression.columns().len())?;
        let factors = self.factors()?;
        let divide = |table: &Table, pools: &[Vec<usize>]| {
            let mut values = table.values().clone();
            for (columns, factors) in pools.iter().zip(&factors) {
                let scaled = factors.apply(&table.select_columns(columns))?;
                columns.iter().zip(scaled.values().column_iter()).for_each(|(&at, new)| values.set_column(at, &new));
            }
            Ok::<Table, Error>(like(table, values))
        };
        let probes = divide(&self.probes, &self.members)?;
        Ok((divide(expression, &self.gene_pools.members())?, Self { probes, ..self.clone() }))
    }
}

/// The expected value of each gene in each sample if the gene is not expressed.
///
/// Add it to a model's mean, and do not subtract it from the data.
#[derive(Clone, Debug, PartialEq)]
pub struct Background {
    levels: Table,
    gene_pools: Groups,
}

impl Background {
    /// The samples × pools levels.
    pub fn levels(&self) -> &Table {
        &self.levels
    }

    /// The background of one gene in one sample. Panics if either is out of range.
    pub fn of(&self, sample: usize, gene: usize) -> f64 {
        self.levels.values()[(sample, self.gene_pools.codes()[gene])]
    }

    /// The samples × genes table, given the names of the genes.
    ///
    /// # Errors
    /// If the number of names is not the number of genes.
    pub fn table(&self, genes: &Names) -> Result<Table> {
        Table::new(self.levels.values().select_columns(self.gene_pools.codes()), self.levels.rows(), genes)
    }
}
