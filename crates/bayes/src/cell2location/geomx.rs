//! What the GeoMx variant adds: negative probes, and sensitivities that differ by batch.

use cellmosaic_core::{Error, Method, Result, Spots};
use cellmosaic_counts::pass::Point;
use nalgebra::{DMatrix, DVector};
use statrs::function::gamma::ln_gamma;

use super::Cell2location;
use crate::variational::{Draw, Float, Hierarchy, Product, Site, Spread, add, multiply};

pub(super) struct Probes {
    /// s: each gene's background, as a share of a region's total count.
    pub(super) ambient: Site,
    /// b: the same for each probe.
    probe_rates: Site,
    /// m_e.
    batch_gain: Site,
    /// m_ge.
    batch_gene_gain: Site,
    /// L: each region's total count.
    depths: DVector<f64>,
    /// Probes × batches: the counts of each probe, and the depth of the regions they come from.
    totals: DMatrix<[f64; 2]>,
    /// The terms of the probes' log likelihood that no variable enters.
    constant: f64,
}

impl Probes {
    pub(super) fn new(all: &mut Hierarchy, spots: &Spots) -> Result<Self> {
        let missing = Error::MissingInput { method: Cell2location::NAME, needs: "negative probes for its GeoMx model" };
        let counts = &spots.controls().filter(|controls| controls.counts.n_genes() > 0).ok_or(missing)?.counts;
        let (batches, depths, n_genes) = (spots.batches(), spots.counts().row_totals(), spots.counts().n_genes());
        let batch_depths: Vec<f64> =
            batches.members().iter().map(|members| depths.select_rows(members).sum()).collect();
        let totals = counts.group_totals(batches).map_with_location(|_, batch, total| [total, batch_depths[batch]]);
        let term = |spot: usize, count: f64| count * depths[spot].ln() - ln_gamma(count + 1.0);
        let constant = counts.matrix().iter().map(|(&count, (spot, _))| term(spot as usize, count.into())).sum();

        let mean = all.fixed("s_g_gene_add_mean", [1, 1], 1.0 / 0.33, 1.0);
        let deviation = all.fixed("s_g_gene_add_sd", [1, 1], 1.0, 1.0);
        // The prior means lie a million times above any real background.
        let seen = (counts.gene_totals().mean() + 1.0) / depths.sum();
        [mean, deviation].into_iter().for_each(|site| all.start_at(site, [seen]));
        let rate = Product::power(mean, Spread::All, 1.0).times(deviation, Spread::All, -2.0);
        let shape = rate.clone().times(mean, Spread::All, 1.0);
        Ok(Self {
            probe_rates: all.gamma("b_n_hyper", [counts.n_genes(), batches.n_groups()], shape.clone(), rate.clone()),
            ambient: all.gamma("s_g_gene_add", [n_genes, batches.n_groups()], shape, rate),
            batch_gain: all.fixed("m_e", [batches.n_groups(), 1], 20.0, 20.0),
            batch_gene_gain: all.fixed("m_ge", [n_genes, batches.n_groups()], 100.0, 100.0),
            depths,
            totals,
            constant,
        })
    }

    /// Multiplies in the factors that only this variant has.
    pub(super) fn adjust<T: Float>(&self, draw: &Draw<T>, point: &mut Point<T>) {
        point.exposure.iter_mut().zip(&self.depths).for_each(|(exposure, &depth)| *exposure *= T::of(depth));
        multiply(point.gain.as_mut_slice(), self.batch_gene_gain.of(&draw.values));
        point.gain.column_iter_mut().zip(self.batch_gain.of(&draw.values)).for_each(|(mut gains, &gain)| gains *= gain);
    }

    /// Passes on the gradient with respect to the logarithm of the whole gain.
    pub(super) fn add_gain_gradient<T: Float>(&self, derivatives: &DMatrix<T>, gradient: &mut [T]) {
        add(self.batch_gene_gain.of_mut(gradient), derivatives.as_slice());
        add(self.batch_gain.of_mut(gradient), derivatives.row_sum().as_slice());
    }

    pub(super) fn log_likelihood<T: Float>(&self, draw: &Draw<T>) -> f64 {
        let rates = self.probe_rates.of(&draw.values).iter().map(|&rate| rate.into());
        self.constant
            + rates
                .zip(&self.totals)
                .map(|(rate, [total, depth]): (f64, _)| total * rate.ln() - rate * depth)
                .sum::<f64>()
    }

    pub(super) fn add_gradient<T: Float>(&self, draw: &Draw<T>, gradient: &mut [T]) {
        let rates = self.probe_rates.of(&draw.values).iter().zip(&self.totals);
        for (derivative, (&rate, &[total, depth])) in self.probe_rates.of_mut(gradient).iter_mut().zip(rates) {
            *derivative += T::of(total) - rate * T::of(depth);
        }
    }
}
