//! What a cell2location fit gives beside the composition.

use std::sync::Arc;

use cellmosaic_core::{
    Counts, Error, Estimate, Expression, Extras, Groups, Matched, Names, Output, OutputData, Result, Role, Signatures,
};
use cellmosaic_core::{SparseMatrix, Table};
use cellmosaic_counts::pass::Point;
use cellmosaic_numeric::dot;
use nalgebra::DMatrix;
use rayon::prelude::*;

use super::Cell2locationPlatform;
use super::model::Spatial;
use crate::variational::{Draw, Guide, Posterior, Variable};

/// The posterior of a [`Cell2location`](crate::Cell2location) fit. The mean abundance is in the fit's composition.
///
/// The posterior treats all variables as independent, so it understates the uncertainty between similar types.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cell2locationExtras {
    /// Spots × types: the standard deviation of the number of cells.
    pub abundance_deviation: Table,
    /// Spots × types: the 5% quantile of the number of cells, which [`Colocation`](crate::Colocation) reads.
    pub abundance_q05: Table,
    /// Spots × types: the 95% quantile of the number of cells.
    pub abundance_q95: Table,
    /// Spots × types: the expected molecules of each type, before the spot's own sensitivity.
    pub rna: Table,
    /// Spots × 1: the mean sensitivity y.
    pub detection: Table,
    /// Genes × batches: the mean sensitivity m.
    pub gene_sensitivity: Table,
    /// The factor that brings the fitted abundances to a mean of N cells a spot. The tables above include it (and
    /// `detection` its inverse); `posterior` does not.
    pub cell_scale: f64,
    /// Every latent variable, under the package's names. Spots and genes, where they occur, are the rows.
    pub posterior: Posterior,
    /// What further slides must share with these; [`Method::fit_with`](cellmosaic_core::Method::fit_with) takes it back.
    pub platform: Cell2locationPlatform,
    means: Arc<Means>,
}

/// The counts, and the posterior means that divide them among the types.
#[derive(Debug, PartialEq)]
struct Means {
    counts: Counts,
    batches: Groups,
    signatures: Signatures,
    point: Point<f64>,
}

impl Cell2locationExtras {
    pub(super) fn new(model: &Spatial, guide: &Guide<f32>, matched: &Matched) -> Result<(Self, Estimate)> {
        let means = model.point(&Draw::at(&Vec::from_iter(guide.ln_means.iter().map(|&ln| ln.into()))));
        let (mut abundance, signatures) = (Variable::new(model.abundance(), guide), matched.signatures());
        let cell_scale = model.mean_cells * matched.n_spots() as f64 / abundance.mean().sum();
        abundance.location.add_scalar_mut(cell_scale.ln());
        let (cells, batches) = (abundance.mean(), matched.spots().batches());
        let rna_per_cell = signatures.values().tr_mul(&means.gain);
        let rna = cells.map_with_location(|spot, kind, cells| cells * rna_per_cell[(kind, batches.codes()[spot])]);
        let extras = Self {
            abundance_deviation: matched.spot_type_table(abundance.deviation())?,
            abundance_q05: matched.spot_type_table(abundance.quantile(0.05)?)?,
            abundance_q95: matched.spot_type_table(abundance.quantile(0.95)?)?,
            rna: matched.spot_type_table(rna.clone())?,
            detection: matched.spot_table(guide.means(model.detection) / cell_scale, ["detection"])?,
            gene_sensitivity: Table::new(means.gain.clone(), signatures.genes(), batches.names())?,
            cell_scale,
            posterior: Posterior::new(&model.hierarchy, guide),
            platform: Cell2locationPlatform::new(model, guide, signatures),
            means: Arc::new(Means {
                counts: matched.counts().clone(),
                batches: batches.clone(),
                signatures: signatures.clone(),
                point: means,
            }),
        };
        Ok((extras, Estimate::cells(cells).with_rna(rna)))
    }

    /// The spots that were fitted: the rows of the posterior and of expected expression.
    pub fn spots(&self) -> &Names {
        self.means.counts.rows()
    }

    /// The genes that were fitted.
    pub fn genes(&self) -> &Names {
        self.means.counts.genes()
    }

    /// The types that were fitted.
    pub fn types(&self) -> &Names {
        self.means.signatures.types()
    }

    /// The expected count μ of every gene in spot number `spot` of [`spots`](Self::spots), at the posterior means.
    /// Panics if there is no such spot.
    pub fn expected_counts(&self, spot: usize) -> Vec<f64> {
        let Means { point: Point { weights, exposure, gain, background, .. }, batches, signatures, .. } = &*self.means;
        let batch = batches.codes()[spot];
        let from_cells = (signatures.values() * weights.row(spot).transpose()).component_mul(&gain.column(batch));
        (from_cells + background.column(batch) * exposure[spot]).data.into()
    }

    /// The expected expression of each type in turn: its share of each count, d_sg · y_s m_g w_sf c_gf / μ_sg.
    ///
    /// Each matrix is [`spots`](Self::spots) × [`genes`](Self::genes), as sparse as the counts, and is made only when
    /// the iterator reaches it. Together they fall short of the counts by the ambient RNA.
    pub fn expression_by_type(&self) -> impl Iterator<Item = (&str, SparseMatrix)> {
        self.types().iter().map(String::as_str).zip(self.means.by_type())
    }

    /// The matrix of [`expression_by_type`](Self::expression_by_type) for one type.
    ///
    /// # Errors
    /// If no type of that name was fitted.
    pub fn expression_of(&self, cell_type: &str) -> Result<SparseMatrix, Error> {
        let kind = self.types().locate(&[cell_type].into(), "fitted cell types")?[0];
        Ok(self.means.share_of(kind, self.means.scaled_counts()))
    }
}

impl Means {
    /// d_sg m_g / μ_sg.
    fn scaled_counts(&self) -> SparseMatrix {
        let Point { weights, exposure, gain, background, .. } = &self.point;
        let (by_spot, by_gene): (DMatrix<f64>, DMatrix<f64>) =
            (weights.transpose(), self.signatures.values().transpose());
        let mut scaled = self.counts.matrix().clone();
        Vec::from_iter(scaled.outer_iterator_mut()).into_par_iter().enumerate().for_each(|(spot, mut row)| {
            for (gene, count) in row.iter_mut() {
                let at = (gene, self.batches.codes()[spot]);
                let product = dot(by_spot.column(spot).as_slice(), by_gene.column(gene).as_slice());
                *count *= (gain[at] / (gain[at] * product + background[at] * exposure[spot])) as f32;
            }
        });
        scaled
    }

    fn share_of(&self, kind: usize, mut scaled: SparseMatrix) -> SparseMatrix {
        let signature = self.signatures.values().column(kind);
        for (mut row, weight) in scaled.outer_iterator_mut().zip(self.point.weights.column(kind)) {
            row.iter_mut().for_each(|(gene, value)| *value *= (weight * signature[gene]) as f32);
        }
        scaled
    }
}

impl Expression for Means {
    fn axes(&self) -> [&Names; 3] {
        [self.counts.rows(), self.counts.genes(), self.signatures.types()]
    }

    fn by_type(&self) -> Box<dyn Iterator<Item = SparseMatrix> + '_> {
        let scaled = self.scaled_counts();
        Box::new((0..self.signatures.n_types()).map(move |kind| self.share_of(kind, scaled.clone())))
    }
}

impl Extras for Cell2locationExtras {
    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new(
                "cell_scale",
                "The factor that brought the fitted abundances to the stated cells a spot.",
                self.cell_scale,
            ),
            Output::new(
                "abundance_sd",
                "The posterior standard deviation of the number of cells.",
                &self.abundance_deviation,
            ),
            Output::new("abundance_q05", "The posterior 5% quantile of the number of cells.", &self.abundance_q05)
                .with_role(Role::LeastAbundance),
            Output::new(
                "expression_by_type",
                "Each type's part of the counts.",
                OutputData::Expression(self.means.clone()),
            ),
            Output::new("abundance_q95", "The posterior 95% quantile of the number of cells.", &self.abundance_q95),
            Output::new("detection", "The sensitivity of each spot.", &self.detection),
            Output::new(
                "gene_sensitivity",
                "The slide's sensitivity to each gene, relative to the reference.",
                &self.gene_sensitivity,
            ),
        ]
    }
}
