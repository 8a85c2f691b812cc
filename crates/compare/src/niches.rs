//! Neighbourhoods of like composition.

use cellmosaic_core::{Composition, Error, Groups, Names, Note, NoteKind, Positions, Result, Run, Table, setting};
use cellmosaic_graph::Neighbours;
use cellmosaic_numeric::KMeans;
use nalgebra::DMatrix;
use rand::seq::index::sample;
use serde::{Deserialize, Serialize};

const PREFIX: &str = "niche_";
/// The finest division against which a number of niches is judged.
const FINEST: usize = 20;
/// The share of what that explains which is enough.
const ENOUGH: f64 = 0.9;
/// The spots on which the number is chosen.
const MOST_SPOTS: usize = 10_000;
/// A niche with this share of its spots on one slide is that slide's own.
const NEARLY_ALL: f64 = 0.95;

/// Finds niches, which are neighbourhoods of similar cell-type composition, with one set of labels for all slides.
///
/// Each spot is described by the mean proportions over itself and its nearest neighbours. These are clustered by
/// k-means, as in Schürch et al. 2020 (Cell 182:1341), after a square-root transform that makes the distance
/// Hellinger's.
///
/// ```
/// use cellmosaic_compare::Niches;
/// use cellmosaic_core::{Composition, Names, Positions, Run, Shares, Status, Table, nalgebra::DMatrix};
///
/// let names = Names::numbered("spot", 900);
/// let positions = Positions::new(DMatrix::from_fn(900, 2, |spot, axis| [spot % 30, spot / 30][axis] as f64), &names)?;
/// let shares = DMatrix::from_fn(900, 2, |spot, column| if (spot < 600) == (column == 0) { 0.8 } else { 0.2 });
/// let shares = Table::new(shares, names, ["tumour", "stroma"])?;
/// let composition = Composition::new(shares.clone(), Shares::Cells, shares, vec![Status::Fitted; 900]);
///
/// let found = Niches::default().find(&composition, &positions, None, &Run::default())?;
/// assert_eq!([found.label(0), found.label(899)], [Some("niche_1"), Some("niche_2")]);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Niches {
    /// The number of niches, from 2 to 100. If unset, it is the smallest number that explains 90% as much of the variance
    /// of the spots' own proportions as 20 niches do.
    pub count: Option<usize>,
    /// The number of nearest spots in a neighbourhood, up to 500. The default, 18, is two rings of Visium spots.
    pub neighbours: usize,
}

impl Default for Niches {
    fn default() -> Self {
        Self { count: None, neighbours: 18 }
    }
}

/// The niches that [`Niches`] found. They are named `niche_1`, `niche_2` and so on, in order of decreasing size.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NicheMap {
    /// Each spot's niche, as a row index into `composition`; `None` if the spot was not fitted.
    pub codes: Vec<Option<usize>>,
    /// Niches × types: the mean proportions of their spots.
    pub composition: Table,
    /// Slides × niches: the fraction of each slide's fitted spots that is in each niche.
    pub by_slide: Table,
    /// Notes on the number of niches, and on any that lie almost wholly on one slide.
    pub notes: Vec<Note>,
}

impl NicheMap {
    /// The name of a spot's niche. Panics if the spot is out of range.
    pub fn label(&self, spot: usize) -> Option<&str> {
        self.codes[spot].map(|code| self.composition.rows()[code].as_str())
    }

    /// Whether `label` has the form of a niche's name.
    ///
    /// Niches are derived from the composition, so a test of composition between them is circular.
    pub fn is_name(label: &str) -> bool {
        label.strip_prefix(PREFIX).is_some_and(|number| number.parse::<usize>().is_ok())
    }
}

/// The fitted spots of a composition, with where they lie.
pub(crate) struct Fitted {
    pub(crate) spots: Vec<usize>,
    pub(crate) proportions: Table,
    pub(crate) positions: Positions,
    pub(crate) slides: Groups,
}

impl Fitted {
    pub(crate) fn of(composition: &Composition, positions: &Positions, slides: Option<&Groups>) -> Result<Self> {
        let (len, spots) = (composition.status.len(), composition.fitted_spots());
        Error::check_length("positions", len, positions.len())?;
        Error::check_length("slide labels", len, slides.map_or(len, Groups::len))?;
        composition.proportions.check_non_negative("proportion")?;
        if spots.is_empty() {
            return Err(Error::Empty { what: "fitted spots" });
        }
        Ok(Self {
            proportions: composition.proportions.select_rows(&spots),
            positions: positions.select(&spots),
            slides: slides.map_or_else(|| Groups::single("slide", spots.len()), |slides| slides.select(&spots)),
            spots,
        })
    }

    pub(crate) fn nearest(&self, count: usize) -> Result<Neighbours> {
        Neighbours::nearest(&self.positions, Some(&self.slides), count)
    }
}

impl Niches {
    /// The niches of the fitted spots. `positions` and `slides` are in the composition's order.
    ///
    /// # Errors
    /// If a setting is out of range, an input's length is not the number of spots, no spot was fitted, or the run is
    /// cancelled.
    pub fn find(
        &self,
        composition: &Composition,
        positions: &Positions,
        slides: Option<&Groups>,
        run: &Run,
    ) -> Result<NicheMap> {
        self.count.map_or(Ok(()), |count| setting::within("count", count, 2..=100))?;
        setting::within("neighbours", self.neighbours, 1..=500)?;
        let fitted = Fitted::of(composition, positions, slides)?;
        let (neighbours, shares) = (fitted.nearest(self.neighbours)?, fitted.proportions.values());
        let points = shares.map_with_location(|spot, column, own| {
            let near = neighbours.of(spot);
            let total = own + near.iter().map(|&other| shares[(other as usize, column)]).sum::<f64>();
            (total / (1 + near.len()) as f64).sqrt()
        });
        let count = self.count.map_or_else(|| enough_niches(&points, shares, run), Ok)?;
        run.report("finding niches", 0, 1)?;
        let labels = KMeans { restarts: 10, ..KMeans::new(count) }.fit(&points, &mut run.stream("niches", 0)).labels;
        let niches = by_size(&labels)?;

        let mut codes = vec![None; composition.status.len()];
        fitted.spots.iter().zip(niches.codes()).for_each(|(&spot, &code)| codes[spot] = Some(code));
        let mut sums = DMatrix::zeros(niches.n_groups(), shares.ncols());
        let mut on_slides = DMatrix::<f64>::zeros(fitted.slides.n_groups(), niches.n_groups());
        for (spot, (&niche, &slide)) in niches.codes().iter().zip(fitted.slides.codes()).enumerate() {
            sums.set_row(niche, &(sums.row(niche) + shares.row(spot)));
            on_slides[(slide, niche)] += 1.0;
        }
        let is_private = |&niche: &usize| on_slides.column(niche).max() >= NEARLY_ALL * on_slides.column(niche).sum();
        let private = Vec::from_iter((0..niches.n_groups()).filter(is_private).filter(|_| on_slides.nrows() > 1));
        let mut summary = Note::info(NoteKind::Summary, format!("niches found: {}", niches.n_groups()));
        if self.count.is_none() {
            summary = summary.advising("choose another number", "count");
        }
        let private = Note::info(NoteKind::Comparability, "niches that lie almost wholly on one slide")
            .about(&niches.names().select(&private));
        Ok(NicheMap {
            codes,
            composition: Table::new(sums, niches.names(), composition.types())?.row_shares(),
            by_slide: Table::new(on_slides, fitted.slides.names(), niches.names())?.row_shares(),
            notes: [summary].into_iter().chain(private).collect(),
        })
    }
}

/// Clusters of the neighbourhoods, `points`, are judged on the spots' own `shares`. Averaging makes the border of two
/// niches look like a third, but the spots there are not like one another.
fn enough_niches(points: &DMatrix<f64>, shares: &DMatrix<f64>, run: &Run) -> Result<usize> {
    let chosen = sample(&mut run.stream("niche sample", 0), points.nrows(), points.nrows().min(MOST_SPOTS)).into_vec();
    let (points, own) = (points.select_rows(&chosen), shares.select_rows(&chosen).map(f64::sqrt));
    let explained = |count: usize| {
        let labels = KMeans::new(count).fit(&points, &mut run.stream("niche count", count as u64)).labels;
        let (clusters, centre) = (by_size(&labels)?, own.row_mean());
        let between =
            |spots: &Vec<usize>| (own.select_rows(spots).row_mean() - &centre).norm_squared() * spots.len() as f64;
        Ok::<_, Error>(clusters.members().iter().map(between).sum::<f64>())
    };
    let most = explained(FINEST)?;
    for count in 2..FINEST {
        run.report("counting niches", count, FINEST)?;
        if explained(count)? >= ENOUGH * most {
            return Ok(count);
        }
    }
    Ok(FINEST)
}

/// Clusters that are numbered from 0 without gaps, renamed from the largest down.
fn by_size(labels: &[usize]) -> Result<Groups> {
    let mut sizes = vec![0_usize; labels.iter().max().map_or(0, |last| last + 1)];
    labels.iter().for_each(|&label| sizes[label] += 1);
    let (mut order, mut ranks) = (Vec::from_iter(0..sizes.len()), vec![0; sizes.len()]);
    order.sort_by_key(|&label| std::cmp::Reverse(sizes[label]));
    order.iter().enumerate().for_each(|(rank, &label)| ranks[label] = rank);
    let names: Names = (1..=sizes.len()).map(|number| format!("{PREFIX}{number}")).collect();
    Groups::from_codes(labels.iter().map(|&label| ranks[label]).collect(), names)
}
