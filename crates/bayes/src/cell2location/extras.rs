//! The results of a cell2location fit other than the composition.

use std::sync::Arc;

use cellmosaic_core::{
    Counts, Error, Estimate, Expression, Extras, Groups, Matched, Names, Output, OutputData, Result, Role, Signatures,
};
use cellmosaic_core::{SparseMatrix, Spots, Table};
use cellmosaic_counts::pass::Point;
use cellmosaic_numeric::dot;
use nalgebra::DMatrix;
use rayon::prelude::*;

use super::Cell2locationPlatform;
use super::model::{Fitted, Spatial, mean_cells};
use crate::variational::Posterior;

/// The posterior of a [`Cell2location`](crate::Cell2location) fit. The mean abundance is in the fit's composition.
///
/// The mean-field posterior treats all variables as independent, so it understates the uncertainty between similar
/// types.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cell2locationExtras {
    /// Spots × types: the standard deviation of the number of cells.
    pub abundance_deviation: Table,
    /// Spots × types: the 5% quantile of the number of cells, which [`Colocation`](crate::Colocation) reads.
    pub abundance_q05: Table,
    /// Spots × types: the 95% quantile of the number of cells.
    pub abundance_q95: Table,
    /// Spots × types: the expected UMI count of each type, before the spot's detection efficiency.
    pub rna: Table,
    /// Spots × 1: the posterior mean of the detection efficiency y.
    pub detection: Table,
    /// Genes × batches: the posterior mean of the platform effect m.
    pub gene_sensitivity: Table,
    /// The factor that brings the fitted abundances to a mean of N cells a spot. The tables above include it (and
    /// `detection` its inverse); `posterior` does not.
    pub cell_scale: f64,
    /// Every latent variable, under the package's names. Spots and genes, where they occur, are the rows.
    pub posterior: Posterior,
    /// The platform effect, with which [`Method::fit_with`](cellmosaic_core::Method::fit_with) fits further slides.
    pub platform: Cell2locationPlatform,
    means: Arc<Means>,
}

/// Some rows and genes of a count matrix, which are copied only when they are needed.
#[derive(Debug, PartialEq)]
pub(super) struct Selection {
    counts: Counts,
    rows: Vec<usize>,
    genes: Vec<usize>,
}

impl Selection {
    pub(super) fn all(counts: &Counts) -> Self {
        Self { counts: counts.clone(), rows: (0..counts.n_rows()).collect(), genes: (0..counts.n_genes()).collect() }
    }

    /// The part of `given` that `matched` kept.
    pub(super) fn matched(given: &Counts, matched: &Matched) -> Self {
        Self { counts: given.clone(), rows: matched.spot_indices().to_vec(), genes: matched.gene_indices().to_vec() }
    }
}

/// The counts, and the posterior means that divide them among the types.
#[derive(Debug, PartialEq)]
struct Means {
    counts: Selection,
    spots: Names,
    batches: Groups,
    signatures: Signatures,
    point: Point<f64>,
}

impl Cell2locationExtras {
    /// `layout` has the matched spots, with or without their genes.
    pub(super) fn new(
        model: &Spatial,
        Fitted { posterior, means, platform, converged, .. }: Fitted,
        matched: &Matched,
        layout: &Spots,
        counts: Selection,
    ) -> Result<(Self, Estimate)> {
        let (signatures, batches) = (matched.signatures(), layout.batches());
        let mut cells = posterior.means(model.abundance());
        let cell_scale = mean_cells(layout) * layout.len() as f64 / cells.sum();
        cells *= cell_scale;
        let mut abundance = posterior.variable(model.abundance());
        abundance.location.add_scalar_mut(cell_scale.ln());
        let abundance_deviation = matched.spot_type_table(abundance.deviation())?;
        let abundance_q05 = matched.spot_type_table(abundance.quantile(0.05)?)?;
        let abundance_q95 = matched.spot_type_table(abundance.quantile(0.95)?)?;
        drop(abundance);
        let rna_per_cell = signatures.values().tr_mul(&means.gain);
        let rna = cells.map_with_location(|spot, kind, cells| cells * rna_per_cell[(kind, batches.codes()[spot])]);
        let extras = Self {
            abundance_deviation,
            abundance_q05,
            abundance_q95,
            rna: matched.spot_type_table(rna.clone())?,
            detection: matched.spot_table(posterior.means(model.detection) / cell_scale, ["detection"])?,
            gene_sensitivity: Table::new(means.gain.clone(), signatures.genes(), batches.names())?,
            cell_scale,
            posterior,
            platform,
            means: Arc::new(Means {
                counts,
                spots: layout.names().clone(),
                batches: batches.clone(),
                signatures: signatures.clone(),
                point: means,
            }),
        };
        Ok((extras, Estimate::cells(cells).with_rna(rna).with_converged(converged)))
    }

    /// The spots that were fitted: the rows of the posterior and of expected expression.
    pub fn spots(&self) -> &Names {
        &self.means.spots
    }

    /// The genes that were fitted.
    pub fn genes(&self) -> &Names {
        self.means.signatures.genes()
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

    /// The expected expression of each type in turn: its part of each count d, d_sg · y_s m_g w_sf c_gf / μ_sg.
    ///
    /// Each matrix is [`spots`](Self::spots) × [`genes`](Self::genes), as sparse as the counts, and is made only when
    /// the iterator reaches it. Their sum is the counts less the ambient RNA.
    pub fn expression_by_type(&self) -> impl Iterator<Item = (&str, SparseMatrix)> {
        self.types().iter().map(String::as_str).zip(self.means.by_type())
    }

    /// The matrix of [`expression_by_type`](Self::expression_by_type) for one type.
    ///
    /// # Errors
    /// If no type of that name was fitted.
    pub fn expression_of(&self, cell_type: &str) -> Result<SparseMatrix, Error> {
        let kind = self.types().locate(&[cell_type].into(), "fitted cell types")?[0];
        Ok(self.means.expression_of(kind, self.means.scaled_counts()))
    }
}

impl Means {
    /// d_sg m_g / μ_sg.
    fn scaled_counts(&self) -> SparseMatrix {
        let Point { weights, exposure, gain, background, .. } = &self.point;
        let (by_spot, by_gene): (DMatrix<f64>, DMatrix<f64>) =
            (weights.transpose(), self.signatures.values().transpose());
        let mut scaled = self.counts.counts.select(&self.counts.rows, &self.counts.genes).into_matrix();
        Vec::from_iter(scaled.outer_iterator_mut()).into_par_iter().enumerate().for_each(|(spot, mut row)| {
            for (gene, count) in row.iter_mut() {
                let at = (gene, self.batches.codes()[spot]);
                let product = dot(by_spot.column(spot).as_slice(), by_gene.column(gene).as_slice());
                *count *= (gain[at] / (gain[at] * product + background[at] * exposure[spot])) as f32;
            }
        });
        scaled
    }

    fn expression_of(&self, kind: usize, mut scaled: SparseMatrix) -> SparseMatrix {
        let signature = self.signatures.values().column(kind);
        for (mut row, weight) in scaled.outer_iterator_mut().zip(self.point.weights.column(kind)) {
            row.iter_mut().for_each(|(gene, value)| *value *= (weight * signature[gene]) as f32);
        }
        scaled
    }
}

impl Expression for Means {
    fn axes(&self) -> [&Names; 3] {
        [&self.spots, self.signatures.genes(), self.signatures.types()]
    }

    fn by_type(&self) -> Box<dyn Iterator<Item = SparseMatrix> + '_> {
        let scaled = self.scaled_counts();
        Box::new((0..self.signatures.n_types()).map(move |kind| self.expression_of(kind, scaled.clone())))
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
