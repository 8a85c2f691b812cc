//! Finding the matrix in a folder.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Note, NoteKind, file_name};
use cellmosaic_files::list;

use super::file_name::{FileName, is_text_table};
use super::platforms::{PLATFORMS, TENX_MATRICES};
use crate::dataset::bin_size_in;
use crate::opening::Opening;
use crate::signature::name_of;
use crate::{Error, Result};

const DEFAULT_BIN_SIZE: u32 = 8;
/// The files that hold a matrix with all that is known of it.
const CONTAINERS: [&str; 4] = [".h5ad", ".h5", ".zarr", ".zarr.zip"];

/// The entries of a folder, sorted, without hidden ones.
pub(crate) struct Folder {
    path: PathBuf,
    entries: Vec<PathBuf>,
}

pub(crate) fn is_zarr(path: &Path) -> bool {
    ["zarr.json", ".zgroup"].iter().any(|marker| path.join(marker).is_file())
}

/// Whether one of `files` is `path`, by any spelling or link.
pub(super) fn is_among_files(path: &Path, files: &[PathBuf]) -> bool {
    path.canonicalize().is_ok_and(|path| files.iter().any(|file| file.canonicalize().is_ok_and(|file| file == path)))
}

/// `path`, or if it is a folder, the file or Zarr store in it that holds the matrix.
pub(crate) fn find_matrix(path: &Path, request: &Opening<'_>, notes: &mut Vec<Note>) -> Result<PathBuf> {
    const DEEPEST: usize = 8;
    let mut found = path.to_owned();
    for _ in 0..DEEPEST {
        if found.is_dir() && !is_zarr(&found) {
            found = Folder::list(&found)?.step(request, notes)?;
        }
    }
    Ok(found)
}

/// Among Visium HD's `square_008um` and the like, the size asked for, or the largest that can be added up to it.
pub(crate) fn choose_bins<'a>(
    folder: &Path,
    entries: &'a [PathBuf],
    wanted: Option<u32>,
    notes: &mut Vec<Note>,
) -> Result<Option<&'a PathBuf>> {
    let sized = |entry: &'a PathBuf| Some((bin_size_in(name_of(entry).strip_suffix("um")?)?, entry));
    let sizes: Vec<(u32, &PathBuf)> = entries.iter().filter_map(sized).collect();
    let Some(&(first, _)) = sizes.first() else { return Ok(None) };
    let serves = |size: u32| match wanted {
        Some(wanted) => wanted.is_multiple_of(size),
        None => size == if sizes.iter().all(|&(size, _)| size == first) { first } else { DEFAULT_BIN_SIZE },
    };
    let Some(size) = sizes.iter().map(|&(size, _)| size).filter(|&size| serves(size)).max() else {
        let sizes = Vec::from_iter(sizes.iter().map(|(size, _)| size.to_string()));
        let cause = format!("it has no {} µm bins", wanted.unwrap_or(DEFAULT_BIN_SIZE));
        let remedy = format!("choose a multiple of one of {}", list(&sizes));
        return Err(Error::needs_option(folder, cause, remedy, "bin_size"));
    };
    notes.push(Note::info(NoteKind::ReadAs, format!("the {size} µm bins are read")));
    let chosen = Vec::from_iter(sizes.iter().filter(|&&(other, _)| other == size).map(|&(_, entry)| entry));
    only(folder, &chosen).map(Some)
}

/// The one entry, of at least one.
fn only<'a>(folder: &Path, entries: &[&'a PathBuf]) -> Result<&'a PathBuf> {
    let remedy = || format!("give the path of one of {}", names(entries));
    if let [only] = entries {
        Ok(only)
    } else {
        Err(Error::unrecognised(folder, "it holds several matrices", remedy()))
    }
}

fn names(entries: &[&PathBuf]) -> String {
    list(&Vec::from_iter(entries.iter().map(|entry| file_name(entry))))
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

    pub(crate) fn into_entries(self) -> Vec<PathBuf> {
        self.entries
    }

    /// The matrix, or the folder in which to look next.
    fn step(&self, request: &Opening<'_>, notes: &mut Vec<Note>) -> Result<PathBuf> {
        let having = |wanted: &dyn Fn(&str) -> bool| {
            let entries = self.entries.iter().filter(|entry| wanted(name_of(entry).trim_end_matches(".gz")));
            Vec::from_iter(entries.filter(|entry| !is_among_files(entry, &request.other_inputs)))
        };
        let folders = |wanted: &dyn Fn(&str) -> bool| Vec::from_iter(having(wanted).into_iter().filter(|e| e.is_dir()));
        let inner = folders(&|name| name == "outs" || name.ends_with("binned_outputs"));
        if !inner.is_empty() {
            return only(&self.path, &inner).cloned();
        }
        if let Some(bins) = choose_bins(&self.path, &self.entries, request.options.bin_size, notes)? {
            return Ok(bins.clone());
        }

        // An instrument's files, the preferred first. They may be one sample's in several forms.
        let (wants_raw, mut kinds) = (request.options.matrix.as_deref() == Some("raw"), Vec::new());
        kinds.push(folders(&|name| name == "per_sample_outs"));
        for stem in TENX_MATRICES.iter().filter(|stem| !wants_raw || stem.starts_with("raw")) {
            kinds.push(having(&|name| cfg!(feature = "hdf5") && name.contains(stem) && name.ends_with(".h5")));
            kinds.push(folders(&|name| name.ends_with(stem)));
        }
        kinds.push(having(&|name| name.ends_with(".mtx")));
        let tables = |marker: &str| having(&|name| name.contains(marker) && is_text_table(name.as_ref()));
        kinds.extend(PLATFORMS.iter().map(|platform| tables(platform.counts)));
        if let Some(mut chosen) = kinds.iter().find(|kind| !kind.is_empty()).cloned() {
            let sample = FileName::of(chosen[0]);
            let is_another =
                |entry: &&PathBuf| name_of(chosen[0]) != "per_sample_outs" && !FileName::of(entry).fits(&sample);
            let others =
                Vec::from_iter(kinds[1..].concat().into_iter().filter(|e| is_another(e) && !chosen.contains(e)));
            chosen.extend(others);
            return only(&self.path, &chosen).cloned();
        }

        let holds_counts = |entry: &&PathBuf| FileName::of(entry).holds_counts();
        let counts =
            ["count", "raw", "expr"].map(|marker| Vec::from_iter(tables(marker).into_iter().filter(holds_counts)));
        let counts = counts.into_iter().find(|tables| !tables.is_empty()).unwrap_or_default();
        let all_folders = folders(&|_| true);
        let kinds = [
            having(&|name| name == "spots.h5ad"),
            [having(&|name| CONTAINERS.iter().any(|ending| name.ends_with(ending))), counts].concat(),
            having(&|name| name.ends_with(".xlsx")),
            tables("count"),
            folders(&|name| name == "count" || name.ends_with("_outs") || name.ends_with("segmented_outputs")),
            if all_folders.len() == self.entries.len() { all_folders } else { Vec::new() },
        ];
        let Some(found) = kinds.iter().find(|kind| !kind.is_empty()) else {
            let held = names(&Vec::from_iter(&self.entries));
            let cause = format!("no matrix of counts was found in this folder, which holds [{held}]");
            let remedy = "give the folder the instrument wrote, or the matrix's file";
            return Err(Error::unrecognised(&self.path, cause, remedy));
        };
        only(&self.path, found).cloned()
    }
}
