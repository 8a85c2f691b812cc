//! The manifests that record which files cellmosaic wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Component, Path};

use xxhash_rust::xxh3::Xxh3;

use crate::{Error, Result};

/// How the last key of a run's record starts. It repeats the hidden list, which a copy often leaves behind.
const RECORD_KEY: &str = ",\n  \"outputs\": ";
/// No list or record is longer, so a longer file of the same name is not read.
const LONGEST_LIST: u64 = 1 << 28;

/// Why a file or folder that is on no list is kept.
pub(crate) const UNKNOWN: &str = "it is not known as an earlier output of this command";

/// What a file held when it was written. Times are no part of it, since copies and workflow engines change them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark {
    size: u64,
    /// The lists of 0.3.0 have none.
    digest: Option<u64>,
}

impl Mark {
    pub(crate) fn of_file(path: &Path) -> io::Result<Self> {
        Self::of(BufReader::with_capacity(1 << 18, File::open(path)?))
    }

    fn of(mut bytes: impl BufRead) -> io::Result<Self> {
        let (mut size, mut digest) = (0, Xxh3::new());
        loop {
            let piece = bytes.fill_buf()?;
            if piece.is_empty() {
                return Ok(Self { size, digest: Some(digest.digest()) });
            }
            digest.update(piece);
            let len = piece.len();
            size += len as u64;
            bytes.consume(len);
        }
    }

    fn of_text(text: &str) -> Self {
        Self::of(text.as_bytes()).expect("reading memory cannot fail")
    }

    fn parse(text: &str) -> Option<Self> {
        Some(match text.split_once(' ') {
            Some((size, digest)) => {
                Self { size: size.parse().ok()?, digest: Some(u64::from_str_radix(digest, 16).ok()?) }
            }
            None => Self { size: text.parse().ok()?, digest: None },
        })
    }

    fn fits(self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() == self.size)
            && (self.digest.is_none() || Self::of_file(path).is_ok_and(|found| found == self))
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.size)?;
        self.digest.map_or(Ok(()), |digest| write!(formatter, " {digest:016x}"))
    }
}

/// Names within a folder, with their marks. A name has several while its file is being replaced.
#[derive(Clone, Debug, Default)]
pub(crate) struct List(pub(crate) BTreeSet<(String, Mark)>);

impl List {
    /// Empty if there is no such list.
    pub(crate) fn read(path: &Path) -> Self {
        let text = read_text(path).unwrap_or_default();
        Self::parse(text.lines().filter_map(|line| line.split_once('\t')).map(|(mark, name)| (name, mark)))
    }

    fn parse<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let inside = entries.filter(|(name, _)| stays_inside(name));
        Self(inside.filter_map(|(name, mark)| Some((name.to_owned(), Mark::parse(mark)?))).collect())
    }

    /// These files as they are now.
    pub(crate) fn of_files(folder: &Path, names: Vec<String>) -> Self {
        let present = names.into_iter().filter(|name| stays_inside(name) && folder.join(name).is_file());
        Self(present.filter_map(|name| Mark::of_file(&folder.join(&name)).ok().map(|mark| (name, mark))).collect())
    }

    /// The JSON object `record`, which will be the file `name`, with this list as its last key.
    pub(crate) fn added_to_record(&self, name: &str, record: &str) -> String {
        let body = record.trim_end().strip_suffix('}').unwrap_or(record).trim_end();
        let mut marks = BTreeMap::from_iter(self.0.iter().map(|(name, mark)| (name.as_str(), mark.to_string())));
        marks.insert(name, Mark::of_text(body).to_string());
        format!("{body}{RECORD_KEY}{}\n}}\n", format!("{:#}", serde_json::json!(marks)).replace('\n', "\n  "))
    }

    /// The list in the record `name`, with the record itself unless it has been edited.
    pub(crate) fn in_record(folder: &Path, name: &str) -> Option<Self> {
        let text = read_text(&folder.join(name))?;
        let (body, rest) = text.rsplit_once(RECORD_KEY)?;
        let marks: BTreeMap<String, String> = serde_json::from_str(rest.trim_end().strip_suffix('}')?).ok()?;
        let mut list = Self::parse(marks.iter().map(|(name, mark)| (name.as_str(), mark.as_str())));
        if list.0.remove(&(name.to_owned(), Mark::of_text(body))) {
            list.0.insert((name.to_owned(), Mark::of_text(&text)));
        }
        Some(list)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.names().any(|listed| listed == name)
    }

    /// The files that are in `folder` as they were written.
    pub(crate) fn unchanged(&self, folder: &Path) -> Self {
        Self(self.0.iter().filter(|(name, mark)| mark.fits(&folder.join(name))).cloned().collect())
    }

    pub(crate) fn write(&self, path: &Path) -> io::Result<()> {
        fs::write(path, String::from_iter(self.0.iter().map(|(name, mark)| format!("{mark}\t{name}\n"))))?;
        crate::whole::flush(path)
    }
}

/// What the lists of a folder say of the files in it.
pub(crate) struct Claim {
    pub(crate) listed: List,
    /// Those that are as they were written.
    pub(crate) ours: List,
}

impl Claim {
    pub(crate) fn new(folder: &Path, listed: List) -> Self {
        Self { ours: listed.unchanged(folder), listed }
    }

    /// Fails unless there is nothing of that name in `folder`, or a file of ours that is not write-protected.
    pub(crate) fn check(&self, folder: &Path, name: &str) -> Result<()> {
        let path = folder.join(name);
        let Ok(found) = path.symlink_metadata() else { return Ok(()) };
        let cause = match (self.ours.has(name), self.listed.has(name)) {
            (true, _) if found.permissions().readonly() => "it is read-only",
            (true, _) => return Ok(()),
            (false, true) => "it has changed since cellmosaic wrote it",
            (false, false) => UNKNOWN,
        };
        Err(Error::NotOurs { path, cause })
    }
}

pub(crate) fn stays_inside(name: &str) -> bool {
    !name.contains('\n') && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

fn read_text(path: &Path) -> Option<String> {
    // A pipe would be waited on for ever.
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= LONGEST_LIST)?;
    fs::read_to_string(path).ok()
}
