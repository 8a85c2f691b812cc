//! From a stretch of a sequence back to the gene and the genome.

use std::ops::Range;

use cellmosaic_core::{Note, NoteKind};

use crate::{Error, Locus, Result, Sequences, Windows};

/// Where sequences were cut from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Places {
    /// How they were cut around their genes, if that is known.
    window: Option<Windows>,
    /// Each sequence's gene or, without a window, its own place. Empty if that is unknown.
    loci: Vec<Option<Locus>>,
}

impl Places {
    /// From the headers. The sequences are windows as `given` or as their headers say, or else the very stretches
    /// that the headers name, or else windows of the default shape.
    pub fn new(sequences: &Sequences, given: Option<Windows>, notes: &mut Vec<Note>) -> Result<Self> {
        let length = sequences.length()?;
        let mut loci: Vec<_> = (0..sequences.ids().len()).map(|index| Locus::of(sequences, index)).collect();
        let stated = |index: usize| {
            sequences.description(index).split_whitespace().find_map(|word| word.strip_prefix("window=")?.parse().ok())
        };
        let shared = (0..loci.len()).map(stated).reduce(|one, other| one.filter(|_| one == other)).flatten();
        if let Some(given) = given.filter(|given| given.length() != length) {
            let cause = format!("the window {given} has {} bases, but the sequences have {length}", given.length());
            return Err(Error::needs_option(cause, "give the lengths of their pieces", "window"));
        }
        let all_span = |span: usize| {
            loci.iter().flatten().all(|locus| locus.end.checked_sub(locus.start).map(|own| own as usize) == Some(span))
        };
        let mut window = given.or(shared);
        if window.is_some() || all_span(length.saturating_sub(1)) {
            return Ok(Self { window, loci });
        }
        let advice = "give the lengths of their pieces";
        if all_span(length) {
            // bedtools counts a start from 0.
            loci.iter_mut().flatten().for_each(|locus| locus.start += 1);
        } else if length == Windows::default().length() {
            window = Some(Windows::default());
            let message = format!(
                "The headers do not say how the sequences were cut, so sites are placed as in the default window, {}",
                Windows::default()
            );
            notes.push(Note::warning(NoteKind::Assumed, message).advising(advice, "window"));
        } else {
            loci.clear();
            let message = "The headers do not say how the sequences were cut, so sites are not placed on the genome";
            notes.push(Note::warning(NoteKind::NotUsed, message).advising(advice, "window"));
        }
        Ok(Self { window, loci })
    }

    /// Whether any sequence has a place on the genome.
    pub fn are_known(&self) -> bool {
        self.loci.iter().any(Option::is_some)
    }

    /// Whether a base (from 0) counts from the gene's end and not its start, and how far along the gene from there
    /// it lies. `None` in the spacer and in padding.
    fn along(&self, base: usize) -> Option<(bool, i64)> {
        let Some(window) = self.window else { return Some((false, base as i64)) };
        let first = window.upstream.saturating_add(window.after_start);
        if base < first {
            return Some((false, base as i64 - window.upstream as i64));
        }
        let in_second = (base - first).checked_sub(window.spacer).filter(|_| base < window.length())?;
        Some((true, in_second as i64 - window.before_end as i64))
    }

    /// Whether these bases were next to each other in the genome, and do not span the join of a window's pieces.
    pub fn is_whole(&self, bases: &Range<usize>) -> bool {
        self.along(bases.start).zip(self.along(bases.end - 1)).is_some_and(|(first, last)| first.0 == last.0)
    }

    /// A base as `TSS-200` or `TTS+50`, where `TSS+0` is the gene's first base and `TTS+0` the one after its last.
    pub fn name(&self, base: usize) -> Option<String> {
        let (from_end, offset) = self.window.and(self.along(base))?;
        Some(format!("{}{offset:+}", if from_end { "TTS" } else { "TSS" }))
    }

    /// Where some bases of one sequence lie, read on its other strand if `reverse`.
    pub fn locus(&self, sequence: usize, bases: &Range<usize>, reverse: bool) -> Option<Locus> {
        let gene = self.loci.get(sequence)?.as_ref()?;
        let (start, end) = (i64::from(gene.start), i64::from(gene.end));
        let on_genome = |base: usize| {
            let (from_end, offset) = self.along(base)?;
            let offset = offset + i64::from(from_end) * (end - start + 1);
            u32::try_from(if gene.reverse { end - offset } else { start + offset }).ok().filter(|&at| at > 0)
        };
        let [one, other] = [on_genome(bases.start)?, on_genome(bases.end - 1)?];
        let reverse = reverse != gene.reverse;
        Some(Locus { chromosome: gene.chromosome.clone(), start: one.min(other), end: one.max(other), reverse })
    }
}
