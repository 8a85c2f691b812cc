//! Counts in a text table, with the tables that lie beside it.

use std::collections::HashSet;
use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Note, NoteKind};

use super::companions::Companions;
use super::geomx;
use super::platforms::PLATFORMS;
use crate::dataset::{Placement, Role, coordinates_in, overlap, require_coordinates};
use crate::matrix::Matrix;
use crate::names::Join;
use crate::opening::{Opening, Wanted};
use crate::signature::name_of;
use crate::tables::read_annotations;
use crate::text::{Headings, Sheet, names_genes, names_spots, sheet_names};
use crate::{Dataset, Format, Frame, GenesIn, Result};

const MOST_NEIGHBOURS: usize = 8;

pub(crate) fn open(path: &Path, request: &Opening<'_>) -> Result<Dataset> {
    let mut notes = Vec::new();
    let sheets = sheet_names(path)?;
    let has_sheet = |wanted: &&str| sheets.iter().any(|name| name == wanted);
    let chosen = request.options.matrix.as_deref().or(geomx::COUNT_SHEETS.into_iter().find(has_sheet));
    let sheet = Sheet::open_named(path, chosen, Headings::Required, &mut notes)?;
    let corner = sheet.corner().to_owned();
    let (mut rows, headings, mut matrix) = match request.wanted {
        Wanted::Measurements => sheet.into_measurements(&mut notes)?,
        _ => sheet.into_counts(&mut notes)?,
    };
    let beside: Names = rows.columns().map(|(heading, _)| heading).collect();
    notes.extend(Note::info(NoteKind::ReadAs, "columns read as annotations, not counts").in_file(path).about(&beside));
    let platform = PLATFORMS.iter().find(|platform| name_of(path).contains(platform.counts));
    if corner.eq_ignore_ascii_case("cell_ID") && (corner == "cell_ID" || platform.is_some()) {
        // In CosMx, cell 0 of each field collects the transcripts that lie in no cell.
        let (outside, cells): (Vec<usize>, Vec<usize>) =
            (0..rows.rows.len()).partition(|&r| rows.rows[r].starts_with("0_"));
        notes.extend(
            Note::info(NoteKind::CellsLeftOut, "rows of transcripts outside any cell, left out")
                .about(&rows.rows.select(&outside)),
        );
        rows = rows.select(&cells);
        matrix = Matrix::Loaded(matrix.rows(&cells)?);
    }

    let around = Companions::of(path, &request.other_inputs);
    let mut passed_over = Vec::new();
    let named = platform.and_then(|platform| around.positions(platform.positions, &mut passed_over));
    let companions = match &named {
        _ if request.positions.is_some() && request.annotations.is_some() => Vec::new(),
        _ if has_sheet(&"SegmentProperties") => {
            vec![
                Sheet::open_named(path, Some("SegmentProperties"), Headings::Required, &mut notes)?
                    .into_frame(&mut notes)?,
            ]
        }
        Some(file) => vec![read_annotations(file, &mut notes)?],
        None => {
            let files = around.descriptions(&request.other_inputs, &mut passed_over);
            files.iter().take(MOST_NEIGHBOURS).filter_map(|file| read_neighbour(file, &mut notes)).collect()
        }
    };
    notes.extend(passed_over.into_iter().take(1).filter(|_| request.positions.is_none()));
    let described: Vec<&Frame> = request.positions.iter().chain(&request.annotations).chain(&companions).collect();
    let genes_in = match request.options.genes_in {
        Some(given) => given,
        None => orient(path, &corner, [&rows.rows, &headings], request.known_genes, &described, &mut notes),
    };
    let columns = Frame::new(path, headings);
    let (mut matrix, obs, mut features) = match genes_in {
        GenesIn::Columns => (matrix, rows, columns),
        GenesIn::Rows => (matrix.transposed(rows.rows.len())?, columns, rows),
    };

    let unnamed = if geomx::is_export(&corner, &features) { Format::Geomx } else { Format::Table };
    let (format, mut probe_file) = (platform.map_or(unnamed, |platform| platform.format), None);
    if format == Format::Geomx {
        probe_file = geomx::add_probe_pools(path, &sheets, &around, &mut features)?;
        matrix = geomx::average_probes(matrix, obs.rows.len(), &mut features, &mut notes)?;
    }
    let inline =
        coordinates_in(&obs)?.map(|coordinates| Placement { coordinates, source: path.into(), is_required: true });
    let mut dataset = Dataset::new(path, format, matrix, obs, &features)?;
    if let Some(sheet) = chosen.filter(has_sheet) {
        dataset.matrix_name = sheet.into();
    }
    dataset.notes.splice(..0, notes);
    dataset.files.extend(probe_file);
    dataset.placement = inline;
    match companions.first().filter(|_| named.is_some()) {
        Some(table) if request.positions.is_none() && format != Format::Geomx => {
            let coordinates = require_coordinates(table, &mut dataset.notes)?;
            dataset.place(table, &coordinates, true)?;
        }
        _ => add_neighbours(&mut dataset, &companions, request.positions.is_none())?,
    }
    Ok(dataset)
}

fn read_neighbour(file: &Path, notes: &mut Vec<Note>) -> Option<Frame> {
    let table = read_annotations(file, &mut Vec::new()).and_then(|table| coordinates_in(&table).map(|_| table));
    table.map_err(|error| notes.push(error.to_note(NoteKind::NotUsed, "this table beside the counts is not used"))).ok()
}

/// Joins each table that names every spot, and takes positions if exactly one of them has any.
fn add_neighbours(dataset: &mut Dataset, tables: &[Frame], wants_positions: bool) -> Result<()> {
    let mut placing = Vec::new();
    for table in tables.iter().filter(|table| table.rows.check_unique("spot").is_ok()) {
        let (found, spots) = (Join::new(&dataset.obs.rows, &table.rows).found(), dataset.obs.rows.len());
        if found < spots {
            let message = format!("it names only {found} of the {spots} spots, and is not used");
            let note = Note::warning(NoteKind::NotUsed, message).in_file(&table.path);
            if found > 0 {
                dataset.notes.push(note);
            } else if wants_positions && coordinates_in(table)?.is_some() {
                dataset.notes.push(note.advising("give one that names them as the counts do", "positions"));
            }
        } else if let Some(coordinates) = positions_in(table, &mut dataset.notes)?.filter(|_| wants_positions) {
            placing.push((table, coordinates));
        } else {
            dataset.annotate(table)?;
            dataset.notes.push(Note::info(NoteKind::ReadAs, "its annotations are joined by name").in_file(&table.path));
        }
    }
    match placing.as_slice() {
        [(table, coordinates)] if dataset.placement.is_none() => dataset.place(table, coordinates, false)?,
        [_, _, ..] => {
            let files: Names = placing.iter().map(|(table, _)| cellmosaic_core::file_name(&table.path)).collect();
            dataset.notes.extend(
                Note::warning(NoteKind::NotUsed, "tables of positions, none used")
                    .about(&files)
                    .map(|note| note.advising("choose one", "positions")),
            );
        }
        _ => {}
    }
    Ok(())
}

/// A table named as positions may head them in any way that a table given as positions may.
fn positions_in(table: &Frame, notes: &mut Vec<Note>) -> Result<Option<DMatrix<f64>>> {
    if !["coord", "position", "location"].iter().any(|word| name_of(&table.path).contains(word)) {
        return coordinates_in(table);
    }
    let found = require_coordinates(table, notes);
    Ok(found.map_err(|error| notes.push(error.to_note(NoteKind::NotUsed, "it gives no positions"))).ok())
}

/// Decides which of a table's `[rows, columns]` are genes, by the firmest evidence there is.
fn orient(
    path: &Path,
    corner: &str,
    axes: [&Names; 2],
    known_genes: &[Names],
    described: &[&Frame],
    notes: &mut Vec<Note>,
) -> GenesIn {
    let by = |score: &dyn Fn(&Names) -> f64, margin: f64| match score(axes[0]) - score(axes[1]) {
        lead if lead > margin => Some(GenesIn::Rows),
        lead if lead < -margin => Some(GenesIn::Columns),
        _ => None,
    };
    // One or two matches, or a few among names unlike genes, are spots that happen to be named as types are.
    let genes = |axis: &Names| {
        let matches = known_genes.iter().map(|known| overlap(axis, known)).max().unwrap_or(0);
        let is_stray = matches < 100 && 2 * matches < axis.len() && (matches < 3 || gene_likeness(axis) < 0.5);
        if is_stray { 0.0 } else { matches as f64 }
    };
    let spots = |axis: &Names| described.iter().map(|table| Join::new(axis, &table.rows).found()).max().unwrap_or(0);
    let controls = |axis: &Names| f64::from(axis.iter().any(|name| Role::named(name) == Role::Probe));
    let headed = || names_genes(corner).then_some(GenesIn::Rows).or(names_spots(corner).then_some(GenesIn::Columns));
    // Numbered spots may match numbered types, so matches count for more among names that look like genes.
    let found = by(&|axis| genes(axis) * gene_likeness(axis).max(0.01), 0.0)
        .map(|way| (way, "they match the other input's"))
        .or_else(|| Some((by(&|axis| -(spots(axis) as f64), 0.0)?, "the other names match its annotations")))
        .or_else(|| Some((by(&controls, 0.0)?, "control probes are among them")))
        .or_else(|| Some((by(&gene_likeness, 0.3)?, "they look like genes")))
        .or_else(|| Some((headed()?, "the first heading says so")));
    let (genes_in, cause) = found.unwrap_or((GenesIn::Rows, "that is R's convention"));
    let message = format!("the {genes_in} are taken as genes, since {cause}");
    let note = match found {
        Some(_) => Note::info(NoteKind::ReadAs, message),
        None => Note::warning(NoteKind::ReadAs, message).advising("if they are not, say so", "genes_in"),
    };
    notes.push(note.in_file(path));
    genes_in
}

/// Near 1 for gene names, which start in many ways or as IDs do; near 0 for barcodes and numbered spots.
pub(crate) fn gene_likeness(names: &Names) -> f64 {
    const SAMPLE: usize = 100;
    let sample: Vec<&String> = names.iter().step_by(names.len().div_ceil(SAMPLE).max(1)).collect();
    let is_barcode = |name: &str| name.as_bytes().windows(8).any(|run| run.iter().all(|base| b"ACGT".contains(base)));
    let stem = |name: &String| match name.to_lowercase() {
        _ if is_barcode(name) => String::new(),
        id if id.starts_with("ens") || id.starts_with("gene") => id,
        name => name.chars().take_while(|letter| letter.is_alphabetic()).take(3).collect(),
    };
    let stems: HashSet<String> = sample.iter().map(|name| stem(name)).filter(|stem| !stem.is_empty()).collect();
    stems.len().saturating_sub(1) as f64 / sample.len().max(1) as f64
}
