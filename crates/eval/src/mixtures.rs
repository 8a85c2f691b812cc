//! Mixtures of known composition with no positions, for training a method or testing it on its own reference.

use cellmosaic_core::{Counts, LabelledSpots, Names, Reference, Result, Run, Sources, Spots, Stream, Table, setting};
use nalgebra::DMatrix;
use rand::RngExt;
use rand::seq::{IndexedRandom, index};
use serde::{Deserialize, Serialize};

use crate::rows::build_counts;
use crate::simulate::{molecules, unit_gamma};

const MOST_SPOTS: usize = 10_000_000;
const MOST_CELLS: usize = 10_000;
const MOST_COUNTS: f64 = 1e9;

/// Draws spots that each hold whole cells of a few types.
///
/// A spot takes a number of cells and a number of types, each uniformly, and then shares of those types that are
/// uniform on the simplex. From a [`Reference`] it is the sum of real cells; from signatures, a Poisson draw.
///
/// ```
/// use cellmosaic_core::Run;
/// use cellmosaic_eval::{SyntheticCells, mixtures::Mixtures};
///
/// let run = Run::seeded(1);
/// let reference = SyntheticCells { genes: 100, types: 5, ..Default::default() }.reference(&run)?;
/// let mixtures = Mixtures { spots: 50, least_cells: 4, most_cells: 4, ..Default::default() }.draw(&reference, &run)?;
/// assert_eq!(mixtures.truth().values().sum(), 200.0);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mixtures {
    /// The number of mixtures.
    pub spots: usize,
    /// The fewest cells in one.
    pub least_cells: usize,
    /// The most cells in one.
    pub most_cells: usize,
    /// The most types in one.
    pub most_types: usize,
    /// The mean counts of a mixture, reached by a Poisson draw. `None` keeps the reference's counts per cell.
    pub counts_per_spot: Option<f64>,
    /// The coefficient of variation of one cell's RNA, when drawing from signatures.
    pub size_variation: f64,
}

impl Default for Mixtures {
    fn default() -> Self {
        Self { spots: 1000, least_cells: 2, most_cells: 15, most_types: 5, counts_per_spot: None, size_variation: 0.4 }
    }
}

impl Mixtures {
    /// Draws from `&Signatures` or a `&Reference`. The truth is in numbers of cells.
    ///
    /// # Errors
    /// If a setting is out of range, or the run is cancelled.
    pub fn draw(&self, source: impl Into<Sources>, run: &Run) -> Result<LabelledSpots> {
        self.draw_from(&source.into(), run)
    }

    fn draw_from(&self, sources: &Sources, run: &Run) -> Result<LabelledSpots> {
        self.check()?;
        let signatures = sources.signatures();
        let mut cells = DMatrix::<f64>::zeros(self.spots, signatures.n_types());
        for spot in 0..self.spots {
            let types = self.types_of_cells(signatures.n_types(), &mut run.stream("mixture", spot as u64));
            types.into_iter().for_each(|index| cells[(spot, index)] += 1.0);
        }
        let natural_depth = (cells.row_mean() * signatures.totals())[0].max(f64::MIN_POSITIVE);
        let scale = self.counts_per_spot.map(|depth| vec![(depth / natural_depth).min(f64::MAX); signatures.n_genes()]);
        let truth = Table::new(cells, Names::numbered("mixture", self.spots), signatures.types())?;
        let counts = match sources.reference() {
            Some(reference) => sum_cells(reference, &truth, scale.as_deref(), run)?,
            None => {
                let scale = scale.unwrap_or_else(|| vec![1.0; signatures.n_genes()]);
                molecules::from_signatures(signatures, &self.with_sizes(&truth, run)?, &scale, run)?
            }
        };
        LabelledSpots::new(Spots::new(counts), &truth)
    }

    fn check(&self) -> Result<()> {
        setting::within("spots", self.spots, 1..=MOST_SPOTS)?;
        setting::within("least_cells", self.least_cells, 1..=MOST_CELLS)?;
        setting::within("most_cells", self.most_cells, self.least_cells..=MOST_CELLS)?;
        setting::at_least("most_types", self.most_types, 1)?;
        setting::within("size_variation", self.size_variation, 0.0..=10.0)?;
        self.counts_per_spot.map_or(Ok(()), |depth| setting::within("counts_per_spot", depth, 1.0..=MOST_COUNTS))
    }

    /// Pólya's urn: each further cell copies an earlier one, which makes every split equally likely.
    fn types_of_cells(&self, n_types: usize, stream: &mut Stream) -> Vec<usize> {
        let n_cells = stream.random_range(self.least_cells..=self.most_cells);
        let present = stream.random_range(1..=self.most_types.min(n_types).min(n_cells));
        let mut types = index::sample(stream, n_types, present).into_vec();
        while types.len() < n_cells {
            types.push(types[stream.random_range(0..types.len())]);
        }
        types
    }

    /// The cells of `truth`, each counted at a random size.
    fn with_sizes(&self, truth: &Table, run: &Run) -> Result<Table> {
        let (mut stream, size) = (run.stream("cell sizes", 0), unit_gamma(self.size_variation));
        let amounts = truth.values().map(|cells| (0..cells as usize).map(|_| size(&mut stream)).sum());
        Table::new(amounts, truth.rows(), truth.columns())
    }
}

fn sum_cells(reference: &Reference, truth: &Table, scale: Option<&[f64]>, run: &Run) -> Result<Counts> {
    let members = reference.labels().members();
    build_counts(truth.rows().clone(), reference.counts().genes(), "mixing", run, &|spot, row| {
        let mut stream = run.stream("mixed cells", spot as u64);
        for (&cells, members) in truth.values().row(spot).iter().zip(&members) {
            for &cell in (0..cells as usize).filter_map(|_| members.choose(&mut stream)) {
                reference.counts().row(cell).for_each(|(gene, count)| row.add(gene, f64::from(count)));
            }
        }
        if let Some(scale) = scale {
            row.draw_counts(scale, &mut stream);
        }
    })
}

#[cfg(test)]
mod tests {
    use nalgebra::dmatrix;

    use super::*;

    /// Each type has a gene of its own, with 10, 20 or 30 counts a cell.
    fn reference() -> Reference {
        let counts = dmatrix![10.0, 0.0, 0.0; 0.0, 20.0, 0.0; 0.0, 0.0, 30.0];
        let counts = Counts::from_dense(&counts, ["a", "b", "c"], ["x", "y", "z"]).unwrap();
        Reference::from_labels(counts, ["A", "B", "C"].map(Some)).unwrap()
    }

    #[test]
    fn a_mixture_is_the_sum_of_its_cells() {
        let design = Mixtures { spots: 200, most_types: 2, ..Default::default() };
        let mixtures = design.draw(&reference(), &Run::default()).unwrap();
        let truth = mixtures.truth().values();
        assert_eq!(mixtures.spots().counts().to_dense(), truth * reference().signatures().values());
        assert!(truth.row_iter().all(|cells| (2.0..=15.0).contains(&cells.sum()) && cells.min() == 0.0));
    }

    #[test]
    fn the_depth_is_as_asked_from_cells_and_from_signatures() {
        let design = Mixtures { counts_per_spot: Some(500.0), ..Default::default() };
        for source in [Sources::from(&reference()), Sources::from(reference().signatures())] {
            let depth = design.draw(source, &Run::default()).unwrap().spots().counts().row_totals().mean();
            // The sizes of 8,500 cells leave the mean a standard error of half a percent.
            assert!((depth / 500.0 - 1.0).abs() < 0.02, "{depth}");
        }
    }

    #[test]
    fn an_empty_range_of_cells_is_refused() {
        let design = Mixtures { least_cells: 5, most_cells: 4, ..Default::default() };
        assert!(design.draw(&reference(), &Run::default()).unwrap_err().to_string().contains("most_cells"));
    }
}
