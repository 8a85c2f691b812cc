//! Carrying CARD's maps to points that were not measured.

use std::f64::consts::PI;

use cellmosaic_core::{Error, Groups, Names, Positions, Result, Table, setting};
use cellmosaic_graph::Neighbours;
use cellmosaic_numeric::{View, product, stats};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

/// Two points are joined when each is among this many nearest of the other.
const NEIGHBOURS: usize = 10;

/// The maps that [`Card`](super::Card) fitted, with their spatial prior.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub(super) positions: Positions,
    pub(super) slides: Groups,
    pub(super) abundances: DMatrix<f64>,
    pub(super) means: DVector<f64>,
    pub(super) correlation: f64,
    pub(super) width: f64,
    pub(super) basis: Table,
}

/// The proportions and abundances imputed at unmeasured points.
#[derive(Clone, Debug, PartialEq)]
pub struct Imputed {
    /// The points. Those of a grid are named by their slide and a number.
    pub positions: Positions,
    /// Points × types, each row summing to 1.
    pub proportions: Table,
    /// Points × types, before each row is divided by its sum.
    pub abundances: Table,
    basis: Table,
}

impl Imputed {
    /// Points × genes used: the expression that the abundances imply.
    ///
    /// # Errors
    /// If [`abundances`](Self::abundances) was replaced by a table of other types.
    pub fn expression(&self) -> Result<Table> {
        Error::check_length("cell types", self.basis.columns().len(), self.abundances.columns().len())?;
        let expression = product(self.abundances.values(), View::from(self.basis.values()).t());
        Table::new(expression, self.abundances.rows(), self.basis.rows())
    }
}

impl Field {
    /// Imputes the abundances at `points` as the CAR prior's conditional mean, given the spots of one slide.
    ///
    /// `slide` may be `None` if only one slide was fitted. Points and spots are linked if they are mutual ten nearest
    /// neighbours. A point with no link gets each type's prior mean.
    ///
    /// # Errors
    /// If the slide is unknown, or is `None` when there are several, or the points and spots differ in their number of
    /// coordinates.
    pub fn impute(&self, points: &Positions, slide: Option<&str>) -> Result<Imputed> {
        Error::check_length("coordinates of each point", self.positions.dimensions(), points.dimensions())?;
        let slides = self.slides.names();
        let expected = format_args!("one of the slides ({})", slides.examples());
        setting::require("slide", "not given", slide.is_some() || slides.len() == 1, expected)?;
        let slide = slides.locate(&[slide.unwrap_or(&slides[0])].into(), "slides that were fitted")?[0];
        self.named(points.clone(), self.abundances_at(points.coordinates(), &self.slides.members()[slide])?)
    }

    /// The maps on a square grid over the tissue of each slide.
    pub(super) fn on_grid(&self, points_per_spot: f64) -> Result<Imputed> {
        const MOST_POINTS: f64 = 2e7;
        let (is_flat, wanted) = (self.positions.dimensions() == 2, points_per_spot * self.positions.len() as f64);
        setting::require("imputed_per_spot", points_per_spot, is_flat, "0 for positions in three dimensions")?;
        setting::require(
            "imputed_per_spot",
            points_per_spot,
            wanted <= MOST_POINTS,
            "small enough to give 2e7 points",
        )?;
        let (mut names, mut coordinates, mut abundances) = (Vec::new(), Vec::new(), Vec::new());
        for (slide, spots) in self.slides.names().iter().zip(self.slides.members()) {
            let points = grid(&self.positions.select(&spots), points_per_spot)?;
            names.extend((0..points.nrows()).map(|point| format!("{slide}_{point}")));
            abundances.extend(self.abundances_at(&points, &spots)?.transpose().iter());
            coordinates.extend(points.transpose().iter());
        }
        let abundances = DMatrix::from_row_slice(names.len(), self.means.len(), &abundances);
        self.named(Positions::new(DMatrix::from_row_slice(names.len(), 2, &coordinates), names)?, abundances)
    }

    fn named(&self, positions: Positions, abundances: DMatrix<f64>) -> Result<Imputed> {
        let abundances = Table::new(abundances, positions.names(), self.basis.columns())?;
        Ok(Imputed { proportions: abundances.row_shares(), basis: self.basis.clone(), abundances, positions })
    }

    /// b − L₁₁⁻¹ L₁₂ (v − b), with 1 the points and 2 the spots.
    fn abundances_at(&self, points: &DMatrix<f64>, spots: &[usize]) -> Result<DMatrix<f64>> {
        let (measured, n_points) = (self.positions.coordinates().select_rows(spots), points.nrows());
        let side = measured.column_iter().map(|axis| axis.max() - axis.min()).fold(0.0, f64::max);
        let coordinate =
            |row: usize, axis| if row < n_points { points[(row, axis)] } else { measured[(row - n_points, axis)] };
        let all = DMatrix::from_fn(n_points + spots.len(), points.ncols(), coordinate);
        let nearest =
            Neighbours::nearest(&Positions::new(all, Names::numbered("", n_points + spots.len()))?, None, NEIGHBOURS)?;
        let width = (self.width * side).max(f64::MIN_POSITIVE);
        let edges_of = |point: usize| {
            let edges = nearest.of(point).iter().zip(nearest.distances(point));
            let mutual = edges.filter(|(other, _)| nearest.of(**other as usize).contains(&(point as u32)));
            let weighted = mutual.map(|(&other, distance)| (other as usize, (-(distance / width).powi(2) / 2.0).exp()));
            weighted.filter(|&(_, weight)| weight > 1e-100).collect()
        };
        let system =
            System { edges: (0..n_points).into_par_iter().map(edges_of).collect(), correlation: self.correlation };
        let map_of = |cell_type: usize| {
            let mean = self.means[cell_type];
            let known = |spot: usize| self.abundances[(spots[spot], cell_type)] - mean;
            system.solve(known).map(|deviation| (mean + deviation).max(0.0))
        };
        Ok(DMatrix::from_columns(&(0..self.means.len()).into_par_iter().map(map_of).collect::<Vec<_>>()))
    }
}

/// The weighted edges of each new point, to other new points and, numbered after them, to spots.
struct System {
    edges: Vec<Vec<(usize, f64)>>,
    correlation: f64,
}

impl System {
    /// Each point's deviation from the mean, by conjugate gradients with the degrees as preconditioner.
    fn solve(&self, known: impl Fn(usize) -> f64) -> DVector<f64> {
        const TOLERANCE: f64 = 1e-11;
        const MOST_STEPS: usize = 10_000;
        let n_points = self.edges.len();
        let sum_edges = |value: &dyn Fn(usize) -> f64| {
            let sums = self.edges.iter().map(|edges| edges.iter().map(|&(other, weight)| weight * value(other)).sum());
            DVector::<f64>::from_iterator(n_points, sums)
        };
        let degrees = sum_edges(&|_| 1.0).map(|degree| if degree > 0.0 { degree } else { 1.0 });
        let mut residual = sum_edges(&|other| other.checked_sub(n_points).map_or(0.0, &known)) * self.correlation;
        let (mut solution, mut direction) = (DVector::zeros(n_points), residual.component_div(&degrees));
        let (mut size, mut error) = (residual.dot(&direction), direction.amax());
        let allowed_error = TOLERANCE * error;
        for _ in 0..MOST_STEPS {
            if error <= allowed_error || size <= 0.0 {
                break;
            }
            let neighbours = sum_edges(&|other| direction.get(other).copied().unwrap_or(0.0));
            let image = direction.component_mul(&degrees) - neighbours * self.correlation;
            let step = size / direction.dot(&image);
            solution.axpy(step, &direction, 1.0);
            residual.axpy(-step, &image, 1.0);
            let preconditioned = residual.component_div(&degrees);
            let next_size = residual.dot(&preconditioned);
            direction.axpy(1.0, &preconditioned, next_size / size);
            (size, error) = (next_size, preconditioned.amax());
        }
        solution
    }
}

/// The points of a square grid that lie within the spots' bounds and close to a spot.
fn grid(spots: &Positions, points_per_spot: f64) -> Result<DMatrix<f64>> {
    /// On a square or hexagonal lattice, no place is farther than this many spacings from a spot.
    const REACH: f64 = 0.75;
    let (nearest, coordinates) = (Neighbours::nearest(spots, None, 8)?, spots.coordinates());
    let spacing_at = |spot| {
        let distances = nearest.distances(spot);
        distances.last().map_or(0.0, |radius| radius * (PI / (distances.len() + 1) as f64).sqrt())
    };
    let spacing = stats::median(&mut Vec::from_iter((0..spots.len()).map(spacing_at)));
    let (step, reach) = (spacing / points_per_spot.sqrt(), REACH * spacing);
    let bounds = [0, 1].map(|axis| (coordinates.column(axis).min(), coordinates.column(axis).max()));
    let place = |axis: usize, index: i64| bounds[axis].0 + step * index as f64;
    let mut nodes = Vec::new();
    for spot in coordinates.row_iter().filter(|_| spacing > 0.0) {
        let [columns, rows] = [0, 1].map(|axis| {
            let (low, high) = bounds[axis];
            let (from, to) = ((spot[axis] - reach).max(low), (spot[axis] + reach).min(high));
            ((from - low) / step).ceil() as i64..=((to - low) / step).floor() as i64
        });
        let candidates = columns.flat_map(|column| rows.clone().map(move |row| [column, row]));
        nodes.extend(
            candidates.filter(|node| (place(0, node[0]) - spot[0]).hypot(place(1, node[1]) - spot[1]) <= reach),
        );
    }
    nodes.sort_unstable();
    nodes.dedup();
    Ok(DMatrix::from_fn(nodes.len(), 2, |node, axis| place(axis, nodes[node][axis])))
}
