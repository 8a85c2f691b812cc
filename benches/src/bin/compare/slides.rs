//! Real slides.

use cellmosaic::compare::{CompositionTest, Design, ExpressionTest, Niches};
use cellmosaic::graph::{Leiden, Metric, Neighbours};
use cellmosaic::io::{Inputs, Request, Source, load};
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::numeric::stats::{highest, variance};
use cellmosaic::numeric::{pca, scaled_sparse};
use cellmosaic::prelude::*;
use cellmosaic_benches::{Result, data_folder};

use crate::tissue::sequenced;

/// Eight breast cancers, with a reference of one patient of another subtype.
pub(crate) fn her2() -> Result<()> {
    let mut request = Request::new(sequenced("slide-her2")?, Source::Reference(sequenced("breast")?));
    request.slide_key = Some("batch".into());
    let (Inputs { spots, sources, annotations, .. }, run) = (load(&request)?, Run::default());
    let composition = Auto::default().fit(&spots, sources, &run)?.composition;
    let by_region = Design::new(annotations.cell_types("region")?)?.with_slides(spots.slides().clone())?;
    for versus in [&[][..], &["connective tissue"]] {
        let design = by_region.clone().comparing(&["invasive cancer", "cancer in situ"], versus)?;
        let shares = CompositionTest::new(&composition, &design, &run)?;
        println!("{}, {}", shares.contrasts[0], shares.contrasts[0].replication);
        for row in shares.rows.iter().filter(|row| row.cell_type == "Cancer Epithelial") {
            println!("  {row:.3?}");
        }
        let genes = ExpressionTest::new(&composition, &spots, &design, &run)?;
        let erbb2 = genes.genes.position("ERBB2").ok_or("the slides lack ERBB2")?;
        for (index, name) in genes.types.iter().enumerate() {
            let left_out = genes.left_out.iter().find(|pair| (pair.gene, pair.cell_type) == (erbb2, Some(index)));
            let tested =
                genes.get(0, name, "ERBB2").map(|row| format!("{:.2}, q = {:.2}", row.log2_fold_change, row.q));
            let own = Vec::from_iter(genes.rows.iter().filter(|row| row.cell_type == index));
            let first = Vec::from_iter(own.iter().take(5).map(|row| &genes.genes[row.gene]));
            let outcome = tested.or(left_out.map(|pair| pair.reason.name().into())).unwrap_or_default();
            let calls = own.iter().filter(|row| row.q < 0.05).count();
            println!("  {name}: ERBB2 {outcome}; {calls} of {} called, first {first:?}", own.len());
        }
    }
    Ok(())
}

/// The layers of the human cortex, against niches and against Leiden's clusters of expression.
pub(crate) fn niches() -> Result<()> {
    let signatures = data_folder()?.join("brain-signatures/signatures.csv.gz");
    let request = Request::new(sequenced("slide-dlpfc")?, Source::Signatures(signatures));
    let (Inputs { spots, sources, annotations, .. }, run) = (load(&request)?, Run::default());
    let (layers, positions) =
        (annotations.cell_types("region")?, spots.positions().ok_or("the slide has no positions")?);
    let agreement = |codes: &[Option<usize>]| {
        let (known, codes): (Vec<_>, Vec<_>) =
            layers.iter().zip(codes).filter_map(|(layer, code)| layer.as_ref().zip(*code)).unzip();
        adjusted_rand_index(Groups::from_labels(known).codes(), &codes)
    };
    let composition = Auto::default().fit(&spots, sources, &run)?.composition;
    for count in [None, Some(7)] {
        let found = Niches { count, ..Niches::default() }.find(&composition, positions, None, &run)?;
        println!("| Niches, {count:?} | {} | {:.2} |", found.composition.rows().len(), agreement(&found.codes));
    }

    // The usual recipe: logarithms of scaled counts, the 2,000 most variable genes, 30 components, 15 neighbours.
    let depths = spots.counts().row_totals();
    let logarithms =
        scaled_sparse(spots.counts().matrix(), |spot, _, count| (1e4 * count / depths[spot] as f32).ln_1p());
    let logarithms = Counts::new(logarithms, spots.names(), spots.counts().genes())?.to_dense();
    let variable = highest(logarithms.column_iter().map(|gene| variance(gene.as_slice())).enumerate(), 2000);
    let scores = pca(&logarithms.select_columns(&variable), 30, &mut run.stream("pca", 0)).scores;
    let graph = Neighbours::in_expression(&scores, None, 15, Metric::default())?.graph().symmetric();
    for resolution in [0.25, 0.5, 0.75, 1.0, 1.5] {
        let clusters = Leiden { resolution, ..Leiden::default() }.communities(&graph, &run)?;
        let codes = Vec::from_iter(clusters.codes().iter().copied().map(Some));
        println!("| Leiden, resolution {resolution} | {} | {:.2} |", clusters.n_groups(), agreement(&codes));
    }
    Ok(())
}

fn adjusted_rand_index(first: &[usize], second: &[usize]) -> f64 {
    let [rows, columns] = [first, second].map(|codes| codes.iter().max().map_or(0, |last| last + 1));
    let mut table = DMatrix::<f64>::zeros(rows, columns);
    first.iter().zip(second).for_each(|(&row, &column)| table[(row, column)] += 1.0);
    let pairs = |sizes: &[f64]| sizes.iter().map(|size| size * (size - 1.0) / 2.0).sum::<f64>();
    let [in_first, in_second] = [pairs(table.column_sum().as_slice()), pairs(table.row_sum().as_slice())];
    let expected = in_first * in_second / pairs(&[table.sum()]);
    (pairs(table.as_slice()) - expected) / ((in_first + in_second) / 2.0 - expected)
}
