//! Simulated slides in the layout of Space Ranger, with a sample sheet.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use cellmosaic_core::{Groups, Spots};
use cellmosaic_io::{OutputFolder, write_labels, write_whole};

use crate::Result;

/// The sample sheet and the folders that [`write`] makes for that many slides.
pub(super) fn names(slides: usize) -> Vec<String> {
    // The simulator refuses more.
    let slides = cellmosaic_eval::padded_names("slide", slides.min(1000));
    slides.iter().map(|slide| format!("{slide}/outs/")).chain(["samples.csv".into()]).collect()
}

/// Writes `<slide>/outs` for each slide of a simulation, and `samples.csv`.
pub(super) fn write(files: &mut OutputFolder, spots: &Spots) -> Result<()> {
    let (counts, slides) = (spots.counts(), spots.slides());
    let positions = spots.positions().expect("simulated spots have positions").coordinates();
    for (slide, members) in slides.names().iter().zip(slides.members()) {
        // Joining the slides puts this prefix back, so the names are those of the truth.
        let prefix = format!("{slide}_");
        let barcode = |spot: usize| spots.names()[spot].trim_start_matches(&prefix);
        let mut add = |name: &str, fill: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
            files.write(&format!("{slide}/outs/{name}"), |path| {
                write_whole(path, |path| {
                    let mut out = BufWriter::new(File::create(path)?);
                    fill(&mut out).and_then(|()| out.flush())
                })
            })
        };
        add("filtered_feature_bc_matrix/barcodes.tsv", &|out| {
            members.iter().try_for_each(|&spot| writeln!(out, "{}", barcode(spot)))
        })?;
        add("filtered_feature_bc_matrix/features.tsv", &|out| {
            let mut names = counts.genes().iter().map(|name| match name.contains(['"', '\t', '\n', '\r']) {
                true => format!("\"{}\"", name.replace('"', "\"\"")),
                false => name.clone(),
            });
            names.try_for_each(|name| writeln!(out, "{name}\t{name}\tGene Expression"))
        })?;
        add("filtered_feature_bc_matrix/matrix.mtx", &|out| {
            let entries: usize = members.iter().map(|&spot| counts.row(spot).len()).sum();
            writeln!(out, "%%MatrixMarket matrix coordinate integer general")?;
            writeln!(out, "{} {} {entries}", counts.n_genes(), members.len())?;
            members.iter().zip(1..).try_for_each(|(&spot, column): (_, usize)| {
                counts.row(spot).try_for_each(|(gene, count)| writeln!(out, "{} {column} {count}", gene + 1))
            })
        })?;
        add("spatial/tissue_positions.csv", &|out| {
            writeln!(out, "barcode,in_tissue,array_row,array_col,pxl_row_in_fullres,pxl_col_in_fullres")?;
            let width = members.iter().take_while(|&&spot| positions[(spot, 1)] == positions[(members[0], 1)]).count();
            members.iter().enumerate().try_for_each(|(place, &spot)| {
                let (x, y) = (positions[(spot, 0)], positions[(spot, 1)]);
                writeln!(out, "{},1,{},{},{y},{x}", barcode(spot), place / width, place % width)
            })
        })?;
    }
    let paths = Groups::from_labels(slides.names().iter().map(|slide| format!("{slide}/outs")));
    Ok(files.write("samples.csv", |path| write_labels(path, "sample", slides.names(), &[("path", &paths)]))?)
}
