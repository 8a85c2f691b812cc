//! Deconvolves matrices held in memory, with the default method and with a user-defined method.

use cellmosaic::nalgebra::DMatrix;
use cellmosaic::prelude::*;
use cellmosaic::{Convergence, DynMethod, Estimate, Matched, Names};

/// Splits each count among the types, in proportion to their expression of its gene.
struct Split;

impl Method for Split {
    type Spots = Spots;
    type Source = Signatures;
    type Extras = ();
    const NAME: &'static str = "split";
    const CITATION: &'static str = "An example";

    fn estimate(&self, spots: &Spots, signatures: &Signatures, _: &Run) -> cellmosaic::Result<Fit> {
        let matched = Matched::new(spots, signatures)?;
        let rna = matched.counts().to_dense() * matched.signatures().table().row_shares().values();
        matched.finish(Self::NAME, Estimate::rna(rna), Convergence::exact(), ())
    }
}

fn main() -> cellmosaic::Result<()> {
    // Three types, each with 20 marker genes, in 50 spots.
    let (spots, genes, types) = (Names::numbered("spot", 50), Names::numbered("gene", 60), ["T", "B", "Myeloid"]);
    let profiles = DMatrix::from_fn(60, 3, |gene, cell_type| if gene % 3 == cell_type { 20.0 } else { 1.0 });
    let cells = DMatrix::from_fn(50, 3, |spot, cell_type| (1 + spot * (cell_type + 1) % 7) as f64);
    let counts = &cells * profiles.transpose();

    let truth = Table::new(cells, &spots, types)?;
    let spots = Spots::new(Counts::from_dense(&counts, spots, &genes)?);
    let sources = Sources::from(&Signatures::new(profiles, genes, types)?);

    let methods: [&dyn DynMethod; 2] = [&Auto::default(), &Split];
    for method in methods {
        let scores = score(&truth, method.fit_dyn(&spots, &sources, &Run::seeded(1))?.proportions())?;
        println!("{}: RMSE {:.3}, Pearson {:.3}", method.name(), scores.rmse, scores.pearson);
        assert!(scores.pearson > 0.95);
    }
    Ok(())
}
