//! A user-defined method that estimates a parameter common to all slides, so that a study can be fitted slide by slide.

use cellmosaic::io::{Request, Source};
use cellmosaic::pipeline::{ChosenMethod, DeconvolveJob, MergeJob, PrepareJob};
use cellmosaic::prelude::*;
use cellmosaic::{Convergence, Estimate, Extras, Matched, Output, Result, Share, Splitting, Study};

/// Splits each count among the types, and maps each spot's library size relative to the mean of the whole study.
#[derive(serde::Serialize)]
struct Split {}

struct Depths(Table);

impl Extras for Depths {
    fn outputs(&self) -> Vec<Output> {
        vec![Output::new("depth", "Each spot's counts over the study's mean.", &self.0)]
    }
}

impl Method for Split {
    type Spots = Spots;
    type Source = Signatures;
    type Extras = Depths;
    const NAME: &'static str = "split";
    const CITATION: &'static str = "An example";

    fn splitting(&self) -> Splitting<'_> {
        Splitting::Shares(self)
    }

    fn estimate(&self, spots: &Spots, signatures: &Signatures, run: &Run) -> Result<Fit<Depths>> {
        self.estimate_with(spots, signatures, &spots.counts().row_totals().mean(), run)
    }
}

impl Share for Split {
    /// The mean counts of a spot.
    type Platform = f64;

    fn learn_platform(&self, sample: &Spots, _: &Signatures, _: &Study, _: &Run) -> Result<f64> {
        Ok(sample.counts().row_totals().mean())
    }

    fn estimate_with(&self, spots: &Spots, signatures: &Signatures, mean: &f64, _: &Run) -> Result<Fit<Depths>> {
        let matched = Matched::new(spots, signatures)?;
        let rna = matched.counts().to_dense() * matched.signatures().table().row_shares().values();
        let depths = (rna.column_sum() / *mean).columns(0, 1).into();
        let depths = Depths(matched.spot_table(depths, ["depth"])?);
        matched.finish(Self::NAME, Estimate::rna(rna), Convergence::exact(), depths)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (folder, run) = (tempfile::tempdir()?, Run::default());
    let at = |name: &str| folder.path().join(name);
    std::fs::write(at("left.csv"), "spot,CD3E,MS4A1\na,30,10\nb,0,20\n")?;
    std::fs::write(at("right.csv"), "spot,CD3E,MS4A1\na,60,30\n")?;
    std::fs::write(at("signatures.csv"), "gene,T,B\nCD3E,12,0\nMS4A1,0,12\n")?;

    let mut study = PrepareJob::new(Request::new(at("left.csv"), Source::Signatures(at("signatures.csv"))));
    study.inputs.more_spots.push(at("right.csv"));
    study.method = ChosenMethod::new(Split {})?;
    let prepared = study.run(&at("prepared.h5ad"), &run)?;
    for slide in ["left", "right"] {
        let job = DeconvolveJob::prepared(at(slide).with_extension("csv"), prepared.clone(), study.method.clone());
        job.run(&at(slide), &run)?;
    }
    let merged = MergeJob::new([at("left"), at("right")]).run(&at("both"), &run)?.fit;

    // The study's mean is 50 counts, which neither slide could know by itself.
    let depth = merged.extras[0].table().and_then(|depths| depths.get("right_a", "depth"));
    assert!(depth.is_some_and(|depth| (depth - 1.8).abs() < 1e-6));
    Ok(())
}
