//! Sparse counts with named rows and genes.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use num_traits::AsPrimitive;
use rayon::prelude::*;
use sprs::{CsMatI, CsMatViewI, SpIndex};

use crate::names::is_identity;
use crate::{Error, Groups, Names, Result, looks_log_scaled};

/// The CSR matrix in which counts are stored, at eight bytes for each non-zero.
pub type SparseMatrix = CsMatI<f32, u32, usize>;

/// Counts with a row for each spot or cell and a column for each gene, cheap to clone.
///
/// The values are finite and not negative; they may be fractions. Names are unique on both axes: genes that are given
/// under one name are added up, as they are when read from a file.
///
/// ```
/// use cellmosaic_core::{Counts, sprs::CsMat};
///
/// let matrix = CsMat::new((2, 3), vec![0, 2, 3], vec![0, 2, 1], vec![5, 1, 7]);
/// let counts = Counts::from_sparse(matrix.view(), ["a", "b"], ["CD3E", "MS4A1", "LYZ"])?;
/// assert_eq!(counts.row_totals().as_slice(), [6.0, 7.0]);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Counts {
    matrix: Arc<SparseMatrix>,
    rows: Names,
    genes: Names,
}

impl Counts {
    /// The largest count accepted. Past it, squares overflow single precision.
    pub const LARGEST: f32 = 1e15;

    /// Takes a rows × genes matrix without copying it (unless it is stored by column).
    ///
    /// # Errors
    /// If the names do not fit the shape, a row's name repeats, or a value is negative or not finite.
    pub fn new(matrix: SparseMatrix, rows: impl Into<Names>, genes: impl Into<Names>) -> Result<Self> {
        let counts = Self { matrix: Arc::new(matrix.into_csr()), rows: rows.into(), genes: genes.into() };
        Error::check_length("spot or cell names", counts.matrix.rows(), counts.rows.len())?;
        Error::check_length("gene names", counts.matrix.cols(), counts.genes.len())?;
        counts.rows.check_unique("spot or cell")?;
        counts.check_values()?;
        let (genes, places) = counts.genes.distinct();
        if genes.len() == places.len() {
            return Ok(counts);
        }
        let merged = (0..counts.n_rows()).map(|row| counts.row(row).map(|(gene, count)| (places[gene], count)));
        Ok(Self { matrix: Arc::new(collect_rows(merged, genes.len(), counts.matrix.nnz())), genes, ..counts })
    }

    /// Copies a sparse rows × genes matrix of any number and index type.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn from_sparse<N: AsPrimitive<f32>, I: SpIndex, P: SpIndex>(
        matrix: CsMatViewI<'_, N, I, P>,
        rows: impl Into<Names>,
        genes: impl Into<Names>,
    ) -> Result<Self> {
        let starts = matrix.proper_indptr().iter().map(|start| start.index()).collect();
        let indices = matrix.indices().iter().map(|index| u32::from_usize(index.index())).collect();
        let values = matrix.data().iter().map(|value| value.as_()).collect();
        let build = if matrix.is_csr() { SparseMatrix::new } else { SparseMatrix::new_csc };
        Self::new(build(matrix.shape(), starts, indices, values), rows, genes)
    }

    /// Copies the non-zeros of a dense rows × genes matrix.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn from_dense(matrix: &DMatrix<f64>, rows: impl Into<Names>, genes: impl Into<Names>) -> Result<Self> {
        let row = |row| (0..matrix.ncols()).map(move |gene| (gene, matrix[(row, gene)] as f32));
        Self::new(collect_rows((0..matrix.nrows()).map(row), matrix.ncols(), 0), rows, genes)
    }

    fn check_values(&self) -> Result<()> {
        let is_bad = |value: f32| !(0.0..=Self::LARGEST).contains(&value);
        // Folding without an early exit lets the common case, no bad value, vectorise.
        let any_bad = |values: &[f32]| values.iter().fold(false, |any, &value| any | is_bad(value));
        if self.matrix.data().par_chunks(1 << 16).any(any_bad)
            && let Some((&value, (row, gene))) = self.matrix.iter().find(|(value, _)| is_bad(**value))
        {
            return Err(Error::Value {
                what: "count",
                row: self.rows[row.index()].clone(),
                column: self.genes[gene.index()].clone(),
                value: f64::from(value),
                expected: "a number from 0 to 1e15, so give the raw counts, not scaled or missing values",
            });
        }
        Ok(())
    }

    /// Rejects values that [look log-scaled](looks_log_scaled), as the file readers do. A fit only warns about them.
    ///
    /// # Errors
    /// [`Error::LogScaled`] if they do.
    pub fn check_not_logarithms(&self) -> Result<()> {
        if looks_log_scaled(&self.matrix) {
            return Err(Error::LogScaled { largest: self.matrix.data().iter().copied().fold(0.0, f32::max) });
        }
        Ok(())
    }

    /// The rows × genes matrix, stored by row.
    pub fn matrix(&self) -> &SparseMatrix {
        &self.matrix
    }

    /// The matrix, copied only if the counts have been cloned.
    #[doc(hidden)]
    pub fn into_matrix(self) -> SparseMatrix {
        Arc::unwrap_or_clone(self.matrix)
    }

    /// The names of the spots or cells.
    pub fn rows(&self) -> &Names {
        &self.rows
    }

    /// The names of the genes.
    pub fn genes(&self) -> &Names {
        &self.genes
    }

    /// The number of spots or cells.
    pub fn n_rows(&self) -> usize {
        self.rows.len()
    }

    /// The number of genes.
    pub fn n_genes(&self) -> usize {
        self.genes.len()
    }

    /// The indices of the genes stored in one row, in increasing order, and their counts.
    #[inline]
    #[doc(hidden)]
    pub fn row_slices(&self, row: usize) -> (&[u32], &[f32]) {
        let stored = self.matrix.indptr().outer_inds_sz(row);
        (&self.matrix.indices()[stored.clone()], &self.matrix.data()[stored])
    }

    /// The stored `(gene, count)` pairs of one row.
    #[inline]
    pub fn row(&self, row: usize) -> impl ExactSizeIterator<Item = (usize, f32)> + Clone + '_ {
        let (genes, counts) = self.row_slices(row);
        genes.iter().zip(counts).map(|(&gene, &count)| (gene as usize, count))
    }

    /// The total count (library size) of each row.
    pub fn row_totals(&self) -> DVector<f64> {
        let total = |row| self.row_slices(row).1.iter().map(|&count| f64::from(count)).sum();
        DVector::from_vec((0..self.n_rows()).into_par_iter().map(total).collect())
    }

    /// The total count of each gene.
    pub fn gene_totals(&self) -> DVector<f64> {
        DVector::from_vec(self.sum_rows(0..self.n_rows()))
    }

    /// The genes × groups matrix of total counts (pseudobulk). Panics unless `groups` has one entry for each row.
    #[doc(hidden)]
    pub fn group_totals(&self, groups: &Groups) -> DMatrix<f64> {
        assert_eq!(groups.len(), self.n_rows(), "one group for each row");
        let columns: Vec<Vec<f64>> = groups.members().into_par_iter().map(|rows| self.sum_rows(rows)).collect();
        DMatrix::from_vec(self.n_genes(), groups.n_groups(), columns.concat())
    }

    fn sum_rows(&self, rows: impl IntoIterator<Item = usize>) -> Vec<f64> {
        let mut totals = vec![0.0; self.n_genes()];
        for row in rows {
            self.row(row).for_each(|(gene, count)| totals[gene] += f64::from(count));
        }
        totals
    }

    /// A dense rows × genes copy, for small data.
    pub fn to_dense(&self) -> DMatrix<f64> {
        let mut dense = DMatrix::zeros(self.n_rows(), self.n_genes());
        for (&count, (row, gene)) in self.matrix.iter() {
            dense[(row.index(), gene.index())] = f64::from(count);
        }
        dense
    }

    /// The same counts under other names.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn renamed(self, rows: impl Into<Names>, genes: impl Into<Names>) -> Result<Self> {
        Self::new(self.into_matrix(), rows, genes)
    }

    /// The given rows, in that order. Panics if one is out of range; none may repeat.
    #[doc(hidden)]
    pub fn select_rows(&self, rows: &[usize]) -> Self {
        self.select(rows, &Vec::from_iter(0..self.n_genes()))
    }

    /// The given genes, in that order. Panics if one is out of range; none may repeat.
    #[doc(hidden)]
    pub fn select_genes(&self, genes: &[usize]) -> Self {
        self.select(&Vec::from_iter(0..self.n_rows()), genes)
    }

    /// The given rows and genes, in that order. Panics if one is out of range; none may repeat.
    #[doc(hidden)]
    pub fn select(&self, rows: &[usize], genes: &[usize]) -> Self {
        if is_identity(rows, self.n_rows()) && is_identity(genes, self.n_genes()) {
            return self.clone();
        }
        let mut new_index = vec![None; self.n_genes()];
        genes.iter().enumerate().for_each(|(new, &old)| new_index[old] = Some(new));
        let read = |row: usize| self.row(row).take(if genes.is_empty() { 0 } else { usize::MAX });
        let kept = |&row: &usize| read(row).filter_map(|(gene, count)| Some((new_index[gene]?, count)));
        let at_most = rows.iter().map(|&row| read(row).len()).sum();
        let matrix = collect_rows(rows.iter().map(kept), genes.len(), at_most);
        Self { matrix: Arc::new(matrix), rows: self.rows.select(rows), genes: self.genes.select(genes) }
    }
}

/// Builds a matrix from each row's `(column, value)` pairs, in any order, adding up repeats and leaving out zeros.
fn collect_rows(
    rows: impl ExactSizeIterator<Item = impl Iterator<Item = (usize, f32)>>,
    n_columns: usize,
    capacity: usize,
) -> SparseMatrix {
    let shape = (rows.len(), n_columns);
    let (mut starts, mut columns, mut values) = (vec![0], Vec::with_capacity(capacity), Vec::with_capacity(capacity));
    let mut entries = Vec::new();
    for row in rows {
        entries.clear();
        entries.extend(row.filter(|&(_, value)| value != 0.0));
        entries.sort_unstable_by_key(|&(column, _)| column);
        entries.dedup_by(|later, first| {
            first.1 += if later.0 == first.0 { later.1 } else { 0.0 };
            later.0 == first.0
        });
        columns.extend(entries.iter().map(|&(column, _)| u32::from_usize(column)));
        values.extend(entries.iter().map(|&(_, value)| value));
        starts.push(values.len());
    }
    columns.shrink_to_fit();
    values.shrink_to_fit();
    SparseMatrix::new(shape, starts, columns, values)
}
