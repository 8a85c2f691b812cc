//! Studies made of real cells, in patches, and fitted with a reference of another study.

use std::path::PathBuf;

use cellmosaic::auto::Auto;
use cellmosaic::compare::{CompositionTest, Design, ExpressionTest};
use cellmosaic::io::{self, ReferenceOptions};
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::rand::RngExt;
use cellmosaic::rand::seq::IndexedRandom;
use cellmosaic::{Composition, Counts, Groups, Method, Names, Positions, Reference, Run, SparseMatrix, Spots, Stream};
use cellmosaic_benches::{Result, data_folder};
use rand_distr::weighted::WeightedIndex;
use rand_distr::{Binomial, Distribution, Poisson, StandardNormal};

const CELLS_PER_SPOT: f64 = 8.0;
const MOST_COUNTS: f64 = 6000.0;
/// The width of a patch in spots, and the deviation of the logarithm of a type's weight over the patches.
const PATCHES: [f64; 2] = [2.0, 1.3];
/// The deviation of the logarithm of a type's weight between donors.
pub(crate) const DONORS: f64 = 0.3;
/// A type needs this many cells, and a donor a third as many of it to give its own.
const FEWEST_CELLS: usize = 10;

pub(crate) fn sequenced(name: &str) -> Result<PathBuf> {
    Ok(data_folder()?.with_file_name("sequenced").join(format!("{name}.h5ad")))
}

/// Cells to mix, with the reference that their mixtures are fitted with.
pub(crate) struct Tissue {
    pub(crate) counts: Counts,
    pub(crate) types: Names,
    /// For each type, its rows.
    pub(crate) cells: Vec<Vec<usize>>,
    /// The same for each donor.
    pub(crate) donors: Vec<Vec<Vec<usize>>>,
    reference: Reference,
}

impl Tissue {
    pub(crate) fn blood() -> Result<Self> {
        Self::read("pbmc-control", "pbmc-3k")
    }

    pub(crate) fn pancreas() -> Result<Self> {
        Self::read("pancreas-indrop", "pancreas-smartseq")
    }

    pub(crate) fn read(cells: &str, reference: &str) -> Result<Self> {
        let (dataset, reference) = (io::open(sequenced(cells)?)?, io::read_reference(sequenced(reference)?)?);
        let batches = dataset.obs().groups("batch")?;
        let own = dataset.into_reference(&ReferenceOptions::default())?;
        assert_eq!(own.counts().n_rows(), batches.len(), "every cell has a type");
        let is_known = |name: &str| reference.labels().names().position(name).is_some();
        let kept = own.labels().names().iter().zip(own.labels().members());
        let (types, cells): (Vec<_>, Vec<_>) =
            kept.filter(|(name, rows)| rows.len() >= FEWEST_CELLS && is_known(name)).unzip();
        let of_donor = |donor: usize| {
            let of_type = |all: &Vec<usize>| {
                let rows = Vec::from_iter(all.iter().copied().filter(|&row| batches.codes()[row] == donor));
                if rows.len() >= FEWEST_CELLS / 3 { rows } else { all.clone() }
            };
            cells.iter().map(of_type).collect()
        };
        let donors = (0..batches.n_groups()).map(of_donor).collect();
        Ok(Self { counts: own.counts().clone(), types: types.into(), cells, donors, reference })
    }

    /// Adds `more` cells, keeps the genes that both have, and gives the first of the new rows.
    pub(crate) fn add(&mut self, more: &Counts) -> Result<usize> {
        let (ours, theirs) = self.counts.genes().shared_with(more.genes());
        let parts = [self.counts.select_genes(&ours), more.select_genes(&theirs)];
        let matrix = cellmosaic::sprs::vstack(&[parts[0].matrix().view(), parts[1].matrix().view()]);
        self.counts =
            Counts::new(matrix, Names::numbered("cell", parts[0].n_rows() + parts[1].n_rows()), parts[0].genes())?;
        Ok(parts[0].n_rows())
    }

    /// The types' weights in a new study.
    pub(crate) fn levels(&self, stream: &mut Stream) -> Vec<f64> {
        jitter(&Vec::from_iter(self.cells.iter().map(|rows| (rows.len() as f64).sqrt())), 0.5, stream)
    }
}

pub(crate) fn jitter(levels: &[f64], deviation: f64, stream: &mut Stream) -> Vec<f64> {
    levels.iter().map(|level| level * (deviation * stream.sample::<f64, _>(StandardNormal)).exp()).collect()
}

/// The factor on one type's weight that doubles its mean share. It is over 2, as a patch cannot be more than full.
pub(crate) fn doubling_factor(levels: &[f64], chosen: usize, stream: &mut Stream) -> f64 {
    let spots = Vec::from_iter((0..5000).map(|_| jitter(levels, PATCHES[1].hypot(DONORS), stream)));
    let share = |factor: f64| {
        let of_spot = |weights: &Vec<f64>| {
            factor * weights[chosen] / (weights.iter().sum::<f64>() + (factor - 1.0) * weights[chosen])
        };
        spots.iter().map(of_spot).sum::<f64>()
    };
    (0..20).fold(2.0, |factor, _| factor * 2.0 * share(1.0) / share(factor))
}

/// A smooth field of variance 1 on a square.
pub(crate) fn field(side: usize, stream: &mut Stream) -> Vec<f64> {
    let margin = (3.0 * PATCHES[0]) as usize;
    let kernel = |row: usize, column: usize| {
        (-((row + margin) as f64 - column as f64).powi(2) / (2.0 * PATCHES[0].powi(2))).exp()
    };
    let mut blur = DMatrix::from_fn(side, side + 2 * margin, kernel);
    blur /= blur.row(0).norm();
    let noise = DMatrix::from_fn(blur.ncols(), blur.ncols(), |_, _| stream.sample::<f64, _>(StandardNormal));
    (&blur * noise * blur.transpose()).data.into()
}

/// What one spot is drawn from: its group, the types' weights, and each type's cells.
pub(crate) struct Place<'a> {
    pub(crate) group: usize,
    pub(crate) levels: &'a [f64],
    pub(crate) cells: &'a [Vec<usize>],
}

pub(crate) struct Study {
    pub(crate) spots: Spots,
    pub(crate) groups: Vec<usize>,
    /// Spots × the tissue's types: numbers of cells.
    pub(crate) truth: DMatrix<f64>,
    pub(crate) composition: Composition,
    design: Design,
    run: Run,
}

impl Study {
    /// Square slides. `place` is given a slide and a spot on it.
    pub(crate) fn new<'a>(
        tissue: &Tissue,
        [n_slides, side]: [usize; 2],
        place: impl Fn(usize, usize) -> Place<'a>,
        run: &Run,
    ) -> Result<Self> {
        let (area, stream, counts) = (side * side, &mut run.stream("mixing", 0), &tissue.counts);
        let capture = (MOST_COUNTS / (CELLS_PER_SPOT * counts.row_totals().mean())).min(0.7);
        let (mut truth, mut groups) = (DMatrix::zeros(n_slides * area, tissue.types.len()), Vec::new());
        let (mut starts, mut genes, mut values, mut sums) =
            (vec![0], Vec::new(), Vec::new(), vec![0.0; counts.n_genes()]);
        for slide in 0..n_slides {
            let fields = Vec::from_iter((0..tissue.types.len()).map(|_| field(side, stream)));
            for spot in 0..area {
                let Place { group, levels, cells } = place(slide, spot);
                let weights = levels.iter().zip(&fields).map(|(level, field)| level * (PATCHES[1] * field[spot]).exp());
                let types = WeightedIndex::new(weights)?;
                for _ in 0..=Poisson::new(CELLS_PER_SPOT - 1.0)?.sample(stream) as usize {
                    let cell_type = types.sample(stream);
                    truth[(groups.len(), cell_type)] += 1.0;
                    let &cell = cells[cell_type].choose(stream).ok_or("a type has no cells")?;
                    counts.row(cell).for_each(|(gene, count)| sums[gene] += count);
                }
                let kept = jitter(&[capture], 0.25, stream)[0].min(1.0);
                for (gene, sum) in sums.iter_mut().enumerate().filter(|(_, sum)| **sum > 0.0) {
                    let count = match std::mem::take(sum) as u64 {
                        few @ ..8 => (0..few).filter(|_| stream.random_bool(kept)).count() as u64,
                        many => Binomial::new(many, kept)?.sample(stream),
                    };
                    if count > 0 {
                        genes.push(gene as u32);
                        values.push(count as f32);
                    }
                }
                starts.push(values.len());
                groups.push(group);
            }
        }
        let names = Names::numbered("spot", groups.len());
        let matrix = SparseMatrix::new((groups.len(), counts.n_genes()), starts, genes, values);
        let grid = DMatrix::from_fn(groups.len(), 2, |spot, axis| [spot % side, spot % area / side][axis] as f64);
        let positions = Positions::new(grid, &names)?;
        let slides = Groups::from_codes(
            (0..groups.len()).map(|spot| spot / area).collect(),
            Names::numbered("slide", n_slides),
        )?;
        let spots = Spots::new(Counts::new(matrix, names, counts.genes())?)
            .with_positions(&positions)?
            .with_slides(slides.clone())?;
        let design = Design::new(groups.iter().map(|&group| Some(["a", "b"][group])))?
            .with_slides(slides)?
            .with_positions(positions)?;
        let composition = Auto::default().fit(&spots, &tissue.reference, run)?.composition;
        Ok(Self { spots, groups, truth, composition, design, run: run.clone() })
    }

    /// One slide whose two halves are the groups.
    pub(crate) fn of_halves(
        tissue: &Tissue,
        side: usize,
        levels: [&[f64]; 2],
        cells: [&[Vec<usize>]; 2],
        run: &Run,
    ) -> Result<Self> {
        let place = |_, spot: usize| {
            let group = half(spot, side);
            Place { group, levels: levels[group], cells: cells[group] }
        };
        Self::new(tissue, [1, side], place, run)
    }

    pub(crate) fn shares(&self) -> Result<CompositionTest> {
        Ok(CompositionTest::new(&self.composition, &self.design, &self.run)?)
    }

    pub(crate) fn genes(&self) -> Result<ExpressionTest> {
        Ok(ExpressionTest::new(&self.composition, &self.spots, &self.design, &self.run)?)
    }
}

pub(crate) fn half(spot: usize, side: usize) -> usize {
    2 * spot / (side * side)
}
