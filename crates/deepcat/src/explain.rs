//! Which motif drives which task, where, and in which sequences.

mod bases;
mod candidates;
mod drivers;
mod knockout;
mod merging;
mod pattern;
mod sites;

pub use bases::BaseContributions;
pub use drivers::{Driver, Enrichment};
pub use sites::Site;

use cellmosaic_core::{Names, Note, NoteKind, Run};
use cellmosaic_dna::places::Places;
use cellmosaic_numeric::stats::highest;

use crate::{Database, Labels, Match, Model, Motif, Result, Sequences, Windows};
use pattern::Background;

/// About the most bases that motifs are read from. No label is looked at, so they need not be held out.
const MOST_READ: usize = 8_000_000;
/// The bases of the example that is drawn unless a sequence is asked for.
const EXAMPLE_BASES: usize = 120;

/// Optional inputs of [`Model::explain`]. By default there are none.
#[derive(Clone, Debug, Default)]
pub struct ExplainOptions {
    /// The labels. Without them, drivers are not tested for enrichment.
    pub labels: Option<Labels>,
    /// The ids of the sequences that the model was not trained on. By default, all are taken to be held out.
    pub held_out: Option<Names>,
    /// Known motifs to compare the model's with.
    pub database: Option<Database>,
    /// How the sequences were extracted around their genes, if their FASTA headers do not say.
    pub window: Option<Windows>,
    /// The id of a sequence for which to compute every base's contribution. By default, this is done for 120 bases
    /// around a site of the best-supported driver.
    pub gene: Option<String>,
    /// The task whose contributions are drawn. By default it is the task with that sequence's highest probability.
    pub task: Option<String>,
}

/// The motifs behind each task of a model. [`Model::explain`] makes one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Explanation {
    /// The model's tasks.
    pub tasks: Names,
    /// The ids of the sequences.
    pub ids: Names,
    /// The motifs that drive a task, most important first. Their ids are `motif1` and so on.
    pub motifs: Vec<Motif>,
    /// Each task's drivers, ordered by task and then by decreasing importance.
    pub drivers: Vec<Driver>,
    /// The occurrences of those motifs in all the sequences, ordered by sequence.
    pub sites: Vec<Site>,
    /// The known motifs, if any were given.
    pub database: Option<Database>,
    /// Each motif's [matches](Database::matches) among them, best first.
    pub matches: Vec<Vec<Match>>,
    /// The per-base contributions of one sequence. It is `None` if none was asked for and there is no driver.
    pub example: Option<BaseContributions>,
    /// Notes on the findings and the assumptions.
    pub notes: Vec<Note>,
    pub(crate) places: Places,
}

impl Model {
    /// Finds the motifs on which each task's predictions depend, and tests them on held-out labels.
    ///
    /// 1. The candidates are every kernel of every network, and each task's strongest k-mers in the k-mer path.
    /// 2. Candidates are merged if their motifs are similar and they affect the same tasks.
    /// 3. A motif's sites in held-out sequences are knocked out one at a time by shuffling their bases, and the whole
    ///    model predicts again. Shuffling preserves base composition, so a homopolymer has no effect.
    /// 4. A motif is a [`Driver`] of a task if its [importance](Driver::importance) is at least 0.01, and at least a
    ///    tenth of that of the task's top driver.
    /// 5. Only then are the labels read, to test each driver's [`Enrichment`].
    ///
    /// The [crate page](crate) has an example.
    ///
    /// # Errors
    /// If a sequence is not of the model's length, a name in `options` is unknown, or the run is cancelled.
    pub fn explain(&self, sequences: &Sequences, options: &ExplainOptions, run: &Run) -> Result<Explanation> {
        let codes = self.codes(sequences)?;
        let mut notes = Vec::new();
        let places = Places::new(sequences, options.window, &mut notes)?;
        let held_out = held_out(sequences.ids(), options.held_out.as_ref())?;
        let labels = options
            .labels
            .as_ref()
            .map(|labels| drivers::aligned(labels, sequences.ids(), &self.tasks()))
            .transpose()?;
        let task = options
            .task
            .as_deref()
            .map(|task| self.tasks().locate(&Names::from([task]), "model's tasks"))
            .transpose()?;
        let asked = options
            .gene
            .as_deref()
            .map(|id| self.base_contributions(sequences, id, 1..=self.length(), run))
            .transpose()?;

        let sample: Vec<&[u8]> =
            codes.iter().step_by((codes.len() * self.length()).div_ceil(MOST_READ)).copied().collect();
        let background = Background::of(&sample);
        let patterns = merging::merge(candidates::find(self, &sample, &background, run)?, &background);
        let mut sites = sites::find(&patterns, &codes, &background, &places);
        let mut drivers = drivers::find(self, &codes, &held_out, &sites, patterns.len(), run)?;
        if let Some(labels) = &labels {
            drivers::test(
                &mut drivers,
                &drivers::Evidence { codes: &codes, held_out: &held_out, sites: &sites, patterns: &patterns, labels },
            );
        }

        let kept = renumber(&mut drivers, &mut sites, patterns.len());
        let motif = |(index, &pattern): (usize, &usize)| {
            let count = sites.iter().filter(|site| site.motif == index).count();
            patterns[pattern].motif(format!("motif{}", index + 1), count)
        };
        let motifs = kept.iter().enumerate().map(motif).collect::<Result<Vec<_>>>()?;
        let matches = options.database.as_ref().map(|database| database.matches(&motifs, run)).transpose()?;
        let mut explanation = Explanation {
            tasks: self.tasks(),
            ids: sequences.ids().clone(),
            matches: matches.unwrap_or_else(|| vec![Vec::new(); motifs.len()]),
            motifs,
            drivers,
            sites,
            database: options.database.clone(),
            example: asked,
            notes,
            places,
        };
        if explanation.example.is_none() {
            explanation.example = self.example(&explanation, sequences, &held_out, run)?;
        }
        explanation.example.iter_mut().zip(task).for_each(|(example, task)| example.task = task[0]);
        explanation.notes.push(explanation.summary(labels.is_some()));
        Ok(explanation)
    }

    /// The bases around the best held-out site of the surest driver, in a positive if there is one.
    fn example(
        &self,
        explanation: &Explanation,
        sequences: &Sequences,
        held_out: &[usize],
        run: &Run,
    ) -> Result<Option<BaseContributions>> {
        let doubt = |driver: &&Driver| driver.enrichment.map_or(2.0 - driver.importance, |found| found.q_value);
        let Some(driver) = explanation.drivers.iter().min_by(|one, other| doubt(one).total_cmp(&doubt(other))) else {
            return Ok(None);
        };
        let own = explanation
            .sites
            .iter()
            .filter(|site| driver.acts_at(site) && held_out.binary_search(&site.sequence).is_ok());
        let is_positive = |site: &Site| driver.positives.binary_search(&site.sequence).is_ok();
        let best =
            own.max_by(|one, other| is_positive(one).cmp(&is_positive(other)).then(one.score.total_cmp(&other.score)));
        let Some(site) = best else { return Ok(None) };
        let last = (site.middle() + EXAMPLE_BASES / 2).max(EXAMPLE_BASES).min(self.length());
        let bases = last.saturating_sub(EXAMPLE_BASES) + 1..=last;
        let example = self.base_contributions(sequences, &sequences.ids()[site.sequence], bases, run)?;
        Ok(Some(BaseContributions { task: driver.task, ..example }))
    }
}

/// The indices of the held-out sequences, in order.
fn held_out(ids: &Names, wanted: Option<&Names>) -> Result<Vec<usize>> {
    let wanted = wanted.unwrap_or(ids);
    let indices = ids.shared_with(wanted).0;
    if indices.is_empty() {
        ids.locate(wanted, "sequences")?;
        return Err(cellmosaic_core::Error::Empty { what: "held-out sequences" }.into());
    }
    Ok(indices)
}

/// Numbers the motifs that drive a task by their summed importance, and drops the sites of the others. Returns
/// their earlier numbers.
fn renumber(drivers: &mut [Driver], sites: &mut Vec<Site>, motifs: usize) -> Vec<usize> {
    let mut totals = vec![0.0; motifs];
    drivers.iter().for_each(|driver| totals[driver.motif] += driver.importance);
    let kept = highest(totals.into_iter().enumerate().filter(|total| total.1 > 0.0), motifs);
    let mut numbers = vec![usize::MAX; motifs];
    kept.iter().enumerate().for_each(|(number, &earlier)| numbers[earlier] = number);
    drivers.iter_mut().for_each(|driver| driver.motif = numbers[driver.motif]);
    sites.iter_mut().for_each(|site| site.motif = numbers[site.motif]);
    sites.retain(|site| site.motif < kept.len());
    kept
}

impl Explanation {
    /// A motif's best match among the known ones.
    pub fn best_match(&self, motif: usize) -> Option<(&Motif, &Match)> {
        let hit = self.matches.get(motif)?.first()?;
        Some((&self.database.as_ref()?.motifs[hit.target], hit))
    }

    /// The commonest [family](Motif::family) among a motif's ten best matches, where the nth match has weight 1/n.
    /// Several transcription factor families can bind one element, so the single best match often misleads.
    pub fn family(&self, motif: usize) -> Option<&str> {
        let known = &self.database.as_ref()?.motifs;
        let families: Vec<&str> =
            self.matches.get(motif)?.iter().filter_map(|hit| known[hit.target].family()).take(10).collect();
        let votes =
            |family: &&str| (1..).zip(&families).filter(|own| own.1 == family).map(|own| 1.0 / f64::from(own.0)).sum();
        highest(families.iter().map(votes).enumerate(), 1).first().map(|&index| families[index])
    }

    /// Where a driver acts, such as `TSS-300 to TSS+50`, if the sequences are windows around genes.
    pub fn region(&self, driver: &Driver) -> Option<String> {
        let [first, last] = [driver.bases.start(), driver.bases.end()].map(|base| self.places.name(base - 1));
        Some(format!("{} to {}", first?, last?))
    }

    fn summary(&self, is_tested: bool) -> Note {
        let supported = self.drivers.iter().filter(|driver| driver.is_supported()).count();
        let tested = is_tested.then(|| format!("; held-out labels support {supported} at q < 0.05"));
        let message = format!(
            "The model relies on {} motifs, in {} pairs with a task{}",
            self.motifs.len(),
            self.drivers.len(),
            tested.unwrap_or_default()
        );
        Note::info(NoteKind::Summary, message)
    }
}
