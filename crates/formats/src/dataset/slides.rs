//! Finding the slide of each spot. Merged slides overlap in their coordinates, which would give false neighbours.

use std::cell::LazyCell;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Groups, Note, NoteKind};

use crate::column::Cells;
use crate::names::heading_key;
use crate::{Column, Frame};

/// The columns that by custom say which slide a spot is on.
const SLIDE_COLUMNS: [&str; 8] =
    ["library_id", "slide", "slide_id", "slide_name", "section", "section_id", "sample", "sample_id"];
/// Columns that may hold slides, or parts of one. Each may end in `id` or `name`.
const LIKELY_COLUMNS: &str = "library origident batch sample section slice region puck capturearea replicate specimen \
    donor patient subject animal mouse dataset fov";

/// The slides: the first of the customary columns, or else the column whose groups lie over one another.
pub(super) fn find_slides(obs: &Frame, points: Option<&DMatrix<f64>>, notes: &mut Vec<Note>) -> Option<Groups> {
    let split = |key: &str| {
        obs.column(key).filter(|column| column.labels().any(|label| label != column.label(0)))?;
        obs.groups(key).ok().filter(|groups| groups.n_groups() <= obs.rows.len() / 4)
    };
    let customary = SLIDE_COLUMNS.into_iter().find_map(|key| Some((key, split(key)?)));
    let (key, slides) = customary.or_else(|| overlaid(obs, points?, &split))?;
    let note = Note::info(NoteKind::ReadAs, format!("slides, taken from the column {key:?}")).about(slides.names());
    notes.extend(note.map(|note| note.advising("choose another", "slide_key")));
    Some(slides)
}

fn overlaid<'a>(
    obs: &'a Frame,
    points: &DMatrix<f64>,
    split: &dyn Fn(&str) -> Option<Groups>,
) -> Option<(&'a str, Groups)> {
    let by_x = LazyCell::new(|| {
        let mut order = Vec::from_iter(points.column(0).iter().copied().zip(0..));
        order.sort_unstable_by(|first: &(f64, usize), second| first.0.total_cmp(&second.0));
        order
    });
    let rank = |heading: &str| {
        let key = heading_key(heading);
        LIKELY_COLUMNS.split(' ').position(|stem| matches!(key.strip_prefix(stem), Some("" | "id" | "name")))
    };
    let mut columns = Vec::from_iter(obs.columns().map(|(heading, column)| (rank(heading), heading, column)));
    columns.retain(|(rank, _, column)| rank.is_some() || comes_in_blocks(column));
    columns.sort_by_key(|(rank, ..)| rank.unwrap_or(usize::MAX));
    let mut best: Option<(f64, &str, Groups)> = None;
    for (rank, heading, _) in columns {
        let Some(groups) = split(heading) else { continue };
        let spacing = Spacing::of(points, &by_x, &groups);
        // Cell types mingle too, so a column of no telling name counts only where each group is a regular array.
        let is_slides = spacing.overlaps && (rank.is_some() || spacing.is_regular);
        // A column that still leaves slides together leaves their spots closer.
        if is_slides && best.as_ref().is_none_or(|(widest, ..)| spacing.usual > 1.1 * widest) {
            best = Some((spacing.usual, heading, groups));
        }
    }
    best.map(|(_, heading, groups)| (heading, groups))
}

/// Whether a column of labels has each in one run of rows, as slides that were joined do.
fn comes_in_blocks(column: &Column) -> bool {
    const MOST: usize = 1000;
    if matches!(column.cells, Cells::Numbers(_)) {
        return false;
    }
    let mut seen = Vec::new();
    for label in column.labels() {
        if seen.last() != Some(&label) {
            if seen.len() == MOST || seen.contains(&label) {
                return false;
            }
            seen.push(label);
        }
    }
    column.numbers().is_err() || matches!(column.cells, Cells::Coded { .. })
}

/// How far the spots of groups lie from their neighbours, judged on a sample.
struct Spacing {
    /// Nine spots in ten have no neighbour of their own group closer than this.
    usual: f64,
    /// Whether spots of other groups come much closer, which across a border on one slide they do not.
    overlaps: bool,
    is_regular: bool,
}

impl Spacing {
    fn of(points: &DMatrix<f64>, by_x: &[(f64, usize)], groups: &Groups) -> Self {
        const SAMPLE: usize = 1000;
        const MOST_STEPS: usize = 20_000;
        let nearest = |place: usize| {
            let ((x, spot), mut nearest) = (by_x[place], [f64::INFINITY; 2]);
            let sides: [&mut dyn Iterator<Item = _>; 2] =
                [&mut by_x[..place].iter().rev(), &mut by_x[place + 1..].iter()];
            let [left, right] = sides;
            for pair in (0..MOST_STEPS).map(|_| [left.next(), right.next()]) {
                let mut near =
                    pair.into_iter().flatten().filter(|(other, _)| (other - x).abs() < nearest[0]).peekable();
                if near.peek().is_none() {
                    break;
                }
                let mut found = nearest;
                for &(_, other) in near {
                    let side = usize::from(groups.codes()[other] != groups.codes()[spot]);
                    found[side] = found[side].min(points.row(other).metric_distance(&points.row(spot)));
                }
                nearest = found;
            }
            nearest
        };
        let sample = (0..by_x.len()).step_by(by_x.len().div_ceil(SAMPLE));
        let (mut own, foreign): (Vec<f64>, Vec<f64>) = sample.map(|place| nearest(place).into()).unzip();
        own.sort_unstable_by(f64::total_cmp);
        let usual = own[own.len() / 10];
        let intruded = foreign.iter().filter(|&&distance| distance < 0.8 * usual).count();
        Self { usual, overlaps: intruded >= (own.len() / 50).max(4), is_regular: own[0] > 0.9 * own[own.len() / 2] }
    }
}
