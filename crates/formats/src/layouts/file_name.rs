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
const OTHER_WORDS: &str = "aggr all barcode barcodes bc bead bio cell cells data digital file filtered forr hires image \
    info json list lowres norm normalised normalized outs pd sample scalefactors segmentations sparse spot spots table tissue xy";
const ENDINGS: &str = "csv geojson gz h5 h5ad json mtx parquet png rds tab tar tsv txt xlsx zarr zip";

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// Splits a word into what names a sample, and the words for contents that end it, as in `B1rawcounts`.
fn split_word(mut word: &str) -> (&str, Vec<&str>) {
    let mut contents = Vec::new();
    loop {
        let all = [COUNT_WORDS, SPOT_WORDS, GENE_WORDS, FOREIGN_WORDS, OTHER_WORDS]
            .into_iter()
            .flat_map(|words| words.split(' '));
        // Short words end many others by chance.
        let ends_it = |known: &&str| word == *known || (word.ends_with(known) && (known.len() > 3 || *known == "raw"));
        let Some(ending) = all.filter(ends_it).max_by_key(|known| known.len()) else { return (word, contents) };
        contents.insert(0, ending);
        word = &word[..word.len() - ending.len()];
    }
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
        let mut name = name_of(path);
        while let Some((stem, _)) = name.rsplit_once('.').filter(|(_, ending)| is_among(ENDINGS, ending)) {
            name.truncate(stem.len());
        }
        let mut sample = Vec::new();
        for word in name.split(|letter: char| !letter.is_alphanumeric()) {
            let stem = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
            let (whose, contents) = split_word(stem);
            // A number belongs to the sample, in `s1` and in `counts1`.
            let whose = [whose, &word[stem.len()..]].concat();
            self.contents.extend(contents.into_iter().map(String::from));
            sample.extend((!whose.is_empty()).then_some(whose));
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

/// The sample name in the name of a matrix or its folder: `GSM1_tumor` for `GSM1_tumor_matrix.mtx.gz`, and `None` for
/// `spots.h5ad`. Space Ranger's `outs` folder takes the name of its parent.
#[doc(hidden)]
pub fn sample_name(path: &Path) -> Option<String> {
    let path = std::path::absolute(path).ok()?;
    let run = path.ancestors().take(5).find(|folder| folder.ends_with("outs")).and_then(Path::parent);
    let named = run.unwrap_or(&path);
    let words = FileName::of(named).sample;
    let is_generic = |word: &String| is_among("binned outputs samples segmented slide slides square", word);
    if words.iter().all(|word| is_generic(word) || word.trim_start_matches(char::is_numeric) == "um") {
        return None;
    }
    let name = cellmosaic_core::file_name(named);
    let is_contents = |word: &str| FileName::of(word.as_ref()).sample.is_empty() || is_among(ENDINGS, word);
    let mut kept = name.as_str();
    while let Some((start, _)) = kept.rsplit_once(['_', '.', '-']).filter(|(_, last)| is_contents(last)) {
        kept = start;
    }
    Some(kept.to_owned())
}

#[cfg(test)]
mod tests {
    use super::sample_name;

    #[test]
    fn a_sample_is_named_by_its_file_or_its_run() {
        for (path, name) in [
            ("/a/Tonsil 1/outs", Some("Tonsil 1")),
            ("/a/P7/outs/binned_outputs/square_008um/filtered_feature_bc_matrix.h5", Some("P7")),
            ("/a/GSM12_tumor-2_filtered_feature_bc_matrix.h5", Some("GSM12_tumor-2")),
            ("/a/V1.Lymph.h5ad", Some("V1.Lymph")),
            ("/home/patient/spots.h5ad", None),
            ("/home/patient/samples.csv", None),
            ("/home/patient/square_008um", None),
        ] {
            assert_eq!(sample_name(path.as_ref()).as_deref(), name, "{path}");
        }
    }
}
