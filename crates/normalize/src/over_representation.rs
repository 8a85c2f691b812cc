//! Naming clusters by the marker lists that their cells' top genes are rich in.

use std::f64::consts::LN_10;

use cellmosaic_core::{Counts, Error, Groups, Names, Note, NoteKind, Result, Run, Table, setting};
use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use statrs::function::factorial::ln_binomial;

/// Cells that are scored between two reports of progress.
const CELLS_IN_A_ROUND: usize = 8192;

/// Annotates clusters of cells by over-representation analysis of marker gene lists, with no reference.
///
/// Viñas et al. (2023, appendix B.3) annotate their Xenium section in this way. The test is that of decoupler
/// (Badia-i-Mompel et al. 2022).
///
/// Of N genes, a type has K markers and a cell has n top genes, k of which are markers. The cell's score for that type
/// is −log₁₀ p of Fisher's exact test, one-sided:
///
/// ```text
/// p = Σ_{i ≥ k} C(K, i) C(N − K, n − i) / C(N, n)
/// ```
///
/// A cluster is assigned the type with the highest mean score over its cells. Viñas et al. use Leiden clusters.
///
/// | Setting | Default |
/// |---|---|
/// | `top_share` | 0.05 |
/// | `least_markers` | 5 |
/// | `background` | the measured genes |
///
/// # Departures from decoupler
///
/// - Genes that tie with the last top gene are all taken, and a gene with no count never is. decoupler takes a fixed
///   number and breaks the ties at random.
/// - N is the number of genes measured. decoupler's default of 20,000 makes any overlap on a small panel look
///   significant.
///
/// ```
/// use cellmosaic_core::{Counts, Groups, Names, Run, nalgebra::dmatrix};
/// use cellmosaic_normalize::OverRepresentation;
///
/// let genes = ["CD3E", "CD2", "MS4A1", "CD19"];
/// let cells = Counts::from_dense(&dmatrix![9.0, 7.0, 1.0, 0.0; 0.0, 1.0, 5.0, 8.0], ["a", "b"], genes)?;
/// let markers = [("T".into(), Names::from(["CD3E", "CD2"])), ("B".into(), Names::from(["MS4A1", "CD19"]))];
/// let settings = OverRepresentation { top_share: 0.5, least_markers: 2, ..Default::default() };
/// let found = settings.label(&cells, &Groups::from_labels(["0", "1"]), &markers, &Run::default())?;
/// assert_eq!([found.labels.label(0), found.labels.label(1)], ["T", "B"]);
/// // One of the six pairs of genes holds both markers.
/// assert!((found.scores.get("0", "T").unwrap() - 6_f64.log10()).abs() < 1e-12);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OverRepresentation {
    /// A cell's top genes are this fraction of the measured genes, rounded up, with the highest counts.
    pub top_share: f64,
    /// A type with fewer markers among the measured genes is left out.
    pub least_markers: usize,
    /// The size N of the background gene set, which must be at least the number of measured genes. If unset, it is that
    /// number.
    pub background: Option<usize>,
}

impl Default for OverRepresentation {
    fn default() -> Self {
        Self { top_share: 0.05, least_markers: 5, background: None }
    }
}

/// The result of [`OverRepresentation`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClusterLabels {
    /// Each cell's type, which is its cluster's: `undefined` if no cell of the cluster has a marker among its top genes.
    pub labels: Groups,
    /// Clusters × types: the mean scores. A label is uncertain if its score is low, or close to the second best.
    pub scores: Table,
    /// Cells × types scores.
    pub cell_scores: Table,
    /// Notes on the markers and types that were left out, and on clusters that got no label.
    pub notes: Vec<Note>,
}

impl OverRepresentation {
    /// Labels the `clusters` of `cells` from the names of each type's marker genes.
    ///
    /// # Errors
    /// If a setting is out of range, the number of cluster labels is not the number of cells, a type's name repeats, no
    /// type has enough markers, or the run is cancelled.
    pub fn label(
        &self,
        cells: &Counts,
        clusters: &Groups,
        markers: &[(String, Names)],
        run: &Run,
    ) -> Result<ClusterLabels> {
        let background = self.background.unwrap_or(cells.n_genes());
        setting::require("top_share", self.top_share, 0.0 < self.top_share && self.top_share < 1.0, "between 0 and 1")?;
        setting::at_least("least_markers", self.least_markers, 1)?;
        setting::at_least("background", background, cells.n_genes())?;
        Error::check_length("cluster labels", cells.n_rows(), clusters.len())?;
        let Lists { types, sizes, types_of_gene, mut notes } = Lists::new(cells.genes(), markers, self.least_markers)?;

        let wanted = (self.top_share * cells.n_genes() as f64).ceil() as usize;
        let score_cell = |scratch: &mut Vec<f32>, (cell, scores): (&usize, &mut [f64])| {
            let (genes, counts) = cells.row_slices(*cell);
            let (least, mut top) = (least_top_count(counts, wanted, scratch), 0);
            for (&gene, _) in genes.iter().zip(counts).filter(|(_, count)| **count >= least) {
                top += 1;
                types_of_gene[gene as usize].iter().for_each(|&cell_type| scores[cell_type] += 1.0);
            }
            for (overlap, &size) in scores.iter_mut().zip(&sizes) {
                *overlap = surprise(*overlap as u64, size, top, background as u64);
            }
        };
        let (mut scores, all) = (vec![0.0; cells.n_rows() * types.len()], Vec::from_iter(0..cells.n_rows()));
        for (round, scores) in all.chunks(CELLS_IN_A_ROUND).zip(scores.chunks_mut(CELLS_IN_A_ROUND * types.len())) {
            run.report("scoring markers", round[0], all.len())?;
            round.par_iter().zip(scores.par_chunks_mut(types.len())).for_each_init(Vec::new, score_cell);
        }
        let scores = DMatrix::from_row_slice(all.len(), types.len(), &scores);

        let members = clusters.members();
        let means = DMatrix::from_fn(members.len(), types.len(), |cluster, cell_type| {
            members[cluster].iter().map(|&cell| scores[(cell, cell_type)]).sum::<f64>() / members[cluster].len() as f64
        });
        let best = |cluster: usize| {
            let found = (0..types.len()).filter(|&cell_type| means[(cluster, cell_type)] > 0.0);
            found.max_by(|&one, &other| {
                means[(cluster, one)].total_cmp(&means[(cluster, other)]).then(types[other].cmp(&types[one]))
            })
        };
        let best: Vec<Option<usize>> = (0..members.len()).map(best).collect();
        let unnamed = clusters.names().iter().zip(&best).filter(|(_, best)| best.is_none()).map(|(name, _)| name);
        notes.extend(
            Note::warning(NoteKind::WeakTypes, "clusters with no marker among their top genes")
                .about(&unnamed.collect()),
        );
        let label = |&cluster: &usize| best[cluster].map_or("undefined", |cell_type| &types[cell_type]);
        Ok(ClusterLabels {
            labels: Groups::from_labels(clusters.codes().iter().map(label)),
            scores: Table::new(means, clusters.names(), &types)?,
            cell_scores: Table::new(scores, cells.rows(), types)?,
            notes,
        })
    }
}

/// The marker lists that are long enough, on the measured genes.
struct Lists {
    types: Names,
    sizes: Vec<u64>,
    types_of_gene: Vec<Vec<usize>>,
    notes: Vec<Note>,
}

impl Lists {
    fn new(genes: &Names, markers: &[(String, Names)], least: usize) -> Result<Self> {
        Names::from_iter(markers.iter().map(|list| &list.0)).check_unique("cell type")?;
        let (lookup, mut types_of_gene) = (genes.lookup(), vec![Vec::new(); genes.len()]);
        let (mut types, mut sizes, mut short) = (Vec::new(), Vec::new(), Vec::new());
        for (name, list) in markers {
            let mut measured: Vec<usize> = list.iter().filter_map(|gene| lookup.get(gene.as_str()).copied()).collect();
            measured.sort_unstable();
            measured.dedup();
            if measured.len() < least {
                short.push(name);
                continue;
            }
            measured.iter().for_each(|&gene| types_of_gene[gene].push(types.len()));
            types.push(name);
            sizes.push(measured.len() as u64);
        }
        if types.is_empty() {
            return Err(Error::Unsuitable {
                method: "over-representation",
                cause: format!("no type has {least} markers among the genes, which look like {}", genes.examples()),
                remedy: "name the markers as the genes are named, or lower least_markers".into(),
            });
        }
        let absent = markers.iter().flat_map(|list| list.1.iter()).filter(|gene| !lookup.contains_key(gene.as_str()));
        let notes = [
            Note::info(NoteKind::MissingNames, "markers that were not measured").about(&absent.collect()),
            Note::warning(NoteKind::TypesLeftOut, format!("types left out, with under {least} measured markers"))
                .about(&short.into()),
        ];
        Ok(Self { types: types.into(), sizes, types_of_gene, notes: notes.into_iter().flatten().collect() })
    }
}

/// The count of the `wanted`th highest gene, but above zero.
fn least_top_count(counts: &[f32], wanted: usize, scratch: &mut Vec<f32>) -> f32 {
    let Some(below) = counts.len().checked_sub(wanted.max(1)) else { return f32::MIN_POSITIVE };
    scratch.clear();
    scratch.extend_from_slice(counts);
    scratch.select_nth_unstable_by(below, f32::total_cmp).1.max(f32::MIN_POSITIVE)
}

/// −log₁₀ of the chance that `drawn` of `all` genes hold at least `overlap` of the `marked` ones.
fn surprise(overlap: u64, marked: u64, drawn: u64, all: u64) -> f64 {
    if overlap <= (marked + drawn).saturating_sub(all) {
        return 0.0;
    }
    let first = ln_binomial(marked, overlap) + ln_binomial(all - marked, drawn - overlap) - ln_binomial(all, drawn);
    // The terms are summed as multiples of the first, so that a tiny chance keeps its digits.
    let (mut term, mut sum) = (1.0, 1.0_f64);
    for hits in overlap..marked.min(drawn) {
        let others = (all - marked - (drawn - hits) + 1) as f64;
        term *= (marked - hits) as f64 * (drawn - hits) as f64 / ((hits + 1) as f64 * others);
        sum += term;
    }
    (-(first + sum.ln()) / LN_10).max(0.0)
}
