//! Which spots are compared with which, and what counts as a replicate.

use std::collections::BTreeMap;
use std::fmt;

use cellmosaic_core::{Composition, Error, Groups, Names, Note, NoteKind, Positions, Result};
use serde::Serialize;

/// The most different labels. A column with more is a measurement or a name, not a grouping.
const MOST_GROUPS: u64 = 100;
/// A unit with fewer spots of a group does not hold it, unless most units have as few.
const FEWEST_SPOTS: usize = 5;
/// The same, for a group that is compared within one slide.
const FEWEST_IN_SPACE: usize = 12;

/// The experimental design: the group of each spot, and the slide and independent unit (such as a patient) that it
/// comes from.
///
/// With two groups, the one that is first in alphabetical order is the baseline. With more, each group is compared with
/// all the rest. Use [`comparing`](Self::comparing) to choose other contrasts.
///
/// ```
/// use cellmosaic_compare::Design;
/// use cellmosaic_core::Groups;
///
/// let design = Design::new([Some("tumour"), Some("stroma"), None, Some("tumour"), Some("stroma")])?
///     .with_units(Groups::from_labels(["Ann", "Ann", "Ann", "Bo", "Bo"]))?
///     .comparing(&["tumour"], &["stroma"])?;
/// assert_eq!(design.groups()[0], "stroma");
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Design {
    groups: Names,
    labels: Vec<Option<usize>>,
    slides: Groups,
    units: Option<Groups>,
    pub(crate) positions: Option<Positions>,
    /// The groups chosen for the baseline, and for the other side.
    chosen: [Vec<usize>; 2],
}

/// The source of replication from which a contrast's variance is estimated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Replication {
    /// A paired design, with this many units that each hold both the group and the baseline.
    Paired(usize),
    /// An unpaired design, with this many units in the group and this many in the baseline.
    Unpaired(usize, usize),
    /// The spatial variation within one slide. The result holds for that slide, and does not generalise to others.
    OneSlide,
}

impl fmt::Display for Replication {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paired(units) => write!(formatter, "paired within {units} units"),
            Self::Unpaired(group, versus) => write!(formatter, "{group} units against {versus}"),
            Self::OneSlide => write!(formatter, "within one slide, allowing for spatial correlation"),
        }
    }
}

/// One comparison of two sets of spots. Ratios are `group` / `versus`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Contrast {
    /// The group's label, or several labels joined by ` + `.
    pub group: String,
    /// The baseline's label or labels, or `the rest`.
    pub versus: String,
    /// The source of replication.
    pub replication: Replication,
}

impl fmt::Display for Contrast {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} against {}", self.group, self.versus)
    }
}

/// The spots of each unit on each side, the baseline first. If they are paired, the two lists are in step.
type Sides = [Vec<Vec<usize>>; 2];

pub(crate) struct Plan {
    pub(crate) contrast: Contrast,
    pub(crate) sides: Sides,
}

pub(crate) fn unsuitable(cause: String, remedy: &str) -> Error {
    Error::Unsuitable { method: "compare", cause, remedy: remedy.into() }
}

impl Design {
    /// A design with these group labels, on one slide and without positions. Spots with no label are left out.
    ///
    /// # Errors
    /// If there are fewer than two different labels, or more than 100.
    pub fn new<S: AsRef<str>>(labels: impl IntoIterator<Item = Option<S>>) -> Result<Self> {
        let labels = Vec::from_iter(labels);
        let known = Groups::from_labels(labels.iter().flatten());
        Error::check_limit("groups", known.n_groups() as u64, MOST_GROUPS, "compare by a column of categories")?;
        if known.n_groups() < 2 {
            let cause = match known.names().first() {
                Some(only) => format!("every labelled spot is {only:?}"),
                None => "no spot has a label".into(),
            };
            return Err(unsuitable(cause, "compare by a column with two or more values"));
        }
        let mut codes = known.codes().iter().copied();
        Ok(Self {
            labels: labels.iter().map(|label| label.as_ref().and_then(|_| codes.next())).collect(),
            groups: known.names().clone(),
            slides: Groups::single("slide", labels.len()),
            units: None,
            positions: None,
            chosen: Default::default(),
        })
    }

    /// Sets the slide of each spot. If no [units](Self::with_units) are given, each slide is one unit.
    ///
    /// # Errors
    /// If the number of labels is not the number of spots.
    pub fn with_slides(self, slides: Groups) -> Result<Self> {
        Error::check_length("slide labels", self.labels.len(), slides.len())?;
        Ok(Self { slides, ..self })
    }

    /// Sets the independent unit (the biological replicate, such as a patient) of each spot.
    ///
    /// # Errors
    /// If the number of labels is not the number of spots.
    pub fn with_units(self, units: Groups) -> Result<Self> {
        Error::check_length("unit labels", self.labels.len(), units.len())?;
        Ok(Self { units: Some(units), ..self })
    }

    /// Adds positions, in the order of the spots. A comparison within one slide needs them.
    ///
    /// # Errors
    /// If the number of positions is not the number of spots.
    pub fn with_positions(self, positions: Positions) -> Result<Self> {
        Error::check_length("positions", self.labels.len(), positions.len())?;
        Ok(Self { positions: Some(positions), ..self })
    }

    /// Compares the spots that have any label in `group` with those that have any label in `versus`.
    ///
    /// If `versus` is empty, the baseline is all the rest. If `group` is empty, each other label is compared in turn.
    ///
    /// # Errors
    /// If no spot has one of the labels, one is on both sides, or none is left for a side.
    pub fn comparing(self, group: &[impl AsRef<str>], versus: &[impl AsRef<str>]) -> Result<Self> {
        let locate = |labels: Names| self.groups.locate(&labels.distinct().0, "groups");
        let group = locate(group.iter().map(AsRef::as_ref).collect())?;
        let versus = locate(versus.iter().map(AsRef::as_ref).collect())?;
        if let Some(&both) = group.iter().find(|code| versus.contains(code)) {
            return Err(unsuitable(format!("{:?} is on both sides", self.groups[both]), "give it once"));
        }
        if group.len().max(versus.len()) == self.groups.len() {
            return Err(unsuitable("every group is on one side".into(), "leave one for the other"));
        }
        Ok(Self { chosen: [versus, group], ..self })
    }

    /// The distinct labels, in alphabetical order.
    pub fn groups(&self) -> &Names {
        &self.groups
    }

    /// The groups on the two sides of each comparison.
    fn pairs(&self) -> Vec<[Vec<usize>; 2]> {
        let others = |taken: &[usize]| Vec::from_iter((0..self.groups.len()).filter(|code| !taken.contains(code)));
        let [versus, group] = &self.chosen;
        let groups = match (group.is_empty(), versus.is_empty()) {
            (false, _) => vec![group.clone()],
            (true, true) if self.groups.len() == 2 => vec![vec![1]],
            (true, _) => others(versus).into_iter().map(|code| vec![code]).collect(),
        };
        groups
            .into_iter()
            .map(|group| [if versus.is_empty() { others(&group) } else { versus.clone() }, group])
            .collect()
    }

    /// The comparisons that the fitted spots allow, and notes on the others. If there is none, the first one's reason.
    pub(crate) fn plans(&self, composition: &Composition) -> Result<(Vec<Plan>, Vec<Note>)> {
        Error::check_length("group labels", composition.status.len(), self.labels.len())?;
        let (mut plans, mut notes, mut first_refusal) = (Vec::new(), Vec::new(), None);
        let fitted = composition.fitted_spots();
        for codes in self.pairs() {
            let [mut versus, group] = codes.each_ref().map(|codes| self.groups.select(codes).join(" + "));
            if self.chosen[0].is_empty() && codes[0].len() > 1 {
                versus = "the rest".into();
            }
            let is_in = |spot: usize, codes: &[usize]| self.labels[spot].is_some_and(|code| codes.contains(&code));
            let spots = codes.map(|codes| Vec::from_iter(fitted.iter().copied().filter(|&spot| is_in(spot, &codes))));
            match self.replicate(&spots, [&versus, &group]) {
                Ok((replication, sides)) => {
                    let contrast = Contrast { group, versus, replication };
                    let unused = spots.iter().map(Vec::len).sum::<usize>() - sides.iter().flatten().flatten().count();
                    let mut note = Note::info(NoteKind::Summary, format!("{contrast}: {replication}"));
                    if unused > 0 {
                        note = note
                            .adding(format_args!("spots left out, as their units do not suit that design: {unused}"));
                    }
                    notes.push(note);
                    plans.push(Plan { contrast, sides });
                }
                Err((cause, remedy)) => {
                    notes.push(Note::warning(NoteKind::Unsuitable, format!("{group} is not compared: {cause}")));
                    first_refusal.get_or_insert(unsuitable(cause, remedy));
                }
            }
        }
        first_refusal.filter(|_| plans.is_empty()).map_or(Ok((plans, notes)), Err)
    }

    /// The best replication that the `spots` of the two sides have, or else the cause and the remedy.
    fn replicate(
        &self,
        spots: &[Vec<usize>; 2],
        names: [&str; 2],
    ) -> Result<(Replication, Sides), (String, &'static str)> {
        if let Some(side) = spots.iter().position(Vec::is_empty) {
            return Err((format!("no spot of {:?} was fitted", names[side]), "compare other groups"));
        }
        let by_unit = split(spots, self.units.as_ref().unwrap_or(&self.slides));
        let mut sizes = Vec::from_iter(by_unit.iter().flatten().map(Vec::len).filter(|&size| size > 0));
        sizes.sort_unstable();
        let fewest = FEWEST_SPOTS.min(sizes[sizes.len() / 2]);
        let holding = |wanted: [bool; 2]| {
            Vec::from_iter(by_unit.iter().filter(|sides| sides.each_ref().map(|spots| spots.len() >= fewest) == wanted))
        };
        let (both, only) = (holding([true, true]), [holding([true, false]), holding([false, true])]);
        let spots_of =
            |units: &[&[Vec<usize>; 2]], side: usize| units.iter().map(|sides| sides[side].clone()).collect();
        if both.len() >= only[0].len().min(only[1].len()).max(2) {
            return Ok((Replication::Paired(both.len()), [0, 1].map(|side| spots_of(&both, side))));
        }
        if only.iter().all(|units| units.len() >= 2) {
            let sides = [0, 1].map(|side| spots_of(&only[side], side));
            return Ok((Replication::Unpaired(only[1].len(), only[0].len()), sides));
        }

        let mut shared = split(spots, &self.slides);
        shared.retain(|sides| sides.iter().all(|spots| spots.len() >= FEWEST_IN_SPACE));
        let scarce = usize::from(only[1].len() <= only[0].len());
        match (shared.as_slice(), &self.positions) {
            ([sides], Some(_)) => Ok((Replication::OneSlide, sides.clone().map(|spots| vec![spots]))),
            ([_], None) => Err((
                "the groups have just one slide in common, and without positions the test cannot allow for spatial \
                 correlation"
                    .into(),
                "give the positions, or a column of independent units",
            )),
            ([], _) if !both.is_empty() && self.slides.n_groups() == 1 => Err((
                format!("a side has fewer than {FEWEST_IN_SPACE} fitted spots, and there is no other slide"),
                "compare larger regions",
            )),
            ([], _) => Err((
                format!(
                    "there is no replication, as {:?} is in fewer than two units, so any difference may be one between \
                     units; the spots of a unit are not replicates",
                    names[scarce]
                ),
                "give at least two units of each group",
            )),
            _ => Err((
                "there is no replication, as the slides that hold both groups are of one unit".into(),
                "add units, or take the slides as the units for conclusions about that one unit only",
            )),
        }
    }
}

/// The spots of each side in each of the `parts` that has any.
fn split(spots: &[Vec<usize>; 2], parts: &Groups) -> Vec<[Vec<usize>; 2]> {
    let mut found = BTreeMap::<usize, [Vec<usize>; 2]>::new();
    for (side, spots) in spots.iter().enumerate() {
        spots.iter().for_each(|&spot| found.entry(parts.codes()[spot]).or_default()[side].push(spot));
    }
    found.into_values().collect()
}
