//! Finding the matrix in the folder that an instrument wrote, and the positions that belong to it.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Note, NoteKind};

use super::platforms::PLATFORMS;
use crate::OpenOptions;
use crate::dataset::require_coordinates;
use crate::signature::name_of;
use crate::tables::read_annotations;
use crate::{Dataset, Error, Format, Result};

/// The 10x matrices that a folder may hold, the preferred first.
const TENX_MATRICES: [&str; 5] = [
    "filtered_feature_bc_matrix",
    "cell_feature_matrix",
    "filtered_gene_bc_matrices",
    "raw_feature_bc_matrix",
    "raw_gene_bc_matrices",
];
const DEFAULT_BIN_SIZE: u32 = 8;

/// The entries of a folder, sorted, without hidden ones.
pub(crate) struct Folder {
    path: PathBuf,
    entries: Vec<PathBuf>,
}

pub(crate) fn is_text_table(path: &Path) -> bool {
    let name = name_of(path);
    [".csv", ".tsv", ".txt", ".tab"].iter().any(|suffix| name.trim_end_matches(".gz").ends_with(suffix))
}

impl Folder {
    pub(crate) fn list(path: &Path) -> Result<Self> {
        let listing = if path.as_os_str().is_empty() { Path::new(".") } else { path }.read_dir();
        let names = listing.map_err(|cause| Error::read(path, cause))?.flatten().map(|entry| entry.file_name());
        let mut entries: Vec<PathBuf> = names.map(|name| path.join(name)).collect();
        entries.retain(|entry| !name_of(entry).starts_with('.'));
        entries.sort();
        Ok(Self { path: path.into(), entries })
    }

    /// The folder that holds `file`.
    pub(crate) fn around(file: &Path) -> Result<Self> {
        Self::list(file.parent().unwrap_or(Path::new("")))
    }

    pub(crate) fn entries(&self) -> &[PathBuf] {
        &self.entries
    }

    fn having(&self, wanted: impl Fn(&str) -> bool) -> Vec<&PathBuf> {
        self.entries.iter().filter(|entry| wanted(&name_of(entry))).collect()
    }

    /// The file named with one of `markers` that has the prefix which `file` has before one of `own_markers`.
    ///
    /// GEO puts the files of many samples in one folder, told apart by such prefixes.
    pub(crate) fn companion(&self, file: &Path, own_markers: &[&str], markers: &[&str]) -> Option<PathBuf> {
        let prefix =
            |name: &str, marker: &str| Some(name[..name.rfind(marker)?].trim_end_matches(['_', '.', '-']).to_owned());
        let own = own_markers.iter().find_map(|marker| prefix(&name_of(file), marker)).unwrap_or_default();
        let is_table = |entry: &&PathBuf| is_text_table(entry) || name_of(entry).ends_with(".parquet");
        let with_prefix = |own: &str| {
            let has = |marker: &&str| self.having(|name| prefix(name, marker).as_deref() == Some(own));
            markers.iter().flat_map(has).find(is_table).cloned()
        };
        with_prefix(&own).or_else(|| with_prefix(""))
    }

    /// The file that holds the matrix.
    pub(crate) fn find_matrix(&self, options: &OpenOptions, notes: &mut Vec<Note>) -> Result<PathBuf> {
        const DEEPEST: usize = 6;
        let mut found = self.step(options, notes)?;
        for _ in 0..DEEPEST {
            if found.is_dir() {
                found = Self::list(&found)?.step(options, notes)?;
            }
        }
        Ok(found)
    }

    /// The matrix, or the folder in which to look next.
    fn step(&self, options: &OpenOptions, notes: &mut Vec<Note>) -> Result<PathBuf> {
        if let Some(inner) = self.having(|name| matches!(name, "outs" | "binned_outputs")).first() {
            return Ok(inner.to_path_buf());
        }
        if let Some(bins) = self.choose_bins(options.bin_size, notes)? {
            return Ok(bins);
        }
        let wants_raw = options.matrix.as_deref() == Some("raw");
        let mut kinds = Vec::new();
        for stem in TENX_MATRICES.iter().filter(|stem| !wants_raw || stem.starts_with("raw")) {
            kinds.push(self.having(|name| cfg!(feature = "hdf5") && name.contains(stem) && name.ends_with(".h5")));
            kinds.push(self.having(|name| name.ends_with(stem)));
        }
        kinds.push(self.having(|name| name.trim_end_matches(".gz").ends_with(".mtx")));
        let tables = |marker: &str| self.having(|name| name.contains(marker) && is_text_table(name.as_ref()));
        kinds.extend(PLATFORMS.iter().map(|platform| tables(platform.counts)));
        kinds.push(self.having(|name| name == "spots.h5ad"));
        kinds.push(self.having(|name| name.ends_with(".h5ad") || name.ends_with(".h5")));
        kinds.extend(["count", "raw", "expr"].map(tables));
        kinds.push(self.having(|name| name.ends_with(".xlsx")));
        kinds.push(self.entries.iter().filter(|entry| self.entries.len() == 1 && entry.is_dir()).collect());
        let names = |entries: &[&PathBuf]| {
            Vec::from_iter(
                entries.iter().map(|entry| entry.file_name().unwrap_or_default().to_string_lossy().into_owned()),
            )
        };
        match kinds.iter().map(Vec::as_slice).find(|kind| !kind.is_empty()) {
            Some([only]) => Ok(only.to_path_buf()),
            Some(several) => Err(Error::unrecognised(
                &self.path,
                "it holds several matrices",
                format!("give the path of one of {}", cellmosaic_files::list(&names(several))),
            )),
            None => {
                let held = cellmosaic_files::list(&names(&Vec::from_iter(&self.entries)));
                let cause = format!("no matrix of counts was found in this folder, which holds [{held}]");
                Err(Error::unrecognised(
                    &self.path,
                    cause,
                    "give the folder the instrument wrote, or the matrix's file",
                ))
            }
        }
    }

    /// Among Visium HD's `square_008um` and the like, the size asked for, 8 µm, or the only one.
    fn choose_bins(&self, wanted: Option<u32>, notes: &mut Vec<Note>) -> Result<Option<PathBuf>> {
        let size = |entry: &PathBuf| name_of(entry).strip_prefix("square_")?.strip_suffix("um")?.parse::<u32>().ok();
        let sizes: Vec<(u32, &PathBuf)> = self.entries.iter().filter_map(|entry| Some((size(entry)?, entry))).collect();
        let Some(&(first, _)) = sizes.first() else { return Ok(None) };
        let wanted = wanted.unwrap_or(if sizes.len() == 1 { first } else { DEFAULT_BIN_SIZE });
        let Some((_, bins)) = sizes.iter().find(|(size, _)| *size == wanted) else {
            let sizes: Vec<String> = sizes.iter().map(|(size, _)| size.to_string()).collect();
            return Err(Error::choice(&self.path, format!("it has no {wanted} µm bins"), &sizes, "bin_size"));
        };
        notes.push(Note::info(NoteKind::ReadAs, format!("the {wanted} µm bins are read")));
        Ok(Some(bins.to_path_buf()))
    }
}

/// Adds the positions that Space Ranger or Xenium wrote beside a 10x matrix, if there are any.
///
/// They must fit if they are `needed` and the matrix has the instrument's name; another may just lie near them.
pub(crate) fn place_tenx(dataset: &mut Dataset, needed: bool) -> Result<()> {
    let in_own_folder = |folder: &&Path| TENX_MATRICES.iter().any(|stem| name_of(folder).ends_with(stem));
    let matrix = dataset.path.parent().filter(in_own_folder).unwrap_or(&dataset.path).to_owned();
    let own_markers = [&TENX_MATRICES[..], &["matrix", ".h5", ".mtx"]].concat();
    let folder = Folder::around(&matrix)?;
    let beside = |folder: &Folder, markers: &[&str]| folder.companion(&matrix, &own_markers, markers);
    let in_spatial = Folder::list(&folder.path.join("spatial")).ok();
    let spots = in_spatial.iter().chain([&folder]).find_map(|folder| beside(folder, &["tissue_positions"]));
    let (format, file) = match (spots, beside(&folder, &["cells.csv", "cells.parquet"])) {
        (Some(file), _) if name_of(&file).ends_with(".parquet") => (Format::VisiumHd, file),
        (Some(file), _) => (Format::Visium, file),
        (None, Some(file)) if name_of(&matrix).contains("cell_feature_matrix") => (Format::Xenium, file),
        _ => return Ok(()),
    };
    let is_required = needed && TENX_MATRICES.iter().any(|stem| name_of(&matrix).contains(stem));
    let placed = read_annotations(&file, &mut dataset.notes).and_then(|table| {
        let coordinates = require_coordinates(&table, &mut dataset.notes)?;
        dataset.place(&table, &coordinates, is_required)
    });
    match placed {
        Ok(()) => dataset.format = format,
        Err(error) if is_required => return Err(error),
        Err(error) => {
            dataset.notes.push(error.to_note(NoteKind::NotUsed, "these positions beside the matrix are not used"))
        }
    }
    Ok(())
}
