//! A sample of all the spots of a study, read one slide at a time.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use cellmosaic_core::nalgebra::DVector;
use cellmosaic_core::rand::RngExt;
use cellmosaic_core::{Names, Note, NoteKind, Run, Sources, Spots};
use cellmosaic_files::InFile;
use cellmosaic_formats::{gene_lists, overlap};

use crate::load::CellTypes;
use crate::{Error, Frame, Result, Slide, SpotData, SpotOptions};
use crate::{Request, slides};

/// A slide is foreign if its log gene totals correlate with the others' less than the first figure, while theirs
/// correlate with each other more than the second. Slides of one tissue and platform come nowhere near the first.
const FOREIGN_CORRELATIONS: [f64; 2] = [0.3, 0.7];
/// With fewer genes than this, a correlation is too unsure to act on.
const FEWEST_GENES_TO_COMPARE: usize = 50;

/// The limits on a [`StudySample`]. It stays within both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SampleSize {
    /// The maximum number of spots, though every slide contributes at least one; 50,000 by default.
    pub most_spots: usize,
    /// The maximum number of non-zero counts, at 8 bytes each; 40 million by default.
    pub most_values: usize,
}

impl Default for SampleSize {
    fn default() -> Self {
        Self { most_spots: 50_000, most_values: 40_000_000 }
    }
}

/// What [`sample_study`] read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StudySample {
    /// The sampled spots, on those genes of the signatures that at least one usable slide has.
    pub spots: Spots,
    /// The fraction of the usable slides' on-tissue spots that were sampled.
    pub share: f64,
    /// The name of each usable slide, and its total count on the tissue in each of those genes.
    pub slides: Vec<(String, DVector<f64>)>,
    /// The signatures and any reference, on all their genes, which are named as in the spots.
    pub sources: Sources,
    /// The options of the request that applied to the spots.
    pub options: SpotOptions,
    /// Notes on how the slides were read, and what was left out.
    pub notes: Vec<Note>,
    /// The files that were named or read, which no output may replace.
    pub files: Vec<PathBuf>,
    /// Those of `files` that the signatures or the reference came from.
    pub source_files: Vec<PathBuf>,
}

/// Reads the cell types and a random sample of a study's spots, holding no more than one slide and the sample.
///
/// Every spot on the tissue has the same probability of being sampled, so each slide has the weight that it would have
/// in a joint fit. A slide is left out, with a warning, if it cannot be read, has no counts, lacks over half the genes
/// that most slides have, or has gene totals that are unrelated to those of the others. Labelled spots are not read.
///
/// # Errors
/// If the cell types cannot be read, no slide can be used, or the run is cancelled.
pub fn sample_study(request: &Request, size: SampleSize, run: &Run) -> Result<StudySample> {
    let all = request.each_slide()?;
    let (cell_types, known_genes) = CellTypes::open(request)?;
    let mut first = request.open_slide(leader(request, &all, &known_genes, run)?, &known_genes)?;
    let (options, sources, mut files) = cell_types.finish(request, &mut first)?;
    let naming = { first }.var().rows().clone();
    let wanted: HashSet<&String> = sources.signatures().genes().iter().collect();
    let source_files = files.clone();
    files.push(request.spots.clone());

    let (mut parts, mut refused, mut threshold) = (Vec::<Part>::new(), Vec::new(), 1.0);
    for (index, slide) in all.iter().enumerate() {
        run.report("sampling slides", index, all.len()).in_file(&slide.path)?;
        files.extend([&slide.path].into_iter().chain(&slide.positions).chain(&slide.annotations).cloned());
        let part = request.open_alike(slide, &naming).and_then(|dataset| {
            files.extend_from_slice(dataset.files());
            Part::new(slide, &dataset.into_spots(&options)?.spots, &wanted, threshold, run, index)
        });
        match part {
            Ok(part) => parts.push(part),
            Err(error) => refused.push((&slide.name, error)),
        }
        // Thinning copies the sample, so it waits until there is much to drop.
        threshold = thin(&mut parts, size, 1.5).min(threshold);
    }
    if parts.is_empty() {
        return Err(refused.swap_remove(0).1);
    }
    let mut notes = Vec::from_iter(
        refused.iter().map(|(name, error)| left_out(name, |text| error.to_note(NoteKind::SlidesLeftOut, text))),
    );
    drop_short_of_genes(&mut parts, &mut notes);
    let genes =
        parts.iter().fold(parts[0].genes().clone(), |genes, part| genes.select(&genes.shared_with(part.genes()).0));
    drop_foreign(&mut parts, &genes, &mut notes);
    thin(&mut parts, size, 1.0);
    let (spots, share, slides) = join(parts, options.batch_key.is_some(), &mut notes).in_file(&request.spots)?;
    Ok(StudySample { spots, share, slides, sources, options, notes, files, source_files })
}

/// The slide whose gene names all take: the first that matches the cell types about as well as a usual one does.
fn leader<'a>(request: &Request, slides: &'a [Slide], known_genes: &[Names], run: &Run) -> Result<&'a Slide> {
    let shared = |slide: &Slide| {
        let ours = gene_lists(request.open_slide(slide, known_genes).ok()?.var());
        ours.iter().flat_map(|ours| known_genes.iter().map(|theirs| overlap(ours, theirs))).max()
    };
    let mut opened = Vec::new();
    // A few votes settle it, and a slide in a text format costs as much to open as to read.
    for slide in slides {
        run.report("reading", 0, 1).in_file(&slide.path)?;
        opened.extend(shared(slide).filter(|&genes| genes > 0).map(|genes| (slide, genes)));
        if opened.len() == 5 {
            break;
        }
    }
    let usual = upper_median(opened.iter().map(|&(_, genes)| genes as f64));
    Ok(opened.iter().find(|&&(_, genes)| 2.0 * genes as f64 >= usual).map_or(&slides[0], |&(slide, _)| slide))
}

fn upper_median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}

fn left_out(slide: &str, warn: impl FnOnce(String) -> Note) -> Note {
    let mut note = warn(format!("the slide {slide:?} is left out"));
    note.subjects = vec![slide.into()];
    note
}

fn because(cause: String) -> impl FnOnce(String) -> Note {
    move |effect| Note::warning(NoteKind::SlidesLeftOut, format!("{effect}: {cause}"))
}

/// What is kept of one slide.
struct Part {
    name: String,
    spots: Spots,
    /// A random number for each spot. The sample is the spots of all slides whose number is under a threshold.
    lots: Vec<f64>,
    n_on_tissue: usize,
    /// Over all its spots on the tissue.
    gene_totals: DVector<f64>,
}

impl Part {
    fn new(
        slide: &Slide,
        spots: &Spots,
        wanted: &HashSet<&String>,
        threshold: f64,
        run: &Run,
        index: usize,
    ) -> Result<Self> {
        let counts = spots.counts();
        let is_wanted = Vec::from_iter(counts.genes().iter().map(|gene| wanted.contains(gene)));
        let genes = Vec::from_iter((0..is_wanted.len()).filter(|&gene| is_wanted[gene]));
        if genes.is_empty() {
            let cause = format!("none of its genes ({}) is among the cell types'", counts.genes().examples());
            return Err(Error::unrecognised(&slide.path, cause, "check its species, and how its genes are named"));
        }
        let on_tissue = Vec::from_iter((0..spots.len()).filter(|&spot| spots.on_tissue()[spot]));
        let has_counts = |&&spot: &&usize| counts.row(spot).any(|(gene, count)| count > 0.0 && is_wanted[gene]);
        let no_counts = cellmosaic_core::Error::NoCounts { genes: genes.len() };
        let &always = on_tissue.iter().find(has_counts).ok_or(no_counts).in_file(&slide.path)?;
        let mut stream = run.stream("study sample", index as u64);
        let lots = on_tissue.iter().map(|&spot| (spot, if spot == always { -1.0 } else { stream.random() }));
        let (rows, lots): (Vec<usize>, Vec<f64>) = lots.filter(|&(_, lot)| lot < threshold).unzip();
        let (gene_totals, spots) =
            (counts.select_rows(&on_tissue).gene_totals().select_rows(&genes), spots.select(&rows, &genes));
        Ok(Self { name: slide.name.clone(), spots, lots, n_on_tissue: on_tissue.len(), gene_totals })
    }

    fn genes(&self) -> &Names {
        self.spots.counts().genes()
    }

    /// Zero in a gene that it lacks.
    fn totals_of(&self, genes: &Names) -> DVector<f64> {
        let total = |place: Option<usize>| place.map_or(0.0, |gene| self.gene_totals[gene]);
        DVector::from_iterator(genes.len(), self.genes().positions(genes).into_iter().map(total))
    }
}

/// Cuts the sample down to `size` if it is more than `slack` times that, and gives the threshold that did so.
fn thin(parts: &mut [Part], size: SampleSize, slack: f64) -> f64 {
    let sizes = parts.iter().flat_map(|part| {
        part.lots.iter().enumerate().map(|(spot, &lot)| (lot, part.spots.counts().row_slices(spot).0.len()))
    });
    let mut sizes = Vec::from_iter(sizes);
    let values: usize = sizes.iter().map(|&(_, values)| values).sum();
    if sizes.len() as f64 <= slack * size.most_spots as f64 && values as f64 <= slack * size.most_values as f64 {
        return 1.0;
    }
    sizes.sort_by(|first, second| first.0.total_cmp(&second.0));
    let mut held = 0;
    let overflows = |&(place, &(_, values)): &(usize, &(f64, usize))| {
        held += values;
        place == size.most_spots || held > size.most_values
    };
    let threshold = sizes.iter().enumerate().find(overflows).map_or(1.0, |(_, &(lot, _))| lot.max(0.0));
    for part in parts {
        let rows = Vec::from_iter((0..part.lots.len()).filter(|&spot| part.lots[spot] < threshold));
        part.spots = part.spots.select(&rows, &Vec::from_iter(0..part.genes().len()));
        part.lots.retain(|&lot| lot < threshold);
    }
    threshold
}

/// A slide with so few of the genes is of another panel or study.
fn drop_short_of_genes(parts: &mut Vec<Part>, notes: &mut Vec<Note>) {
    let mut holders = HashMap::<&String, usize>::new();
    parts.iter().flat_map(|part| part.genes().iter()).for_each(|gene| *holders.entry(gene).or_default() += 1);
    let is_common = |gene: &&String| 2 * holders[gene] >= parts.len();
    let held = Vec::from_iter(parts.iter().map(|part| part.genes().iter().filter(is_common).count()));
    let usual = upper_median(held.iter().map(|&genes| genes as f64));
    let mut held = held.into_iter();
    parts.retain(|part| {
        let genes = held.next().unwrap_or_default();
        let shortfall = format!("has only {genes} of the genes of the cell types, where most slides have {usual}");
        if (genes as f64) < 0.5 * usual {
            notes.push(left_out(&part.name, because(format!("it {shortfall}"))));
            return false;
        }

        true
    });
}

/// A slide whose genes are mislabelled would bend the platform effect of all.
fn drop_foreign(parts: &mut Vec<Part>, genes: &Names, notes: &mut Vec<Note>) {
    if parts.len() < 3 || genes.len() < FEWEST_GENES_TO_COMPARE {
        return;
    }
    let profile = |part: &Part| {
        let logs = part.totals_of(genes).map(f64::ln_1p);
        logs.add_scalar(-logs.mean()).try_normalize(1e-9).unwrap_or_else(|| DVector::zeros(genes.len()))
    };
    let profiles = Vec::from_iter(parts.iter().map(profile));
    let sum: DVector<f64> = profiles.iter().sum();
    let likeness = Vec::from_iter(profiles.iter().map(|own| own.dot(&(&sum - own)) / (&sum - own).norm().max(1e-9)));
    let is_foreign = |part: usize| likeness[part] < FOREIGN_CORRELATIONS[0];
    // The others are judged among themselves, as a foreign slide lowers their figures too.
    let (others, foreign): (Vec<usize>, Vec<usize>) = (0..parts.len()).partition(|&part| !is_foreign(part));
    let centre: DVector<f64> = others.iter().fold(DVector::zeros(genes.len()), |sum, &part| sum + &profiles[part]);
    let n_others = others.len() as f64;
    let agreement = (centre.norm_squared() - n_others) / (n_others * (n_others - 1.0));
    if others.len() > foreign.len() && agreement > FOREIGN_CORRELATIONS[1] {
        for &part in foreign.iter().rev() {
            let cause = format!("its gene totals correlate only {:.2} with the other slides'", likeness[part]);
            notes.push(left_out(&parts.remove(part).name, because(cause + "; check how its genes are named")));
        }
    }
}

type Joined = (Spots, f64, Vec<(String, DVector<f64>)>);

fn join(parts: Vec<Part>, has_batches: bool, notes: &mut Vec<Note>) -> cellmosaic_core::Result<Joined> {
    let genes = slides::all_genes(&Vec::from_iter(parts.iter().map(|part| &part.spots)))?;
    let totals = Vec::from_iter(parts.iter().map(|part| (part.name.clone(), part.totals_of(&genes))));
    let (names, all) = (parts.iter().map(|part| &part.name).collect(), parts.iter().map(|part| part.n_on_tissue));
    let all: usize = all.sum();
    let bare = |Part { spots, .. }| SpotData { annotations: Frame::default(), notes: Vec::new(), spots };
    let mut data = slides::join(&names, parts.into_iter().map(bare).collect(), has_batches)?;
    notes.append(&mut data.notes);
    let share = data.spots.len() as f64 / all as f64;
    Ok((data.spots, share, totals))
}
