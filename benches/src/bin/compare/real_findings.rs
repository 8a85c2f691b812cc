//! Studies in which there is something to find.

use std::collections::BTreeMap;

use cellmosaic::compare::{CompositionTest, Design};
use cellmosaic::numeric::stats::{highest, mean, pearson};
use cellmosaic::rand::seq::IndexedRandom;
use cellmosaic::{Composition, Counts, Run, Shares, Status, Table, io};
use cellmosaic_benches::{Result, Results};

use crate::tissue::{DONORS, Place, Study, Tissue, doubling_factor, jitter, sequenced};

/// The side of a slide with about as many spots as lie under a section on Visium.
const VISIUM: usize = 56;
/// A type with this share of the cells is one of the commoner.
const COMMON: f64 = 0.1;

fn log2_ratios(counts: &Counts, rows: [&[usize]; 2]) -> Vec<f64> {
    let [versus, group] = rows.map(|rows| counts.select_rows(rows).gene_totals().add_scalar(0.5));
    let depths = group.sum() / versus.sum();
    group.iter().zip(&versus).map(|(group, versus)| (group / versus / depths).log2()).collect()
}

/// Control cells in one half of a slide, and cells after interferon in the other.
pub(crate) fn stimulated(results: &Results) -> Result<()> {
    let (mut tissue, other) = (Tissue::blood()?, io::read_reference(sequenced("pbmc-stimulated")?)?);
    let (first, members) = (tissue.add(other.counts())?, other.labels().members());
    let places = other.labels().names().locate(&tissue.types, "types")?;
    let treated =
        Vec::from_iter(places.iter().map(|&place| Vec::from_iter(members[place].iter().map(|row| first + row))));
    let measure = |side: usize, run: &Run| {
        let levels = tissue.levels(&mut run.stream("study", 0));
        let study = Study::of_halves(&tissue, side, [&levels; 2], [&tissue.cells, &treated], run)?;
        let (test, dominant, shares) =
            (study.genes()?, study.composition.dominant_codes(), study.truth.row_sum() / study.truth.sum());
        let mut found = Vec::new();
        for (index, name) in tissue.types.iter().enumerate().filter(|&(index, _)| shares[index] >= COMMON) {
            let fitted = test.types.position(name).ok_or("a type was not fitted")?;
            let dominated = [0, 1].map(|group| {
                Vec::from_iter(
                    (0..dominant.len())
                        .filter(|&spot| dominant[spot] as usize == fitted && study.groups[spot] == group),
                )
            });
            let of_cells = log2_ratios(&tissue.counts, [&tissue.cells[index], &treated[index]]);
            let of_spots = log2_ratios(study.spots.counts(), [&dominated[0], &dominated[1]]);
            let rows = Vec::from_iter(test.rows.iter().filter(|row| row.cell_type == fitted));
            let [truth, theirs] = [of_cells, of_spots].map(|all| Vec::from_iter(rows.iter().map(|row| all[row.gene])));
            let ours = Vec::from_iter(rows.iter().map(|row| row.log2_fold_change));
            let calls = rows.iter().filter(|row| row.q < 0.05).count();
            found.push((
                name.clone(),
                [rows.len() as f64, calls as f64, pearson(&ours, &truth), pearson(&theirs, &truth)],
            ));
        }
        Ok(found)
    };
    println!(
        "| Spots | Type | Slides | Genes tested | Called | Pearson | Its least | Pearson of the dominated spots | Wins |"
    );
    for side in [30, VISIUM] {
        let mut by_type = BTreeMap::<String, Vec<[f64; 4]>>::new();
        for seed in 0..5 {
            let found: Vec<(String, [f64; 4])> =
                results.get_or_run(&format!("stimulated-{side}-{seed}"), || measure(side, &Run::seeded(seed)))?;
            found.into_iter().for_each(|(name, figures)| by_type.entry(name).or_default().push(figures));
        }
        for (name, all) in by_type {
            let [genes, calls, ours, theirs] =
                [0, 1, 2, 3].map(|index| mean(&Vec::from_iter(all.iter().map(|figures| figures[index]))));
            let least = all.iter().map(|figures| figures[2]).fold(1.0, f64::min);
            let wins = all.iter().filter(|figures| figures[2] > figures[3]).count();
            println!(
                "| {} | {name} | {} | {genes:.0} | {calls:.0} | {ours:.2} | {least:.2} | {theirs:.2} | {wins} |",
                side * side,
                all.len()
            );
        }
    }
    Ok(())
}

/// In one half of a slide, one of the three commonest types has 60 of its 1,000 highest genes tripled.
pub(crate) fn tripled(results: &Results) -> Result<()> {
    const GENES: usize = 60;
    let measure = |mut tissue: Tissue, side: usize, run: &Run| {
        let stream = &mut run.stream("study", 0);
        let levels = tissue.levels(stream);
        let chosen = highest(levels.iter().copied().enumerate(), 3)[run.seed() as usize % 3];
        let own = tissue.counts.select_rows(&tissue.cells[chosen]);
        let genes =
            Vec::from_iter(highest(own.gene_totals().iter().copied().enumerate(), 1000).sample(stream, GENES).copied());
        let matrix =
            cellmosaic::numeric::scaled_sparse(
                own.matrix(),
                |_, gene, count| if genes.contains(&gene) { 3.0 * count } else { count },
            );
        let (first, mut changed) = (tissue.add(&Counts::new(matrix, own.rows(), own.genes())?)?, tissue.cells.clone());
        changed[chosen] = (first..first + own.n_rows()).collect();
        let test = Study::of_halves(&tissue, side, [&levels; 2], [&tissue.cells, &changed], run)?.genes()?;
        let calls = Vec::from_iter(test.rows.iter().filter(|row| row.q < 0.05));
        let right =
            calls.iter().filter(|row| test.types[row.cell_type] == tissue.types[chosen] && genes.contains(&row.gene));
        Ok([right.clone().count() as f64, calls.len() as f64, right.map(|row| row.log2_fold_change).sum()])
    };
    println!("| Tissue | Spots | Found | Calls that are right | Their mean log2 fold change | Found on each slide |");
    for (name, read) in [("blood", Tissue::blood as fn() -> _), ("pancreas", Tissue::pancreas)] {
        for side in [30, VISIUM] {
            let of_seed = |seed| {
                results
                    .get_or_run(&format!("tripled-{name}-{side}-{seed}"), || measure(read()?, side, &Run::seeded(seed)))
            };
            let all: Vec<[f64; 3]> = (0..6).map(of_seed).collect::<Result<_>>()?;
            let [right, calls, changes] = [0, 1, 2].map(|index| all.iter().map(|figures| figures[index]).sum::<f64>());
            let (found, each) =
                (100.0 * right / (GENES * all.len()) as f64, Vec::from_iter(all.iter().map(|figures| figures[0])));
            println!(
                "| {name} | {} | {found:.0}% | {:.0}% | {:.2} | {each:?} |",
                side * side,
                100.0 * right / calls,
                changes / right
            );
        }
    }
    Ok(())
}

/// Six slides against six. In the second six, one type's share of the tissue is twice as large.
pub(crate) fn doubled(results: &Results) -> Result<()> {
    const STUDIES: u64 = 30;
    let tissue = Tissue::blood()?;
    let measure = |run: &Run| {
        let stream = &mut run.stream("study", 0);
        let usual = tissue.levels(stream);
        // Not the commonest, which may be half of the cells already, nor the platelets.
        let chosen = highest(usual.iter().copied().enumerate(), 6)[1 + run.seed() as usize % 5];
        let factor = doubling_factor(&usual, chosen, stream);
        let mut levels = Vec::from_iter((0..12).map(|_| jitter(&usual, DONORS, stream)));
        levels[6..].iter_mut().for_each(|levels| levels[chosen] *= factor);
        let place = |slide: usize, _| Place {
            group: slide / 6,
            levels: &levels[slide],
            cells: &tissue.donors[slide % tissue.donors.len()],
        };
        let study = Study::new(&tissue, [12, 30], place, run)?;

        let truth = Table::new(study.truth.clone(), study.spots.names(), &tissue.types)?.row_shares();
        let truth = Composition::new(truth.clone(), Shares::Cells, truth, vec![Status::Fitted; study.groups.len()]);
        let design = Design::new(study.groups.iter().map(|group| Some(group.to_string())))?
            .with_slides(study.spots.slides().clone())?;
        let of = |test: CompositionTest| {
            let row = test.rows.into_iter().find(|row| row.cell_type == tissue.types[chosen]);
            row.map_or([0.0, 1.0, 1.0], |row| [row.log2_ratio, row.p, row.q])
        };
        Ok([of(study.shares()?), of(CompositionTest::new(&truth, &design, run)?)])
    };
    let of_seed = |seed| results.get_or_run(&format!("doubled-{seed}"), || measure(&Run::seeded(seed)));
    let all: Vec<[[f64; 3]; 2]> = (0..STUDIES).map(of_seed).collect::<Result<_>>()?;
    println!("| Shares | Mean log2 ratio | Found at p < 0.05 | At q < 0.05 |");
    for (index, name) in ["Fitted", "True"].into_iter().enumerate() {
        let found =
            |column: usize| all.iter().filter(|study| study[index][0] > 0.0 && study[index][column] < 0.05).count();
        let ratio = mean(&Vec::from_iter(all.iter().map(|study| study[index][0])));
        println!("| {name} | {ratio:.2} | {} of {STUDIES} | {} of {STUDIES} |", found(1), found(2));
    }
    Ok(())
}
