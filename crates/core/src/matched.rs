//! Aligning spots with signatures before a fit, and restoring the full shape of the result afterwards.

use std::collections::HashSet;
use std::sync::OnceLock;

use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::estimate::Rna;
use crate::{
    Composition, Convergence, Counts, Error, Estimate, Fit, Intervals, Names, Note, NoteKind, Reference, Result,
};
use crate::{Shares, Signatures, Spots, Status, Table, is_mitochondrial, large_zeros};

/// Spots and signatures on the same genes, without anything that cannot be fitted.
///
/// - A gene is kept if both have it by exactly that name and some type expresses it, unless it is
///   [mitochondrial](is_mitochondrial) or [a slide did not measure it](Spots::unmeasured). Genes keep the spots' order.
/// - A type is kept if it expresses a kept gene.
/// - A spot is kept if it lies on the tissue and has a count in a kept gene.
///
/// "Matched" indices refer to the genes, types and spots that were kept. A [`Note`] reports what was left out, and
/// [`finish`](Self::finish) gives each such spot or type a row or column of zeros.
#[derive(Debug)]
pub struct Matched {
    given: Spots,
    given_types: Names,
    signatures: Signatures,
    spot_indices: Vec<usize>,
    gene_indices: Vec<usize>,
    type_indices: Vec<usize>,
    matched_gene: Vec<Option<u32>>,
    status: Vec<Status>,
    spots: OnceLock<Spots>,
    notes: Vec<Note>,
}

impl Matched {
    /// Matches `spots` with `signatures`. No counts are copied until [`spots`](Self::spots) is called.
    ///
    /// # Errors
    /// If they share no expressed gene, or no spot can be fitted.
    pub fn new(spots: &Spots, signatures: &Signatures) -> Result<Self> {
        Self::leaving_out(spots, signatures, is_mitochondrial)
    }

    /// As [`new`](Self::new), but keeps mitochondrial genes, since a trained model needs every gene it was trained on.
    #[doc(hidden)]
    pub fn for_model(spots: &Spots, signatures: &Signatures) -> Result<Self> {
        Self::leaving_out(spots, signatures, |_| false)
    }

    fn leaving_out(spots: &Spots, signatures: &Signatures, is_unwanted: fn(&str) -> bool) -> Result<Self> {
        if spots.is_empty() {
            return Err(Error::Empty { what: "spots" });
        }
        let (counts, mut notes) = (spots.counts(), [spots.notes(), signatures.notes()].concat());
        notes.extend(
            counts.check_not_logarithms().err().map(|doubt| Note::warning(NoteKind::Unsuitable, doubt.to_string())),
        );
        let (gene_indices, on_genes) = match_genes(spots, signatures, is_unwanted, &mut notes)?;
        let mut matched_gene = vec![None; counts.n_genes()];
        gene_indices.iter().zip(0..).for_each(|(&given, matched)| matched_gene[given] = Some(matched));

        let totals = on_genes.totals();
        let (type_indices, silent): (Vec<usize>, Vec<usize>) = (0..totals.len()).partition(|&t| totals[t] > 0.0);
        let message = "types whose signature is zero in every shared gene, given a proportion of 0";
        notes.extend(Note::warning(NoteKind::TypesLeftOut, message).about(&signatures.types().select(&silent)));

        let has_counts = |spot| counts.row(spot).any(|(gene, count)| count > 0.0 && matched_gene[gene].is_some());
        let status_of = |spot| match (spots.on_tissue()[spot], has_counts(spot)) {
            (false, _) => Status::OffTissue,
            _ if spots.few_counts()[spot] => Status::FewCounts,
            (true, false) => Status::NoCounts,
            (true, true) => Status::Fitted,
        };
        let status: Vec<Status> = (0..spots.len()).into_par_iter().map(status_of).collect();
        let spot_indices = having(&status, Status::Fitted);
        if spot_indices.is_empty() {
            return Err(Error::NoCounts { genes: gene_indices.len() });
        }
        let named = |wanted| spots.names().select(&having(&status, wanted));
        notes.extend(
            Note::info(NoteKind::SpotsLeftOut, "spots off the tissue, not fitted").about(&named(Status::OffTissue)),
        );
        notes.extend(
            Note::warning(NoteKind::SpotsLeftOut, "spots with no count in the genes used, not fitted")
                .about(&named(Status::NoCounts)),
        );
        let unseen = counts.genes().select(&unseen_genes(counts, &spot_indices, &gene_indices));
        notes.extend(Note::info(NoteKind::GenesUsed, "genes with no count in any spot, kept").about(&unseen));

        Ok(Self {
            given: spots.clone(),
            given_types: signatures.types().clone(),
            signatures: on_genes.select_types(&type_indices),
            spots: OnceLock::new(),
            spot_indices,
            gene_indices,
            type_indices,
            matched_gene,
            status,
            notes,
        })
    }

    /// The number of matched spots.
    pub fn n_spots(&self) -> usize {
        self.spot_indices.len()
    }

    /// The number of matched genes.
    pub fn n_genes(&self) -> usize {
        self.gene_indices.len()
    }

    /// The number of matched types.
    pub fn n_types(&self) -> usize {
        self.type_indices.len()
    }

    /// The signatures of the matched types on the matched genes.
    pub fn signatures(&self) -> &Signatures {
        &self.signatures
    }

    /// The matched spots on the matched genes. If anything was left out, the first call copies the counts.
    pub fn spots(&self) -> &Spots {
        self.spots.get_or_init(|| self.given.select(&self.spot_indices, &self.gene_indices))
    }

    /// The counts of [`spots`](Self::spots).
    pub fn counts(&self) -> &Counts {
        self.spots().counts()
    }

    /// The matched spots with no genes: their positions, slides and cell numbers, without a copy of the counts.
    pub fn layout(&self) -> Spots {
        self.given.select(&self.spot_indices, &[])
    }

    /// The stored `(matched gene, count)` pairs of one matched spot, without a copy of the counts.
    #[inline]
    pub fn row(&self, spot: usize) -> impl Iterator<Item = (usize, f32)> + Clone + '_ {
        let stored = self.given.counts().row(self.spot_indices[spot]);
        stored.filter_map(|(gene, count)| Some((self.matched_gene[gene]? as usize, count)))
    }

    /// The cells of the matched types on the matched genes.
    ///
    /// # Errors
    /// If `reference` lacks one of those, which cannot happen when the signatures were its own.
    pub fn reference(&self, reference: &Reference) -> Result<Reference> {
        reference.only_genes(self.signatures.genes())?.only_types(self.signatures.types())
    }

    /// The index of each matched spot among the input spots.
    pub fn spot_indices(&self) -> &[usize] {
        &self.spot_indices
    }

    /// The index of each matched gene among the genes of the input spots.
    pub fn gene_indices(&self) -> &[usize] {
        &self.gene_indices
    }

    /// The index of each matched type among the input signatures.
    pub fn type_indices(&self) -> &[usize] {
        &self.type_indices
    }

    /// Names a matrix with a row for each matched spot, adding rows of zeros for the other spots.
    ///
    /// # Errors
    /// If the shape is not matched spots × `columns`.
    pub fn spot_table(&self, values: DMatrix<f64>, columns: impl Into<Names>) -> Result<Table> {
        let columns = columns.into();
        self.expand(values, &Vec::from_iter(0..columns.len()), columns)
    }

    /// Names a matched spots × matched types matrix, adding zeros for the other spots and types.
    ///
    /// # Errors
    /// If it has another shape.
    pub fn spot_type_table(&self, values: DMatrix<f64>) -> Result<Table> {
        self.expand(values, &self.type_indices, self.given_types.clone())
    }

    fn expand(&self, values: DMatrix<f64>, column_indices: &[usize], columns: Names) -> Result<Table> {
        Error::check_length("rows, one a matched spot", self.n_spots(), values.nrows())?;
        Error::check_length("columns", column_indices.len(), values.ncols())?;
        if values.shape() == (self.given.len(), columns.len()) {
            return Table::new(values, self.given.names(), columns);
        }
        let (n_rows, mut whole) = (self.given.len(), large_zeros(self.given.len() * columns.len()));
        for (source, &column) in values.as_slice().chunks(self.n_spots()).zip(column_indices) {
            let column = &mut whole[column * n_rows..];
            source.iter().zip(&self.spot_indices).for_each(|(&value, &spot)| column[spot] = value);
        }
        Table::new(DMatrix::from_vec(n_rows, columns.len(), whole), self.given.names(), columns)
    }

    /// One value for each spot given, from one for each matched spot. The other spots get the default.
    #[doc(hidden)]
    pub fn by_given_spot<T: Clone + Default>(&self, values: impl IntoIterator<Item = T>) -> Vec<T> {
        scatter(values, &self.spot_indices, self.given.len())
    }

    /// As [`by_given_spot`](Self::by_given_spot), for types.
    #[doc(hidden)]
    pub fn by_given_type<T: Clone + Default>(&self, values: impl IntoIterator<Item = T>) -> Vec<T> {
        scatter(values, &self.type_indices, self.given_types.len())
    }

    /// Turns the estimate of `method` into a fit with a row for every spot and a column for every type.
    ///
    /// # Errors
    /// [`Error::Diverged`] if the estimate holds a negative or non-finite number; [`Error::Length`] if it has the
    /// wrong shape.
    pub fn finish<E>(
        &self,
        method: &'static str,
        mut estimate: Estimate,
        convergence: Convergence,
        extras: E,
    ) -> Result<Fit<E>> {
        // Folding without an early exit lets the common case, no bad value, vectorise.
        let are_valid = |values: &[f64]| values.iter().fold(true, |all, value| all & (0.0..=f64::MAX).contains(value));
        if !estimate.matrices().all(|matrix| are_valid(matrix.as_slice())) {
            return Err(Error::Diverged { method, step: convergence.steps });
        }
        let converged = estimate.converged.take().unwrap_or_else(|| vec![convergence.converged; self.n_spots()]);
        Error::check_length("convergence flags", self.n_spots(), converged.len())?;
        let table = |values| self.spot_type_table(values);
        let intervals = match estimate.intervals.take() {
            Some([lower, upper]) => Some(Intervals { lower: table(lower)?, upper: table(upper)? }),
            None => None,
        };
        let is_of_rna = estimate.is_of_rna();
        let converted = estimate.convert(&self.signatures);
        let mut status = self.status.clone();
        for ((&spot, total), converged) in self.spot_indices.iter().zip(&converted.totals).zip(converged) {
            status[spot] = match (*total > 0.0, converged) {
                (false, _) => Status::Unexplained,
                (true, false) => Status::NotConverged,
                (true, true) => Status::Fitted,
            };
        }

        let mut notes = self.notes.clone();
        let named = |wanted| self.given.names().select(&having(&status, wanted));
        notes.extend(
            Note::warning(NoteKind::NotConverged, "spots whose fit did not converge")
                .about(&named(Status::NotConverged)),
        );
        notes.extend(
            Note::warning(NoteKind::Unexplained, "spots that no type explains, not fitted")
                .about(&named(Status::Unexplained)),
        );
        if converted.shares_of == Shares::Rna {
            notes.push(Note::warning(
                NoteKind::Units,
                "the signatures are not in counts per cell, so proportions are of RNA, not of cells",
            ));
        } else if is_of_rna {
            let message = "the method estimates proportions of RNA, which are divided by each type's counts per \
                           cell in the reference to give proportions of cells";
            notes.push(Note::info(NoteKind::Units, message));
        }
        let proportions = table(converted.proportions)?;
        let abundance = converted.counts_cells.then(|| {
            let cells = self.by_given_spot(converted.totals);
            proportions.derive(move |_, first, entries| {
                entries.iter_mut().zip(&cells[first..]).for_each(|(entry, cells)| *entry *= cells);
            })
        });
        let rna_shares = match converted.rna {
            Rna::Proportions => proportions.clone(),
            Rna::PerCell(sizes) => weighted_proportions(&proportions, self.by_given_type(sizes)),
            Rna::Estimated(rna) => table(rna)?,
        };
        let composition =
            Composition { proportions, shares_of: converted.shares_of, rna_shares, abundance, intervals, status };
        Ok(Fit { composition, convergence, notes, extras })
    }
}

/// The shared, expressed genes as indices into `genes`, and the signatures on them.
fn match_genes(
    spots: &Spots,
    signatures: &Signatures,
    is_unwanted: fn(&str) -> bool,
    notes: &mut Vec<Note>,
) -> Result<(Vec<usize>, Signatures)> {
    let genes = spots.counts().genes();
    let ((ours, theirs), totals) = (genes.shared_with(signatures.genes()), signatures.values().column_sum());
    let shared = ours.into_iter().zip(theirs);
    let (mut expressed, silent): (Vec<_>, Vec<_>) = shared.partition(|&(_, row)| totals[row] > 0.0);
    let mut leave_out = |is_left_out: &dyn Fn(&str) -> bool| -> Names {
        expressed.extract_if(.., |&mut (gene, _)| is_left_out(&genes[gene])).map(|(gene, _)| &genes[gene]).collect()
    };
    let message =
        "mitochondrial genes, left out since their fraction of the counts depends on how the tissue was handled";
    notes.extend(Note::info(NoteKind::GenesLeftOut, message).about(&leave_out(&is_unwanted)));
    let unmeasured = spots.unmeasured(signatures);
    let unmeasured: HashSet<&str> =
        unmeasured.iter().flat_map(|slide| slide.genes.iter()).map(String::as_str).collect();
    let message =
        "genes that some slides did not measure, left out of all; the pipeline fits each slide on its own genes";
    notes.extend(Note::warning(NoteKind::GenesLeftOut, message).about(&leave_out(&|gene| unmeasured.contains(gene))));
    if expressed.is_empty() {
        return Err(Error::NoSharedGenes { spots: genes.examples(), reference: signatures.genes().examples() });
    }
    let (used, in_spots, in_reference) = (expressed.len(), genes.len(), signatures.n_genes());
    let summary = format!("genes used: {used}, of {in_spots} in the spots and {in_reference} in the reference");
    notes.push(if 10 * used < in_spots.min(in_reference) {
        let (ours, theirs) = (genes.examples(), signatures.genes().examples());
        Note::warning(NoteKind::GenesUsed, format!("{summary}; few names match (spots: {ours}; reference: {theirs})"))
    } else {
        Note::info(NoteKind::GenesUsed, summary)
    });
    let silent: Names = silent.into_iter().map(|(gene, _)| &genes[gene]).collect();
    notes.extend(Note::info(NoteKind::GenesLeftOut, "genes that no type expresses, left out").about(&silent));
    let (gene_indices, rows): (Vec<usize>, Vec<usize>) = expressed.into_iter().unzip();
    Ok((gene_indices, signatures.select_genes(&rows)))
}

/// Those of `genes` that have no count in any of `spots`.
fn unseen_genes(counts: &Counts, spots: &[usize], genes: &[usize]) -> Vec<usize> {
    let (mut seen, mut unseen) = (vec![false; counts.n_genes()], genes.to_vec());
    // The first spots nearly always settle it.
    for spots in spots.chunks(256) {
        for &spot in spots {
            counts.row(spot).for_each(|(gene, count)| seen[gene] |= count > 0.0);
        }
        unseen.retain(|&gene| !seen[gene]);
        if unseen.is_empty() {
            break;
        }
    }
    unseen
}

/// Each column times its weight, with the rows scaled to sum to 1 again.
fn weighted_proportions(proportions: &Table, weights: Vec<f64>) -> Table {
    let totals = proportions.row_sums(|column| weights[column]);
    proportions.derive(move |column, first, entries| {
        for (entry, &total) in entries.iter_mut().zip(&totals[first..]) {
            *entry = *entry * weights[column] / if total > 0.0 { total } else { 1.0 };
        }
    })
}

fn scatter<T: Clone + Default>(values: impl IntoIterator<Item = T>, places: &[usize], len: usize) -> Vec<T> {
    let mut all = vec![T::default(); len];
    places.iter().zip(values).for_each(|(&place, value)| all[place] = value);
    all
}

fn having(status: &[Status], wanted: Status) -> Vec<usize> {
    (0..status.len()).filter(|&spot| status[spot] == wanted).collect()
}
