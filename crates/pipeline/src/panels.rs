//! Fitting and checking slides separately when their gene panels differ.

use cellmosaic_checks::Checks;
use cellmosaic_core::{
    Convergence, Error, Fit, Groups, Merging, Names, Note, NoteKind, Output, OutputData, Result, Run,
};
use cellmosaic_core::{Sources, Splitting, Spots, Study, Table, Unmeasured};

use crate::{ChosenMethod, stack};

/// A slide whose unmeasured genes are at most this share of the counts barely bends a platform effect.
const NEARLY_WHOLE: f64 = 0.05;

/// The slides that measured the same genes.
struct Panel {
    slides: Names,
    rows: Vec<usize>,
    lacks: Unmeasured,
}

/// Fullest first.
fn panels(spots: &Spots, sources: &Sources) -> Vec<Panel> {
    let (unmeasured, slides) = (spots.unmeasured(sources.signatures()), spots.slides());
    let mut groups = Vec::<Vec<usize>>::new();
    for (slide, lacks) in unmeasured.iter().enumerate() {
        match groups.iter_mut().find(|group| unmeasured[group[0]].genes == lacks.genes) {
            Some(group) => group.push(slide),
            None => groups.push(vec![slide]),
        }
    }
    let members = slides.members();
    let mut panels = Vec::from_iter(groups.iter().map(|group| Panel {
        slides: slides.names().select(group),
        rows: group.iter().flat_map(|&slide| &members[slide]).copied().collect(),
        lacks: unmeasured[group[0]].clone(),
    }));
    panels.sort_by(|one, other| one.lacks.share.total_cmp(&other.lacks.share));
    panels
}

/// These `rows` of `spots` without the genes that they lack, and with no further doubt about their zeros.
fn select(spots: &Spots, rows: &[usize], lacking: &Names) -> Spots {
    let places = lacking.positions(spots.counts().genes());
    let kept = spots.select(rows, &Vec::from_iter((0..places.len()).filter(|&gene| places[gene].is_none())));
    spots.slides().names().iter().fold(kept, |kept, slide| kept.with_unmeasured(slide, Names::default()))
}

/// The spots from which a platform effect is learned: the slides that measured nearly every gene, or else the fullest.
#[cfg(feature = "hdf5")]
pub(crate) fn fullest(spots: &Spots, sources: &Sources) -> Spots {
    fullest_of(&panels(spots, sources), spots)
}

fn fullest_of(panels: &[Panel], spots: &Spots) -> Spots {
    let whole = panels.iter().filter(|panel| panel.lacks.share <= NEARLY_WHOLE);
    match panels {
        [] | [_] => spots.clone(),
        [first, ..] if first.lacks.share > NEARLY_WHOLE => select(spots, &first.rows, &first.lacks.genes),
        _ => select(spots, &Vec::from_iter(whole.flat_map(|panel| &panel.rows).copied()), &Names::default()),
    }
}

/// Fits `spots`, with the `platform` of a prepared study if there is one, and checks the result.
pub(crate) fn fit(
    method: &ChosenMethod,
    spots: &Spots,
    sources: &Sources,
    platform: Option<&str>,
    run: &Run,
) -> Result<(Fit<Vec<Output>>, Checks)> {
    let checked = |spots: &Spots, platform: Option<&str>| {
        let fit = match (method.splitting_dyn(), platform) {
            (Splitting::Shares(method), Some(platform)) => method.fit_with_json(spots, sources, platform, run)?,
            _ => method.fit_dyn(spots, sources, run)?,
        };
        Checks::new(spots, sources.signatures(), &fit.composition).map(|checks| (fit, checks))
    };
    let panels = panels(spots, sources);
    if panels.len() < 2 {
        return checked(spots, platform);
    }
    let mut learned = None;
    if let (Splitting::Shares(method), None) = (method.splitting_dyn(), platform) {
        let teachers = fullest_of(&panels, spots);
        let study = Study::new(1.0, teachers.counts().gene_totals().data.into())?;
        learned = Some((method.learn_json(&teachers, sources, &study, run)?, teachers.counts().genes().clone()));
    }
    let (mut parts, mut notes, mut alone) = (Vec::new(), Vec::new(), Vec::new());
    for panel in &panels {
        let own = select(spots, &panel.rows, &panel.lacks.genes);
        let covering = learned.as_ref().filter(|(_, genes)| !genes.positions(own.counts().genes()).contains(&None));
        let shared = platform.or(covering.map(|(platform, _)| platform.as_str()));
        parts.push(match shared.map(|platform| checked(&own, Some(platform))) {
            None | Some(Err(Error::Unsuitable { .. })) => {
                alone.extend(panel.slides.iter());
                checked(&own, None)?
            }
            Some(part) => part?,
        });
        let message = format!("genes that {} did not measure, left out for those slides only", panel.slides.examples());
        let says = if panel.lacks.share > NEARLY_WHOLE { Note::warning } else { Note::info };
        notes.extend(says(NoteKind::GenesLeftOut, message).about(&panel.lacks.genes));
    }
    if !matches!(method.splitting_dyn(), Splitting::Apart) {
        let message = "slides that are fitted separately, since their genes differ, and so are less comparable";
        notes.extend(Note::warning(NoteKind::Comparability, message).about(&alone.into()));
    }
    let of_slides = panels.iter().zip(&parts).flat_map(|(panel, (_, checks))| {
        panel.slides.iter().map(move |slide| (slide.as_str(), panel.rows.len() / panel.slides.len(), checks))
    });
    let checks = Checks::of_study(&Vec::from_iter(of_slides)).expect("there are panels");
    let fits = Vec::from_iter(parts.into_iter().map(|(fit, _)| fit));
    Ok((join(spots.names(), &panels, &fits, notes)?, checks))
}

/// One fit in the order of `spots`. Results that are not by spot are those of the fullest panel.
fn join(spots: &Names, panels: &[Panel], fits: &[Fit<Vec<Output>>], mut notes: Vec<Note>) -> Result<Fit<Vec<Output>>> {
    let rows = Vec::from_iter(panels.iter().flat_map(|panel| &panel.rows).copied());
    let (names, mut order) = (spots.select(&rows), Vec::from_iter(0..rows.len()));
    order.sort_unstable_by_key(|&place| rows[place]);
    let mut composition = stack::compositions(&Vec::from_iter(fits.iter().map(|fit| &fit.composition)), &names)?;
    let ends = composition.intervals.iter_mut().flat_map(|intervals| [&mut intervals.lower, &mut intervals.upper]);
    for table in [&mut composition.proportions, &mut composition.rna_shares]
        .into_iter()
        .chain(&mut composition.abundance)
        .chain(ends)
    {
        *table = table.select_rows(&order);
    }
    composition.status = order.iter().map(|&place| composition.status[place]).collect();

    let joined = |output: &Output| {
        let each = fits.iter().map(|fit| fit.extras.iter().find(|other| other.name == output.name));
        let (each, mut output) = (each.collect::<Option<Vec<_>>>(), output.clone());
        output.data = match &output.data {
            OutputData::Table(table) if table.rows() == fits[0].composition.spots() => {
                let tables: Vec<&Table> = each?.into_iter().map(Output::table).collect::<Option<_>>()?;
                OutputData::Table(stack::tables(&tables, &names)?.select_rows(&order))
            }
            OutputData::Labels(rows, _) if rows == fits[0].composition.spots() && output.merging == Merging::Join => {
                let labels = each?.into_iter().flat_map(|part| match &part.data {
                    OutputData::Labels(_, groups) => Vec::from_iter((0..groups.len()).map(|spot| groups.label(spot))),
                    _ => Vec::new(),
                });
                let labels = Some(Groups::from_labels(labels)).filter(|labels| labels.len() == order.len())?;
                OutputData::Labels(spots.clone(), labels.select(&order))
            }
            OutputData::Labels(..) | OutputData::Expression(_) => return None,
            other => other.clone(),
        };
        Some(output)
    };
    let extras = Vec::from_iter(fits[0].extras.iter().filter_map(joined));
    let left =
        fits[0].extras.iter().map(|output| &output.name).filter(|name| extras.iter().all(|kept| kept.name != **name));
    let message = "results that cannot be combined across slides with different genes; fit each slide alone for them";
    notes.extend(Note::info(NoteKind::NotUsed, message).about(&left.collect()));
    let mut said = Vec::<Note>::new();
    for note in fits.iter().flat_map(|fit| &fit.notes).chain(&notes) {
        said.extend((!said.contains(note)).then(|| note.clone()));
    }
    let steps = fits.iter().map(|fit| fit.convergence.steps).max().unwrap_or(0);
    Ok(Fit::new(composition, Convergence::after(steps, fits.iter().all(|fit| fit.convergence.converged)), said, extras))
}
