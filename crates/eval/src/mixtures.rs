//! Mixtures of known composition with no positions, for training a method or testing it on its own reference.

use cellmosaic_core::{Counts, LabelledSpots, Names, Reference, Result, Run, Sources, Spots, Stream, Table, setting};
use cellmosaic_numeric::stats::quantile;
use nalgebra::DMatrix;
use rand::RngExt;
use rand::seq::{IndexedRandom, index};
use serde::{Deserialize, Serialize};

use crate::rows::build_counts;
use crate::simulate::{molecules, unit_gamma};

const MOST_SPOTS: usize = 10_000_000;
const MOST_COUNTS: f64 = 1e9;

/// Draws spots that each hold whole cells of a few types.
///
/// A spot's number of cells and number of types are each drawn uniformly, and then every way of dividing the cells
/// among those types is equally likely. With a [`Reference`] the counts are the sum of real cells; with signatures they
/// are a Poisson draw.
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mixtures {
    /// The number of mixtures.
    pub spots: usize,
    /// The minimum number of cells in a mixture.
    pub least_cells: usize,
    /// The maximum number of cells in a mixture.
    pub most_cells: usize,
    /// The maximum number of types in a mixture.
    pub most_types: usize,
    /// The mean UMI count of a mixture, reached by rescaling and a Poisson draw. `None` keeps the reference's counts
    /// per cell.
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
    /// The most cells that a mixture may hold.
    pub const MOST_CELLS: usize = 10_000;

    /// Mixtures of any number of types, with the mean counts and the cell numbers of `spots`.
    ///
    /// The number of cells ranges over the central 90% of the spots' own [numbers](Spots::cells_per_spot), or from 0.25
    /// to 1.75 times their mean if only that is known, or else from 2 to 15.
    pub fn like(spots: &Spots) -> Self {
        let (cells, default) = (spots.cells_per_spot(), Self::default());
        let mut each = Vec::from_iter((0..spots.len()).filter_map(|spot| cells.of(spot)).filter(|&cells| cells > 0.0));
        let range = match cells.mean() {
            Some(_) if !each.is_empty() => [0.05, 0.95].map(|share| quantile(&mut each, share)),
            Some(mean) => [0.25 * mean, 1.75 * mean],
            None => [default.least_cells as f64, default.most_cells as f64],
        };
        let [least_cells, most_cells] = range.map(|cells| (cells.round() as usize).clamp(1, Self::MOST_CELLS));
        let depth = spots.counts().row_totals().sum() / spots.len().max(1) as f64;
        let counts_per_spot = Some(depth.clamp(1.0, MOST_COUNTS));
        Self { least_cells, most_cells, most_types: most_cells, counts_per_spot, ..default }
    }

    /// Draws from `&Signatures` or a `&Reference`. The truth is in numbers of cells.
    ///
    /// # Errors
    /// If a setting is out of range, or the run is cancelled.
    pub fn draw(&self, source: impl Into<Sources>, run: &Run) -> Result<LabelledSpots> {
        let sources = source.into();
        self.draw_from(&sources, &|stream| self.types_of_cells(sources.signatures().n_types(), stream), run)
    }

    /// As [`draw`](Self::draw), but cells are sampled uniformly from the whole reference, so the types have the
    /// reference's frequencies. `most_types` is ignored.
    ///
    /// # Errors
    /// As for [`draw`](Self::draw).
    pub fn draw_any_cells(&self, reference: &Reference, run: &Run) -> Result<LabelledSpots> {
        let types_of_cells = |stream: &mut Stream| {
            let n_cells = stream.random_range(self.least_cells..=self.most_cells);
            (0..n_cells).filter_map(|_| reference.labels().codes().choose(stream).copied()).collect()
        };
        self.draw_from(&reference.into(), &types_of_cells, run)
    }

    fn draw_from(
        &self,
        sources: &Sources,
        types_of_cells: &dyn Fn(&mut Stream) -> Vec<usize>,
        run: &Run,
    ) -> Result<LabelledSpots> {
        self.check()?;
        let signatures = sources.signatures();
        let mut cells = DMatrix::<f64>::zeros(self.spots, signatures.n_types());
        for spot in 0..self.spots {
            let types = types_of_cells(&mut run.stream("mixture", spot as u64));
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
        setting::within("least_cells", self.least_cells, 1..=Self::MOST_CELLS)?;
        setting::within("most_cells", self.most_cells, self.least_cells..=Self::MOST_CELLS)?;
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
    use cellmosaic_core::CellsPerSpot;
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
    fn mixtures_like_a_slide_have_its_depth_and_cell_numbers() {
        let like = |cells| {
            let design = Mixtures::like(&Spots::new(reference().counts().clone()).with_cells_per_spot(cells).unwrap());
            assert_eq!(design.counts_per_spot, Some(20.0));
            [design.least_cells, design.most_cells]
        };
        assert_eq!(like(CellsPerSpot::Unknown), [2, 15]);
        assert_eq!(like(CellsPerSpot::Mean(20.0)), [5, 35]);
        assert_eq!(like(CellsPerSpot::Mean(0.1)), [1, 1]);
        assert_eq!(like(CellsPerSpot::Each([Some(10.0), None, Some(110.0)].into())), [15, 105]);
    }

    #[test]
    fn any_cells_give_types_as_common_as_in_the_reference() {
        let reference = Reference::from_labels(reference().counts().clone(), ["A", "A", "B"].map(Some)).unwrap();
        let cells = Mixtures::default().draw_any_cells(&reference, &Run::default()).unwrap().truth().values().row_sum();
        // 8,500 cells leave a standard error of 0.005.
        assert!((cells[0] / cells.sum() - 2.0 / 3.0).abs() < 0.02, "{cells}");
    }

    #[test]
    fn an_empty_range_of_cells_is_refused() {
        let design = Mixtures { least_cells: 5, most_cells: 4, ..Default::default() };
        assert!(design.draw(&reference(), &Run::default()).unwrap_err().to_string().contains("most_cells"));
    }
}
