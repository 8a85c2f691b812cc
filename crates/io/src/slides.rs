//! Joining the spots of several files into one set of slides.

use cellmosaic_core::{CellsPerSpot, Controls, Error, Groups, Names, Note, NoteKind, Result, Spots};
use cellmosaic_formats::stack_counts;

use crate::{Frame, SpotData, join};

/// The spots of all parts on the genes that any has, each named `<slide>_<name>`.
pub(crate) fn join(slides: &Names, parts: Vec<SpotData>, has_batches: bool) -> Result<SpotData> {
    let mut notes: Vec<Note> = parts.iter().flat_map(|part| part.notes.clone()).collect();
    let all: Vec<&Spots> = parts.iter().map(|part| &part.spots).collect();
    let names = join::spot_names(slides, all.iter().map(|spots| spots.names()), &mut notes);

    let genes = all_genes(&all)?;
    let joined = format!("{} slides are joined, with {} genes among them", slides.len(), genes.len());
    notes.extend((slides.len() > 1).then(|| Note::info(NoteKind::Comparability, joined)));
    let slide_labels = join::slide_labels(slides, all.iter().map(|spots| spots.slides()));
    let (mut unmeasured, mut first) = (Vec::new(), 0);
    for spots in &all {
        let (own, rows) = (lacking(spots.counts().genes(), &genes), first..first + spots.len());
        // A file with every gene may itself come from an outer join, which its zeros will show.
        let labels = Names::from_iter(rows.filter(|_| !own.is_empty()).map(|row| slide_labels.label(row))).distinct().0;
        unmeasured.extend(labels.iter().map(|slide| (slide.clone(), own.clone())));
        first += spots.len();
    }
    let batches = all.iter().flat_map(|spots| (0..spots.len()).map(|spot| spots.batches().label(spot)));
    let batches = has_batches.then(|| Groups::from_labels(batches));
    let tissue = all.iter().flat_map(|spots| spots.on_tissue()).copied().collect();
    let few_counts = all.iter().flat_map(|spots| spots.few_counts()).copied().collect();
    let cells = all.iter().flat_map(|spots| (0..spots.len()).map(|spot| spots.cells_per_spot().of(spot)));
    let cells = match all[0].cells_per_spot() {
        CellsPerSpot::Each(_) => CellsPerSpot::Each(cells.collect()),
        shared => shared.clone(),
    };
    let positions = join::positions(all.iter().map(|spots| spots.positions()), &names, &mut notes)?;
    let controls = join_controls(&all, &names, &genes, &mut notes)?;
    let annotations = Frame::stack(&Vec::from_iter(parts.iter().map(|part| &part.annotations)), &names);

    let counts = stack_counts(parts.into_iter().map(|part| part.spots.counts().clone()), &names, &genes)?;
    let mut spots = Spots::new(counts).with_slides(slide_labels)?.with_tissue(tissue)?.with_cells_per_spot(cells)?;
    spots = spots.with_few_counts(few_counts)?;
    spots = unmeasured.into_iter().fold(spots, |spots, (slide, genes)| spots.with_unmeasured(&slide, genes));
    if let Some(batches) = batches {
        spots = spots.with_batches(batches)?;
    }
    if let Some(positions) = positions {
        spots = spots.with_positions(&positions)?;
    }
    if let Some(controls) = controls {
        spots = spots.with_controls(controls)?;
    }
    Ok(SpotData { spots, annotations, notes })
}

/// The genes of any slide, in the order in which they first come.
pub(crate) fn all_genes(all: &[&Spots]) -> Result<Names> {
    let mut genes = all[0].counts().genes().clone();
    for theirs in all.iter().map(|spots| spots.counts().genes()) {
        let new = lacking(&genes, theirs);
        if new.len() == theirs.len() {
            let (name, examples) = (genes[0].clone(), theirs.examples());
            return Err(Error::UnknownName { what: "genes of another slide", name, examples });
        } else if !new.is_empty() {
            genes = genes.iter().chain(new.iter()).collect();
        }
    }
    Ok(genes)
}

/// Those of `wanted` that are not among `genes`.
pub(crate) fn lacking(genes: &Names, wanted: &Names) -> Names {
    wanted.iter().zip(genes.positions(wanted)).filter(|(_, place)| place.is_none()).map(|(gene, _)| gene).collect()
}

fn join_controls(all: &[&Spots], names: &Names, genes: &Names, notes: &mut Vec<Note>) -> Result<Option<Controls>> {
    let each: Vec<&Controls> = all.iter().filter_map(|spots| spots.controls()).collect();
    let Some(first) = each.first() else { return Ok(None) };
    let places = all[0].counts().genes().locate(genes, "genes").ok();
    if places.is_none()
        || each.len() < all.len()
        || each.iter().any(|controls| controls.counts.genes() != first.counts.genes())
    {
        notes.push(Note::warning(
            NoteKind::NotUsed,
            "control probes are not used, because the slides have different probes",
        ));
        return Ok(None);
    }
    Ok(Some(Controls {
        counts: stack_counts(each.iter().map(|controls| controls.counts.clone()), names, first.counts.genes())?,
        probe_pools: first.probe_pools.clone(),
        gene_pools: first.gene_pools.select(&places.unwrap_or_default()),
    }))
}
