//! A made-up plant with a known answer.

use std::io::BufWriter;
use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Note, NoteKind, Run, Stream, Table, setting};
use cellmosaic_files::{Destination, write_whole};
use cellmosaic_formats::write_table;
use rand::RngExt;

use crate::sequences::{Record, reverse_complement};
use crate::{Motif, Result, Sequences, write_meme};

const FILES: [&str; 4] = ["genome.fa", "genes.gff3", "log2fc.csv", "known.meme"];
const CHROMOSOMES: usize = 5;
/// The bases of a gene, and of the flank on each side of it.
const STRETCH: usize = 1000;
/// Each element has a slot of this many bases to itself in the promoter, so that none overwrites another.
const SLOT: usize = 70;
const ELEMENTS: [(&str, &str); 4] =
    [("HSE", "GAAGCTTC"), ("DRE", "TACCGACA"), ("ABRE", "CCACGTGT"), ("W-box", "GTTGACTT")];
/// What each element adds to a gene's log2 fold change.
const CONDITIONS: [(&str, [f64; 4]); 5] = [
    ("heat 1 h", [2.0, 0.0, 0.0, 0.0]),
    ("heat 6 h", [1.5, 0.0, 0.0, 0.0]),
    ("cold", [0.0, 2.0, 0.0, 0.0]),
    ("drought", [0.0, 1.5, 2.0, 0.0]),
    ("flagellin", [0.0, 0.0, 0.0, 2.0]),
];
const DECOYS: usize = 60;

/// Simulates a genome, its genes and their responses to five stresses, to try the other jobs on.
///
/// The DNA is random. Each of four cis-regulatory elements is planted in a fifth of the genes, on either strand, within
/// the 280 bases upstream of the start. A log2 fold change is the sum of the elements' effects plus uniform noise from
/// −1.1 to 1.1. Real responses are far harder to predict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SimulateJob {
    /// The number of genes, from 50 to 100,000, on five chromosomes. Default 1,000.
    pub genes: usize,
}

impl Default for SimulateJob {
    fn default() -> Self {
        Self { genes: 1000 }
    }
}

impl SimulateJob {
    /// Writes `genome.fa`, `genes.gff3`, `log2fc.csv` and `known.meme`, which holds the elements among 60 decoys.
    ///
    /// # Errors
    /// If the number of genes is out of range, or the folder cannot be written.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Vec<Note>> {
        setting::within("genes", self.genes, 50..=100_000)?;
        let destination = Destination::new(out, "deepcat-simulate", &[], &FILES, run)?;
        let words = Sequences::new(ELEMENTS)?;
        let chromosomes: Names = (1..=CHROMOSOMES).map(|number| format!("Chr{number}")).collect();
        let ids: Names = (1..=self.genes).map(|number| format!("gene{number}")).collect();
        let (mut records, mut annotation) = (vec![Record::default(); CHROMOSOMES], String::from("##gff-version 3\n"));
        let mut changes = DMatrix::zeros(self.genes, CONDITIONS.len());
        for (gene, id) in ids.iter().enumerate() {
            let mut stream = run.stream("deepcat gene", gene as u64);
            let (codes, present) = stretch(&words, &mut stream);
            for (change, (_, effects)) in changes.row_mut(gene).iter_mut().zip(CONDITIONS) {
                let signal: f64 = effects.iter().zip(present).map(|(effect, has)| effect * f64::from(has)).sum();
                *change = (100.0 * (signal + stream.random_range(-1.1..1.1))).round() / 100.0;
            }
            let (at, reverse) = (gene * CHROMOSOMES / self.genes, stream.random_bool(0.5));
            let (before, strand) = (records[at].codes.len() + STRETCH, if reverse { '-' } else { '+' });
            let (chromosome, start, end) = (&chromosomes[at], before + 1, before + STRETCH);
            annotation += &format!("{chromosome}\t.\tgene\t{start}\t{end}\t.\t{strand}\t.\tID={id}\n");
            records[at].codes.extend(if reverse { reverse_complement(&codes) } else { codes });
        }
        let genome = Sequences::from_records(chromosomes, records)?;
        let changes = Table::new(changes, ids, CONDITIONS.map(|condition| condition.0))?;
        let known = known_motifs(&words, &mut run.stream("deepcat decoys", 0))?;

        let (mut folder, create) =
            (destination.open(run)?, |path: &Path| std::fs::File::create(path).map(BufWriter::new));
        folder.write("genome.fa", |path| write_whole(path, |path| genome.write_fasta(create(path)?)))?;
        folder.write_text("genes.gff3", &annotation)?;
        folder.write("log2fc.csv", |path| write_table(path, "id", &changes))?;
        folder.write("known.meme", |path| write_whole(path, |path| write_meme(&known, create(path)?)))?;
        folder.commit()?;
        let planted = ELEMENTS.map(|(name, word)| format!("{name} {word}")).join(", ");
        Ok(vec![Note::info(
            NoteKind::Summary,
            format!("Simulated {} genes, whose responses follow {planted}", self.genes),
        )])
    }
}

/// A gene between its flanks, and which of the `words` its promoter has.
fn stretch(words: &Sequences, stream: &mut Stream) -> (Vec<u8>, [bool; 4]) {
    let mut codes: Vec<u8> = (0..3 * STRETCH).map(|_| stream.random_range(0..4)).collect();
    let present = ELEMENTS.map(|_| stream.random_bool(0.2));
    for element in (0..present.len()).filter(|&element| present[element]) {
        let word = words.codes(element);
        let word = if stream.random_bool(0.5) { reverse_complement(word) } else { word.into() };
        let start = STRETCH - (element + 1) * SLOT + stream.random_range(0..=SLOT - word.len());
        codes[start..][..word.len()].copy_from_slice(&word);
    }
    (codes, present)
}

fn known_motifs(words: &Sequences, stream: &mut Stream) -> Result<Vec<Motif>> {
    let motif = |index: usize| {
        let (id, word) = match words.ids().get(index) {
            Some(id) => (id.clone(), words.codes(index).into()),
            None => {
                let word: Vec<u8> = (0..6 + index % 7).map(|_| stream.random_range(0..4)).collect();
                (format!("decoy{}", index + 1 - ELEMENTS.len()), word)
            }
        };
        let counts =
            |&code: &u8| [0, 1, 2, 3].map(|base| 80.0 * f64::from(base == code) + stream.random_range(0.0..8.0));
        Motif::from_counts(id, "", &word.iter().map(counts).collect::<Vec<_>>())
    };
    (0..ELEMENTS.len() + DECOYS).map(motif).collect()
}
