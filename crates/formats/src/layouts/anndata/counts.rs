//! Finding which matrix of an AnnData file or an R object holds the counts.

use cellmosaic_core::{Note, NoteKind, looks_log_scaled};

use crate::sparse::Sparse;
use crate::tree::{Store, StoredMatrix};
use crate::{Frame, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Values {
    Whole,
    Fractional,
    Logarithms,
    Scaled,
}

impl Values {
    /// Judges a sample. A stray negative or NaN is overlooked here, to be reported with its place later.
    fn of(sample: Sparse) -> Self {
        let sample = sample.into_matrix();
        let negatives = sample.data().iter().filter(|&&value| value < 0.0).count();
        if negatives > 1 && 20 * negatives > sample.nnz() {
            Self::Scaled
        } else if sample.data().iter().all(|value| !value.is_finite() || value.fract() == 0.0) {
            Self::Whole
        } else if looks_log_scaled(&sample) {
            Self::Logarithms
        } else {
            Self::Fractional
        }
    }

    fn describe(self) -> &'static str {
        match self {
            Self::Whole => "holds whole numbers",
            Self::Fractional => "holds fractions",
            Self::Logarithms => "looks log-scaled",
            Self::Scaled => "has negative values, as scaled data do",
        }
    }
}

pub(crate) struct Choice<M> {
    pub(crate) name: String,
    pub(crate) found: M,
    pub(crate) lacks_counts: Option<String>,
    pub(crate) note: Option<Note>,
}

/// Has `read` give a sample of each stored matrix as well, as [`find`] needs.
pub(super) fn sampling(
    store: &dyn Store,
    mut read: impl FnMut(&str) -> Result<(StoredMatrix, Frame)>,
) -> impl FnMut(&str) -> Result<(Sparse, (StoredMatrix, Frame))> {
    move |name| read(name).and_then(|found| Ok((found.0.sample(store)?, found)))
}

/// Lower is likelier to hold all the counts; `None` for layers that hold a part of them or something else.
fn rank(name: &str) -> Option<u8> {
    let name = name.to_ascii_lowercase();
    let mentions = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match name.as_str() {
        "x" => Some(0),
        "layers/counts" => Some(1),
        "raw/x" => Some(3),
        _ if mentions(&["spliced", "ambiguous", "binar", "mask"]) => None,
        _ if mentions(&["unnorm", "unscale"]) => Some(2),
        // Such a name may also deny the change, so the values decide.
        _ if mentions(&["log", "norm", "scale"]) => Some(5),
        _ if mentions(&["count", "raw", "umi"]) => Some(2),
        _ => Some(4),
    }
}

/// The first of the matrices `names` that holds whole numbers, or else fractions that are not logarithms.
///
/// Unless `wants_counts`, it gives the first matrix, with a note on where the counts are.
pub(crate) fn find<M>(
    names: &[String],
    wants_counts: bool,
    read: &mut dyn FnMut(&str) -> Result<(Sparse, M)>,
) -> Result<Choice<M>> {
    let mut ranked: Vec<&str> =
        names.iter().map(String::as_str).filter(|&n| n == names[0] || rank(n).is_some()).collect();
    ranked.sort_by_key(|name| rank(name).unwrap_or(u8::MAX));
    let mut judged = Vec::new();
    for name in ranked {
        let (sample, found) = read(name)?;
        let values = Values::of(sample);
        judged.push((name, values, found));
        if values == Values::Whole {
            break;
        }
    }
    // Fractions in a layer of no telling name may be anything.
    let may_be_counts = |name: &str, values| values == Values::Fractional && rank(name) < Some(4);
    let counts = judged.iter().position(|&(_, values, _)| values == Values::Whole);
    let counts = counts.or_else(|| judged.iter().position(|&(name, values, _)| may_be_counts(name, values)));
    let verdicts: Vec<String> =
        judged.iter().map(|(name, values, _)| format!("{name} {}", values.describe())).collect();
    let note = counts.and_then(|counts| match judged[counts] {
        ("X" | "counts", Values::Whole, _) => None,
        (name, Values::Whole, _) => {
            Some(Note::info(NoteKind::ReadAs, format!("the counts are in {name} ({})", verdicts.join(", "))))
        }
        (name, ..) => Some(Note::info(
            NoteKind::ReadAs,
            format!("{name} holds fractions that are not logarithms, taken as counts"),
        )),
    });
    let (name, _, found) = judged.swap_remove(counts.filter(|_| wants_counts).unwrap_or(0));
    Ok(Choice { name: name.into(), found, lacks_counts: counts.is_none().then(|| verdicts.join(", ")), note })
}
