//! Which mixtures and real spots are linked: mutual neighbours in a canonical embedding.

use cellmosaic_core::nalgebra::{DMatrix, DVector};
use cellmosaic_core::{Counts, Groups, Names, Result, Run, SparseMatrix};
use cellmosaic_graph::{Metric, Neighbours};
use cellmosaic_normalize::{Moments, Transform};
use cellmosaic_numeric::{Operator, View, product, scaled_sparse, truncated_svd};

use super::Dstg;
use crate::dense::dense_rows;

const LOG: Transform = Transform::LogTotal(1e4);
/// A gene's standard score is capped here, as in Seurat.
const LARGEST_SCORE: f64 = 10.0;
/// The filter uses fewer genes than this.
const FILTER_GENES: usize = 200;
const SPOTS_IN_A_TILE: usize = 1024;

impl Dstg {
    /// The `(mixture, spot)` pairs. There are none if under two genes vary in both sets.
    pub(super) fn links(&self, mixed: &Counts, real: &Counts, run: &Run) -> Result<Vec<(usize, usize)>> {
        run.report("embedding", 0, 1)?;
        let moments = [mixed, real].map(|counts| Moments::of(counts, &Groups::single("all", counts.n_rows()), LOG));
        let varies = |gene: usize| moments.iter().all(|moments| moments.variances[gene] > 0.0);
        let varying = Vec::from_iter((0..real.n_genes()).map(varies));
        if varying.iter().filter(|&&varies| varies).count() < 2 {
            return Ok(Vec::new());
        }
        let logs = [mixed, real].map(|counts| LOG.apply(counts));
        let sets = [0, 1].map(|set| Standardised::new(&logs[set], &moments[set], &varying));
        let vectors = truncated_svd(&Cross(&sets), self.components, &mut run.stream("embedding", 0));
        if vectors.values.is_empty() {
            return Ok(Vec::new());
        }

        run.report("neighbours", 0, 1)?;
        let (n_mixed, n_nodes) = (mixed.n_rows(), mixed.n_rows() + real.n_rows());
        let mut points = vectors.left.clone().resize_vertically(n_nodes, 0.0);
        points.rows_mut(n_mixed, real.n_rows()).copy_from(&vectors.right);
        let sides = Groups::from_codes(
            (0..n_nodes).map(|node| usize::from(node >= n_mixed)).collect(),
            Names::numbered("", 2),
        )?;
        let mutual = Neighbours::across_samples(&points, &sides, self.neighbours, Metric::Cosine)?.graph().mutual();
        let links = mutual.edges().filter(|edge| edge.0 < n_mixed).map(|(mixture, node, _)| (mixture, node - n_mixed));

        let loadings =
            sets[0].by_gene_transposed_times(&vectors.left) + sets[1].by_gene_transposed_times(&vectors.right);
        self.filter(links.collect(), &logs, &leading_genes(&loadings), run)
    }

    /// Keeps each link whose spot is among the nearest to its mixture, by the cosine of `logs` on `genes`.
    fn filter(
        &self,
        links: Vec<(usize, usize)>,
        [mixed, real]: &[SparseMatrix; 2],
        genes: &[usize],
        run: &Run,
    ) -> Result<Vec<(usize, usize)>> {
        if real.rows() <= self.filter_neighbours {
            return Ok(links);
        }
        let directions = |logs: &SparseMatrix, rows: &[usize]| {
            let mut columns =
                DMatrix::from_vec(logs.cols(), rows.len(), dense_rows(logs, rows.iter().copied())).select_rows(genes);
            columns.column_iter_mut().for_each(|mut column| _ = column.try_normalize_mut(0.0));
            columns
        };
        let mixtures = directions(mixed, &Vec::from_iter(0..mixed.rows()));
        let likeness = |&(mixture, spot): &(usize, usize)| mixtures.column(mixture).dot(&directions(real, &[spot]));
        let (own, mut nearer) = (Vec::from_iter(links.iter().map(likeness)), vec![0; links.len()]);
        for tile in Vec::from_iter(0..real.rows()).chunks(SPOTS_IN_A_TILE) {
            run.report("filtering", tile[0], real.rows())?;
            let cosines = product(View::from(&directions(real, tile)).t(), &mixtures);
            for ((&(mixture, spot), own), nearer) in links.iter().zip(&own).zip(&mut nearer) {
                let others = tile.iter().zip(&cosines.as_slice()[mixture * tile.len()..]);
                *nearer += others.filter(|&(&other, cosine)| other != spot && cosine > own).count();
            }
        }
        Ok(links
            .into_iter()
            .zip(nearer)
            .filter(|&(_, nearer)| nearer < self.filter_neighbours)
            .map(|(link, _)| link)
            .collect())
    }
}

/// The genes at both ends of every component, taken a rank at a time while they stay under [`FILTER_GENES`].
fn leading_genes(loadings: &DMatrix<f64>) -> Vec<usize> {
    let order_of = |component: usize| {
        let mut order = Vec::from_iter(0..loadings.nrows());
        order.sort_by(|&first, &second| loadings[(first, component)].total_cmp(&loadings[(second, component)]));
        order
    };
    let (orders, mut genes) = (Vec::from_iter((0..loadings.ncols()).map(order_of)), Vec::new());
    for rank in 0..loadings.nrows().div_ceil(2) {
        let mut more = genes.clone();
        more.extend(orders.iter().flat_map(|order| [order[rank], order[order.len() - 1 - rank]]));
        more.sort_unstable();
        more.dedup();
        if rank > 0 && more.len() >= FILTER_GENES {
            break;
        }
        genes = more;
    }
    genes
}

/// Log expression standardised for each gene and then for each spot, without filling in its zeros.
///
/// The genes' scores are Z = `sparse` − 1 `offsets`ᵀ, and the matrix is diag(`scales`) (Z − `means` `used`ᵀ).
struct Standardised {
    sparse: SparseMatrix,
    offsets: DVector<f64>,
    /// 1 for each gene that varies in both sets, and 0 for the others.
    used: DVector<f64>,
    means: DVector<f64>,
    scales: DVector<f64>,
}

impl Standardised {
    fn new(logs: &SparseMatrix, moments: &Moments, varying: &[bool]) -> Self {
        let used = DVector::from_iterator(varying.len(), varying.iter().map(|&varies| f64::from(varies)));
        let factors =
            DVector::from_fn(
                varying.len(),
                |gene, _| if varying[gene] { moments.variances[gene].sqrt().recip() } else { 0.0 },
            );
        let offsets = factors.component_mul(&moments.means.column(0));
        let capped = |_, gene: usize, log| (f64::from(log) * factors[gene]).min(LARGEST_SCORE + offsets[gene]) as f32;
        let sparse = scaled_sparse(logs, capped);
        let (n_used, of_zeros) = (used.sum(), [-offsets.sum(), offsets.norm_squared()]);
        let (mut means, mut scales) = (DVector::zeros(logs.rows()), DVector::zeros(logs.rows()));
        for (spot, row) in sparse.outer_iterator().enumerate() {
            let [sum, squares] = row.iter().fold(of_zeros, |[sum, squares], (gene, &value)| {
                let value = f64::from(value);
                [sum + value, squares + value * (value - 2.0 * offsets[gene])]
            });
            means[spot] = sum / n_used;
            let variance = (squares - sum * means[spot]) / (n_used - 1.0);
            scales[spot] = if variance > 1e-9 { variance.sqrt().recip() } else { 0.0 };
        }
        Self { sparse, offsets, used, means, scales }
    }

    /// Zᵀ `right`.
    fn by_gene_transposed_times(&self, right: &DMatrix<f64>) -> DMatrix<f64> {
        self.sparse.transposed_times(right) - &self.offsets * right.row_sum()
    }

    fn scaled(&self, rows: &DMatrix<f64>) -> DMatrix<f64> {
        rows.map_with_location(|spot, _, value| value * self.scales[spot])
    }

    fn times(&self, right: &DMatrix<f64>) -> DMatrix<f64> {
        let (shifts, sums) = (right.tr_mul(&self.offsets), right.tr_mul(&self.used));
        let centre = |spot: usize, column: usize, value| value - shifts[column] - self.means[spot] * sums[column];
        self.scaled(&self.sparse.times(right).map_with_location(centre))
    }

    fn transposed_times(&self, right: &DMatrix<f64>) -> DMatrix<f64> {
        let right = self.scaled(right);
        self.by_gene_transposed_times(&right) - &self.used * self.means.tr_mul(&right)
    }
}

/// The mixtures × spots matrix of inner products, which is never formed.
struct Cross<'a>(&'a [Standardised; 2]);

impl Operator for Cross<'_> {
    fn n_rows(&self) -> usize {
        self.0[0].sparse.rows()
    }

    fn n_columns(&self) -> usize {
        self.0[1].sparse.rows()
    }

    fn times(&self, right: &DMatrix<f64>) -> DMatrix<f64> {
        self.0[0].times(&self.0[1].transposed_times(right))
    }

    fn transposed_times(&self, right: &DMatrix<f64>) -> DMatrix<f64> {
        self.0[1].times(&self.0[0].transposed_times(right))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(values: &DMatrix<f64>) -> Counts {
        Counts::from_dense(values, Names::numbered("", values.nrows()), Names::numbered("", values.ncols())).unwrap()
    }

    fn standardise_columns(mut values: DMatrix<f64>) -> DMatrix<f64> {
        for mut column in values.column_iter_mut() {
            column.add_scalar_mut(-column.mean());
            column /= column.norm() / (column.len() as f64 - 1.0).sqrt();
        }
        values
    }

    #[test]
    fn the_sparse_standardisation_is_the_dense_one() {
        // The first gene is in one spot of 150, which takes its score past the cap. The last is left out.
        let entry = |spot, gene| if gene == 0 { f64::from(spot == 3) } else { ((spot * gene + spot / 7) % 5) as f64 };
        let counts = counts(&DMatrix::from_fn(150, 6, entry));
        let (logs, moments) = (LOG.apply(&counts), Moments::of(&counts, &Groups::single("all", 150), LOG));
        let found = Standardised::new(&logs, &moments, &[true, true, true, true, true, false]);

        let by_gene = standardise_columns(logs.times(&DMatrix::identity(6, 5)));
        assert!(by_gene.max() > LARGEST_SCORE);
        let expected =
            standardise_columns(by_gene.map(|score| score.min(LARGEST_SCORE)).transpose()).insert_row(5, 0.0);
        assert!((found.times(&DMatrix::identity(6, 6)).transpose() - &expected).amax() < 1e-4);
        assert!((found.transposed_times(&DMatrix::identity(150, 150)) - expected).amax() < 1e-4);
    }

    #[test]
    fn the_filter_judges_each_link_by_its_own_spot() {
        // Spot j lies ever further in angle from the one mixture.
        let real = counts(&DMatrix::from_fn(300, 2, |spot, gene| if gene == 0 { 100.0 } else { spot as f64 }));
        let logs = [counts(&DMatrix::from_row_slice(1, 2, &[1.0, 0.0])), real].map(Counts::into_matrix);
        let links = vec![(0, 299), (0, 200), (0, 199), (0, 5)];
        assert_eq!(Dstg::default().filter(links, &logs, &[0, 1], &Run::default()).unwrap(), [(0, 199), (0, 5)]);
    }
}
