//! The genes that some slides measured and others did not.

use crate::{Names, Signatures, Spots};

/// A gene of which a slide would show fewer counts than this may as well be a zero.
const MISSED_COUNTS: f64 = 5.0;
/// A gene that most types would give this many counts is hardly a zero by chance, or for want of a type.
const SURE_COUNTS: f64 = 20.0;
/// A slide is short of genes if it lacks this many of the sure ones, and this share of them. The Y chromosome is less.
const SHORTFALL: (usize, f64) = (3, 0.02);
/// A gene is faint at this share of its expected counts. Absent types leave more faint genes than zeros.
const FAINT: f64 = 0.1;

/// The genes that one slide did not measure.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Unmeasured {
    /// The genes, in the order in which the spots have them.
    pub genes: Names,
    /// The fraction of the other slides' counts that is in these genes.
    pub share: f64,
}

impl Spots {
    /// For each slide, the genes of `signatures` that others measured and it did not.
    ///
    /// Unless they were [declared](Self::with_unmeasured), they are inferred from the zeros that an outer join of gene
    /// panels leaves. The inference looks at the genes in which at least 20 counts are expected, both from the median
    /// cell type and from the other slides. If at least 3 of these, and at least 2%, have no count, and they are at
    /// least twice as many as those detected below a tenth of their expected count, then the genes with no count on the
    /// slide are taken to be unmeasured.
    ///
    /// In either case, a gene for which the other slides predict fewer than five counts is treated as a true zero.
    pub fn unmeasured(&self, signatures: &Signatures) -> Vec<Unmeasured> {
        let slides = self.slides();
        if slides.n_groups() < 2 || signatures.n_types() == 0 {
            return vec![Unmeasured::default(); slides.n_groups()];
        }
        let (ours, theirs) = self.counts().genes().shared_with(signatures.genes());
        let (genes, profiles) = (signatures.genes().select(&theirs), signatures.values().select_rows(&theirs));
        let sizes = profiles.row_sum().map(|size| size.max(f64::MIN_POSITIVE));
        let lower_median =
            |mut shares: Vec<f64>| *shares.select_nth_unstable_by((sizes.len() - 1) / 2, f64::total_cmp).1;
        let usual_shares =
            Vec::from_iter(profiles.row_iter().map(|row| lower_median(row.component_div(&sizes).data.into())));
        let totals = self.counts().group_totals(slides).select_rows(&ours);
        let of_all = totals.column_sum();
        let of_slide = |(slide, name): (usize, &String)| {
            let (own, others) = (totals.column(slide), &of_all - totals.column(slide));
            let in_common: f64 = own.iter().zip(&others).map(|(&own, others)| f64::from(own > 0.0) * others).sum();
            let (depth, scale) = (own.sum(), own.sum() / in_common.max(1.0));
            let mut missed = Vec::from_iter(0..own.len());
            missed.retain(|&gene| own[gene] == 0.0 && scale * others[gene] >= MISSED_COUNTS);
            if let Some(told) = self.told_unmeasured(name).map(Names::lookup) {
                missed.retain(|&gene| told.contains_key(genes[gene].as_str()));
            } else {
                let expected = |gene: usize| (depth * usual_shares[gene]).min(scale * others[gene]);
                let sure = Vec::from_iter((0..own.len()).filter(|&gene| expected(gene) >= SURE_COUNTS));
                let lacking = sure.iter().filter(|&&gene| own[gene] == 0.0).count();
                let faint = sure.iter().filter(|&&gene| own[gene] > 0.0 && own[gene] < FAINT * expected(gene)).count();
                if lacking < SHORTFALL.0.max((SHORTFALL.1 * sure.len() as f64) as usize).max(2 * faint) {
                    missed.clear();
                }
            }
            let share = missed.iter().map(|&gene| others[gene]).sum::<f64>() / others.sum().max(1.0);
            Unmeasured { genes: genes.select(&missed), share }
        };
        slides.names().iter().enumerate().map(of_slide).collect()
    }
}
