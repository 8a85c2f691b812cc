//! A column of annotations, with the type that it had in its file.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use cellmosaic_core::{Groups, Names};
use cellmosaic_files::quote;

use crate::names::unify_spellings;
use crate::text::{NumberReader, is_missing};

/// One column of a [`Frame`](crate::Frame): labels or numbers, some perhaps missing.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub(crate) cells: Cells,
    /// `None` where the file gives no type, so that the values decide.
    pub(crate) dtype: Option<Dtype>,
}

/// A type of pandas or R.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dtype {
    Plain(Scalar),
    /// The names of [`Cells::Coded`], in their order and used or not.
    Categories {
        of: Scalar,
        is_ordered: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    Text,
    Flag,
    Whole,
    #[cfg_attr(not(feature = "hdf5"), allow(dead_code))]
    Single,
    Double,
}

const FLAGS: [&str; 2] = ["False", "True"];
const TEXT_CATEGORIES: Dtype = Dtype::Categories { of: Scalar::Text, is_ordered: false };
/// Whole numbers below this are exact as floats.
pub(crate) const LARGEST_EXACT: f64 = 9e15;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cells {
    /// NaN is missing.
    Numbers(Vec<f64>),
    /// A code past the last name is missing.
    Coded { codes: Vec<u32>, names: Names },
    /// The cells of a text table, end to end, kept as written so that `01` and 19-digit IDs survive.
    Written { text: String, ends: Vec<usize>, delimiter: u8 },
}

impl Column {
    /// A column of these labels.
    pub fn from_labels(labels: impl Into<Names>) -> Self {
        let names = labels.into();
        Self::from_codes((0..).take(names.len()).collect(), names)
    }

    /// A column of indices into `names`. The index `names.len()` marks a missing value.
    #[doc(hidden)]
    pub fn from_codes(codes: Vec<u32>, names: Names) -> Self {
        Cells::Coded { codes, names }.into()
    }

    /// A column of these cells of a text table.
    pub(crate) fn written(cells: &[String]) -> Self {
        let (mut text, mut ends) = (String::new(), Vec::new());
        for cell in cells {
            text.push_str(cell);
            ends.push(text.len());
        }
        Cells::Written { text, ends, delimiter: b',' }.into()
    }

    /// A column of 0 for false and 1 for true, where any other code is missing.
    pub(crate) fn from_flags(codes: Vec<u32>) -> Self {
        Self::from_codes(codes, FLAGS.into()).typed(Dtype::Plain(Scalar::Flag))
    }

    pub(crate) fn typed(self, dtype: Dtype) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// A column of these numbers, where NaN is missing.
    pub fn from_numbers(numbers: Vec<f64>) -> Self {
        Cells::Numbers(numbers).into()
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        match &self.cells {
            Cells::Numbers(numbers) => numbers.len(),
            Cells::Coded { codes, .. } => codes.len(),
            Cells::Written { ends, .. } => ends.len(),
        }
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// One row as text; `None` if it is missing. Panics if the row is out of range.
    pub fn label(&self, row: usize) -> Option<Cow<'_, str>> {
        match &self.cells {
            Cells::Numbers(numbers) => (!numbers[row].is_nan()).then(|| numbers[row].to_string().into()),
            Cells::Coded { codes, names } => {
                names.get(codes[row] as usize).map(|name| name.trim()).filter(|name| !name.is_empty()).map(Cow::from)
            }
            Cells::Written { text, ends, .. } => {
                let cell = &text[row.checked_sub(1).map_or(0, |before| ends[before])..ends[row]];
                (!is_missing(cell.as_bytes())).then_some(cell.into())
            }
        }
    }

    /// Every row as text, in order.
    pub fn labels(&self) -> impl Iterator<Item = Option<Cow<'_, str>>> {
        (0..self.len()).map(|row| self.label(row))
    }

    /// Every row as text. In a text table, labels that differ only in letter case or in how accents are stored take
    /// their commonest spelling.
    pub(crate) fn respelled(&self) -> Vec<Option<Cow<'_, str>>> {
        let mut labels = Vec::from_iter(self.labels());
        if let Cells::Written { .. } = self.cells {
            unify_spellings(&mut labels);
        }
        labels
    }

    /// The different labels in the order they first appear, up to `most` of them.
    pub(crate) fn distinct(&self, most: usize) -> Vec<Cow<'_, str>> {
        let mut seen = HashSet::new();
        self.labels().flatten().filter(|label| seen.insert(label.clone())).take(most).collect()
    }

    /// The categories of the column, in its own order if it has one, and the category of each row. `None` if there are
    /// more than `most`, or if the column is continuous: numeric, with more than 12 distinct values.
    #[doc(hidden)]
    pub fn categories(&self, most: usize) -> Option<(Names, Vec<Option<usize>>)> {
        const MOST_NUMBERS: usize = 12;
        let mut found = Vec::<f64>::new();
        match &self.cells {
            Cells::Numbers(numbers) => {
                for number in numbers.iter().filter(|number| !number.is_nan()) {
                    if let Err(place) = found.binary_search_by(|other| other.total_cmp(number)) {
                        (found.len() < most.min(MOST_NUMBERS)).then(|| found.insert(place, *number))?;
                    }
                }
                let code = |number: &f64| found.binary_search_by(|other| other.total_cmp(number)).ok();
                Some((found.iter().map(f64::to_string).collect(), numbers.iter().map(code).collect()))
            }
            Cells::Coded { codes, names } if matches!(self.dtype, Some(Dtype::Categories { .. })) => {
                let mut places = vec![None; names.len()];
                codes
                    .iter()
                    .filter(|&&code| (code as usize) < names.len())
                    .for_each(|&code| places[code as usize] = Some(0));
                let used = Vec::from_iter((0..names.len()).filter(|&code| places[code].is_some()));
                used.iter().enumerate().for_each(|(place, &code)| places[code] = Some(place));
                let place = |&code: &u32| places.get(code as usize).copied().flatten();
                (used.len() <= most).then(|| (names.select(&used), codes.iter().map(place).collect()))
            }
            _ => {
                let n_spellings = self.distinct(2 * most + 1).len();
                if n_spellings > 2 * most || (n_spellings > MOST_NUMBERS && self.as_quantities().is_some()) {
                    return None;
                }
                let labels = self.respelled();
                let names = Names::from_iter(BTreeSet::from_iter(labels.iter().flatten().map(AsRef::<str>::as_ref)));
                let lookup = names.lookup();
                let codes = labels.iter().map(|label| Some(lookup[label.as_deref()?])).collect();
                (names.len() <= most).then(|| (names.clone(), codes))
            }
        }
    }

    /// The rows as numbers with NaN for missing, or a row that is not a number and the cause.
    pub(crate) fn numbers(&self) -> Result<Vec<f64>, (usize, String)> {
        let mut reader = match &self.cells {
            Cells::Numbers(numbers) => return Ok(numbers.clone()),
            Cells::Coded { .. } => NumberReader::new(b','),
            Cells::Written { delimiter, .. } => NumberReader::new(*delimiter),
        };
        let mut numbers = Vec::with_capacity(self.len());
        for (row, label) in self.labels().enumerate() {
            numbers.push(match label {
                None => f64::NAN,
                Some(label) if label.eq_ignore_ascii_case("true") => 1.0,
                Some(label) if label.eq_ignore_ascii_case("false") => 0.0,
                Some(label) => reader
                    .read(label.as_bytes(), row)
                    .ok_or_else(|| (row, format!("{} is not a number", quote(&label))))?,
            });
        }
        reader.doubt().map_or(Ok(numbers), Err)
    }

    /// The given rows, where `None` is a missing one.
    pub(crate) fn pick(&self, rows: impl Iterator<Item = Option<usize>>) -> Self {
        let cells = match &self.cells {
            Cells::Numbers(numbers) => Cells::Numbers(rows.map(|row| row.map_or(f64::NAN, |r| numbers[r])).collect()),
            Cells::Coded { codes, names } => Cells::Coded {
                codes: rows.map(|row| row.map_or(u32::MAX, |row| codes[row])).collect(),
                names: names.clone(),
            },
            &Cells::Written { delimiter, .. } => {
                let (mut text, mut ends) = (String::new(), Vec::new());
                for row in rows {
                    text.push_str(&row.and_then(|row| self.label(row)).unwrap_or_default());
                    ends.push(text.len());
                }
                Cells::Written { text, ends, delimiter }
            }
        };
        Self { cells, dtype: self.dtype }
    }

    /// The column with a type: its own, or the narrowest that keeps all its values apart.
    pub(crate) fn settled(&self) -> Cow<'_, Self> {
        if self.dtype.is_some() {
            return Cow::Borrowed(self);
        }
        let typed = match &self.cells {
            Cells::Numbers(numbers) => {
                let is_whole = |value: &f64| value.fract() == 0.0 && value.abs() < LARGEST_EXACT;
                let scalar = if numbers.iter().all(is_whole) { Scalar::Whole } else { Scalar::Double };
                Some(self.clone().typed(Dtype::Plain(scalar)))
            }
            Cells::Coded { codes, names } => (**names == FLAGS).then(|| Self::from_flags(codes.clone())),
            Cells::Written { .. } => self.as_flags().or_else(|| self.as_quantities()),
        };
        Cow::Owned(typed.unwrap_or_else(|| {
            let mut names = self.distinct(usize::MAX);
            names.sort_unstable();
            Self::recoded(self.labels(), names.iter().map(AsRef::<str>::as_ref).collect()).typed(TEXT_CATEGORIES)
        }))
    }

    fn as_flags(&self) -> Option<Self> {
        let code = |label: Option<Cow<'_, str>>| match label {
            Some(label) => FLAGS.iter().position(|flag| label.eq_ignore_ascii_case(flag)).map(|code| code as u32),
            None => Some(u32::MAX),
        };
        self.labels().flatten().next()?;
        self.labels().map(code).collect::<Option<_>>().map(Self::from_flags)
    }

    /// `None` for labels that only look like numbers: `01`, `1.1` beside `1.10`, or an ID of many digits.
    fn as_quantities(&self) -> Option<Self> {
        const MOST_COMPARED: usize = 1000;
        let (numbers, mut spellings, mut has_mark) = (self.numbers().ok()?, HashMap::new(), false);
        for (label, &number) in self.labels().zip(&numbers).filter_map(|(label, number)| Some((label?, number))) {
            let is_plain = label.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
            has_mark |= label.contains(['.', ',']);
            let is_padded = matches!(label.as_bytes(), [b'0', b'0'..=b'9', ..]);
            let is_twin =
                spellings.len() < MOST_COMPARED && *spellings.entry(number.to_bits()).or_insert(label.clone()) != label;
            if is_padded || is_twin || (is_plain && number.abs() >= LARGEST_EXACT) {
                return None;
            }
        }
        let column = Self::from_numbers(numbers);
        Some(if has_mark { column.typed(Dtype::Plain(Scalar::Double)) } else { column.settled().into_owned() })
    }

    /// The `labels` as codes into `names`, which has them all.
    fn recoded<'a>(labels: impl Iterator<Item = Option<Cow<'a, str>>>, names: Names) -> Self {
        let lookup = names.lookup();
        let codes = labels.map(|label| label.map_or(u32::MAX, |label| lookup[label.as_ref()] as u32)).collect();
        Self::from_codes(codes, names.clone())
    }

    /// As [`label`](Self::label), with any spaces that a name was stored with.
    pub(crate) fn stored(&self, row: usize) -> Option<Cow<'_, str>> {
        match &self.cells {
            Cells::Coded { codes, names } if self.dtype.is_some() => names.get(codes[row] as usize).map(Cow::from),
            _ => self.label(row),
        }
    }

    /// One column under another, given each with its length. The rows of an absent one are missing.
    pub(crate) fn stack(parts: &[(Option<&Self>, usize)]) -> Self {
        let settled = Vec::from_iter(parts.iter().map(|(column, _)| column.map(Self::settled)));
        let mut dtypes = settled.iter().flatten().filter_map(|column| column.dtype);
        let first = dtypes.next();
        let shared = first.filter(|&first| dtypes.all(|dtype| dtype == first));
        let numbers = settled.iter().zip(parts).map(|(column, &(_, len))| match column.as_ref().map(|c| &c.cells) {
            Some(Cells::Numbers(numbers)) => Some(numbers.clone()),
            Some(_) => None,
            None => Some(vec![f64::NAN; len]),
        });
        if let Some(numbers) = numbers.collect::<Option<Vec<_>>>() {
            return Self::from_numbers(numbers.concat()).typed(shared.unwrap_or(Dtype::Plain(Scalar::Double)));
        }
        // Where the types differ, the labels stay as each file spelled them.
        let sources = Vec::from_iter(
            settled
                .iter()
                .zip(parts)
                .map(|(settled, &(given, len))| (if shared.is_some() { settled.as_deref() } else { given }, len)),
        );
        let labels = || sources.iter().flat_map(|&(column, len)| (0..len).map(move |row| column?.stored(row)));
        let listed = settled.iter().flatten().flat_map(|column| match &column.cells {
            Cells::Coded { names, .. } => &names[..],
            _ => &[],
        });
        let mut seen = HashSet::new();
        let names = listed.map(Cow::from).chain(labels().flatten()).filter(|name| seen.insert(name.clone()));
        Self::recoded(labels(), names.map(Cow::into_owned).collect()).typed(shared.unwrap_or(TEXT_CATEGORIES))
    }
}

impl From<Cells> for Column {
    fn from(cells: Cells) -> Self {
        Self { cells, dtype: None }
    }
}

impl From<&Groups> for Column {
    fn from(groups: &Groups) -> Self {
        let codes = groups.codes().iter().map(|&code| code as u32).collect();
        Self::from_codes(codes, groups.names().clone())
    }
}
