//! The variables of the spatial model, and their prior.

use cellmosaic_core::{Convergence, Names, Result, Signatures, Spots};
use cellmosaic_counts::bulk;
use cellmosaic_counts::pass::{Family, Pass, Point, Rotation};
use cellmosaic_numeric::{View, product};
use nalgebra::{DMatrix, DVector};

use super::geomx::Probes;
use super::{Cell2location, Cell2locationPlatform, Network};
use crate::variational::{Draw, Float, Gradient, Guide, Hierarchy, Model, Posterior, Product, Site, Spread};

/// A spot that is said to hold no cell still has counts, so its prior needs some room.
const FEWEST_CELLS: f64 = 0.1;
/// The rest of the starting composition is uniform, so that every type can grow.
const LARGEST_BULK_WEIGHT: f64 = 0.9;

/// The spatial model on one set of spots. The comments give each site's symbol in the paper.
pub(super) struct Spatial {
    pub(super) hierarchy: Hierarchy,
    pub(super) pass: Pass,
    /// m: the platform effect of each gene.
    pub(super) gene_gain: Site,
    /// n: the cells in each spot.
    pub(super) spot_cells: Site,
    /// b: the groups in each spot.
    pub(super) spot_groups: Site,
    /// z: the cells of each group in each spot.
    pub(super) group_cells: Site,
    /// x: the loading of each type in each group.
    pub(super) group_types: Site,
    /// w: the cells of each type in each spot.
    pub(super) cells: Site,
    /// γ, which takes the place of w in the likelihood when there is a network.
    pub(super) gamma: Option<Site>,
    /// y: the detection efficiency of each spot.
    pub(super) detection: Site,
    /// The prior mean of y in each batch.
    pub(super) batch_detection: Site,
    /// s: ambient RNA.
    pub(super) ambient: Site,
    /// o: the square root of the overdispersion.
    pub(super) overdispersion: Site,
    pub(super) probes: Option<Probes>,
    /// N: the mean number of cells in a spot.
    pub(super) mean_cells: f64,
    /// v_w: the rate of the priors of w and γ.
    pub(super) abundance_rate: f64,
    /// The variables that keep the marginals of an earlier fit.
    pub(super) held: Vec<(usize, [f32; 2])>,
}

impl Spatial {
    pub(super) fn new(settings: &Cell2location, spots: &Spots, signatures: &DMatrix<f64>) -> Result<Self> {
        let ((n_genes, n_types), n_spots, n_groups) = (signatures.shape(), spots.len(), settings.groups);
        let (batches, mean_cells) = (spots.batches(), mean_cells(spots));
        let expected_cells = || prior_cells(spots);
        let mut all = Hierarchy::default();

        let mean_gain = all.fixed("m_g_mean", [1, 1], 1.0, 1.0);
        let gain_variation = all.fixed("m_g_alpha_e_inv", [1, 1], 1.0, 3.0);
        let gene_gain = all.around("m_g", [n_genes, 1], mean_gain, gain_variation, Spread::All);

        let ratio = settings.cells_mean_to_variance * if settings.geomx { 0.25 } else { 1.0 };
        let shape = Product::by_row(expected_cells().map(|cells| cells * ratio));
        let spot_cells = all.gamma("n_s_cells_per_location", [n_spots, 1], shape, Product::constant(ratio));
        let spot_groups = all.fixed("b_s_groups_per_location", [n_spots, 1], settings.groups_per_spot, 1.0);
        let shape = Product::constant(1.0 / n_groups as f64).times(spot_groups, Spread::Rows, 1.0);
        let rate = Product::power(spot_groups, Spread::Rows, 1.0).times(spot_cells, Spread::Rows, -1.0);
        let group_cells = all.gamma("z_sr_groups_factors", [n_spots, n_groups], shape, rate);
        let types_per_group = settings.types_per_spot / settings.groups_per_spot;
        let group_size = all.fixed("k_r_factors_per_groups", [n_groups, 1], types_per_group, 1.0);
        let shape = Product::constant(1.0 / n_types as f64).times(group_size, Spread::Rows, 1.0);
        let group_types =
            all.gamma("x_fr_group2fact", [n_groups, n_types], shape, Product::power(group_size, Spread::Rows, 1.0));
        let cells = all.free("w_sf", [n_spots, n_types], expected_cells().map(|cells| cells / n_types as f64).cycle());

        if settings.schedule.accelerate {
            let proportions = starting_proportions(spots, signatures);
            all.start_at(
                cells,
                proportions.iter().flat_map(|proportion| expected_cells().map(move |cells| cells * proportion)),
            );
            all.start_at(
                group_types,
                proportions.iter().flat_map(|&proportion| std::iter::repeat_n(proportion, n_groups)),
            );
        }
        let detection_by_batch = |apart| prior_detection(settings, spots, signatures, mean_cells, apart);
        let rates = Product::by_row(detection_by_batch(settings.detection_by_batch).iter().map(|mean| 10.0 / mean));
        let batch_detection = all.gamma("detection_mean_y_e", [batches.n_groups(), 1], Product::constant(10.0), rates);
        if settings.schedule.accelerate {
            // Sensitivity trades against cell numbers, so from a common start batches of unlike depth part very slowly.
            all.start_at(batch_detection, detection_by_batch(true));
        }
        batches.names().locate(&Names::from_iter(settings.detection_alpha_by_batch.keys()), "batches of the spots")?;
        let shape = Product::by_row((0..n_spots).map(|spot| settings.detection_alpha_of(batches.label(spot))));
        let rate = shape.clone().times(batch_detection, Spread::Grouped(batches.clone()), -1.0);
        let detection = all.gamma("detection_y_s", [n_spots, 1], shape, rate);

        let probes = settings.geomx.then(|| Probes::new(&mut all, spots)).transpose()?;
        let ambient = probes.as_ref().map_or_else(|| all.ambient(n_genes, batches.n_groups()), |probes| probes.ambient);
        let overdispersion = all.overdispersion(n_genes, batches.n_groups());

        let phases = if settings.schedule.accelerate { Pass::natural_phases(spots.counts(), batches) } else { 1 };
        let pass = Pass::with_phases(spots.counts(), batches, signatures, Family::NegativeBinomial, phases)?;
        let (hierarchy, gamma, abundance_rate) = (all, None, settings.abundance_mean_to_variance);
        Ok(Self {
            hierarchy,
            pass,
            gene_gain,
            spot_cells,
            spot_groups,
            group_cells,
            group_types,
            cells,
            gamma,
            detection,
            batch_detection,
            ambient,
            overdispersion,
            probes,
            mean_cells,
            abundance_rate,
            held: Vec::new(),
        })
    }

    /// The site whose cells make the counts.
    pub(super) fn abundance(&self) -> Site {
        self.gamma.unwrap_or(self.cells)
    }

    fn groups<'a, T: Float>(&self, draw: &'a Draw<T>) -> [View<'a, T>; 2] {
        [self.group_cells, self.group_types]
            .map(|site| View::by_columns(site.of(&draw.values), site.rows, site.columns))
    }

    /// Every term of the log joint density but the likelihood of the genes.
    pub(super) fn log_prior<T: Float>(&self, draw: &Draw<T>, network: Option<&mut (dyn Network + '_)>) -> f64 {
        let [group_cells, group_types] = self.groups(draw);
        self.hierarchy.log_prior(draw)
            + self.cells.log_density_around(draw, product(group_cells, group_types).as_slice(), self.abundance_rate)
            + self.probes.as_ref().map_or(0.0, |probes| probes.log_likelihood(draw))
            + network.map_or(0.0, |network| self.log_gamma_prior(draw, network))
    }

    /// Adds the gradient of [`log_prior`](Self::log_prior), and leaves the network with that of its weights.
    pub(super) fn add_prior_gradient<T: Float>(
        &self,
        draw: &Draw<T>,
        network: Option<&mut (dyn Network + '_)>,
        gradient: &mut Gradient<T>,
    ) {
        self.hierarchy.add_prior_gradient(draw, gradient);
        let [group_cells, group_types] = self.groups(draw);
        let mut derivatives = product(group_cells, group_types);
        self.cells.add_gradient_around(draw, derivatives.as_mut_slice(), self.abundance_rate, gradient);
        let (of_cells, of_types) =
            rayon::join(|| product(&derivatives, group_types.t()), || product(group_cells.t(), &derivatives));
        self.group_cells.add_derivatives(draw, of_cells.as_slice(), &mut gradient.sampled);
        self.group_types.add_derivatives(draw, of_types.as_slice(), &mut gradient.sampled);
        if let Some(probes) = &self.probes {
            probes.add_gradient(draw, &mut gradient.sampled);
        }
        if let Some(network) = network {
            self.add_gamma_gradient(draw, network, gradient);
        }
    }
}

/// N: the mean number of cells in a spot.
pub(super) fn mean_cells(spots: &Spots) -> f64 {
    spots.cells_per_spot().mean().unwrap_or(Cell2location::DEFAULT_CELLS_PER_SPOT)
}

/// The prior mean of the number of cells in each spot.
pub(super) fn prior_cells(spots: &Spots) -> impl Iterator<Item = f64> + Clone {
    let mean = mean_cells(spots);
    (0..spots.len()).map(move |spot| spots.cells_per_spot().of(spot).unwrap_or(mean).max(FEWEST_CELLS))
}

/// A slide's mean composition is confounded with the platform effect, so a fit stays near its initial values. These are
/// a deconvolution of the pseudo-bulk, shrunk towards uniform where it fits poorly.
fn starting_proportions(spots: &Spots, signatures: &DMatrix<f64>) -> DVector<f64> {
    let totals = spots.counts().gene_totals();
    let bulk = bulk::fit(signatures, totals.as_slice());
    // Across platforms about half is explained, and the composition that does so misleads.
    let bulk_weight = LARGEST_BULK_WEIGHT * bulk.explained(signatures, totals.as_slice()).powi(4);
    (&bulk.mixture * (bulk_weight / bulk.mixture.sum())).add_scalar((1.0 - bulk_weight) / signatures.ncols() as f64)
}

/// μ_y of each batch: the mean count of a spot (of that batch, if `apart`) over that of `mean_cells` average cells.
fn prior_detection(
    settings: &Cell2location,
    spots: &Spots,
    signatures: &DMatrix<f64>,
    mean_cells: f64,
    apart: bool,
) -> Vec<f64> {
    let totals = spots.counts().row_totals();
    let per_count = settings.detection_correction * signatures.ncols() as f64 / (mean_cells * signatures.sum());
    let of_batch = |members: Vec<usize>| {
        if apart { totals.select_rows(&members).mean() } else { totals.mean() }
    };
    spots.batches().members().into_iter().map(|members| per_count * of_batch(members)).collect()
}

/// The results of a fit of a spatial model.
pub(super) struct Fitted {
    pub(super) posterior: Posterior,
    /// The parameters of the likelihood at the posterior means.
    pub(super) means: Point<f64>,
    pub(super) platform: Cell2locationPlatform,
    pub(super) convergence: Convergence,
    /// Whether each spot converged.
    pub(super) converged: Vec<bool>,
}

impl Fitted {
    pub(super) fn new(model: &Spatial, guide: &Guide<f32>, signatures: &Signatures, convergence: Convergence) -> Self {
        Self {
            posterior: Posterior::new(&model.hierarchy, guide),
            means: model.point(&Draw::at(&Vec::from_iter(guide.ln_means.iter().map(|&ln| ln.into())))),
            platform: Cell2locationPlatform::new(model, guide, signatures),
            converged: vec![convergence.converged; model.cells.rows],
            convergence,
        }
    }
}

/// A spatial model with what changes from step to step.
pub(super) struct Fitting<'a, 'n> {
    model: &'a Spatial,
    rotation: Rotation,
    network: Option<&'n mut dyn Network>,
}

impl<'a, 'n> Fitting<'a, 'n> {
    pub(super) fn new(model: &'a Spatial, network: Option<&'n mut dyn Network>) -> Self {
        Self { model, rotation: Rotation::new(&model.pass), network }
    }
}

impl Model for Fitting<'_, '_> {
    fn hierarchy(&self) -> &Hierarchy {
        &self.model.hierarchy
    }

    fn log_joint(&mut self, draw: &Draw<f32>) -> f64 {
        self.model.log_prior(draw, self.network.as_deref_mut())
            + self.model.pass.log_likelihood(&self.model.point(draw))
    }

    fn add_gradient(&mut self, draw: &Draw<f32>, rate: f64, gradient: &mut Gradient<f32>) {
        let point = self.model.point(draw);
        let derivatives = self.rotation.gradient(&self.model.pass, &point);
        self.model.add_prior_gradient(draw, self.network.as_deref_mut(), gradient);
        self.model.add_likelihood_gradient(&point, derivatives, &mut gradient.sampled);
        if let Some(network) = &mut self.network {
            network.step(rate as f32);
        }
    }

    fn hold(&self, guide: &mut Guide<f32>) {
        for &(at, marginal) in &self.model.held {
            [guide.ln_means[at], guide.raw_scales[at]] = marginal;
        }
    }

    fn answer(&self, guide: &Guide<f32>) -> DMatrix<f64> {
        cellmosaic_core::row_shares(guide.means(self.model.abundance()))
    }
}
