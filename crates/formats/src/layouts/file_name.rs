//! What the name of a file says: what it holds, and of which sample.

use std::path::Path;

use crate::signature::name_of;

const COUNT_WORDS: &str = "count counts matrix matrices expr expression exprmat dge mappeddge raw umi umis by \
    targetcountmatrix probecountmatrix";
const SPOT_WORDS: &str = "coord coords coordinate coordinates pos position positions loc locs location locations \
    beadlocations spatial meta metadata annot annots annotation annotations obs segment segments segmentproperties \
    label labels";
const GENE_WORDS: &str = "gene genes feature features var probe probes targetproperties probeproperties";
/// Files that belong to no slide.
const FOREIGN_WORDS: &str = "signature signatures truth ref reference transcript transcripts";
const OTHER_WORDS: &str = "aggr all barcode barcodes bc bead bio cell cells data digital file filtered forr list norm \
    normalised normalized outs pd sample segmentations sparse spot spots table tissue xy";
/// Instruments write these with no separator before or after.
const GLUED: [&str; 5] = ["raw_expression", "mappeddge", "beadlocations", "probecountmatrix", "probeproperties"];
const ENDINGS: &str = "csv geojson gz h5 h5ad mtx parquet rds tab tar tsv txt xlsx zarr zip";

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

fn says_what(word: &str) -> bool {
    [COUNT_WORDS, SPOT_WORDS, GENE_WORDS, FOREIGN_WORDS, OTHER_WORDS].iter().any(|words| is_among(words, word))
}

/// The words of a name, such as `GSM1_tumor_tissue_positions.csv`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FileName {
    /// Those that say what the file holds.
    pub(super) contents: Vec<String>,
    /// The rest, which name its sample.
    pub(super) sample: Vec<String>,
}

impl FileName {
    pub(super) fn of(path: &Path) -> Self {
        Self::default().within(path)
    }

    /// The name of `path`, which lies in a folder of this name.
    pub(super) fn within(mut self, path: &Path) -> Self {
        let mut name = GLUED.iter().fold(name_of(path), |name, glued| name.replace(glued, &format!("_{glued}_")));
        while let Some((stem, _)) = name.rsplit_once('.').filter(|(_, ending)| is_among(ENDINGS, ending)) {
            name.truncate(stem.len());
        }
        let mut sample = Vec::new();
        for word in name.split(|letter: char| !letter.is_alphanumeric()) {
            let stem = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
            let (what, whose) = word.split_at(if says_what(stem) { stem.len() } else { 0 });
            self.contents.extend((!what.is_empty()).then(|| what.to_owned()));
            sample.extend((!whose.is_empty()).then(|| whose.to_owned()));
        }
        if !sample.starts_with(&self.sample) {
            sample.splice(..0, self.sample);
        }
        Self { sample, ..self }
    }

    fn mentions(&self, words: &str) -> bool {
        self.contents.iter().any(|word| is_among(words, word))
    }

    pub(super) fn holds_counts(&self) -> bool {
        self.mentions(COUNT_WORDS) && ![SPOT_WORDS, FOREIGN_WORDS, "barcodes features"].iter().any(|w| self.mentions(w))
    }

    /// Whether it names a table about the spots of `counts`, and not about its genes or another matrix.
    pub(super) fn describes_spots_of(&self, counts: &Self) -> bool {
        let own = Vec::from_iter(self.contents.iter().filter(|word| !counts.contents.contains(word)));
        let mentions = |words: &&str| own.iter().any(|word| is_among(words, word));
        mentions(&SPOT_WORDS) && ![COUNT_WORDS, GENE_WORDS, FOREIGN_WORDS].iter().any(mentions)
    }

    /// Whether the two may be of one sample, because one's name for it is a part of the other's.
    pub(super) fn fits(&self, other: &Self) -> bool {
        let has = |whole: &[String], part: &[String]| part.is_empty() || whole.windows(part.len()).any(|w| w == part);
        has(&self.sample, &other.sample) || has(&other.sample, &self.sample)
    }
}

pub(crate) fn is_text_table(path: &Path) -> bool {
    let name = name_of(path);
    [".csv", ".tsv", ".txt", ".tab"].iter().any(|suffix| name.trim_end_matches(".gz").ends_with(suffix))
}
