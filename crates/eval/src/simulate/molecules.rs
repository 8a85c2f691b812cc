//! From the cells of each spot to its counts.

use cellmosaic_core::{Counts, Reference, Result, Run, Signatures, Table};
use rand::seq::IndexedRandom;
use rand_distr::Distribution;
use rand_distr::weighted::WeightedAliasIndex;

use crate::rows::{build_counts, poisson};

const STAGE: &str = "simulating";
/// Up to this many molecules a gene, drawing each molecule is quicker than a Poisson count for each gene.
const SHALLOW: f64 = 3.0;

pub(crate) fn from_signatures(
    signatures: &Signatures,
    truth: &Table,
    sensitivities: &[f64],
    run: &Run,
) -> Result<Counts> {
    let rates_of = |index: usize| -> Vec<f64> {
        signatures.values().column(index).iter().zip(sensitivities).map(|(mean, factor)| mean * factor).collect()
    };
    let totals: Vec<f64> = (0..signatures.n_types()).map(|index| rates_of(index).iter().sum()).collect();
    // A type that expresses nothing has no table, and no molecule.
    let tables: Vec<_> = (0..signatures.n_types()).map(|index| WeightedAliasIndex::new(rates_of(index)).ok()).collect();
    build_counts(truth.rows().clone(), signatures.genes(), STAGE, run, &|spot, row| {
        let (mut stream, cells) = (run.stream("molecules", spot as u64), truth.values().row(spot));
        let molecules = cells.iter().zip(&totals).map(|(cells, total)| cells * total);
        if molecules.clone().sum::<f64>() > SHALLOW * signatures.n_genes() as f64 {
            (signatures.values() * cells.transpose()).iter().enumerate().for_each(|(gene, &mean)| row.add(gene, mean));
            return row.draw_counts(sensitivities, &mut stream);
        }
        for (mean, genes) in molecules.zip(&tables).filter_map(|(mean, genes)| Some((mean, genes.as_ref()?))) {
            for _ in 0..poisson(mean, &mut stream) as usize {
                row.add(genes.sample(&mut stream), 1.0);
            }
        }
    })
}

pub(super) fn from_cells(cells: &Reference, truth: &Table, sensitivities: &[f64], run: &Run) -> Result<Counts> {
    let members = cells.labels().members();
    build_counts(truth.rows().clone(), cells.counts().genes(), STAGE, run, &|spot, row| {
        let mut stream = run.stream("molecules", spot as u64);
        for (abundance, members) in truth.values().row(spot).iter().zip(&members) {
            let drawn = members.sample(&mut stream, abundance.ceil() as usize);
            let weight = abundance / drawn.len() as f64;
            for &cell in drawn {
                cells.counts().row(cell).for_each(|(gene, count)| row.add(gene, weight * f64::from(count)));
            }
        }
        row.draw_counts(sensitivities, &mut stream);
    })
}
