//! The twelve tasks, and the further ones made from them.

use cellmosaic::eval::{PseudoSpots, Tiling};
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::numeric::{gram, nnls, product, stats::median};
use cellmosaic::rand::RngExt;
use cellmosaic::{CellsPerSpot, Counts, LabelledSpots, Reference, Run, Signatures, Sources, Spots, Table, graph, io};
use cellmosaic_benches::{Result, Task, tasks};
use rand_distr::{Binomial, Distribution, LogNormal};

/// Made tasks keep this many spots, from one side of the tissue, to save time.
const MOST_SPOTS: usize = 500;
const THIN_COUNTS: f64 = 300.0;

/// One fit to be scored.
#[derive(Clone)]
pub(crate) struct Case {
    /// The task that it comes from.
    pub(crate) task: String,
    /// `given`, or how it was made.
    pub(crate) kind: &'static str,
    pub(crate) spots: Spots,
    pub(crate) sources: Sources,
    pub(crate) labelled: Option<LabelledSpots>,
    pub(crate) truth: Table,
}

impl Case {
    pub(crate) fn name(&self) -> String {
        format!("{}.{}", self.task, self.kind)
    }

    /// Tasks with the same cells are left out together.
    pub(crate) fn tissue(&self) -> &str {
        self.task.trim_end_matches("-scrna")
    }

    /// The spots, told their true mean number of cells as the peers were.
    pub(crate) fn spots_with_mean_cells(&self) -> Result<Spots> {
        Ok(self.spots.clone().with_cells_per_spot(CellsPerSpot::Mean(self.truth.values().column_sum().mean()))?)
    }

    fn made(&self, kind: &'static str, spots: &Spots, truth: &Table, sources: Sources) -> Result<Self> {
        let truth = truth.select_rows(&truth.rows().locate(spots.names(), "truth")?);
        let (depths, cells) = (spots.counts().row_totals(), truth.values().column_sum());
        let mut kept = Vec::from_iter((0..spots.len()).filter(|&spot| depths[spot] > 0.0 && cells[spot] > 0.0));
        let (places, slides) = (spots.positions().ok_or("no positions")?.coordinates(), spots.slides().codes());
        kept.sort_by(|&one, &other| slides[one].cmp(&slides[other]).then(places[one].total_cmp(&places[other])));
        kept.truncate(MOST_SPOTS);
        let spots = spots.select(&kept, &Vec::from_iter(0..spots.counts().n_genes()));
        Ok(Self { task: self.task.clone(), kind, spots, sources, labelled: None, truth: truth.select_rows(&kept) })
    }
}

/// The tasks of `peers.csv`, followed, if `with_made`, by those made from them.
pub(crate) fn all(with_made: bool) -> Result<Vec<Case>> {
    let (mut given, mut made) = (Vec::new(), Vec::new());
    for name in tasks("prototype")? {
        let task = Task::load(&name)?;
        let truth = task.truth.clone().ok_or("no truth")?;
        let (spots, sources, labelled) = (task.spots.clone(), task.sources(), task.labelled.clone());
        let case = Case { task: name, kind: "given", spots, sources, labelled, truth };
        if with_made {
            made.extend(variants(&case, &task)?);
        }
        given.push(case);
    }
    given.append(&mut made);
    Ok(given)
}

fn variants(case: &Case, task: &Task) -> Result<Vec<Case>> {
    let (spots, truth, sources) = (&case.spots, &case.truth, &case.sources);
    let mut made = vec![case.made("thinned", &thin(spots)?, truth, sources.clone())?];
    let shared = sources.signatures().genes().lookup();
    let genes = Vec::from_iter(
        (0..spots.counts().n_genes()).filter(|&gene| shared.contains_key(&*spots.counts().genes()[gene])),
    );
    if genes.len() > 100 {
        let fewer = spots.select(&Vec::from_iter(0..spots.len()), &Vec::from_iter(genes.into_iter().step_by(3)));
        made.push(case.made("fewer_genes", &fewer, truth, sources.clone())?);
    }
    let cells = Some(task.folder.join("cells.h5ad")).filter(|path| path.exists());
    if let Some(labelled) = &case.labelled {
        made.push(case.made("distorted", spots, truth, (&distort(sources.signatures())?).into())?);
        // The query's cells are no part of the labelled spots, so here they may be the reference.
        let swapped = match &cells {
            Some(path) => Sources::from(&io::read_reference(path)?),
            None => Sources::from(&regress(spots.counts(), truth)?),
        };
        let swapped = case.made("swapped", labelled.spots(), labelled.truth(), swapped)?;
        made.push(Case { labelled: Some(LabelledSpots::new(spots.clone(), truth)?), ..swapped });
    } else if let Some(labelled) = Task::load(case.tissue()).ok().and_then(|twin| twin.labelled) {
        // A sequenced reference also serves the labelled spots of its twin task, if they name the same types.
        if sources.signatures().types().iter().all(|name| labelled.truth().columns().contains(name)) {
            made.push(case.made("swapped", labelled.spots(), labelled.truth(), sources.clone())?);
        }
    }
    if let Some(path) = &cells {
        let (cells, labels): (Spots, Reference) = (io::read_spots(path)?, io::read_reference(path)?);
        let labels = Vec::from_iter((0..cells.len()).map(|cell| Some(labels.labels().label(cell))));
        let near = graph::Neighbours::nearest(spots.positions().ok_or("no positions")?, None, 1)?;
        let side = median(&mut Vec::from_iter((0..near.len()).map(|spot| near.distances(spot)[0])));
        for (kind, scale) in [("small_spots", 0.4), ("large_spots", 2.0)] {
            let tiling = PseudoSpots::new(Tiling::Squares { size: scale * side });
            let binned = tiling.bin(&cells.located().ok_or("no positions")?, &labels, &Run::default())?;
            if binned.spots.len() >= 40 {
                made.push(case.made(kind, &binned.spots, &binned.truth, sources.clone())?);
            }
        }
    }
    Ok(made)
}

fn thin(spots: &Spots) -> Result<Spots> {
    let (counts, mut stream) = (spots.counts(), Run::default().stream("thin", 0));
    let kept = (THIN_COUNTS / counts.row_totals().mean()).min(1.0);
    let draw = |count: f64| Binomial::new(count as u64, kept).map_or(0.0, |thinned| thinned.sample(&mut stream) as f64);
    let thinned = Counts::from_dense(&counts.to_dense().map(draw), counts.rows(), counts.genes())?;
    let positions = spots.positions().ok_or("no positions")?;
    Ok(Spots::new(thinned).with_positions(positions)?.with_slides(spots.slides().clone())?)
}

/// Log-normal factors for each gene (σ 1), each entry (σ 0.3) and, uniformly within ±0.5, each type.
fn distort(signatures: &Signatures) -> Result<Signatures> {
    let (mut stream, mut values) = (Run::default().stream("distort", 0), signatures.values().clone());
    let (by_gene, by_entry) = (LogNormal::new(0.0, 1.0)?, LogNormal::new(0.0, 0.3)?);
    values.row_iter_mut().for_each(|mut row| row *= by_gene.sample(&mut stream));
    values.column_iter_mut().for_each(|mut column| column *= stream.random_range(-0.5..0.5_f64).exp());
    values.apply(|value| *value *= by_entry.sample(&mut stream));
    Ok(Signatures::new(values, signatures.genes(), signatures.types())?)
}

/// Signatures as the `ctd-*` tasks' own were made: non-negative least squares, weighted by one over the cells.
fn regress(counts: &Counts, truth: &Table) -> Result<Signatures> {
    let cells = truth.values().column_sum();
    let weigh = |values: &DMatrix<f64>| values.map_with_location(|spot, _, value| value / cells[spot].sqrt());
    let design = weigh(truth.values());
    let fitted = nnls(&gram(&design), &product(&weigh(&counts.to_dense()).transpose(), &design));
    Ok(Signatures::new(fitted.solutions, counts.genes(), truth.columns())?)
}
