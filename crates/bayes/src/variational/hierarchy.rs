//! Latent variables and how their priors depend on one another.

use std::ops::Range;

use cellmosaic_core::Groups;

/// One matrix of latent variables, stored by column in a flat vector of all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Site {
    pub(crate) name: &'static str,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    offset: usize,
}

impl Site {
    pub(crate) fn range(self) -> Range<usize> {
        self.offset..self.offset + self.rows * self.columns
    }

    /// Where `rows` of one column are stored.
    pub(crate) fn part(self, column: usize, rows: &Range<usize>) -> Range<usize> {
        let first = self.offset + column * self.rows;
        first + rows.start..first + rows.end
    }

    pub(crate) fn of<T>(self, all: &[T]) -> &[T] {
        &all[self.range()]
    }

    pub(crate) fn of_mut<T>(self, all: &mut [T]) -> &mut [T] {
        &mut all[self.range()]
    }
}

/// Which entry of a parent an entry of its child depends on.
#[derive(Clone, Debug)]
pub(crate) enum Spread {
    /// The only one.
    All,
    /// The one numbered like the child's row.
    Rows,
    /// The one numbered like the child's column.
    Columns,
    /// The one numbered like the group of the child's row.
    Grouped(Groups),
}

#[derive(Clone, Debug)]
pub(super) struct Factor {
    parent: Site,
    spread: Spread,
    pub(super) power: f64,
}

impl Factor {
    /// Where the parent of the child's entry at `row` and `column` is stored.
    #[inline]
    pub(super) fn parent_of(&self, row: usize, column: usize) -> usize {
        self.parent.offset
            + match &self.spread {
                Spread::All => 0,
                Spread::Rows => row,
                Spread::Columns => column,
                Spread::Grouped(groups) => groups.codes()[row],
            }
    }

    pub(super) fn varies_by_row(&self) -> bool {
        matches!(self.spread, Spread::Rows | Spread::Grouped(_))
    }

    pub(super) fn varies_by_column(&self) -> bool {
        matches!(self.spread, Spread::Columns)
    }
}

/// The shape or rate of a prior: a constant times powers of earlier variables.
#[derive(Clone, Debug)]
pub(crate) struct Product {
    /// One for all rows, or one for each.
    ln_constants: Vec<f64>,
    pub(super) factors: Vec<Factor>,
}

impl Product {
    pub(crate) fn constant(value: f64) -> Self {
        Self::by_row([value])
    }

    pub(crate) fn by_row(values: impl IntoIterator<Item = f64>) -> Self {
        Self { ln_constants: values.into_iter().map(f64::ln).collect(), factors: Vec::new() }
    }

    pub(crate) fn power(parent: Site, spread: Spread, power: f64) -> Self {
        Self::constant(1.0).times(parent, spread, power)
    }

    pub(crate) fn times(mut self, parent: Site, spread: Spread, power: f64) -> Self {
        self.factors.push(Factor { parent, spread, power });
        self
    }

    /// The logarithm for one entry, given the logarithms of all variables.
    #[inline]
    pub(super) fn ln_at<T: Copy + Into<f64>>(&self, logs: &[T], row: usize, column: usize) -> f64 {
        let constant = self.ln_constants[row.min(self.ln_constants.len() - 1)];
        self.factors
            .iter()
            .fold(constant, |sum, factor| sum + factor.power * logs[factor.parent_of(row, column)].into())
    }

    pub(super) fn varies_by_row(&self) -> bool {
        self.ln_constants.len() > 1 || self.factors.iter().any(Factor::varies_by_row)
    }
}

/// The Gamma prior of a site.
#[derive(Clone, Debug)]
pub(super) struct Prior {
    pub(super) site: Site,
    pub(super) shape: Product,
    pub(super) rate: Product,
}

/// All latent variables of a model, parents before children.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hierarchy {
    sites: Vec<Site>,
    pub(super) priors: Vec<Prior>,
    /// The logarithm of the starting value of every variable.
    start: Vec<f64>,
}

impl Hierarchy {
    /// Adds a site with the prior Gamma(`shape`, `rate`), starting at its mean given its parents' starts.
    pub(crate) fn gamma(&mut self, name: &'static str, size: [usize; 2], shape: Product, rate: Product) -> Site {
        let ln_mean = |row, column| shape.ln_at(&self.start, row, column) - rate.ln_at(&self.start, row, column);
        let start: Vec<f64> =
            (0..size[0] * size[1]).map(|index| ln_mean(index % size[0], index / size[0]).exp()).collect();
        let site = self.free(name, size, start);
        self.priors.push(Prior { site, shape, rate });
        site
    }

    /// Adds a site with the prior Gamma(`shape`, `rate`), both fixed.
    pub(crate) fn fixed(&mut self, name: &'static str, size: [usize; 2], shape: f64, rate: f64) -> Site {
        self.gamma(name, size, Product::constant(shape), Product::constant(rate))
    }

    /// Adds a site with an exponential prior whose rate is the single variable `rate`.
    pub(crate) fn exponential(&mut self, name: &'static str, size: [usize; 2], rate: Site) -> Site {
        self.gamma(name, size, Product::constant(1.0), Product::power(rate, Spread::All, 1.0))
    }

    /// Adds a site whose Gamma prior has the given `mean`, and `variation` as its coefficient of variation.
    pub(crate) fn around(
        &mut self,
        name: &'static str,
        size: [usize; 2],
        mean: Site,
        variation: Site,
        spread: Spread,
    ) -> Site {
        let shape = Product::power(variation, spread.clone(), -2.0);
        self.gamma(name, size, shape.clone(), shape.times(mean, spread, -1.0))
    }

    /// Adds a site whose prior the model works out itself.
    pub(crate) fn free(
        &mut self,
        name: &'static str,
        [rows, columns]: [usize; 2],
        start: impl IntoIterator<Item = f64>,
    ) -> Site {
        let site = Site { name, rows, columns, offset: self.start.len() };
        self.start.resize(site.range().end, 0.0);
        self.sites.push(site);
        self.start_at(site, start);
        site
    }

    /// Sets the starting values of `site`, column by column.
    pub(crate) fn start_at(&mut self, site: Site, start: impl IntoIterator<Item = f64>) {
        site.of_mut(&mut self.start).iter_mut().zip(start).for_each(|(ln, value)| *ln = value.ln());
    }

    /// Adds cell2location's ambient RNA, genes × batches, with its three parents.
    pub(crate) fn ambient(&mut self, genes: usize, batches: usize) -> Site {
        let variation_rate = self.fixed("s_g_gene_add_alpha_hyp", [1, 1], 9.0, 3.0);
        let mean = self.fixed("s_g_gene_add_mean", [batches, 1], 1.0, 100.0);
        let variation = self.exponential("s_g_gene_add_alpha_e_inv", [batches, 1], variation_rate);
        self.around("s_g_gene_add", [genes, batches], mean, variation, Spread::Columns)
    }

    /// Adds cell2location's overdispersion, as a coefficient of variation, with its parent.
    pub(crate) fn overdispersion(&mut self, genes: usize, batches: usize) -> Site {
        let rate = self.fixed("alpha_g_phi_hyp", [1, 1], 9.0, 3.0);
        self.exponential("alpha_g_inverse", [genes, batches], rate)
    }

    pub(crate) fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// The logarithm of the starting value of every variable.
    pub(crate) fn start(&self) -> &[f64] {
        &self.start
    }
}
