//! Joining names that two programs spelled differently.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use cellmosaic_core::{Names, Note, NoteKind, Table};
use cellmosaic_files::quote;
use foldhash::fast::RandomState;
use unicode_normalization::UnicodeNormalization;

/// The letters and digits of a heading, in lower case, so that `Cell Type` finds `cell_type`.
pub(crate) fn heading_key(heading: &str) -> String {
    heading.nfkc().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// What is left of a name after changes of case, of how accents are stored, and by R's `make.names`.
pub(crate) fn loose_key(name: &str) -> String {
    // AtoMx writes `c_<slide>_<field>_<cell>` for the CosMx cell that is `<cell>_<field>` here.
    if let Some(numbers) = name.strip_prefix("c_")
        && let [_, field, cell] = *Vec::from_iter(numbers.split('_'))
        && numbers.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_')
    {
        return format!("{cell}.{field}");
    }
    let name = name.strip_prefix('X').filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit())).unwrap_or(name);
    if name.is_ascii() {
        let key = name.bytes().map(|byte| if byte.is_ascii_alphanumeric() { byte.to_ascii_lowercase() } else { b'.' });
        return String::from_utf8(key.collect()).expect("ASCII is UTF-8");
    }
    let dotted = name.nfkc().map(|letter| if letter.is_alphanumeric() { letter } else { '.' });
    dotted.flat_map(char::to_lowercase).collect()
}

/// A label in lower case, with its accents stored one way.
pub(crate) fn letters(label: &str) -> String {
    label.to_lowercase().nfkc().collect()
}

/// Gives labels with the same [`letters`] their commonest spelling.
pub(crate) fn unify_spellings(labels: &mut [Option<Cow<'_, str>>]) {
    let mut uses = BTreeMap::new();
    labels.iter().flatten().for_each(|label| *uses.entry(label.clone()).or_insert(0_usize) += 1);
    let mut by_use: Vec<_> = uses.into_iter().collect();
    by_use.sort_by_key(|&(_, uses)| std::cmp::Reverse(uses));
    let (mut commonest, mut spelling) = (HashMap::new(), HashMap::new());
    for (label, _) in by_use {
        spelling.insert(label.clone(), commonest.entry(letters(&label)).or_insert(label).clone());
    }
    labels.iter_mut().flatten().for_each(|label| *label = spelling[label].clone());
}

/// Where each wanted name stands among the offered ones.
pub(crate) struct Join {
    pub(crate) places: Vec<Option<usize>>,
    /// A wanted name and the offered one that it was taken to be, if any differ.
    respelled: Option<(String, String)>,
}

impl Join {
    /// Joins equal names, and then those left that have the same [`loose_key`].
    pub(crate) fn new(wanted: &Names, offered: &Names) -> Self {
        Self::by_key(wanted, offered, loose_key)
    }

    /// Joins equal names, and then those left whose key belongs to one name on each side.
    pub(crate) fn by_key(wanted: &Names, offered: &Names, key: fn(&str) -> String) -> Self {
        if wanted == offered && offered.check_unique("name").is_ok() {
            return Self { places: (0..wanted.len()).map(Some).collect(), respelled: None };
        }
        let lookup = offered.lookup();
        let mut places: Vec<Option<usize>> = wanted.iter().map(|name| lookup.get(name.as_str()).copied()).collect();
        let mut respelled = None;
        if places.contains(&None) {
            let taken: Taken<'_> = places.iter().flatten().map(|&place| offered[place].as_str()).collect();
            let (ours, theirs) = (sole_owners(wanted, &taken, key), sole_owners(offered, &taken, key));
            for (name, place) in wanted.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
                let key = key(name);
                if let (Some(Some(_)), Some(&Some(found))) = (ours.get(&key), theirs.get(&key)) {
                    *place = Some(found);
                    respelled.get_or_insert_with(|| (name.clone(), offered[found].clone()));
                }
            }
        }
        Self { places, respelled }
    }

    /// How many wanted names were found.
    pub(crate) fn found(&self) -> usize {
        self.places.iter().flatten().count()
    }

    /// Points out names that were joined although they differ; `what` is their kind and place.
    pub(crate) fn note(&self, what: &str) -> Option<Note> {
        let (ours, theirs) = self.respelled.as_ref()?;
        let by_r = ours.matches('.').count() != theirs.matches('.').count() && !ours.starts_with("ENS");
        let cause = if by_r { " (R turns -1 into .1 unless check.names = FALSE)" } else { "" };
        Some(Note::info(
            NoteKind::Respelled,
            format!(
                "{what} are spelled another way{cause} and were joined all the same, such as {} with {}",
                quote(ours),
                quote(theirs)
            ),
        ))
    }

    /// The offered names, with those that were found spelled as wanted.
    pub(crate) fn respell(&self, wanted: &Names, offered: &Names) -> Names {
        if self.respelled.is_none() {
            return offered.clone();
        }
        let pairs = self.places.iter().zip(wanted.iter());
        let spelling: HashMap<&String, &String> =
            pairs.filter_map(|(place, name)| Some((&offered[(*place)?], name))).collect();
        offered.iter().map(|name| spelling.get(name).copied().unwrap_or(name)).collect()
    }
}

type Taken<'a> = HashSet<&'a str, RandomState>;

/// For each key, the first place of the one name that has it, or `None` if different names share it.
fn sole_owners(names: &Names, taken: &Taken<'_>, key: fn(&str) -> String) -> HashMap<String, Option<usize>> {
    let mut owners = HashMap::new();
    for (place, name) in names.iter().enumerate().filter(|(_, name)| !taken.contains(name.as_str())) {
        let owner = owners.entry(key(name)).or_insert(Some(place));
        *owner = owner.filter(|&first| names[first] == *name);
    }
    owners
}

/// Gives the second and later uses of a name the suffixes `-1`, `-2` and so on, as anndata does.
#[doc(hidden)]
pub fn make_unique(names: &Names, notes: &mut Vec<Note>) -> Names {
    if names.check_unique("name").is_ok() {
        return names.clone();
    }
    let mut used: HashSet<String> = names.iter().cloned().collect();
    let (mut suffixes, mut repeats) = (HashMap::<&str, usize>::new(), Vec::new());
    let mut unique = Vec::with_capacity(names.len());
    for name in names.iter() {
        let mut candidate = name.clone();
        if let Some(suffix) = suffixes.get_mut(name.as_str()) {
            while !used.insert(candidate.clone()) {
                *suffix += 1;
                candidate = format!("{name}-{suffix}");
            }
            repeats.push(name);
        }
        suffixes.entry(name).or_insert(0);
        unique.push(candidate);
    }
    notes.extend(
        Note::warning(NoteKind::RepeatedNames, "repeated names, given the suffixes -1, -2, …").about(&repeats.into()),
    );
    unique.into()
}

/// Transposes and renames `table` to agree with the given row and column names, and returns notes on the changes.
///
/// The table is transposed if more of its names then match. A name that differs from a given one only in letter case,
/// in the Unicode form of its accents, or by R's `.1` for `-1`, takes the given spelling. Nothing is dropped or
/// reordered.
///
/// ```
/// use cellmosaic_core::{Table, nalgebra::dmatrix};
///
/// let truth = Table::new(dmatrix![3.0; 1.0], ["t cell", "B cell"], ["AAAC.1"])?;
/// let (truth, notes) = cellmosaic_formats::align_table(&truth, &["AAAC-1"].into(), &["T cell", "B cell"].into());
/// assert_eq!(truth.get("AAAC-1", "T cell"), Some(3.0));
/// assert_eq!(notes.len(), 3);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
pub fn align_table(table: &Table, rows: &Names, columns: &Names) -> (Table, Vec<Note>) {
    let joins = |table_rows, table_columns| [Join::new(rows, table_rows), Join::new(columns, table_columns)];
    let found = |joins: &[Join; 2]| joins.iter().map(Join::found).sum::<usize>();
    let (mut table, mut best, mut notes) = (table.clone(), joins(table.rows(), table.columns()), Vec::new());
    if 2 * best[0].found() < rows.len() {
        let turned = [Join::new(rows, table.columns()), Join::new(columns, table.rows())];
        if found(&turned) > found(&best) {
            (table, best) = (table.transpose(), turned);
            notes.push(Note::info(NoteKind::ReadAs, "the table has its spots in columns, and was transposed"));
        }
    }
    let respelled: Vec<Note> = best[0].note("row names").into_iter().chain(best[1].note("column names")).collect();
    if !respelled.is_empty() {
        let (rows, columns) = (best[0].respell(rows, table.rows()), best[1].respell(columns, table.columns()));
        table = Table::new(table.into_values(), rows, columns).expect("respelling keeps the number of names");
    }
    notes.extend(respelled);
    (table, notes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_names_win_and_doubtful_ones_are_left() {
        let wanted = ["AC-1", "ac-1", "10x2", "a+", "a-", "Mu\u{308}ller"].into();
        let join = Join::new(&wanted, &["ac-1", "AC.1", "X10x2", "a.", "MÜLLER"].into());
        assert_eq!(join.places, [Some(1), Some(0), Some(2), None, None, Some(4)]);
        assert!(join.note("names").unwrap().message.contains("R turns -1 into .1"));
    }

    #[test]
    fn suffixes_avoid_names_in_use() {
        assert_eq!(make_unique(&["a", "a", "a-1", "a"].into(), &mut Vec::new()), ["a", "a-2", "a-1", "a-3"].into());
    }
}
