//! Aggregating Visium HD bins into larger ones, and cropping a slide to a region.

use std::collections::HashMap;

use cellmosaic_core::nalgebra::{DMatrix, Matrix2, Vector2};
use cellmosaic_core::{Names, Note, NoteKind};
use cellmosaic_files::InFile;

use crate::sparse::places_of;
use crate::{Column, Dataset, Error, Frame, Region, Result};

/// The size in a name such as `square_008um`, in lower case.
pub(crate) fn bin_size_in(name: &str) -> Option<u32> {
    name.split_once("square_")?.1.split("um").next()?.parse().ok().filter(|&size| size > 0)
}

/// What a barcode such as `s_008um_00307_00125-1` says.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Bin<'a> {
    size: u32,
    /// The row and the column.
    place: [u32; 2],
    suffix: &'a str,
}

impl<'a> Bin<'a> {
    fn parse(barcode: &'a str) -> Option<Self> {
        let (size, rest) = barcode.strip_prefix("s_")?.split_once("um_")?;
        let (row, rest) = rest.split_once('_')?;
        let (column, suffix) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        Some(Self { size: size.parse().ok()?, place: [row.parse().ok()?, column.parse().ok()?], suffix })
    }

    fn barcode(&self) -> String {
        format!("s_{:03}um_{:05}_{:05}{}", self.size, self.place[0], self.place[1], self.suffix)
    }
}

impl Dataset {
    /// The dataset with its bins added up to squares of `size` µm, on the grid that Space Ranger would use.
    pub(crate) fn binned(mut self, size: u32) -> Result<Self> {
        let refuse = |cause: String, remedy: String| Err(Error::needs_option(&self.path, cause, remedy, "bin_size"));
        let in_barcode = self.obs.rows.first().and_then(|barcode| Bin::parse(barcode)).map(|bin| bin.size);
        let in_path = || self.path.iter().rev().find_map(|part| bin_size_in(&part.to_string_lossy()));
        let Some(own) = in_barcode.or_else(in_path) else {
            return refuse("it has no Visium HD bins".into(), "ask for no size".into());
        };
        if own == size {
            return Ok(self);
        }
        let small = self.obs.rows.iter().map(|barcode| Bin::parse(barcode).filter(|bin| bin.size == own));
        let small = match small.collect::<Option<Vec<_>>>() {
            Some(small) if size > 0 && size.is_multiple_of(own) => small,
            found => {
                let remedy = if found.is_some() { "a multiple of " } else { "" };
                return refuse(format!("its bins are {own} µm, not {size}"), format!("choose {remedy}{own}"));
            }
        };
        self.obs.rows.check_unique("bin").in_file(&self.path)?;
        let (factor, mut large, mut lookup) = (size / own, Vec::new(), HashMap::new());
        let (mut places, mut firsts) = (Vec::with_capacity(small.len()), Vec::new());
        for (row, bin) in small.iter().enumerate() {
            let bin = Bin { size, place: bin.place.map(|index| index / factor), ..*bin };
            places.push(*lookup.entry(bin).or_insert_with(|| {
                large.push(bin);
                firsts.push(row);
                large.len() as u32 - 1
            }));
        }

        let mut obs = Frame::new(&self.obs.path, Names::from_iter(large.iter().map(Bin::barcode)));
        for (heading, column) in self.obs.columns() {
            let same = |(row, &place): (usize, &u32)| column.label(row) == column.label(firsts[place as usize]);
            let index = |axis: usize| Column::from_numbers(large.iter().map(|bin| bin.place[axis].into()).collect());
            match heading {
                "array_row" => obs.insert(heading, index(0)),
                "array_col" => obs.insert(heading, index(1)),
                "in_tissue" => {
                    let mut any = vec![0.0_f64; large.len()];
                    let flags = places.iter().zip(self.obs.numbers(heading)?);
                    flags.filter(|&(_, flag)| flag != 0.0).for_each(|(&place, _)| any[place as usize] = 1.0);
                    obs.insert(heading, Column::from_numbers(any));
                }
                _ if places.iter().enumerate().all(same) => {
                    obs.insert(heading, column.pick(firsts.iter().copied().map(Some)))
                }
                _ => {}
            }
        }
        if let Some(placement) = &mut self.placement {
            let offset =
                |bin: &Bin<'_>| bin.place.map(|index| f64::from(index % factor) - f64::from(factor - 1) / 2.0).into();
            placement.coordinates =
                centres(&placement.coordinates, &Vec::from_iter(small.iter().map(offset)), &places, &firsts);
        }
        let message = format!("{} bins of {own} µm are added up into {} of {size} µm", small.len(), large.len());
        self.notes.push(Note::info(NoteKind::ReadAs, message));
        let n_rows = large.len();
        Ok(Self { matrix: self.matrix.gathered(places, n_rows), obs, bin_microns: Some(size), ..self })
    }

    /// The dataset with only the spots whose centres lie in `region`.
    pub(crate) fn cropped(mut self, region: &Region) -> Result<Self> {
        let Some(placement) = &mut self.placement else {
            return Err(Error::needs_option(&self.path, "it has no positions to crop by", "give them", "positions"));
        };
        let (points, all) = (&placement.coordinates, self.obs.rows.len());
        let rows = Vec::from_iter((0..all).filter(|&row| region.holds([points[(row, 0)], points[(row, 1)]])));
        if rows.is_empty() {
            let ends = |axis| points.column(axis).iter().fold([f64::NAN; 2], |[a, b], &at| [a.min(at), b.max(at)]);
            let ([x0, x1], [y0, y1]) = (ends(0), ends(1));
            let remedy = format!("choose a part of {x0},{y0},{x1},{y1}");
            return Err(Error::needs_option(&self.path, format!("no spot lies in {region}"), remedy, "region"));
        }
        placement.coordinates = points.select_rows(&rows);
        self.notes.push(Note::info(NoteKind::SpotsLeftOut, format!("spots kept in {region}: {} of {all}", rows.len())));
        Ok(Self {
            matrix: self.matrix.gathered(places_of(&rows, all), rows.len()),
            obs: self.obs.select(&rows),
            ..self
        })
    }
}

/// The centre of each large bin, even where only some of its small ones are there.
///
/// `offsets` are the small bins' rows and columns from that centre, and `firsts` has one small bin of each large one.
fn centres(points: &DMatrix<f64>, offsets: &[Vector2<f64>], places: &[u32], firsts: &[usize]) -> DMatrix<f64> {
    let mut centres = DMatrix::zeros(firsts.len(), points.ncols());
    let mut sizes = vec![0.0; firsts.len()];
    places.iter().for_each(|&place| sizes[place as usize] += 1.0);
    for (points, mut centres) in points.column_iter().zip(centres.column_iter_mut()) {
        // Least squares gives how far a row and a column of the grid move this coordinate.
        let (mut gram, mut moved) = (Matrix2::zeros(), Vector2::zeros());
        for (row, first) in places.iter().map(|&place| firsts[place as usize]).enumerate() {
            let (steps, distance) = (offsets[row] - offsets[first], points[row] - points[first]);
            if distance.is_finite() {
                (gram, moved) = (gram + steps * steps.transpose(), moved + steps * distance);
            }
        }
        let slope = gram.try_inverse().or_else(|| gram.pseudo_inverse(1e-6).ok()).unwrap_or_default() * moved;
        for (row, &place) in places.iter().enumerate() {
            centres[place as usize] += (points[row] - slope.dot(&offsets[row])) / sizes[place as usize];
        }
    }
    centres
}
