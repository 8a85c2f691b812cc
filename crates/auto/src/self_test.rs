//! How well mixtures made from the reference itself are recovered.

use cellmosaic_core::{Counts, Groups, Names, Reference, Result, Run, Signatures, Sources, SparseMatrix, Table};
use cellmosaic_eval::Comparison;
use cellmosaic_eval::mixtures::Mixtures;
use nalgebra::DMatrix;

use crate::atlas::floored_profiles;
use crate::dictionary::Dictionary;
use crate::rows::{Rows, normalize};
use crate::solver::{Pass, Solver};
use crate::states::States;
use crate::stop::Stop;

/// The most molecules in all the mixtures together, unless that would leave fewer than the least number of them.
const MOST_MOLECULES: f64 = 1.5e6;
const MIXTURE_LIMITS: [usize; 2] = [100, 600];
/// Deeper or larger mixtures cost more and show nothing new.
const MOST_DEPTH: f64 = 20_000.0;
const MOST_CELLS: usize = 30;
const MOST_TYPES: usize = 6;
/// One cell in this many is held out of the signatures, to be mixed, up to a limit for each type.
const HELD_OUT_ONE_IN: usize = 4;
const MOST_HELD_OUT: usize = 50;

/// What the slide is like.
pub(crate) struct Conditions<'a> {
    pub(crate) depth: f64,
    pub(crate) cells: f64,
    pub(crate) gene_weights: &'a [f32],
    pub(crate) floor: f64,
    pub(crate) stop: Stop,
}

/// Types × scores. It fits one profile for each type with no prior, so it shows what the genes alone can tell apart.
pub(crate) fn run(
    signatures: &Signatures,
    cells: Option<&[Counts]>,
    like: &Conditions<'_>,
    run: &Run,
) -> Result<Table> {
    let (material, signatures) = match cells {
        Some(cells) => hold_out(cells, signatures)?,
        None => (signatures.into(), signatures.clone()),
    };
    let (depth, cells) = (like.depth.clamp(1.0, MOST_DEPTH), (like.cells.round() as usize).clamp(1, MOST_CELLS));
    let design = Mixtures {
        spots: ((MOST_MOLECULES / depth) as usize).clamp(MIXTURE_LIMITS[0], MIXTURE_LIMITS[1]),
        least_cells: cells.div_ceil(2),
        most_cells: cells + cells / 2,
        most_types: MOST_TYPES,
        counts_per_spot: Some(depth),
        ..Mixtures::default()
    };
    let mixtures = design.draw(material, run)?;
    let states = States::of_types(&floored_profiles(&signatures, like.floor));
    let dictionary = Dictionary::of_rates(states.profiles.clone(), like.gene_weights);
    let totals = signatures.totals();
    let cells_per_count =
        dictionary.cells_per_count(&states, (&totals / totals.max()).map(|size| size.max(1e-9)).as_slice());
    let (counts, even) = (mixtures.spots().counts(), states.even_shares());
    let mut found = Rows::zeros(counts.n_rows(), states.len());
    let prepare = |spot, solver: &mut Solver, shares: &mut [f32]| {
        solver.load(counts.row(spot), like.gene_weights);
        solver.steps = like.stop.max_steps;
        shares.copy_from_slice(&even);
    };
    Pass { progress: Some((run, "self-test")), tolerance: like.stop.spot_tolerance(), ..Pass::over(&dictionary.table) }
        .run(&mut found, &prepare, &|_, _| ())?;
    found.update(|_, shares| {
        shares.iter_mut().zip(&cells_per_count).for_each(|(share, cells)| *share *= cells);
        normalize(shares);
    });
    let found = Table::new(found.to_matrix(), counts.rows(), signatures.types())?;
    let scores = Comparison::new(mixtures.truth(), &found)?.by_type();
    let values = scores.iter().flat_map(|of| [of.pearson, of.rmse, of.estimated_mean - of.true_mean]);
    let types: Names = scores.iter().map(|of| of.name.as_str()).collect();
    Table::new(DMatrix::from_row_iterator(scores.len(), 3, values), types, ["pearson", "rmse", "bias"])
}

/// Cells to mix, and the signatures of the others. A type with too few cells to split uses all for both.
fn hold_out(cells: &[Counts], signatures: &Signatures) -> Result<(Sources, Signatures)> {
    let (mut means, mut labels) = (signatures.values().clone(), Vec::new());
    let (mut starts, mut genes, mut counts) = (vec![0], Vec::new(), Vec::new());
    for (index, cells) in cells.iter().enumerate() {
        let held_out = (cells.n_rows() / HELD_OUT_ONE_IN).clamp(1, MOST_HELD_OUT);
        let mut kept = cells.gene_totals();
        for cell in 0..held_out {
            cells.row(cell).for_each(|(gene, count)| kept[gene] = (kept[gene] - f64::from(count)).max(0.0));
            genes.extend(cells.row_slices(cell).0);
            counts.extend(cells.row_slices(cell).1);
            starts.push(genes.len());
            labels.push(index);
        }
        if cells.n_rows() > held_out && kept.sum() > 0.0 {
            means.set_column(index, &(kept / (cells.n_rows() - held_out) as f64));
        }
    }
    let matrix = SparseMatrix::new((labels.len(), signatures.n_genes()), starts, genes, counts);
    let held_out = Counts::new(matrix, Names::numbered("cell", labels.len()), signatures.genes())?;
    let reference = Reference::new(held_out, Groups::from_codes(labels, signatures.types())?)?;
    Ok(((&reference).into(), Signatures::new(means, signatures.genes(), signatures.types())?))
}
