//! `cellmosaic simulate`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::eval::{Design, Simulator, SyntheticCells};
use cellmosaic::pipeline::SimulateJob;
use clap::Args;

use crate::Result;
use crate::inputs::{Labels, source};
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic simulate --signatures signatures.csv --spots 2500 --counts-per-spot 5000 --out task
  cellmosaic simulate --reference cells.h5ad --slides 4 --visium --out study
  cellmosaic simulate --paper-design --out task

With neither --signatures nor --reference, the cell types are synthetic.";

/// Simulate slides whose composition is known
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The task folder to write
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// Simulate from this table of mean counts per cell
    #[arg(long, value_name = "FILE", conflicts_with_all = ["reference", "genes", "types", "cell_noise", "marker_fold"])]
    signatures: Option<PathBuf>,
    /// Simulate from half of these labelled cells, and keep the other half as the task's reference
    #[arg(long, value_name = "FILE", conflicts_with_all = ["genes", "types", "cell_noise", "marker_fold"])]
    reference: Option<PathBuf>,
    #[command(flatten)]
    labels: Labels,
    /// The number of spots on each slide
    #[arg(long, value_name = "N", default_value_t = Simulator::default().spots)]
    spots: usize,
    /// The number of slides
    #[arg(long, value_name = "N", default_value_t = Simulator::default().slides)]
    slides: usize,
    /// Also write each slide as a Visium folder, and a sample sheet that lists them
    #[arg(long)]
    visium: bool,
    /// The mean number of cells in a spot [default: set by the simulated densities]
    #[arg(long, value_name = "NUMBER")]
    cells_per_spot: Option<f64>,
    /// The mean UMI count of a spot [default: about a third of its cells' counts]
    #[arg(long, value_name = "NUMBER")]
    counts_per_spot: Option<f64>,
    /// The strength of the platform effect, as the coefficient of variation of the genes' sensitivities; 0 for none
    #[arg(long, value_name = "NUMBER", default_value_t = Simulator::default().platform_effect)]
    platform_effect: f64,
    /// The standard deviation of each log abundance around its spatial pattern
    #[arg(long, value_name = "NUMBER", default_value_t = Simulator::default().abundance_noise)]
    abundance_noise: f64,
    /// Use the patterns and densities of Viñas et al. 2023 (GNN-C2L), which need 49 types
    #[arg(long)]
    paper_design: bool,
    /// The number of synthetic genes
    #[arg(long, value_name = "N", default_value_t = SyntheticCells::default().genes)]
    genes: usize,
    /// The number of synthetic types [default: 12, or 49 with --paper-design]
    #[arg(long, value_name = "N")]
    types: Option<usize>,
    /// The biological coefficient of variation of a gene among synthetic cells of one type
    #[arg(long, value_name = "NUMBER", default_value_t = SyntheticCells::default().biological_variation)]
    cell_noise: f64,
    /// The fold change of each synthetic type's marker genes; 1 for no markers
    #[arg(long, value_name = "NUMBER", default_value_t = SyntheticCells::default().marker_fold)]
    marker_fold: f64,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal, run: &Run) -> Result {
        let Self { spots, slides, cells_per_spot, counts_per_spot, platform_effect, abundance_noise, genes, .. } = self;
        let design = if self.paper_design { Design::Paper } else { Design::Random };
        let types = self.types.or(design.n_types()).unwrap_or(SyntheticCells::default().types);
        let simulator =
            Simulator { spots, slides, design, cells_per_spot, counts_per_spot, platform_effect, abundance_noise };
        let (biological_variation, marker_fold) = (self.cell_noise, self.marker_fold);
        let synthetic = SyntheticCells { genes, types, biological_variation, marker_fold, ..Default::default() };
        let source = source(self.reference, self.signatures);
        let job = SimulateJob { source, cells: self.labels.into(), synthetic, simulator, visium: self.visium };
        terminal.wrote(&job.run(&self.out, run)?.notes, &self.out);
        Ok(())
    }
}
