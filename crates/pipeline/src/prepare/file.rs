//! The file of a prepared study, and fitting a slide with it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cellmosaic_core::nalgebra::DVector;
use cellmosaic_core::{Names, Note, NoteKind, Sources, Spots};
use cellmosaic_io::{GenesIn, OpenOptions, Region, Request, Source, SpotOptions};
use cellmosaic_io::{read_sources, read_sources_record};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::device::DEVICE;
use crate::fingerprint::Digest;
use crate::{ChosenMethod, Error, Result, Setting};

/// What a [`PrepareJob`](crate::PrepareJob) wrote: all that the slides of a study have in common. Cheap to clone.
///
/// [`DeconvolveJob::prepared`](crate::DeconvolveJob::prepared) fits a slide with it. The file is an .h5ad, laid out
/// as [`write_sources`](cellmosaic_io::write_sources) says, whose record is JSON with a `format_version`.
#[derive(Clone, Debug)]
pub struct Prepared {
    path: PathBuf,
    record: Arc<Record>,
    source_files: Vec<PathBuf>,
}

impl PartialEq for Prepared {
    fn eq(&self, other: &Self) -> bool {
        let identity = |of: &Self| (of.path.clone(), of.record.fingerprint.clone(), of.record.settings.clone());
        identity(self) == identity(other)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) format_version: u32,
    pub(super) version: String,
    pub(super) method: String,
    pub(super) settings: Value,
    pub(super) seed: u64,
    pub(super) inputs: BTreeMap<String, Value>,
    pub(super) signatures: Option<Value>,
    pub(super) reading: Reading,
    pub(super) slides: Vec<SlideTotal>,
    /// Of the signatures and cells in the file.
    pub(super) checksum: String,
    /// Of all that a slide's answer depends on, but for the settings.
    pub(super) fingerprint: String,
    pub(super) notes: Vec<Note>,
    pub(super) notes_on_signatures: Vec<Note>,
    /// What the method shares between slides, as it wrote it, under its name.
    pub(super) platform: Option<BTreeMap<String, Box<RawValue>>>,
}

impl Record {
    pub(super) fn platform(method: &str, json: String) -> BTreeMap<String, Box<RawValue>> {
        [(method.replace('-', "_"), RawValue::from_string(json).expect("a method writes its platform as JSON"))].into()
    }
}

/// How the slides were read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Reading {
    matrix: Option<String>,
    bin_size: Option<u32>,
    region: Option<Region>,
    genes_in: Option<GenesIn>,
    spots: SpotOptions,
}

impl Reading {
    pub(super) fn new(open: &OpenOptions, spots: SpotOptions) -> Self {
        Self {
            matrix: open.matrix.clone(),
            bin_size: open.bin_size,
            region: open.region,
            genes_in: open.genes_in,
            spots,
        }
    }
}

/// A slide that took part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SlideTotal {
    pub(super) name: String,
    /// The [`weighted_total`] by which it is known again.
    pub(super) weighted_total: f64,
}

/// A slide's total count on the tissue in each gene of the study, times the gene's number, summed.
pub(super) fn weighted_total(gene_totals: &DVector<f64>, genes: &[usize]) -> f64 {
    genes.iter().zip(1_u32..).map(|(&gene, number)| gene_totals[gene] * f64::from(number)).sum()
}

impl Record {
    /// The record with its digests of `sources`, and as JSON.
    pub(super) fn sealed(mut self, sources: &Sources) -> (Self, String) {
        const PLAIN: &str = "a record is plain data with string keys";
        self.checksum = checksum(sources);
        let mut digest = Digest::default();
        digest.text(&serde_json::to_string(&(&self.checksum, self.seed, &self.platform)).expect(PLAIN));
        self.fingerprint = digest.finish();
        let json = serde_json::to_string(&self).expect(PLAIN);
        (self, json)
    }
}

impl Prepared {
    /// The format version that this release writes, and the latest that it reads.
    pub const FORMAT_VERSION: u32 = 4;

    pub(super) fn made(path: &Path, record: Record, source_files: Vec<PathBuf>) -> Self {
        Self { path: path.into(), record: record.into(), source_files }
    }

    /// The files that the cell types came from, if this study has just been prepared; none if it was read back.
    pub fn source_files(&self) -> &[PathBuf] {
        &self.source_files
    }

    /// Opens a prepared study. Its signatures and cells stay in the file until a slide is fitted.
    ///
    /// # Errors
    /// If the file is not one, is damaged, or is of a later format.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format_version: u64,
        }
        let (path, text) = (path.as_ref(), read_sources_record(&path)?);
        let refuse = |cause| Error::Prepared { path: path.into(), cause };
        let damaged = |error: serde_json::Error| refuse(format!("its record is damaged ({error})"));
        let Header { format_version } = serde_json::from_str(&text).map_err(damaged)?;
        if format_version > Self::FORMAT_VERSION.into() {
            let ours = (crate::VERSION, Self::FORMAT_VERSION);
            return Err(refuse(format!("its format is {format_version}, and cellmosaic {} reads {}", ours.0, ours.1)));
        }
        let mut record: Record = serde_json::from_str(&text).map_err(damaged)?;
        if let Some(settings) = record.settings.as_object_mut().filter(|_| format_version < 3) {
            // Up to format 2, `auto` had its constants among its settings.
            settings.remove("constants");
        }
        Ok(Self::made(path, record, Vec::new()))
    }

    /// The method that the study was prepared for, with its settings.
    ///
    /// # Errors
    /// If this build has no such method, as with one of your own.
    pub fn method(&self) -> Result<ChosenMethod> {
        ChosenMethod::named(&self.record.method, &Setting::fields_of(&self.record.settings))
    }

    /// The seed, which every slide's fit takes in place of its own run's.
    pub fn seed(&self) -> u64 {
        self.record.seed
    }

    /// The names of the slides that took part.
    pub fn slides(&self) -> Names {
        self.record.slides.iter().map(|slide| &slide.name).collect()
    }

    /// The information and warnings of the preparation, including any slides that were left out.
    pub fn notes(&self) -> Vec<Note> {
        [&self.record.notes_on_signatures[..], &self.record.notes].concat()
    }

    /// Reads the signatures, and the reference's cells if there are any, on the genes of the study.
    ///
    /// # Errors
    /// If the file is damaged, or has been replaced.
    pub fn sources(&self) -> Result<Sources> {
        let sources = read_sources(&self.path)?;
        if checksum(&sources) != self.record.checksum {
            let cause = "its signatures or cells are not those that were written".to_owned();
            return Err(Error::Prepared { path: self.path.clone(), cause });
        }
        let notes = self.record.notes_on_signatures.iter().cloned();
        Ok(match sources.reference() {
            Some(reference) => Sources::from(&reference.clone().with_notes(notes)),
            None => Sources::from(&sources.signatures().clone().with_notes(notes)),
        })
    }

    pub(crate) fn fingerprint(&self) -> &str {
        &self.record.fingerprint
    }

    pub(crate) fn recipe(&self) -> Option<Value> {
        self.record.signatures.clone()
    }

    /// Reads `spots` as the slides of the study were read.
    pub(crate) fn request(&self, spots: PathBuf) -> Request {
        let Reading { matrix, bin_size, region, genes_in, spots: options } = self.record.reading.clone();
        let SpotOptions { slide_key, batch_key, cells_per_spot, keep, drop_genes, min_counts } = options;
        let open = OpenOptions { matrix, bin_size, region, genes_in, ..OpenOptions::default() };
        let request = Request::new(spots, Source::Signatures(self.path.clone()));
        Request { open, slide_key, batch_key, cells_per_spot, keep, drop_genes, min_counts, ..request }
    }

    pub(crate) fn check(&self, method: &ChosenMethod) -> Result<()> {
        let mut settings = self.record.settings.as_object().into_iter().flatten();
        let is_same = settings.all(|(key, value)| key == DEVICE || method.settings.get(key) == Some(value));
        if is_same && method.name() == self.record.method {
            return Ok(());
        }
        let cause = format!("it was prepared for {}, and the method or its settings differ", self.record.method);
        Err(Error::Prepared { path: self.path.clone(), cause })
    }

    pub(crate) fn platform(&self) -> Option<&str> {
        self.record.platform.iter().flat_map(BTreeMap::values).next().map(|platform| platform.get())
    }

    /// A warning if one slide's `spots` had no part in the platform effect.
    pub(crate) fn doubt(&self, spots: &Spots, genes: &Names) -> Option<Note> {
        self.record.platform.as_ref()?;
        let places = spots.counts().genes().positions(genes);
        let on_tissue = Vec::from_iter((0..spots.len()).filter(|&spot| spots.on_tissue()[spot]));
        let totals = spots.counts().select_rows(&on_tissue).gene_totals();
        let totals =
            DVector::from_iterator(genes.len(), places.iter().map(|place| place.map_or(0.0, |gene| totals[gene])));
        let total = weighted_total(&totals, &Vec::from_iter(0..genes.len()));
        let took_part = self.record.slides.iter().any(|slide| (slide.weighted_total - total).abs() <= 1e-9 * total);
        (!took_part).then(|| {
            Note::warning(
                NoteKind::Comparability,
                "the slide was not among those prepared, or has changed since, so it is measured with the platform \
                 effect of the others; prepare the study again to include it",
            )
        })
    }
}

fn checksum(sources: &Sources) -> String {
    let (mut digest, signatures) = (Digest::default(), sources.signatures());
    signatures.genes().iter().chain(signatures.types().iter()).for_each(|name| digest.text(name));
    digest.numbers(signatures.values().as_slice(), f64::to_le_bytes);
    if let Some(reference) = sources.reference() {
        let counts = reference.counts();
        for cell in 0..counts.n_rows() {
            // Stored zeros do not survive the file.
            let entries = Vec::from_iter(counts.row(cell).filter(|&(_, count)| count > 0.0));
            digest.text(reference.labels().label(cell));
            digest.numbers(&entries, |(gene, count)| ((gene as u64) << 32 | u64::from(count.to_bits())).to_le_bytes());
        }
    }
    digest.finish()
}
