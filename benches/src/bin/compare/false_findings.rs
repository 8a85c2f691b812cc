//! Studies in which there is nothing to find.

use cellmosaic::Run;
use cellmosaic::rand::seq::SliceRandom;
use cellmosaic_benches::{Result, Results};
use serde::{Deserialize, Serialize};

use crate::tissue::{DONORS, Place, Study, Tissue, field, half, jitter};

#[derive(Clone, Copy, Debug)]
enum Layout {
    /// Each slide is one donor and one group.
    Unpaired(usize),
    /// Each slide is one donor, and its halves are the groups.
    Paired(usize),
    /// The halves of one slide. Each type's cells come from two donors, in patches.
    OneSlide,
}

/// The tests of one table, those with p < 0.05, and the studies with any at q < 0.05.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Tally([usize; 3]);

impl Tally {
    fn of(tests: impl Iterator<Item = [f64; 2]> + Clone) -> Self {
        let low = tests.clone().filter(|[p, _]| *p < 0.05).count();
        Self([tests.clone().count(), low, tests.into_iter().any(|[_, q]| q < 0.05).into()])
    }

    fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(total, more)| *total += more);
    }

    fn cells(self, studies: usize) -> String {
        format!("{:.1}% | {} of {studies}", 100.0 * self.0[1] as f64 / self.0[0] as f64, self.0[2])
    }
}

/// `shift` is the deviation of the logarithm of each type's change between the groups.
fn study(tissue: &Tissue, layout: Layout, side: usize, shift: f64, run: &Run) -> Result<[Tally; 2]> {
    let stream = &mut run.stream("study", 0);
    let (usual, mut donors) = (tissue.levels(stream), Vec::from_iter(&tissue.donors));
    donors.shuffle(stream);
    let changes = jitter(&vec![1.0; usual.len()], shift, stream);
    let of_donor = |_| {
        let own = jitter(&usual, DONORS, stream);
        [own.clone(), own.iter().zip(&changes).map(|(level, change)| level * change).collect()]
    };
    let levels = Vec::from_iter(donors.iter().map(of_donor));
    let patches = Vec::from_iter(usual.iter().map(|_| field(side, stream)));
    let of_spot = |spot: usize| {
        let of_type = |(index, patch): (usize, &Vec<f64>)| donors[usize::from(patch[spot] > 0.0)][index].clone();
        Vec::from_iter(patches.iter().enumerate().map(of_type))
    };
    let patchy = Vec::from_iter((0..side * side).map(of_spot));
    let place = |slide: usize, spot: usize| {
        let (group, cells) = match layout {
            Layout::Unpaired(_) => (slide % 2, donors[slide]),
            Layout::Paired(_) => (half(spot, side), donors[slide]),
            Layout::OneSlide if shift > 0.0 => (half(spot, side), &tissue.cells),
            Layout::OneSlide => (half(spot, side), &patchy[spot]),
        };
        Place { group, levels: &levels[slide][group], cells }
    };
    let n_slides = if let Layout::Unpaired(count) | Layout::Paired(count) = layout { count } else { 1 };
    let study = Study::new(tissue, [n_slides, side], place, run)?;
    let (shares, genes) = (study.shares()?.rows, study.genes()?.rows);
    Ok([Tally::of(shares.iter().map(|row| [row.p, row.q])), Tally::of(genes.iter().map(|row| [row.p, row.q]))])
}

/// Each case is a tissue, a layout, the side of a slide and a number of studies.
fn table(results: &Results, topic: &str, shift: f64, cases: &[(&str, Layout, usize, usize)]) -> Result<()> {
    let (blood, pancreas) = (Tissue::blood()?, Tissue::pancreas()?);
    println!("| Tissue | Design | Spots a slide | Types: p < 0.05 | Any q < 0.05 | Genes: p < 0.05 | Any q < 0.05 |");
    let (mut all, mut n_studies) = ([Tally::default(); 2], 0);
    for &(name, layout, side, count) in cases {
        let (tissue, mut own) = (if name == "blood" { &blood } else { &pancreas }, [Tally::default(); 2]);
        for seed in n_studies..n_studies + count {
            let key = format!("{topic}-{name}-{layout:?}-{side}-{seed}");
            let found = results.get_or_run(&key, || study(tissue, layout, side, shift, &Run::seeded(seed as u64)))?;
            for totals in [&mut own, &mut all] {
                totals.iter_mut().zip(found).for_each(|(total, found)| total.add(found));
            }
        }
        n_studies += count;
        println!("| {name} | {layout:?} | {} | {} | {} |", side * side, own[0].cells(count), own[1].cells(count));
    }
    println!("| All | | | {} | {} |", all[0].cells(n_studies), all[1].cells(n_studies));
    Ok(())
}

pub(crate) fn null(results: &Results) -> Result<()> {
    let cases = [
        ("blood", Layout::Unpaired(8), 12, 40),
        ("blood", Layout::Unpaired(6), 12, 40),
        ("blood", Layout::Paired(4), 16, 40),
        ("blood", Layout::OneSlide, 30, 40),
        ("pancreas", Layout::OneSlide, 30, 40),
    ];
    table(results, "null", 0.0, &cases)
}

/// The types' weights differ between the regions, typically by a factor of e, and their genes do not.
pub(crate) fn composition_only(results: &Results) -> Result<()> {
    let cases = [
        ("blood", Layout::OneSlide, 30, 20),
        ("pancreas", Layout::OneSlide, 30, 20),
        ("blood", Layout::OneSlide, 60, 10),
        ("blood", Layout::Paired(6), 16, 10),
    ];
    table(results, "composition-only", 1.0, &cases)
}
