//! Each part of the model mends a fault that is planted for it: with the part switched off, the error is larger.

use cellmosaic_core::{CellsPerSpot, Counts, Groups, Matched, Method, Names, Positions, Reference, Run};
use cellmosaic_core::{Signatures, Sources, Spots, Stream};
use cellmosaic_eval::SyntheticCells;
use nalgebra::DMatrix;
use rand_distr::{Distribution, Gamma, LogNormal, Poisson};

use crate::constants::Constants;
use crate::fitted::Inputs;
use crate::method::Auto;

const SIDE: usize = 16;
const SPOTS: usize = SIDE * SIDE;
const TYPES: usize = 6;
/// A part must take at least this fraction off the error.
const GAIN: f64 = 0.05;

fn stream(purpose: &str) -> Stream {
    Run::seeded(1).stream(purpose, 0)
}

fn poisson(mean: f64, stream: &mut Stream) -> f64 {
    Poisson::new(mean).map_or(0.0, |count| count.sample(stream))
}

/// Genes × types, at about 600 counts a cell.
fn profiles(genes: usize) -> DMatrix<f64> {
    let cells = SyntheticCells { genes, types: TYPES, counts_per_cell: 600.0, marker_fold: 20.0, ..Default::default() };
    cells.signatures(&Run::seeded(1)).unwrap().values().clone()
}

fn signatures(profiles: &DMatrix<f64>) -> Sources {
    let (genes, types) = (Names::numbered("g", profiles.nrows()), Names::numbered("t", profiles.ncols()));
    Sources::from(&Signatures::new(profiles.clone(), genes, types).unwrap())
}

/// `profiles` with each entry times a log-normal factor: one for each gene, and one for each gene and type.
fn distorted(profiles: &DMatrix<f64>, by_gene: f64, by_type: f64) -> DMatrix<f64> {
    let mut stream = stream("distortion");
    let mut factor = |spread| LogNormal::new(0.0, spread).unwrap().sample(&mut stream);
    let by_gene = Vec::from_iter((0..profiles.nrows()).map(|_| factor(by_gene)));
    profiles.map_with_location(|gene, _, rate| rate * by_gene[gene] * factor(by_type))
}

/// Spots × types expected cells, each type in waves of its own.
fn waves(cells_per_spot: f64) -> DMatrix<f64> {
    let mut odds = DMatrix::from_fn(SPOTS, TYPES, |spot, index| {
        let (angle, [x, y]) = (index as f64 * 1.1, [spot / SIDE, spot % SIDE].map(|at| at as f64));
        (1.5 * (0.4 * (x * angle.cos() + y * angle.sin()) + 2.0 * angle).sin()).exp()
    });
    let totals = odds.column_sum();
    odds.column_iter_mut().for_each(|mut column| column.component_div_assign(&totals));
    odds * cells_per_spot
}

/// Whole cells drawn from those waves, at least one a spot.
fn whole_cells(cells_per_spot: f64) -> DMatrix<f64> {
    let (expected, mut stream) = (waves(cells_per_spot), stream("cells"));
    let mut cells = expected.map(|mean| poisson(mean, &mut stream));
    for (mut cells, expected) in cells.row_iter_mut().zip(expected.row_iter()).filter(|(cells, _)| cells.sum() == 0.0) {
        cells[expected.transpose().imax()] = 1.0;
    }
    cells
}

struct Slide {
    cells: DMatrix<f64>,
    /// Spots × genes.
    means: DMatrix<f64>,
    /// The coefficient of variation of each count's mean.
    noise: f64,
    slides: usize,
}

impl Slide {
    fn of(cells: DMatrix<f64>, profiles: &DMatrix<f64>) -> Self {
        Self { means: &cells * profiles.transpose(), cells, noise: 0.3, slides: 1 }
    }

    fn spots(&self) -> Spots {
        let (mut stream, noise) = (stream("counts"), Gamma::new(self.noise.powi(-2), self.noise.powi(2)).unwrap());
        let counts = self.means.map(|mean| poisson(mean * noise.sample(&mut stream), &mut stream));
        let names = Names::numbered("s", SPOTS);
        let counts = Counts::from_dense(&counts, &names, Names::numbered("g", counts.ncols())).unwrap();
        let places = DMatrix::from_fn(SPOTS, 2, |spot, axis| [spot / SIDE, spot % SIDE][axis] as f64);
        let codes = (0..SPOTS).map(|spot| spot * self.slides / SPOTS).collect();
        let spots = Spots::new(counts).with_positions(&Positions::new(places, names).unwrap()).unwrap();
        let spots = spots.with_slides(Groups::from_codes(codes, Names::numbered("slide", self.slides)).unwrap());
        spots.unwrap().with_cells_per_spot(CellsPerSpot::Mean(self.cells.column_sum().mean())).unwrap()
    }

    fn error(&self, sources: &Sources, settings: &Auto, constants: &Constants) -> f64 {
        let (spots, run) = (self.spots(), Run::default());
        let (matched, plan) = (Matched::new(&spots, sources.signatures()).unwrap(), settings.plan(constants, &run));
        let found = Inputs::new(&spots, &matched, sources, &plan).unwrap().fit(None).unwrap().passes.shares;
        let totals = self.cells.column_sum();
        let truth = self.cells.map_with_location(|spot, _, cells| cells / totals[spot]);
        (found.into_matrix() - truth).norm() / (self.cells.len() as f64).sqrt()
    }

    #[track_caller]
    fn needs(&self, sources: &Sources, switch_off: impl Fn(&mut Auto, &mut Constants)) {
        let (mut settings, mut constants) = (Auto::default(), Constants::default());
        let with = self.error(sources, &settings, &constants);
        switch_off(&mut settings, &mut constants);
        let without = self.error(sources, &settings, &constants);
        assert!(with < (1.0 - GAIN) * without, "{with} with it, and {without} without");
    }
}

/// A reference of 60 Poisson cells a type, whose means are `profile(type, cell)`.
fn reference(profile: impl Fn(usize, usize) -> nalgebra::DVector<f64>) -> Sources {
    let mut stream = stream("reference");
    let means = DMatrix::from_columns(&Vec::from_iter((0..60 * TYPES).map(|cell| profile(cell / 60, cell % 60))));
    let (cells, genes) = (Names::numbered("c", means.ncols()), Names::numbered("g", means.nrows()));
    let counts = Counts::from_dense(&means.transpose().map(|mean| poisson(mean, &mut stream)), cells, genes).unwrap();
    let labels = Groups::from_codes((0..60 * TYPES).map(|cell| cell / 60).collect(), Names::numbered("t", TYPES));
    Sources::from(&Reference::new(counts, labels.unwrap()).unwrap())
}

/// The profiles, and after them `genes` that every type has alike at `rate`.
fn with_common_genes(profiles: &DMatrix<f64>, genes: usize, rate: f64) -> DMatrix<f64> {
    profiles.clone().resize_vertically(profiles.nrows() + genes, rate)
}

/// The slide has every type's common genes at the same rate; the reference is wrong about them by `spread`.
fn with_wrong_common_genes(genes: usize, rate: f64, spread: f64) -> (Slide, Sources) {
    let on_slide = with_common_genes(&profiles(200), genes, rate);
    let wrong = distorted(&on_slide, 0.0, spread);
    let mut in_reference =
        on_slide.map_with_location(|gene, index, rate| if gene < 200 { rate } else { wrong[(gene, index)] });
    // One type is the likest to the slide in them all.
    in_reference.view_mut((200, 0), (genes, 1)).fill(rate);
    (Slide::of(whole_cells(8.0), &on_slide), signatures(&in_reference))
}

#[test]
fn marker_genes_are_not_outvoted_by_thousands_that_are_a_little_wrong() {
    let (slide, sources) = with_wrong_common_genes(4000, 1.0, 0.3);
    slide.needs(&sources, |_, constants| constants.markers = 1e9);
}

#[test]
fn weights_for_specificity_discount_genes_that_every_type_has() {
    let (slide, sources) = with_wrong_common_genes(200, 10.0, 0.3);
    slide.needs(&sources, |_, constants| constants.specificity_power = 0.0);
}

#[test]
fn weights_for_abundance_keep_a_few_huge_genes_from_ruling() {
    let (slide, sources) = with_wrong_common_genes(8, 300.0, 0.7);
    slide.needs(&sources, |_, constants| constants.abundance_weight = 0.0);
}

#[test]
fn weights_for_dispersion_discount_genes_that_burst() {
    let (profiles, mut stream) = (profiles(200), stream("bursts"));
    let (mut slide, bursts) = (Slide::of(whole_cells(8.0), &profiles), Gamma::new(0.1, 10.0).unwrap());
    slide.means.columns_mut(0, 70).apply(|mean| *mean *= bursts.sample(&mut stream));
    slide.needs(&signatures(&profiles), |_, constants| constants.dispersion_power = 0.0);
}

/// A reference in which half of the genes' means each rest on a few cells.
fn with_unreliable_genes(profiles: &DMatrix<f64>) -> Sources {
    let mut stream = stream("rare cells");
    let bursts = DMatrix::from_fn(profiles.nrows(), 60 * TYPES, |gene, _| {
        if gene % 2 == 0 { Gamma::new(0.005, 200.0).unwrap().sample(&mut stream) } else { 1.0 }
    });
    reference(|index, cell| profiles.column(index).component_mul(&bursts.column(60 * index + cell)))
}

#[test]
fn the_references_sampling_error_discounts_and_frees_its_unreliable_means() {
    let profiles = profiles(200);
    let (slide, sources) = (Slide::of(whole_cells(8.0), &profiles), with_unreliable_genes(&profiles));
    slide.needs(&sources, |_, constants| (constants.sampling_weight, constants.type_prior_sampling) = (0.0, 0.0));
}

#[test]
fn states_keep_a_variant_of_one_type_from_being_read_as_another() {
    let profiles = profiles(200);
    let variant = profiles.column(0) * 0.2 + profiles.column(3) * 0.6 + distorted(&profiles, 0.0, 1.0).column(0) * 0.2;
    let sources =
        reference(|index, cell| if index == 0 && cell < 20 { variant.clone() } else { profiles.column(index).into() });
    let mut slide = Slide::of(whole_cells(8.0), &profiles);
    for spot in (0..SPOTS).step_by(2) {
        let change = (&variant - profiles.column(0)).transpose() * slide.cells[(spot, 0)];
        slide.means.set_row(spot, &(slide.means.row(spot) + change));
    }
    slide.needs(&sources, |settings, _| settings.states_per_type = 1);
}

#[test]
fn gene_factors_absorb_a_platform_effect() {
    let profiles = profiles(200);
    let slide = Slide::of(whole_cells(8.0), &distorted(&profiles, 1.0, 0.0));
    slide.needs(&signatures(&profiles), |_, constants| constants.gene_prior = 1e6);
}

#[test]
fn gene_by_type_factors_learn_the_slides_own_profiles() {
    let profiles = profiles(200);
    let slide = Slide::of(whole_cells(8.0), &distorted(&profiles, 0.0, 0.7));
    slide.needs(&signatures(&profiles), |_, constants| constants.type_prior = 1e6);
}

#[test]
fn each_slides_programme_is_not_taken_for_a_type() {
    let (profiles, mut stream) = (profiles(200), stream("programmes"));
    let mut slide = Slide { slides: 2, ..Slide::of(whole_cells(8.0), &profiles) };
    // A few genes, some of them markers of a type, that one patient has throughout.
    let programmes = DMatrix::from_fn(2, 200, |_, _| Gamma::new(0.1, 100.0).unwrap().sample(&mut stream));
    slide.means = slide.means.map_with_location(|spot, gene, mean| mean + programmes[(2 * spot / SPOTS, gene)]);
    slide.needs(&signatures(&profiles), |_, constants| constants.programme_penalty = 1e3);
}

#[test]
fn neighbours_and_their_prior_help_where_counts_are_few() {
    let profiles = profiles(200);
    let slide = Slide::of(waves(30.0), &(&profiles * 0.003));
    slide.needs(&signatures(&profiles), |settings, _| settings.neighbours = 0);
    slide.needs(&signatures(&profiles), |_, constants| constants.neighbour_prior = 0.0);
}

/// The reference, of another platform, is wrong about the RNA in each type's cells.
fn with_wrong_sizes() -> (Slide, Sources) {
    let profiles = profiles(200);
    let wrong = profiles.map_with_location(|_, index, rate| rate * [3.0, 0.4, 1.0][index % 3]);
    (Slide::of(whole_cells(20.0), &distorted(&profiles, 1.0, 0.0)), signatures(&wrong))
}

#[test]
fn cell_sizes_are_doubted_across_platforms_and_learned_from_the_slide() {
    let (slide, sources) = with_wrong_sizes();
    slide.needs(&sources, |_, constants| constants.size_doubt = 0.0);
    slide.needs(&sources, |_, constants| constants.size_variance = 0.0);
}

/// Two fifths of the first type's RNA reads as the second type.
fn with_a_leak() -> (Slide, Sources) {
    let profiles = profiles(200);
    let mut on_slide = profiles.clone();
    on_slide.set_column(0, &(profiles.column(0) * 0.6 + profiles.column(1) * 0.4));
    (Slide::of(whole_cells(5.0), &distorted(&on_slide, 0.6, 0.0)), signatures(&profiles))
}

#[test]
fn the_hurdle_model_removes_a_leak_between_types() {
    let (slide, sources) = with_a_leak();
    slide.needs(&sources, |_, constants| constants.unshrunk = 1e6);
    slide.needs(&sources, |_, constants| constants.leak = 0.0);
}

#[test]
fn fractions_of_cells_are_not_taken_for_leaks() {
    let profiles = profiles(200);
    let slide = Slide::of(waves(4.0), &distorted(&(&profiles * 3.0), 0.6, 0.0));
    slide.needs(&signatures(&profiles), |_, constants| constants.evenness = 0.0);
}

#[test]
fn the_allowances_for_an_inexact_model_fade_where_it_is_exact() {
    let profiles = profiles(200);
    // Deep, so that the allowances would be most of the error.
    let slide = Slide { noise: 1e-3, ..Slide::of(whole_cells(8.0), &(&profiles * 10.0)) };
    slide.needs(&signatures(&profiles), |_, constants| constants.half_excess = 1e-9);
}

#[test]
fn convergence_is_tested_and_more_steps_do_no_harm() {
    let (slide, sources) = with_a_leak();
    let fit = |settings: Auto| settings.fit(&slide.spots(), &sources, &Run::default()).unwrap();
    assert!(fit(Auto::default()).convergence.converged);
    let cut_short = fit(Auto { max_steps: 3, ..Auto::default() });
    assert!(!cut_short.convergence.converged && cut_short.notes.iter().any(|note| note.message.contains("converge")));
    let (usual, strict) = (Auto::default(), Auto { tolerance: 1e-4, max_steps: 5000, ..Auto::default() });
    let [usual, strict] = [usual, strict].map(|settings| slide.error(&sources, &settings, &Constants::default()));
    assert!(strict < 1.02 * usual, "{strict} after more steps, and {usual} before");
}
