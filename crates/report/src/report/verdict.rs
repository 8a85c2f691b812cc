//! The opening of a page: what was fitted with what, and how far to trust it.

use cellmosaic_checks::{Checks, TypeCheck, Verdict};
use cellmosaic_core::{Level, Note, NoteKind};

use super::{Description, Report};
use crate::text::{counted, listing, number};
use crate::{Figure, Page, Unit};

/// What follows the name of a doubtful type.
const MARK: &str = "(?)";
/// The most types or pairs that a sentence names.
const MOST_LISTED: usize = 12;
/// The kinds of note that bear on the reading of every result that has them, though they are no warnings.
const CAVEATS: [NoteKind; 2] = [NoteKind::PlatformEffect, NoteKind::Units];

/// The name of a type as it is shown.
pub(super) fn label(checks: &Checks, name: &str) -> String {
    if doubt(checks, name).is_some() { format!("{name} {MARK}") } else { name.into() }
}

/// Why a type is doubtful, as a sentence.
pub(super) fn doubt(checks: &Checks, name: &str) -> Option<String> {
    let check = checks.of_type(name)?;
    if checks.verdict == Verdict::Mismatch {
        Some("The reference does not describe this slide.".into())
    } else if check.is_unreliable() {
        Some("Its map is more likely wrong than right.".into())
    } else {
        let others = listing(&check.confused_with, 3);
        (!others.is_empty()).then(|| format!("The counts cannot tell it from {others}."))
    }
}

/// Whether a note stands with the verdict, and not at the end of the page.
pub(super) fn is_prominent(note: &Note) -> bool {
    note.level == Level::Warning || CAVEATS.contains(&note.kind)
}

/// A page's title where the study has no name.
pub(super) fn title(report: &Report<'_>) -> String {
    match report.slides {
        Some(slides) => format!("{}: {}", counted(slides.n_groups(), "slide"), listing(slides.names(), 3)),
        None => format!("Cell types in {}", counted(report.fitted.len(), report.noun())),
    }
}

pub(super) fn opening(report: &Report<'_>, description: &Description, page: &mut Page) {
    let mut sentences = vec![what_was_fitted(report, description)];
    let (class, heading) = match report.checks.map(|checks| checks.verdict) {
        None => ("unchecked", "Not checked: nothing here says whether the reference suits the slide"),
        Some(Verdict::Sound) if report.labels == *report.composition.types() => {
            ("sound", "Sound: the reference suits the slide")
        }
        Some(Verdict::Sound) => ("sound", "Sound: the reference suits the slide, but some types are doubtful"),
        Some(Verdict::Doubtful) => ("doubtful", "Doubtful: confirm what you read here in another way"),
        Some(Verdict::Mismatch) => ("mismatch", "Mismatch: do not use this result"),
    };
    if let Some(checks) = report.checks {
        sentences.push(sentence(&checks.reasons.join("; ")));
        sentences.extend(types_in_doubt(report, checks));
    }
    let caveats = report.notes.iter().filter(|note| note.level == Level::Info && is_prominent(note));
    sentences.extend(caveats.map(|note| sentence(&note.message)));
    if !report.convergence.converged {
        sentences.push("The fit stopped before it converged.".into());
    }
    let is_told = |note: &Note| note.kind == NoteKind::Verdict && report.checks.is_some();
    let warnings = report.notes.iter().filter(|note| note.level == Level::Warning && !is_told(note));
    page.verdict(class, heading, &sentences).notes(warnings);
}

fn what_was_fitted(report: &Report<'_>, description: &Description) -> String {
    let (n_fitted, n_spots) = (report.fitted.len(), report.composition.status.len());
    let phrase = |word: &str, name: &str| if name.is_empty() { String::new() } else { format!(" {word} {name}") };
    let part = if n_fitted < n_spots { format!("{} of ", number(n_fitted as f64)) } else { String::new() };
    let slides = report.slides.map(|slides| counted(slides.n_groups(), "slide")).unwrap_or_default();
    format!(
        "{part}{}{} {} fitted{} with {}{}.",
        counted(n_spots, report.noun()),
        phrase("on", &slides),
        if n_fitted == 1 { "was" } else { "were" },
        phrase("by the method", &description.method),
        counted(report.order.len(), "cell type"),
        phrase("from", &report.source),
    )
}

fn types_in_doubt(report: &Report<'_>, checks: &Checks) -> Vec<String> {
    if checks.verdict == Verdict::Mismatch {
        return vec![format!(
            "Trust no type: each is marked {MARK}. Fit the slide again with a reference of its own tissue."
        )];
    }
    let by_abundance = || report.order.iter().filter_map(|&index| checks.of_type(&report.composition.types()[index]));
    let unreliable = Vec::from_iter(by_abundance().filter(|check| check.is_unreliable()).map(|check| &check.name));
    let mut pairs = Vec::new();
    for check in by_abundance() {
        let later = check.confused_with.iter().filter(|other| check.name < **other);
        pairs.extend(later.map(|other| format!("{} from {other}", check.name)));
    }
    let mut sentences = Vec::new();
    if !unreliable.is_empty() {
        let maps = if unreliable.len() == 1 { "its map is" } else { "their maps are" };
        sentences.push(format!(
            "Do not rely on {}: {maps} more likely wrong than right.",
            listing(&unreliable, MOST_LISTED)
        ));
    }
    if !pairs.is_empty() {
        sentences.push(format!(
            "The counts cannot tell {}: trust a pair's sum, and not its parts.",
            listing(&pairs, MOST_LISTED)
        ));
    }
    sentences.push(match sentences.is_empty() {
        true => "No single type is in doubt.".into(),
        false => format!("Such types are marked {MARK} wherever they appear."),
    });
    vec![sentences.join(" ")]
}

fn sentence(clause: &str) -> String {
    let mut letters = clause.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

/// The checks on each type, the most abundant first.
pub(super) fn table(report: &Report<'_>) -> Option<Figure> {
    let checks = report.checks?;
    let row = |&index: &usize| {
        let TypeCheck { name, reliability, reference_cells, .. } =
            checks.of_type(&report.composition.types()[index])?;
        Some(vec![
            report.labels[index].clone(),
            Unit::Share.write(report.means[index]),
            format!("{:.0}%", 100.0 * reliability),
            number(reference_cells.map_or(f64::NAN, |cells| cells as f64)),
            report.marker_names(index),
            doubt(checks, name).unwrap_or_default(),
        ])
    };
    let header = ["Type", "Mean proportion", "Reliability", "Reference cells", "Markers", "Doubt"];
    let rows = report.order.iter().take(1_000).filter_map(row).collect();
    let caption = "Reliability is the probability that the type's map correlates with the truth by more than 0.6.";
    Some(Figure::table("Each type's checks", &header, rows).with_caption(caption))
}
