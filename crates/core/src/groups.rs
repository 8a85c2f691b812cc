//! A label for each row: slides, batches, cell types, covariates.

use std::collections::HashMap;
use std::sync::Arc;

use crate::names::pick;
use crate::{Names, Result, setting};

/// A categorical variable, like a factor in R: each item belongs to one named group, and no group is empty.
///
/// ```
/// use cellmosaic_core::Groups;
///
/// let slides = Groups::from_labels(["right", "left", "right"]);
/// assert_eq!(slides.names()[0], "left");
/// assert_eq!(slides.members(), [vec![1], vec![0, 2]]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Groups {
    names: Names,
    codes: Arc<[usize]>,
}

impl Groups {
    /// Groups by label. The groups are sorted by name, so their order does not depend on that of the rows.
    pub fn from_labels<S: AsRef<str>>(labels: impl IntoIterator<Item = S>) -> Self {
        let labels: Vec<S> = labels.into_iter().collect();
        let mut code_of: HashMap<&str, usize> = labels.iter().map(|label| (label.as_ref(), 0)).collect();
        let mut names: Vec<&str> = code_of.keys().copied().collect();
        names.sort_unstable();
        code_of.extend(names.iter().copied().zip(0..));
        Self { codes: labels.iter().map(|label| code_of[label.as_ref()]).collect(), names: names.into() }
    }

    /// Groups by index into `names`, which keep their order. Names with no member are left out.
    ///
    /// # Errors
    /// If a name repeats or a code is out of range.
    pub fn from_codes(codes: Vec<usize>, names: impl Into<Names>) -> Result<Self> {
        let names = names.into();
        names.check_unique("group")?;
        if let Some(&largest) = codes.iter().max() {
            setting::require("group code", largest, largest < names.len(), format_args!("below {}", names.len()))?;
        }
        Ok(Self::without_empty_groups(codes, &names))
    }

    /// A single group that holds all `len` items.
    pub fn single(name: &str, len: usize) -> Self {
        Self::without_empty_groups(vec![0; len], &[name].into())
    }

    fn without_empty_groups(codes: Vec<usize>, names: &Names) -> Self {
        let mut is_used = vec![false; names.len()];
        codes.iter().for_each(|&code| is_used[code] = true);
        let used: Vec<usize> = (0..names.len()).filter(|&code| is_used[code]).collect();
        let mut new_code = vec![0; names.len()];
        used.iter().enumerate().for_each(|(new, &old)| new_code[old] = new);
        Self { names: names.select(&used), codes: codes.into_iter().map(|code| new_code[code]).collect() }
    }

    /// The names of the groups.
    pub fn names(&self) -> &Names {
        &self.names
    }

    /// For each item, the index of its group in [`names`](Self::names).
    pub fn codes(&self) -> &[usize] {
        &self.codes
    }

    /// The name of the group of item `index`.
    pub fn label(&self, index: usize) -> &str {
        &self.names[self.codes[index]]
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.codes.len()
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.codes.is_empty()
    }

    /// The number of groups.
    pub fn n_groups(&self) -> usize {
        self.names.len()
    }

    /// The number of members of each group.
    pub fn sizes(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.n_groups()];
        self.codes.iter().for_each(|&code| sizes[code] += 1);
        sizes
    }

    /// The members of each group, in order.
    pub fn members(&self) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); self.n_groups()];
        self.codes.iter().enumerate().for_each(|(index, &code)| members[code].push(index));
        members
    }

    /// The grouping of the items at `indices`; groups left empty are dropped. Panics if an index is out of range.
    #[doc(hidden)]
    pub fn select(&self, indices: &[usize]) -> Self {
        Self::without_empty_groups(pick(&self.codes, indices), &self.names)
    }
}
