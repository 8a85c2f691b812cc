//! The spatial simulator of the cell2location and GNN-C2L papers.

mod design;
mod fields;
pub(crate) mod molecules;

use cellmosaic_core::{CellsPerSpot, Error, Groups, Names, Note, NoteKind, Positions, Reference, Result, Run};
use cellmosaic_core::{Signatures, Sources, Spots, Stream, Table, setting};
use nalgebra::DMatrix;
use rand::seq::SliceRandom;
use rand_distr::{Distribution, Gamma};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::design::Plan;
pub use self::design::{Design, Subset};
use self::fields::Lattice;
use crate::synthetic::{normal, padded_names};

/// The most entries that a made-up table, or the non-zeros of made-up counts, may have: 16 GB of either.
pub(crate) const MOST_ENTRIES: u64 = 2_000_000_000;
/// The mean gene sensitivity of the original: half of Gamma(0.4586, 0.6992).
const MEAN_SENSITIVITY: f64 = 0.328;

/// Simulates slides on which cell types follow smooth spatial patterns (Kleshchevnikov et al. 2022).
///
/// 1. The [`Design`] gives each type either one or more *regional* patterns or its own *ubiquitous* pattern, and a high
///    or a low density δ.
/// 2. A pattern is the softmax, over the patterns of its kind, of Gaussian random fields on a square lattice that spans
///    \[0, 100\]². It is scaled to a maximum of 1, and values under 0.1 become 0.
/// 3. The true abundance of type f in spot s is T = δ · (the sum of f's patterns at s) · exp(`abundance_noise` · ε),
///    where ε is standard normal. It is not a whole number.
/// 4. With signatures, a spot's expression is Σ T · signature. With a reference, half of each type's cells are held out
///    as the task's reference, and a spot sums ⌈T⌉ of the others, each with weight T / ⌈T⌉.
/// 5. Each gene is multiplied by a Gamma-distributed sensitivity (the platform effect), which is the same on all
///    slides, and a Poisson count is drawn.
///
/// The original calls eight types ubiquitous at random, whatever pattern they follow. Here a type's [`Subset`]
/// is that of its true pattern.
///
/// ```
/// use cellmosaic_core::Run;
/// use cellmosaic_eval::{Design, Simulator, Subset, SyntheticCells};
///
/// let run = Run::seeded(3);
/// let signatures = SyntheticCells { genes: 100, types: 49, ..Default::default() }.signatures(&run)?;
/// let tissue = Simulator { spots: 64, design: Design::Paper, ..Default::default() }.simulate(&signatures, &run)?;
/// let (subset, types) = &tissue.subsets[3];
/// assert_eq!((*subset, types.len()), (Subset::RegionalLow, 30));
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Simulator {
    /// The number of spots on each slide. Default 2,500.
    pub spots: usize,
    /// The number of slides, which share the design and the sensitivities but not the patterns. Default 1.
    pub slides: usize,
    /// How spatial patterns and densities are assigned to the types. Default [`Design::Random`].
    pub design: Design,
    /// The mean number of cells in a spot. If unset, it follows from the design's densities.
    pub cells_per_spot: Option<f64>,
    /// The mean UMI count of a spot. If unset, it is about a third of its cells' counts.
    pub counts_per_spot: Option<f64>,
    /// The coefficient of variation of the gene sensitivities; 0 for no platform effect. Default 1.48.
    pub platform_effect: f64,
    /// The standard deviation of each log abundance around its spatial pattern. Default 0.35.
    pub abundance_noise: f64,
}

impl Default for Simulator {
    fn default() -> Self {
        Self {
            spots: 2500,
            slides: 1,
            design: Design::Random,
            cells_per_spot: None,
            counts_per_spot: None,
            platform_effect: 1.48,
            abundance_noise: 0.35,
        }
    }
}

/// A simulated task: spots, their truth, and what to deconvolve them with.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Simulation {
    /// The spots, with positions, slides and their true mean number of cells.
    pub spots: Spots,
    /// The spots × types abundance, in cells.
    pub truth: Table,
    /// The signatures given, or those of [`reference`](Self::reference).
    pub signatures: Signatures,
    /// The held-out half of the cells, which no spot was made from, if cells were given.
    pub reference: Option<Reference>,
    /// The types in each abundance subset, in the order of [`Subset::ALL`]. An empty subset is left out.
    pub subsets: Vec<(Subset, Names)>,
    /// The factor by which each gene of the signatures was multiplied.
    pub sensitivities: Vec<f64>,
    /// What was left out.
    pub notes: Vec<Note>,
}

impl Simulator {
    fn check(&self, signatures: &Signatures) -> Result<()> {
        setting::within("spots", self.spots, 1..=20_000_000)?;
        setting::within("slides", self.slides, 1..=1000)?;
        setting::within("cells_per_spot", self.cells_per_spot.unwrap_or(1.0), 0.01..=1e4)?;
        setting::within("counts_per_spot", self.counts_per_spot.unwrap_or(1.0), 0.01..=1e9)?;
        setting::within("platform_effect", self.platform_effect, 0.0..=5.0)?;
        setting::within("abundance_noise", self.abundance_noise, 0.0..=3.0)?;
        let non_zeros = self.counts_per_spot.unwrap_or(f64::INFINITY).min(signatures.n_genes() as f64) as u64;
        let found = (self.spots * self.slides) as u64 * (non_zeros + signatures.n_types() as u64);
        Error::check_limit("values to simulate", found, MOST_ENTRIES, "ask for fewer spots, or fewer counts per spot")
    }

    /// Simulates from `&Signatures` or a `&Reference`.
    ///
    /// # Errors
    /// If a setting is out of range, the design needs another number of types, or the run is cancelled.
    pub fn simulate(&self, source: impl Into<Sources>, run: &Run) -> Result<Simulation> {
        self.simulate_sources(&source.into(), run)
    }

    fn simulate_sources(&self, sources: &Sources, run: &Run) -> Result<Simulation> {
        self.check(sources.signatures())?;
        let mut notes = Vec::new();
        let (material, reference) = sources.reference().map(|cells| halve(cells, run, &mut notes)).transpose()?.unzip();
        let means = material.as_ref().map_or(sources.signatures(), Reference::signatures);
        let plan = Plan::new(self.design, means.n_types(), run)?;
        let lattice = Lattice::holding(self.spots);
        let truth = Table::new(self.abundance(&plan, &lattice, run), self.spot_names(), means.types())?;

        let sensitivities = self.sensitivities(means, &truth, run)?;
        let counts = match &material {
            Some(cells) => molecules::from_cells(cells, &truth, &sensitivities, run)?,
            None => molecules::from_signatures(means, &truth, &sensitivities, run)?,
        };
        let n_spots = counts.n_rows();
        let coordinates = DMatrix::from_fn(n_spots, 2, |spot, axis| lattice.position(spot % self.spots)[axis]);
        let slides = (0..n_spots).map(|spot| spot / self.spots).collect();
        let spots = Spots::new(counts)
            .with_positions(&Positions::new(coordinates, truth.rows())?)?
            .with_slides(Groups::from_codes(slides, padded_names("slide", self.slides))?)?
            .with_cells_per_spot(CellsPerSpot::Mean(truth.values().sum() / n_spots as f64))?;
        let signatures = reference.as_ref().map_or(means, Reference::signatures).clone();
        Ok(Simulation {
            spots,
            subsets: plan.subsets(means.types()),
            truth,
            signatures,
            reference,
            sensitivities,
            notes,
        })
    }

    fn spot_names(&self) -> Names {
        let spots = padded_names("spot", self.spots);
        if self.slides == 1 {
            return spots;
        }
        let on_slide = |slide: &String| Vec::from_iter(spots.iter().map(|spot| format!("{slide}_{spot}")));
        padded_names("slide", self.slides).iter().flat_map(on_slide).collect()
    }

    fn abundance(&self, plan: &Plan, lattice: &Lattice, run: &Run) -> DMatrix<f64> {
        let n_spots = self.spots * self.slides;
        let mut cells = DMatrix::zeros(n_spots, plan.types.len());
        for slide in 0..self.slides {
            let patterns = lattice.patterns(plan.n_regional, plan.n_ubiquitous, slide, run);
            let columns = cells.as_mut_slice().par_chunks_mut(n_spots).zip(&plan.types).enumerate();
            columns.for_each(|(index, (column, cell_type))| {
                let mut stream = run.stream("abundance", (slide * plan.types.len() + index) as u64);
                for (spot, cells) in column[slide * self.spots..][..self.spots].iter_mut().enumerate() {
                    let level: f64 = cell_type.patterns.iter().map(|&pattern| patterns[pattern][spot]).sum();
                    *cells = cell_type.density * level * (self.abundance_noise * normal(&mut stream)).exp();
                }
            });
        }
        let scale = self.cells_per_spot.map_or(1.0, |wanted| wanted * n_spots as f64 / cells.sum());
        cells * scale
    }

    fn sensitivities(&self, means: &Signatures, truth: &Table, run: &Run) -> Result<Vec<f64>> {
        let (mut stream, draw) = (run.stream("sensitivity", 0), unit_gamma(self.platform_effect));
        let factors: Vec<f64> = (0..means.n_genes()).map(|_| draw(&mut stream)).collect();
        let mean_spot = means.values() * truth.values().row_mean_tr();
        let depth: f64 = mean_spot.iter().zip(&factors).map(|(mean, factor)| mean * factor).sum();
        if depth < 1e-12 {
            return Err(Error::Empty { what: "expressed genes to simulate from" });
        }
        let scale = self.counts_per_spot.map_or(MEAN_SENSITIVITY, |wanted| wanted / depth);
        Ok(factors.into_iter().map(|factor| factor * scale).collect())
    }
}

/// Draws from the Gamma distribution with mean 1 and this coefficient of variation, which may be 0.
pub(crate) fn unit_gamma(variation: f64) -> impl Fn(&mut Stream) -> f64 + Sync {
    let gamma = Gamma::new(variation.powi(-2), variation.powi(2)).ok().filter(|_| variation > 1e-6);
    move |stream| gamma.map_or(1.0, |gamma| gamma.sample(stream))
}

/// Two references that share each type's cells between them. A type of one cell is in neither.
fn halve(cells: &Reference, run: &Run, notes: &mut Vec<Note>) -> Result<(Reference, Reference)> {
    let (mut halves, mut lone) = ([Vec::new(), Vec::new()], Vec::new());
    for (index, mut members) in cells.labels().members().into_iter().enumerate() {
        if members.len() < 2 {
            lone.push(index);
            continue;
        }
        members.shuffle(&mut run.stream("halves", index as u64));
        halves[0].extend(members.drain(..members.len() / 2));
        halves[1].extend(members);
    }
    let message = "types left out because a single cell cannot be split between the spots and the reference";
    notes.extend(Note::warning(NoteKind::TypesLeftOut, message).about(&cells.labels().names().select(&lone)));
    let [first, second] = halves.map(|mut half: Vec<usize>| {
        half.sort_unstable();
        Reference::new(cells.counts().select_rows(&half), cells.labels().select(&half))?
            .with_batches(cells.batches().select(&half))
    });
    Ok((first?, second?))
}
