//! Which of the files around a matrix are its own, where samples may share a folder.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Names, Note, NoteKind};

use super::file_name::{FileName, is_text_table};
use super::folder::{Folder, is_among_files};
use crate::signature::name_of;

/// The files beside a matrix and in the `spatial` folders beside it.
pub(super) struct Companions {
    matrix: PathBuf,
    name: FileName,
    /// The matrices of other samples, and whether each is another input, which has no share in a slide's files.
    rivals: Vec<(FileName, bool)>,
    files: Vec<Companion>,
}

struct Companion {
    path: PathBuf,
    name: FileName,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    This,
    Another,
    /// Its name fits several samples, or none.
    Unclear,
}

impl Companions {
    /// `matrix` is a file, or the folder of one. The `other_inputs` are never its companions.
    pub(super) fn of(matrix: &Path, other_inputs: &[PathBuf]) -> Self {
        let (name, mut files) = (FileName::of(matrix), Vec::new());
        gather(matrix.parent().unwrap_or(Path::new("")), &FileName::default(), 2, &mut files);
        let is_rival = |file: &&Companion| {
            let is_alike = file.name.contents == name.contents && file.path.extension() == matrix.extension();
            file.name.sample != name.sample && (is_alike || file.name.holds_counts())
        };
        let rival = |file: &Companion| (file.name.clone(), is_among_files(&file.path, other_inputs));
        let rivals = files.iter().filter(is_rival).map(rival).collect();
        files.retain(|file| file.path.file_name() != matrix.file_name());
        Self { matrix: matrix.into(), name, rivals, files }
    }

    fn owner(&self, file: &FileName) -> Owner {
        let fits_another = || self.rivals.iter().any(|(rival, is_input)| !is_input && file.fits(rival));
        if file.sample == self.name.sample {
            Owner::This
        } else if self.rivals.iter().any(|(rival, _)| rival.sample == file.sample) {
            Owner::Another
        } else {
            match (file.fits(&self.name), fits_another()) {
                (true, false) => Owner::This,
                (false, true) => Owner::Another,
                _ => Owner::Unclear,
            }
        }
    }

    /// The wanted files that are the matrix's, and those that may be.
    fn sort(&self, is_wanted: impl Fn(&Path) -> bool) -> (Vec<&Companion>, Vec<&Companion>) {
        let wanted = self.files.iter().filter(|file| is_wanted(&file.path));
        let (own, mut unclear): (Vec<_>, Vec<_>) = wanted
            .filter(|file| self.owner(&file.name) != Owner::Another)
            .partition(|file| self.owner(&file.name) == Owner::This);
        let has_twin = |file: &Companion| {
            own.iter().any(|other| other.name.contents == file.name.contents && other.name.sample != file.name.sample)
        };
        let (own, doubtful): (Vec<_>, Vec<_>) =
            own.iter().partition(|file| file.name.sample == self.name.sample || !has_twin(file));
        unclear.extend(doubtful);
        (own, unclear)
    }

    /// Of one sample's files, such as its raw and its filtered barcodes, the one named most like the matrix.
    fn closest(&self, files: &[&Companion]) -> Option<PathBuf> {
        let likeness = |file: &&&Companion| {
            let shared = file.name.contents.iter().filter(|word| self.name.contents.contains(word)).count();
            (file.name.sample == self.name.sample, shared, std::cmp::Reverse(file.name.contents.len()))
        };
        files.iter().rev().max_by_key(likeness).map(|file| file.path.clone())
    }

    fn pass_over(&self, files: &[&Companion], option: &str, notes: &mut Vec<Note>) {
        let folder = self.matrix.parent().unwrap_or(Path::new(""));
        let shown = |file: &&Companion| file.path.strip_prefix(folder).unwrap_or(&file.path).display().to_string();
        let message = "files beside it that are not used, since their names do not say that they are this sample's";
        let note = Note::warning(NoteKind::NotUsed, message).in_file(&self.matrix);
        let note = note.about(&Names::from_iter(files.iter().map(shown)));
        notes.extend(note.map(|note| note.advising("if one is, give it", option)));
    }

    /// The matrix's table of positions, whose name holds the earliest of `markers`.
    pub(super) fn positions(&self, markers: &[&str], notes: &mut Vec<Note>) -> Option<PathBuf> {
        let is_table =
            |path: &Path| is_text_table(path) || [".parquet", ".geojson"].iter().any(|e| name_of(path).contains(e));
        let sorted = markers.iter().map(|marker| self.sort(|path| name_of(path).contains(marker) && is_table(path)));
        let (own, unclear): (Vec<_>, Vec<_>) = sorted.unzip();
        let found = own.iter().find_map(|files| self.closest(files));
        if found.is_none() {
            self.pass_over(&unclear.concat(), "positions", notes);
        }
        found
    }

    /// The matrix's table whose name holds one of `markers`, or else the only one that is no other sample's.
    pub(super) fn list(&self, markers: &[&str]) -> Option<PathBuf> {
        markers.iter().find_map(|marker| {
            let (own, unclear) = self.sort(|path| name_of(path).contains(marker) && is_text_table(path));
            let is_one = unclear.iter().all(|file| file.name.sample == unclear[0].name.sample);
            self.closest(&own).or_else(|| self.closest(&unclear).filter(|_| is_one))
        })
    }

    /// The matrix's tables whose names say that they describe its spots, but for those `given` already.
    pub(super) fn descriptions(&self, given: &[PathBuf], notes: &mut Vec<Note>) -> Vec<PathBuf> {
        let describes = |path: &Path| is_text_table(path) && FileName::of(path).describes_spots_of(&self.name);
        let (own, unclear) = self.sort(|path| describes(path) && !is_among_files(path, given));
        if own.is_empty() {
            self.pass_over(&unclear, "positions", notes);
        }
        own.iter().map(|file| file.path.clone()).collect()
    }

    /// The matrix's file whose name holds `marker`.
    pub(super) fn own(&self, marker: &str) -> Option<PathBuf> {
        self.closest(&self.sort(|path| name_of(path).contains(marker) && path.is_file()).0)
    }

    /// An archive of the matrix's `spatial` folder.
    pub(super) fn packed_positions(&self) -> Option<PathBuf> {
        let is_packed =
            |name: String| [".tar", ".tar.gz", ".tgz", ".zip"].iter().any(|e| name.ends_with(&format!("spatial{e}")));
        self.closest(&self.sort(|path| is_packed(name_of(path))).0)
    }
}

/// Adds the entries of `folder`, and of the `spatial` folders in it, down to `depth`.
fn gather(folder: &Path, outer: &FileName, depth: usize, files: &mut Vec<Companion>) {
    for path in Folder::list(folder).map(Folder::into_entries).unwrap_or_default() {
        let name = outer.clone().within(&path);
        if depth > 0 && name.contents.iter().any(|word| word == "spatial") && path.is_dir() {
            gather(&path, &name, depth - 1, files);
        }
        files.push(Companion { path, name });
    }
}
