//! Neighbours in space.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cellmosaic_core::{Groups, Positions, Result, setting};
use cellmosaic_numeric::stats::quantile;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::collectors::{Ball, Gap, Nearest};
use crate::neighbours::{Lists, nearest_lists, slides_or_one, unit_of};
use crate::tree::{LEAF, Point, Tree};
use crate::{Graph, Neighbours};

/// The points that one thread searches from in a row.
const TILE: usize = 1024;

/// A regular arrangement of spots, at any scale and angle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lattice {
    /// Visium's: 6 neighbours, and in three dimensions any spot one step above or below.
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
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

    /// The adjacent spots of a lattice. Spots at an edge or beside a hole have fewer, and reach no farther.
    ///
    /// Each slide's step is measured from its positions, which must be in one unit along every axis.
    ///
    /// # Errors
    /// As for [`Neighbourhood::find`].
    pub fn on_lattice(positions: &Positions, slides: Option<&Groups>, lattice: Lattice) -> Result<Self> {
        Neighbourhood::Lattice(lattice).find(positions, slides)
    }
}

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

/// Counts first, so that a radius in the wrong unit is refused before it fills the memory.
fn within<const D: usize>(trees: &[Slide<D>], radii: &[f64], len: usize) -> Result<Neighbours> {
    type Visit<'a, const D: usize> = dyn Fn(&Slide<D>, &Point<D>, &mut [(f64, u32)]) -> Result<()> + Sync + 'a;
    let visit_all = |visit: &Visit<'_, D>| {
        trees.par_iter().zip(radii).try_for_each(|(slide, radius)| {
            let ball = || Ball { limit: (radius * radius).min(f64::MAX), found: Default::default() };
            slide.tree.points().par_chunks(LEAF).try_for_each_init(ball, |ball, leaf| {
                ball.found.iter_mut().for_each(Vec::clear);
                slide.tree.search(leaf, ball);
                leaf.iter().zip(&mut ball.found).try_for_each(|(point, found)| visit(slide, point, found))
            })
        })
    };
    let (lengths, total) = (Vec::from_iter((0..len).map(|_| AtomicUsize::new(0))), AtomicUsize::new(0));
    visit_all(&|_, point, found| {
        lengths[point.index as usize].store(found.len(), Relaxed);
        Graph::check_edges(total.fetch_add(found.len(), Relaxed) + found.len())
    })?;
    let lists = Lists::new(lengths.into_iter().map(AtomicUsize::into_inner))?;
    visit_all(&|slide, point, found| {
        found.sort_unstable_by_key(|&(squared, index)| (squared.to_bits(), index));
        slide.store(&lists, point, found.iter().copied());
        Ok(())
    })?;
    Ok(lists.finish())
}
