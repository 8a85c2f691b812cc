//! Neighbours in space.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cellmosaic_core::{Groups, Positions, Result, setting};
use cellmosaic_numeric::stats::quantile;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::collectors::{Ball, Gap, Nearest};
use crate::graph::sort_by_small_key;
use crate::neighbours::{Lists, nearest_lists, slides_or_one, unit_of};
use crate::tree::{LEAF, Point, Tree};
use crate::{Graph, Neighbours};

/// The points that one thread searches from in a row.
const TILE: usize = 1024;

/// A regular arrangement of spots, at any scale and angle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Lattice {
    /// Visium's hexagonal lattice: 6 neighbours, and in three dimensions also any spot one spacing above or below.
    Hexagonal,
    /// Squares that share a side (4), or cubes that share a face (6).
    Square,
    /// Squares (8) or cubes (26) that touch at all.
    SquareWithDiagonals,
}

impl Lattice {
    /// A distance, in steps, between the farthest neighbour and the nearest spot that is not one.
    fn reach(self, dimensions: usize) -> f64 {
        match (self, dimensions) {
            (Self::Hexagonal, 2) => 1.35,
            (Self::Hexagonal | Self::Square, _) => 1.2,
            (Self::SquareWithDiagonals, 2) => 1.7,
            (Self::SquareWithDiagonals, _) => 1.87,
        }
    }
}

/// Which spots count as neighbours: the choice between the searches of [`Neighbours`], as a setting.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Neighbourhood {
    /// This many nearest spots.
    Nearest(usize),
    /// The spots within this distance.
    Within(f64),
    /// The adjacent spots of a lattice.
    Lattice(Lattice),
}

impl Neighbourhood {
    /// Checks the number or the radius.
    ///
    /// # Errors
    /// If there would be no neighbours, or the radius is negative or not finite.
    pub fn check(&self) -> Result<()> {
        match *self {
            Self::Nearest(count) => setting::at_least("neighbours", count, 1),
            Self::Within(radius) => setting::non_negative("radius", radius),
            Self::Lattice(_) => Ok(()),
        }
    }

    /// The neighbours of each point on its own slide. With no `slides`, all points are on one.
    ///
    /// # Errors
    /// If the setting is out of range, `slides` has the wrong length, or there would be more than
    /// [`Graph::MOST_EDGES`] neighbours in all.
    pub fn find(&self, positions: &Positions, slides: Option<&Groups>) -> Result<Neighbours> {
        self.check()?;
        let slides = slides_or_one(slides, positions.len())?;
        if positions.dimensions() == 2 {
            self.find_in::<2>(positions, &slides)
        } else {
            self.find_in::<3>(positions, &slides)
        }
    }

    fn find_in<const D: usize>(&self, positions: &Positions, slides: &Groups) -> Result<Neighbours> {
        let trees: Vec<Slide<D>> = slides.members().par_iter().map(|members| Slide::new(positions, members)).collect();
        let radii: Vec<f64> = match *self {
            Self::Nearest(count) => return nearest(&trees, slides, count),
            Self::Within(radius) => trees.iter().map(|slide| radius / slide.unit).collect(),
            Self::Lattice(lattice) => trees.par_iter().map(|slide| lattice.reach(D) * slide.step()).collect(),
        };
        within(&trees, &radii, slides.len())
    }
}

impl Neighbours {
    /// The `count` nearest points on each point's slide, or all the others where there are fewer.
    ///
    /// # Errors
    /// As for [`Neighbourhood::find`].
    pub fn nearest(positions: &Positions, slides: Option<&Groups>, count: usize) -> Result<Self> {
        Neighbourhood::Nearest(count).find(positions, slides)
    }

    /// The points on the same slide that are no farther than `radius`.
    ///
    /// # Errors
    /// As for [`Neighbourhood::find`].
    pub fn within(positions: &Positions, slides: Option<&Groups>, radius: f64) -> Result<Self> {
        Neighbourhood::Within(radius).find(positions, slides)
    }

    /// The adjacent spots of a lattice. Spots at an edge or beside a hole have fewer neighbours, not more distant ones.
    ///
    /// Each slide's lattice spacing is estimated from its positions, which must have the same unit on every axis.
    ///
    /// # Errors
    /// As for [`Neighbourhood::find`].
    pub fn on_lattice(positions: &Positions, slides: Option<&Groups>, lattice: Lattice) -> Result<Self> {
        Neighbourhood::Lattice(lattice).find(positions, slides)
    }
}

/// The squared distance and index of the neighbours of several points, and the bounds of each point's stretch.
type Found = (Vec<(f64, u32)>, Vec<usize>);

/// The points of one slide, in multiples of `unit`.
struct Slide<const D: usize> {
    tree: Tree<D>,
    unit: f64,
}

impl<const D: usize> Slide<D> {
    fn new(positions: &Positions, members: &[usize]) -> Self {
        let at = |index: usize| -> [f64; D] { std::array::from_fn(|axis| positions.coordinates()[(index, axis)]) };
        let unit = unit_of(members.iter().flat_map(|&index| at(index)));
        let point = |&index: &usize| Point { at: at(index).map(|value| value / unit), index: index as u32 };
        Self { tree: Tree::new(members.iter().map(point).collect()), unit }
    }

    /// The step of a lattice: a low quantile of the gap to the next point, so that holes do not lengthen it.
    fn step(&self) -> f64 {
        let points = self.tree.points();
        let gaps = |leaf| {
            let mut gap = Gap([f64::INFINITY; LEAF]);
            self.tree.search(leaf, &mut gap);
            gap.0.into_iter().take(leaf.len()).filter(|squared| squared.is_finite()).map(f64::sqrt)
        };
        let mut gaps: Vec<f64> = points.chunks(LEAF).step_by(points.len().div_ceil(TILE)).flat_map(gaps).collect();
        if gaps.is_empty() { 0.0 } else { quantile(&mut gaps, 0.25) }
    }

    /// The points within `radius` of each of `points`, which are whole leaves.
    fn around(&self, points: &[Point<D>], radius: f64) -> Found {
        let (mut ball, mut found, mut ends) = (Ball::new(radius), Vec::new(), vec![0]);
        for leaf in points.chunks(LEAF) {
            ball.clear();
            self.tree.search(leaf, &mut ball);
            for lane in 0..leaf.len() {
                ball.add_lane(lane, &mut found);
                ends.push(found.len());
            }
        }
        (found, ends)
    }

    fn store(&self, lists: &Lists, point: &Point<D>, found: impl Iterator<Item = (f64, u32)>) {
        lists.set(point.index as usize, found.map(|(squared, index)| (squared.sqrt() * self.unit, index)));
    }
}

fn nearest<const D: usize>(trees: &[Slide<D>], slides: &Groups, count: usize) -> Result<Neighbours> {
    let lists = nearest_lists(slides, count)?;
    trees.par_iter().filter(|slide| slide.tree.points().len() > 1).for_each(|slide| {
        let points = slide.tree.points();
        points.par_chunks(TILE).for_each(|tile| {
            let mut nearest = Nearest::new(count.min(points.len() - 1));
            for leaf in tile.chunks(LEAF) {
                nearest.clear();
                slide.tree.search(leaf, &mut nearest);
                leaf.iter().enumerate().for_each(|(lane, point)| slide.store(&lists, point, nearest.of(lane)));
            }
        });
    });
    Ok(lists.finish())
}

fn within<const D: usize>(trees: &[Slide<D>], radii: &[f64], len: usize) -> Result<Neighbours> {
    const SAMPLED: usize = 64;
    let slides = || trees.par_iter().zip(radii);
    let count = |step: usize| -> Result<usize> {
        let total = AtomicUsize::new(0);
        slides().try_for_each(|(slide, &radius)| {
            slide.tree.points().par_chunks(LEAF).step_by(step).try_for_each(|leaf| {
                let found = step * slide.around(leaf, radius).0.len();
                Graph::check_edges(total.fetch_add(found, Relaxed) + found)
            })
        })?;
        Ok(total.into_inner())
    };
    // Where a sample finds many, all are counted first, so that a radius in the wrong unit cannot fill the memory.
    if !count(SAMPLED).is_ok_and(|edges| edges < Graph::MOST_EDGES / 16) {
        count(1)?;
    }
    let search = |(slide, &radius): (&Slide<D>, &f64)| {
        let tile = |tile| {
            let (mut found, ends) = slide.around(tile, radius);
            for ends in ends.windows(2) {
                sort_by_small_key(&mut found[ends[0]..ends[1]], |&(squared, index)| (squared.to_bits(), index));
            }
            (found, ends)
        };
        slide.tree.points().par_chunks(TILE).map(tile).collect()
    };
    let (found, mut lengths): (Vec<Vec<Found>>, _) = (slides().map(search).collect(), vec![0; len]);
    for (slide, tiles) in trees.iter().zip(&found) {
        let ends = tiles.iter().flat_map(|(_, ends)| ends.windows(2));
        ends.zip(slide.tree.points()).for_each(|(ends, point)| lengths[point.index as usize] = ends[1] - ends[0]);
    }
    let lists = Lists::new(lengths)?;
    trees.par_iter().zip(found).for_each(|(slide, tiles)| {
        slide.tree.points().par_chunks(TILE).zip(tiles).for_each(|(points, (found, ends))| {
            for (point, ends) in points.iter().zip(ends.windows(2)) {
                slide.store(&lists, point, found[ends[0]..ends[1]].iter().copied());
            }
        });
    });
    Ok(lists.finish())
}
