//! Joining the spots of several files into one set of slides.

use std::collections::HashSet;
use std::path::{Component, Path};

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{CellsPerSpot, Controls, Counts, Error, Groups, Names, Note, Positions, Result, Spots};

use crate::frame::Cells;
use crate::names::make_unique;
use crate::sparse::{Sparse, places_of};
use crate::{Column, Frame, SpotData};

/// A name for each path: the last of its parts that tells it from all the others.
pub(super) fn slide_names(paths: &[&Path]) -> Names {
    let part = |path: &Path, back: usize| match path.components().nth_back(back)? {
        Component::Normal(name) => {
            let name = name.to_string_lossy();
            let stem = Path::new(name.trim_end_matches(".gz").trim_end_matches(".zip")).file_stem()?;
            Some(if back == 0 && path.is_file() { stem.to_string_lossy().into_owned() } else { name.to_string() })
        }
        _ => None,
    };
    let levels = (0..).map_while(|back| paths.iter().map(|path| part(path, back)).collect::<Option<Names>>());
    { levels }
        .find(|names| names.check_unique("slide").is_ok())
        .unwrap_or_else(|| (1..=paths.len()).map(|number| format!("slide{number}")).collect())
}

/// The spots of all parts on the genes that they share, each named `<slide>_<name>`.
pub(super) fn join(slides: &Names, parts: Vec<SpotData>, has_batches: bool) -> Result<SpotData> {
    let named = || slides.iter().zip(&parts);
    let mut notes: Vec<Note> = parts.iter().flat_map(|part| part.notes.clone()).collect();
    let names = named().flat_map(|(slide, part)| part.spots.names().iter().map(move |name| format!("{slide}_{name}")));
    let names = make_unique(&names.collect(), &mut notes);
    let all: Vec<&Spots> = parts.iter().map(|part| &part.spots).collect();

    let genes = shared_genes(&all)?;
    notes.push(Note::info(format!("{} slides are joined on the {} genes that all have", slides.len(), genes.len())));
    let slide_labels = Groups::from_labels(named().flat_map(|(slide, part)| {
        let inner = part.spots.slides();
        let label =
            move |spot| if inner.n_groups() > 1 { format!("{slide}_{}", inner.label(spot)) } else { slide.clone() };
        (0..inner.len()).map(label)
    }));
    let batches = all.iter().flat_map(|spots| (0..spots.len()).map(|spot| spots.batches().label(spot)));
    let batches = has_batches.then(|| Groups::from_labels(batches));
    let tissue = all.iter().flat_map(|spots| spots.on_tissue()).copied().collect();
    let cells = all.iter().flat_map(|spots| (0..spots.len()).map(|spot| spots.cells_per_spot().of(spot)));
    let cells = match all[0].cells_per_spot() {
        CellsPerSpot::Each(_) => CellsPerSpot::Each(cells.collect()),
        shared => shared.clone(),
    };
    let positions = join_positions(&all, &names, &mut notes)?;
    let controls = join_controls(&all, &names, &genes, &mut notes)?;
    let annotations = join_annotations(&parts, &names);

    // Each part is dropped once it has been copied.
    let counts = stack(parts.into_iter().map(|part| part.spots.counts().clone()), &names, &genes)?;
    let mut spots = Spots::new(counts).with_slides(slide_labels)?.with_tissue(tissue)?.with_cells_per_spot(cells)?;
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

fn shared_genes(all: &[&Spots]) -> Result<Names> {
    let mut genes = all[0].counts().genes().clone();
    for theirs in all.iter().map(|spots| spots.counts().genes()) {
        let known: HashSet<&String> = theirs.iter().collect();
        let shared: Names = genes.iter().filter(|gene| known.contains(gene)).collect();
        if shared.is_empty() {
            let (name, examples) = (genes[0].clone(), theirs.examples());
            return Err(Error::UnknownName { what: "genes of another slide", name, examples });
        }
        genes = shared;
    }
    Ok(genes)
}

fn stack(parts: impl Iterator<Item = Counts>, names: &Names, genes: &Names) -> Result<Counts> {
    let mut lanes = Sparse::new(genes.len());
    for counts in parts {
        let places = places_of(&counts.genes().locate(genes, "genes")?, counts.n_genes());
        lanes.append(&counts.into_matrix().into(), &places);
    }
    Counts::new(lanes.into_matrix(), names, genes)
}

fn join_positions(all: &[&Spots], names: &Names, notes: &mut Vec<Note>) -> Result<Option<Positions>> {
    let placed: Vec<&Positions> = all.iter().filter_map(|spots| spots.positions()).collect();
    if placed.len() < all.len() {
        notes.extend((!placed.is_empty()).then(|| Note::warning("positions are not used, because a slide has none")));
        return Ok(None);
    }
    let dimensions = placed.iter().map(|positions| positions.dimensions()).max().unwrap_or(2);
    let (mut coordinates, mut first) = (DMatrix::zeros(names.len(), dimensions), 0);
    for part in placed.iter().map(|positions| positions.coordinates()) {
        coordinates.view_mut((first, 0), part.shape()).copy_from(part);
        first += part.nrows();
    }
    Positions::new(coordinates, names).map(Some)
}

fn join_controls(all: &[&Spots], names: &Names, genes: &Names, notes: &mut Vec<Note>) -> Result<Option<Controls>> {
    let each: Vec<&Controls> = all.iter().filter_map(|spots| spots.controls()).collect();
    let Some(first) = each.first() else { return Ok(None) };
    if each.len() < all.len() || each.iter().any(|controls| controls.counts.genes() != first.counts.genes()) {
        notes.push(Note::warning("control probes are not used, because the slides have different ones"));
        return Ok(None);
    }
    Ok(Some(Controls {
        counts: stack(each.iter().map(|controls| controls.counts.clone()), names, first.counts.genes())?,
        probe_pools: first.probe_pools.clone(),
        gene_pools: first.gene_pools.select(&all[0].counts().genes().locate(genes, "genes")?),
    }))
}

/// The columns that every part has.
fn join_annotations(parts: &[SpotData], names: &Names) -> Frame {
    let mut joined = Frame::new(&parts[0].annotations.path, names);
    for (heading, _) in parts[0].annotations.columns() {
        let columns: Option<Vec<&Column>> = parts.iter().map(|part| part.annotations.column(heading)).collect();
        let Some(columns) = columns else { continue };
        let numbers = |column: &&Column| column.numbers().ok().filter(|_| !matches!(column.0, Cells::Coded { .. }));
        let labels = || columns.iter().flat_map(|column| column.labels()).map(Option::unwrap_or_default);
        joined.insert(
            heading,
            match columns.iter().map(numbers).collect::<Option<Vec<_>>>() {
                Some(numbers) => Column::from_numbers(numbers.concat()),
                None => Column::from(&Groups::from_labels(labels())),
            },
        );
    }
    joined
}
