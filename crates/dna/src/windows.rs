//! The DNA around the two ends of each gene.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::str::FromStr;

use cellmosaic_core::{Names, Note, NoteKind, setting};
use serde::{Deserialize, Serialize};

use crate::sequences::{Record, UNKNOWN, complement};
use crate::{Error, Gene, Locus, Result, Sequences};

/// The most bases of a window, and of any sequence that a model reads.
#[doc(hidden)]
pub const LONGEST_SEQUENCE: usize = 1_000_000;

/// The sequence window of a gene: one piece around its start joined to one around its end, both on the gene's strand.
///
/// The default is the 3,000 bases of Venegas (2024). A `spacer` of 200 gives the total of 3,200 that Venegas states.
/// The two pieces of a short gene overlap, and positions beyond the end of a chromosome are filled with N.
///
/// ```
/// use cellmosaic_dna::{Gene, Locus, Sequences, Windows};
///
/// let genome = Sequences::new([("Chr1", "TTATGCCCTAAGG")])?;
/// let locus = Locus { chromosome: "Chr1".into(), start: 3, end: 11, reverse: false };
/// let windows = Windows { upstream: 3, after_start: 3, spacer: 0, before_end: 3, downstream: 1 };
/// let (sequences, _notes) = windows.cut(&genome, &[Gene { id: "gene".into(), locus }])?;
/// assert_eq!(sequences.letters(0), "NTTATGTAAG");
/// # Ok::<(), cellmosaic_dna::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Windows {
    /// The number of bases upstream of the gene's start (its promoter). Default 1,000.
    pub upstream: usize,
    /// The number of bases from the gene's start onwards. Default 500.
    pub after_start: usize,
    /// The number of Ns between the two pieces. Default 0.
    pub spacer: usize,
    /// The number of bases up to the gene's end. Default 500.
    pub before_end: usize,
    /// The number of bases downstream of the gene's end (its terminator). Default 1,000.
    pub downstream: usize,
}

impl Default for Windows {
    fn default() -> Self {
        Self { upstream: 1000, after_start: 500, spacer: 0, before_end: 500, downstream: 1000 }
    }
}

/// The five lengths between commas, in the order of the fields.
impl fmt::Display for Windows {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.pieces().map(|piece| piece.to_string()).join(","))
    }
}

impl FromStr for Windows {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let pieces: Option<Vec<usize>> = text.split(',').map(|piece| piece.trim().parse().ok()).collect();
        let Some(&[upstream, after_start, spacer, before_end, downstream]) = pieces.as_deref() else {
            let remedy = "give the bases upstream, after the start, of the spacer, before the end and downstream, such as 1000,500,0,500,1000";
            return Err(Error::data(format!("{text:?} is not a window"), remedy));
        };
        Ok(Self { upstream, after_start, spacer, before_end, downstream })
    }
}

/// What is left of a chromosome's name without the ways in which sources differ: `Chr1`, `chr01` and `1` are one.
fn plain_name(name: &str) -> String {
    let name = name.to_lowercase();
    let bare = name.trim_start_matches("chromosome").trim_start_matches("chr").trim_start_matches(['_', '-', '0']);
    match bare {
        "mt" | "mitochondria" | "mitochondrion" => "m",
        "pt" | "cp" | "chloroplast" => "c",
        bare => bare,
    }
    .into()
}

impl Windows {
    fn pieces(&self) -> [usize; 5] {
        [self.upstream, self.after_start, self.spacer, self.before_end, self.downstream]
    }

    pub(crate) fn length(&self) -> usize {
        self.pieces().into_iter().fold(0, usize::saturating_add)
    }

    /// Only the `length` bases before each gene's start.
    pub fn promoter(length: usize) -> Self {
        Self { upstream: length, after_start: 0, spacer: 0, before_end: 0, downstream: 0 }
    }

    /// Extracts each gene's window, and records the gene's [`Locus`] and these lengths in its header.
    ///
    /// Chromosome names are matched loosely, so that `1` finds `Chr1`. The notes list such matches, the genes that were
    /// left out because the genome lacks their chromosome, and the genes that were padded.
    ///
    /// # Errors
    /// If the window is empty or longer than a million bases, an id repeats, a gene lies past the end of its
    /// chromosome, or none of the genes' chromosomes is in the genome.
    pub fn cut(&self, genome: &Sequences, genes: &[Gene]) -> Result<(Sequences, Vec<Note>)> {
        setting::within("window length", self.length(), 1..=LONGEST_SEQUENCE)?;
        let (chromosomes, mut records) = (genome.ids().lookup(), Vec::new());
        let [mut ids, mut missing, mut padded] = [const { Vec::new() }; 3];
        let mut plain_names = HashMap::new();
        for (index, name) in genome.ids().iter().enumerate() {
            plain_names.entry(plain_name(name)).and_modify(|ambiguous| *ambiguous = None).or_insert(Some(index));
        }
        let mut respelled = BTreeSet::new();
        for Gene { id, locus } in genes {
            let exact = chromosomes.get(locus.chromosome.as_str()).copied();
            let Some(chromosome) = exact.or_else(|| *plain_names.get(&plain_name(&locus.chromosome))?) else {
                missing.push(id);
                continue;
            };
            if exact.is_none() {
                respelled.insert(format!("{} as {}", locus.chromosome, genome.ids()[chromosome]));
            }
            let locus = &Locus { chromosome: genome.ids()[chromosome].clone(), ..locus.clone() };
            let bases = genome.codes(chromosome);
            if locus.end as usize > bases.len() {
                let cause = format!("the gene {id:?} at {locus} ends past its chromosome's {} bases", bases.len());
                return Err(Error::data(cause, "give the annotation of this assembly"));
            }
            let window = self.window(bases, locus);
            if window.contains(&None) {
                padded.push(id);
            }
            let codes = window.into_iter().map(|code| code.unwrap_or(UNKNOWN)).collect();
            records.push(Record { description: format!("{locus} window={self}"), codes });
            ids.push(id);
        }
        if let (Some(gene), true) = (genes.first(), ids.is_empty()) {
            let (name, examples) = (gene.locus.chromosome.clone(), genome.ids().examples());
            return Err(cellmosaic_core::Error::UnknownName { what: "genome", name, examples }.into());
        }
        let notes = [
            Note::warning(NoteKind::Respelled, "Chromosomes that the genome spells otherwise, read")
                .about(&respelled.into_iter().collect()),
            Note::warning(NoteKind::GenesLeftOut, "Genes left out, as the genome lacks their chromosome")
                .about(&Names::from(missing)),
            Note::info(NoteKind::ReadAs, "Genes padded with N past the end of a chromosome")
                .about(&Names::from(padded)),
        ];
        Ok((Sequences::from_records(ids.into(), records)?, notes.into_iter().flatten().collect()))
    }

    /// The bases of a window; `None` beyond the chromosome.
    fn window(&self, bases: &[u8], locus: &Locus) -> Vec<Option<u8>> {
        let (first, last) = (i64::from(locus.start) - 1, i64::from(locus.end) - 1);
        let along = |offset: i64| {
            let at = usize::try_from(if locus.reverse { last - offset } else { first + offset }).ok()?;
            bases.get(at).map(|&code| if locus.reverse { complement(code) } else { code })
        };
        let piece =
            |middle: i64, before: usize, after: usize| (middle - before as i64..middle + after as i64).map(along);
        let spacer = std::iter::repeat_n(Some(UNKNOWN), self.spacer);
        let terminator = piece(last - first + 1, self.before_end, self.downstream);
        piece(0, self.upstream, self.after_start).chain(spacer).chain(terminator).collect()
    }
}
