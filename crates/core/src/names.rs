//! The names along one axis of a matrix.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;

use crate::{Error, Result};

/// An ordered list of names, cheap to clone. It dereferences to a slice of strings.
#[derive(Clone, Default)]
pub struct Names(Arc<List>);

#[derive(Default)]
struct List {
    names: Box<[String]>,
    /// Counts, positions and tables each check the same list, so it is searched only once.
    first_repeat: OnceLock<Option<usize>>,
}

impl Names {
    /// `prefix` followed by 0, 1, 2 and so on.
    pub fn numbered(prefix: &str, len: usize) -> Self {
        (0..len).map(|index| format!("{prefix}{index}")).collect()
    }

    /// The index of the first occurrence of `name`. For many names, use [`positions`](Self::positions).
    pub fn position(&self, name: &str) -> Option<usize> {
        self.iter().position(|other| other == name)
    }

    /// A map from each name to the index of its first occurrence.
    #[doc(hidden)]
    pub fn lookup(&self) -> HashMap<&str, usize> {
        self.iter().enumerate().rev().map(|(index, name)| (name.as_str(), index)).collect()
    }

    /// The index in this list of each of `wanted`, or `None` where it is absent.
    pub fn positions(&self, wanted: &Names) -> Vec<Option<usize>> {
        if self == wanted {
            return (0..self.len()).map(Some).collect();
        }
        let lookup: HashMap<_, _, RandomState> = self.iter().enumerate().rev().map(|(at, name)| (name, at)).collect();
        wanted.iter().map(|name| lookup.get(name).copied()).collect()
    }

    /// The index in this list of each of `wanted`; `what` names this list in the error.
    ///
    /// # Errors
    /// [`Error::UnknownName`] for the first name that is missing.
    pub fn locate(&self, wanted: &Names, what: &'static str) -> Result<Vec<usize>> {
        let missing = |name: &String| Error::UnknownName { what, name: name.clone(), examples: self.examples() };
        self.positions(wanted)
            .into_iter()
            .zip(wanted.iter())
            .map(|(at, name)| at.ok_or_else(|| missing(name)))
            .collect()
    }

    pub(crate) fn locate_each_once(&self, wanted: impl Into<Names>, what: &'static str) -> Result<Vec<usize>> {
        let wanted = wanted.into();
        wanted.check_unique("wanted")?;
        self.locate(&wanted, what)
    }

    /// The indices, in this list and in `other`, of the names that both have, in the order of this list.
    pub fn shared_with(&self, other: &Names) -> (Vec<usize>, Vec<usize>) {
        other.positions(self).into_iter().enumerate().filter_map(|(ours, theirs)| Some((ours, theirs?))).unzip()
    }

    /// The distinct names in order of first appearance, and the index of each original name among them.
    #[doc(hidden)]
    pub fn distinct(&self) -> (Self, Vec<usize>) {
        if self.check_unique("name").is_ok() {
            return (self.clone(), (0..self.len()).collect());
        }
        let (mut first_places, mut unique) = (HashMap::new(), Vec::new());
        let place = |name| {
            *first_places.entry(name).or_insert_with(|| {
                unique.push(name);
                unique.len() - 1
            })
        };
        let places = self.iter().map(place).collect();
        (unique.into(), places)
    }

    /// The names at `indices`, in that order.
    ///
    /// # Panics
    /// If an index is out of range.
    #[doc(hidden)]
    pub fn select(&self, indices: &[usize]) -> Self {
        if is_identity(indices, self.len()) {
            return self.clone();
        }
        indices.iter().map(|&index| self[index].as_str()).collect()
    }

    /// The first few names, quoted, for a message.
    #[doc(hidden)]
    pub fn examples(&self) -> String {
        const SHOWN: usize = 3;
        let quoted: Vec<String> = self.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
        quoted.join(", ") + if self.len() > SHOWN { ", …" } else { "" }
    }

    /// Checks that no name repeats; `what` is the kind of name, such as "gene".
    ///
    /// # Errors
    /// [`Error::RepeatedName`] for the first repeat.
    #[doc(hidden)]
    pub fn check_unique(&self, what: &'static str) -> Result<()> {
        let search = || {
            let mut seen = HashSet::with_capacity_and_hasher(self.len(), RandomState::default());
            self.iter().position(|name| !seen.insert(name))
        };
        match *self.0.first_repeat.get_or_init(search) {
            Some(index) => Err(Error::RepeatedName { what, name: self[index].clone() }),
            None => Ok(()),
        }
    }
}

/// Whether selecting `indices` from `len` things changes nothing.
pub(crate) fn is_identity(indices: &[usize], len: usize) -> bool {
    indices.iter().copied().eq(0..len)
}

/// The items at `indices`, in that order.
pub(crate) fn pick<T: Clone>(items: &[T], indices: &[usize]) -> Vec<T> {
    indices.iter().map(|&index| items[index].clone()).collect()
}

impl Deref for Names {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0.names
    }
}

impl PartialEq for Names {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || **self == **other
    }
}

impl Eq for Names {}

impl fmt::Debug for Names {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Names").field(&self.0.names).finish()
    }
}

impl<S: Into<String>> FromIterator<S> for Names {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        Self(Arc::new(List { names: names.into_iter().map(Into::into).collect(), first_repeat: OnceLock::new() }))
    }
}

impl<S: Into<String>> From<Vec<S>> for Names {
    fn from(names: Vec<S>) -> Self {
        names.into_iter().collect()
    }
}

impl<S: Into<String>, const N: usize> From<[S; N]> for Names {
    fn from(names: [S; N]) -> Self {
        names.into_iter().collect()
    }
}

impl<S: AsRef<str>> From<&[S]> for Names {
    fn from(names: &[S]) -> Self {
        names.iter().map(AsRef::as_ref).collect()
    }
}

impl<S: AsRef<str>> From<&Vec<S>> for Names {
    fn from(names: &Vec<S>) -> Self {
        names.as_slice().into()
    }
}

impl<'a> IntoIterator for &'a Names {
    type Item = &'a String;
    type IntoIter = std::slice::Iter<'a, String>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl From<&Names> for Names {
    fn from(names: &Names) -> Self {
        names.clone()
    }
}
