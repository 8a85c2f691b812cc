//! A Gaussian kernel between all pairs of spots, applied in linear time.

use cellmosaic_core::{Groups, Positions, Result, setting};
use cellmosaic_numeric::{View, ViewMut, multiply, vectorized};
use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::neighbours::{slides_or_one, unit_of};

/// The grid nodes along an axis from which a spot is interpolated.
const STENCIL: usize = 8;

/// Grid steps in one width of the kernel.
const STEPS_IN_WIDTH: f64 = 6.0;

/// The columns that go through the grid together.
const BLOCK: usize = 4;

/// A slide of up to this many spots is quicker without the grid.
const MOST_DIRECT: usize = 768;

type Block = [f64; BLOCK];

/// The kernel W_ij = exp(−|s_i − s_j|² / (2σ²)) for different spots of one slide, and zero otherwise, as CARD uses it.
///
/// σ is a fraction of the slide's longest side, so W is smooth and dense. It is never stored: values are spread onto a
/// grid by Lagrange interpolation, convolved along each axis, and interpolated back. That takes time linear in the
/// number of spots, with a relative error of about 10⁻⁷. Small slides are multiplied directly. For a kernel that is
/// narrow enough to be sparse, see [`Neighbours::gaussian`](crate::Neighbours::gaussian).
///
/// ```
/// use cellmosaic_core::{Positions, nalgebra::dmatrix};
/// use cellmosaic_graph::GaussianKernel;
///
/// let positions = Positions::new(dmatrix![0.0, 0.0; 10.0, 0.0], ["a", "b"])?;
/// let smoothed = GaussianKernel::new(&positions, None, 1.0)?.times(&dmatrix![1.0; 0.0]);
/// assert_eq!(smoothed, dmatrix![0.0; (-0.5_f64).exp()]);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct GaussianKernel {
    slides: Vec<(Vec<usize>, Form)>,
    degrees: Vec<f64>,
}

#[derive(Clone, Debug)]
enum Form {
    Direct(DMatrix<f64>),
    Grid(Grid),
}

impl GaussianKernel {
    /// The kernel whose σ is `width` times the longest side of each slide. With no `slides`, all spots are on one.
    ///
    /// # Errors
    /// If `width` is below 0.01 (0.05 in three dimensions) or above 100, or `slides` has the wrong length.
    pub fn new(positions: &Positions, slides: Option<&Groups>, width: f64) -> Result<Self> {
        setting::within("kernel width", width, if positions.dimensions() == 2 { 0.01 } else { 0.05 }..=100.0)?;
        let form = |members: Vec<usize>| {
            let points = in_widths(positions.coordinates().select_rows(&members), width);
            let form = if members.len() <= MOST_DIRECT {
                Form::Direct(direct(&points))
            } else {
                Form::Grid(Grid::new(&points))
            };
            (members, form)
        };
        let slides = slides_or_one(slides, positions.len())?.members().into_par_iter().map(form).collect();
        let kernel = Self { slides, degrees: vec![0.0; positions.len()] };
        let sums = kernel.times(&DMatrix::from_element(positions.len(), 1, 1.0));
        Ok(Self { degrees: sums.iter().map(|sum| sum.max(0.0)).collect(), ..kernel })
    }

    /// The sum of each row of W. It is zero for a spot that is alone or far from all others.
    pub fn degrees(&self) -> &[f64] {
        &self.degrees
    }

    /// W times `values`. Panics unless they have a row for each spot.
    pub fn times(&self, values: &DMatrix<f64>) -> DMatrix<f64> {
        let len = self.degrees.len();
        assert_eq!(values.nrows(), len, "one row for each spot");
        let mut product = DMatrix::zeros(len, values.ncols());
        let chunk = (len * BLOCK).max(1);
        product.as_mut_slice().par_chunks_mut(chunk).zip(values.as_slice().par_chunks(chunk)).for_each(
            |(out, values)| {
                for (members, form) in &self.slides {
                    let read =
                        |&spot: &usize| std::array::from_fn(|column| *values.get(column * len + spot).unwrap_or(&0.0));
                    let mut blocks: Vec<Block> = members.iter().map(read).collect();
                    match form {
                        Form::Direct(matrix) => blocks = along_axis(matrix, &blocks, 1),
                        Form::Grid(grid) => grid.apply(&mut blocks),
                    }
                    for (column, out) in out.chunks_exact_mut(len).enumerate() {
                        members.iter().zip(&blocks).for_each(|(&spot, block)| out[spot] = block[column]);
                    }
                }
            },
        );
        product
    }
}

/// Coordinates from the slide's corner, in multiples of σ.
fn in_widths(mut points: DMatrix<f64>, width: f64) -> DMatrix<f64> {
    points /= unit_of(points.iter().copied());
    points.column_iter_mut().for_each(|mut axis| axis.add_scalar_mut(-axis.min()));
    let longest = points.max();
    if longest > 0.0 { points / longest / width } else { points }
}

fn direct(points: &DMatrix<f64>) -> DMatrix<f64> {
    DMatrix::from_fn(points.nrows(), points.nrows(), |row, column| {
        let squared: f64 = points.column_iter().map(|axis| (axis[row] - axis[column]).powi(2)).sum();
        if row == column { 0.0 } else { (-0.5 * squared).exp() }
    })
}

/// Multiplies by `matrix` along the axis on which neighbouring nodes are `stride` blocks apart.
fn along_axis(matrix: &DMatrix<f64>, blocks: &[Block], stride: usize) -> Vec<Block> {
    let (len, inner) = (matrix.nrows(), stride * BLOCK);
    let mut out = vec![[0.0; BLOCK]; blocks.len()];
    let slabs = blocks.as_flattened().chunks_exact(len * inner);
    for (out, slab) in out.as_flattened_mut().chunks_exact_mut(len * inner).zip(slabs) {
        multiply(ViewMut::by_rows(out, len, inner), matrix, View::by_rows(slab, len, inner));
    }
    out
}

#[derive(Clone, Debug)]
struct Grid {
    /// The kernel between the nodes of each axis. Nodes of the first axis are adjacent in memory.
    blurs: Vec<DMatrix<f64>>,
    /// Each spot's first node, and what the grid gives it from itself.
    spots: Vec<(usize, f64)>,
    /// The interpolation weights of each spot along each axis.
    weights: Vec<[f64; STENCIL]>,
}

impl Grid {
    fn new(points: &DMatrix<f64>) -> Self {
        let blur = |len| {
            DMatrix::from_fn(len, len, |row, column| {
                (-0.5 * (row.abs_diff(column) as f64 / STEPS_IN_WIDTH).powi(2)).exp()
            })
        };
        let blurs: Vec<_> =
            points.column_iter().map(|axis| blur((axis.max() * STEPS_IN_WIDTH) as usize + STENCIL)).collect();
        let near = blur(STENCIL).fixed_view::<STENCIL, STENCIL>(0, 0).into_owned();
        let (mut spots, mut weights) = (Vec::with_capacity(points.nrows()), Vec::with_capacity(points.len()));
        for point in points.row_iter() {
            let (mut first, mut own, mut stride) = (0, 1.0, 1);
            for (coordinate, blur) in point.iter().zip(&blurs) {
                let steps = coordinate * STEPS_IN_WIDTH;
                let basis = nalgebra::SVector::from(lagrange(steps.fract() + (STENCIL / 2 - 1) as f64));
                first += steps as usize * stride;
                own *= basis.dot(&(near * basis));
                stride *= blur.nrows();
                weights.push(basis.into());
            }
            spots.push((first, own));
        }
        Self { blurs, spots, weights }
    }

    fn apply(&self, values: &mut [Block]) {
        let mut nodes = vec![[0.0; BLOCK]; self.blurs.iter().map(DMatrix::nrows).product()];
        self.for_each_line(
            values,
            #[inline(always)]
            |value, first, scale, weights| {
                for (node, weight) in nodes[first..first + STENCIL].iter_mut().zip(weights) {
                    add(node, *weight, &value.map(|value| value * scale));
                }
            },
        );
        let mut stride = 1;
        for blur in &self.blurs {
            nodes = along_axis(blur, &nodes, stride);
            stride *= blur.nrows();
        }
        values.iter_mut().zip(&self.spots).for_each(|(value, (_, own))| *value = value.map(|value| -own * value));
        self.for_each_line(
            values,
            #[inline(always)]
            |value, first, scale, weights| {
                let mut line = [0.0; BLOCK];
                for (node, weight) in nodes[first..first + STENCIL].iter().zip(weights) {
                    add(&mut line, *weight, node);
                }
                add(value, scale, &line);
            },
        );
    }

    /// Visits each line of each spot's stencil with its first node, its own weight, and the weights along it.
    #[inline(always)]
    fn for_each_line(&self, values: &mut [Block], mut visit: impl FnMut(&mut Block, usize, f64, &[f64; STENCIL])) {
        let (row, plane) = (self.blurs[0].nrows(), self.blurs[0].nrows() * self.blurs[1].nrows());
        let spots = self.spots.iter().zip(self.weights.chunks_exact(self.blurs.len()));
        vectorized(
            #[inline(always)]
            || {
                for (stored, ((first, _), weights)) in values.iter_mut().zip(spots) {
                    let mut value = *stored;
                    for (z, z_weight) in weights.get(2).map_or(&[1.0][..], |weights| weights).iter().enumerate() {
                        for (y, y_weight) in weights[1].iter().enumerate() {
                            visit(&mut value, first + z * plane + y * row, z_weight * y_weight, &weights[0]);
                        }
                    }
                    *stored = value;
                }
            },
        );
    }
}

#[inline(always)]
fn add(target: &mut Block, scale: f64, source: &Block) {
    *target = std::array::from_fn(|column| target[column] + scale * source[column]);
}

/// The Lagrange basis on the nodes 0, 1, …, at `place`.
fn lagrange(place: f64) -> [f64; STENCIL] {
    std::array::from_fn(|node| {
        let others = (0..STENCIL).filter(|&other| other != node).map(|other| other as f64);
        let (above, below) =
            others.fold((1.0, 1.0), |(above, below), other| (above * (place - other), below * (node as f64 - other)));
        above / below
    })
}
