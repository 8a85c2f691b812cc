//! Matrices cut into strips of 64 spots, so that a sparse product keeps its sums in registers and its terms in cache.

use std::ops::Range;

use cellmosaic_numeric::simd::{Lanes, Simd, WithSimd, dispatch};
use cellmosaic_numeric::vectorized;
use rayon::prelude::*;

use super::objective::{Evaluation, Objective, Overlaps};

/// The spots of a strip.
pub(super) const WIDTH: usize = 64;
/// The lines that fit the first-level cache together.
pub(super) const BLOCK: usize = 96;

/// One gene or cell over one strip.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Line(pub(super) [f32; WIDTH]);

impl Line {
    pub(super) const ZERO: Self = Self([0.0; WIDTH]);
}

/// A sparse matrix stored by row within each [`BLOCK`] of columns.
pub(super) struct Blocks {
    n_rows: usize,
    /// Where each row of each block starts.
    starts: Vec<usize>,
    /// The column within the block, and the value.
    entries: Vec<(u32, f32)>,
}

impl Blocks {
    /// Takes `(row, column, value)` in any order.
    pub(super) fn new(
        [n_rows, n_columns]: [usize; 2],
        given: impl Iterator<Item = (usize, usize, f32)> + Clone,
    ) -> Self {
        let mut starts = vec![0; n_columns.div_ceil(BLOCK) * n_rows + 1];
        given.clone().for_each(|(row, column, _)| starts[column / BLOCK * n_rows + row + 1] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let (mut next, mut entries) = (starts.clone(), vec![(0, 0.0); starts[starts.len() - 1]]);
        for (row, column, value) in given {
            let place = &mut next[column / BLOCK * n_rows + row];
            entries[*place] = ((column % BLOCK) as u32, value);
            *place += 1;
        }
        Self { n_rows, starts, entries }
    }

    /// Adds one block of columns times `source` to `target`, whose lines are the rows from `first_row` on.
    pub(super) fn multiply_add(&self, block: usize, first_row: usize, source: &[Line], target: &mut [Line]) {
        let starts = &self.starts[block * self.n_rows + first_row..];
        dispatch(Product { starts, entries: &self.entries, source, target });
    }
}

struct Product<'a> {
    starts: &'a [usize],
    entries: &'a [(u32, f32)],
    source: &'a [Line],
    target: &'a mut [Line],
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        const REGISTERS: usize = 8;
        let vectors = REGISTERS.min(WIDTH / S::F32_LANES);
        for (line, span) in self.target.iter_mut().zip(self.starts.windows(2)) {
            for part in 0..WIDTH / (vectors * S::F32_LANES) {
                let place = |vector: usize| (part * vectors + vector) * S::F32_LANES;
                let mut sums = [Lanes::splat(simd, 0.0); REGISTERS];
                for &(column, value) in &self.entries[span[0]..span[1]] {
                    let (terms, value) = (&self.source[column as usize].0, Lanes::splat(simd, value));
                    for (vector, sum) in sums[..vectors].iter_mut().enumerate() {
                        *sum = value.mul_add(Lanes::load(simd, &terms[place(vector)..]), *sum);
                    }
                }
                for (vector, sum) in sums[..vectors].iter().enumerate() {
                    sum.add_to(&mut line.0[place(vector)..]);
                }
            }
        }
    }
}

/// Predicted counts. Each strip has a line for each gene, and a last one for the number of cells.
pub(super) struct Prediction {
    lines: Vec<Line>,
    n_genes: usize,
    n_spots: usize,
}

impl Prediction {
    pub(super) fn zeros(n_genes: usize, n_spots: usize) -> Self {
        Self { lines: vec![Line::ZERO; (n_genes + 1) * n_spots.div_ceil(WIDTH)], n_genes, n_spots }
    }

    pub(super) fn strips(&self) -> impl Iterator<Item = &[Line]> {
        self.lines.chunks_exact(self.n_genes + 1)
    }

    /// The spots of each strip, and its lines.
    pub(super) fn strips_mut(&mut self) -> impl IndexedParallelIterator<Item = (Range<usize>, &mut [Line])> {
        let n_spots = self.n_spots;
        let spots = (0..n_spots).into_par_iter().step_by(WIDTH).map(move |start| start..n_spots.min(start + WIDTH));
        spots.zip(self.lines.par_chunks_exact_mut(self.n_genes + 1))
    }

    /// Evaluates the prediction, and replaces it by its gradient.
    pub(super) fn evaluate(&mut self, objective: &Objective) -> Evaluation {
        let n_genes = self.n_genes;
        let parts: Vec<_> = self.strips_mut().map(|(spots, lines)| overlaps(spots, lines, objective)).collect();
        let mut genes = Overlaps { products: vec![0.0; n_genes], squares: vec![0.0; n_genes] };
        let (mut spots, mut masses) = (Overlaps { products: Vec::new(), squares: Vec::new() }, Vec::new());
        for ([of_genes, of_spots], lines) in parts.into_iter().zip(self.strips()) {
            cellmosaic_numeric::axpy(&mut genes.products, 1.0, &of_genes.products);
            cellmosaic_numeric::axpy(&mut genes.squares, 1.0, &of_genes.squares);
            masses.extend(lines[n_genes].0[..of_spots.products.len()].iter().map(|&mass| f64::from(mass)));
            spots.products.extend(of_spots.products);
            spots.squares.extend(of_spots.squares);
        }
        let evaluation = objective.evaluate(&genes, objective.weighs_spots().then_some(&spots), &masses);
        self.strips_mut().for_each(|(spots, lines)| differentiate(spots, lines, &evaluation, objective));
        evaluation
    }
}

/// The sums of one strip, for each gene and for each spot.
fn overlaps(spots: Range<usize>, lines: &[Line], objective: &Objective) -> [Overlaps; 2] {
    let n_genes = lines.len() - 1;
    let mut genes = Overlaps { products: vec![0.0; n_genes], squares: vec![0.0; n_genes] };
    let (mut products, mut squares) = (vec![0.0; spots.len()], [0.0; WIDTH]);
    vectorized(
        #[inline(always)]
        || {
            for (line, of_gene) in lines.iter().zip(&mut genes.squares) {
                let mut sums = [0.0; 8];
                for (values, squares) in line.0.as_chunks::<8>().0.iter().zip(squares.as_chunks_mut::<8>().0) {
                    for lane in 0..8 {
                        let square = f64::from(values[lane]) * f64::from(values[lane]);
                        sums[lane] += square;
                        squares[lane] += square;
                    }
                }
                *of_gene = sums.iter().sum();
            }
        },
    );
    for (lane, spot) in spots.enumerate() {
        let of_entry = |(gene, count): (usize, f32)| {
            let product = f64::from(count) * f64::from(lines[gene].0[lane]);
            genes.products[gene] += product;
            product
        };
        products[lane] = objective.counts.row(spot).map(of_entry).sum();
    }
    [genes, Overlaps { squares: squares[..products.len()].into(), products }]
}

fn differentiate(spots: Range<usize>, lines: &mut [Line], evaluation: &Evaluation, objective: &Objective) {
    let line_of = |values: &[f64]| {
        let mut line = Line::ZERO;
        line.0.iter_mut().zip(&values[spots.clone()]).for_each(|(entry, &value)| *entry = value as f32);
        line
    };
    let [of_counts, of_prediction] = evaluation
        .spots
        .as_ref()
        .map_or([Line::ZERO; 2], |spots| [line_of(&spots.of_counts), line_of(&spots.of_prediction)]);
    for (line, &of_gene) in lines.iter_mut().zip(&evaluation.genes.of_prediction) {
        line.0.iter_mut().zip(&of_prediction.0).for_each(|(value, of_spot)| *value *= of_gene as f32 + of_spot);
    }
    lines[lines.len() - 1] = line_of(&evaluation.of_masses);
    for (lane, spot) in spots.enumerate() {
        for (gene, count) in objective.counts.row(spot) {
            lines[gene].0[lane] += count * (evaluation.genes.of_counts[gene] as f32 + of_counts.0[lane]);
        }
    }
}
