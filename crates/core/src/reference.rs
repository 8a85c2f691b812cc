//! Labelled single cells.

use crate::{Counts, Error, Groups, Names, Note, NoteKind, Result, Signatures};

/// Single cells with a type each, and their mean [`Signatures`]. Cheap to clone.
///
/// ```
/// use cellmosaic_core::{Counts, Reference, nalgebra::dmatrix};
///
/// let cells = Counts::from_dense(&dmatrix![4.0; 6.0; 1.0], ["a", "b", "c"], ["CD3E"])?;
/// let reference = Reference::from_labels(cells, [Some("T"), Some("T"), None])?;
/// assert_eq!(reference.signatures().table().get("CD3E", "T"), Some(5.0));
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    counts: Counts,
    labels: Groups,
    batches: Groups,
    covariates: Vec<(String, Groups)>,
    signatures: Signatures,
}

impl Reference {
    /// Takes cells × genes counts and the type of each cell.
    ///
    /// # Errors
    /// If there is no cell or gene, or not one label a cell.
    pub fn new(counts: Counts, labels: Groups) -> Result<Self> {
        Error::check_length("cell labels", counts.n_rows(), labels.len())?;
        if labels.is_empty() {
            return Err(Error::Empty { what: "labelled cells" });
        }
        let signatures = Signatures::from_totals(counts.group_totals(&labels), counts.genes(), &labels)?;
        Ok(Self { batches: Groups::single("batch", labels.len()), covariates: Vec::new(), counts, labels, signatures })
    }

    /// As [`new`](Self::new), leaving out, with a note, the cells whose label is `None`.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn from_labels<S: AsRef<str>>(counts: Counts, labels: impl IntoIterator<Item = Option<S>>) -> Result<Self> {
        let labels: Vec<Option<S>> = labels.into_iter().collect();
        Error::check_length("cell labels", counts.n_rows(), labels.len())?;
        let (labelled, unlabelled): (Vec<usize>, Vec<usize>) = (0..labels.len()).partition(|&i| labels[i].is_some());
        let note = Note::warning(NoteKind::CellsLeftOut, "unlabelled reference cells left out")
            .about(&counts.rows().select(&unlabelled));
        Ok(Self::new(counts.select_rows(&labelled), Groups::from_labels(labels.iter().flatten()))?.with_notes(note))
    }

    /// Says which batch each of the [cells kept](Self::counts) comes from.
    ///
    /// # Errors
    /// If there is not one label for each cell.
    pub fn with_batches(self, batches: Groups) -> Result<Self> {
        Error::check_length("batch labels", self.labels.len(), batches.len())?;
        Ok(Self { batches, ..self })
    }

    /// Adds a categorical covariate, such as the assay, of each of the [cells kept](Self::counts).
    ///
    /// # Errors
    /// If there is not one label for each cell.
    pub fn with_covariate(mut self, name: impl Into<String>, levels: Groups) -> Result<Self> {
        Error::check_length("covariate labels", self.labels.len(), levels.len())?;
        self.covariates.push((name.into(), levels));
        Ok(self)
    }

    /// Replaces the mean signatures, and their notes, with other signatures, such as those of a regression or of the
    /// whole atlas from which these cells were sampled. Genes and types are joined by name.
    ///
    /// # Errors
    /// If a gene or type of the cells is missing from `signatures`.
    pub fn with_signatures(self, signatures: &Signatures) -> Result<Self> {
        Ok(Self { signatures: signatures.only_genes(self.counts.genes())?.only_types(self.labels.names())?, ..self })
    }

    /// Adds notes on how the reference was made. Every fit passes them on.
    #[must_use]
    pub fn with_notes(self, notes: impl IntoIterator<Item = Note>) -> Self {
        Self { signatures: self.signatures.with_notes(notes), ..self }
    }

    /// The cells × genes counts.
    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    /// The type of each cell. The groups are in the order of the signatures' types.
    pub fn labels(&self) -> &Groups {
        &self.labels
    }

    /// The batch of each cell.
    pub fn batches(&self) -> &Groups {
        &self.batches
    }

    /// The covariates, by name.
    pub fn covariates(&self) -> &[(String, Groups)] {
        &self.covariates
    }

    /// The mean counts per cell of each type, on the genes of the cells.
    pub fn signatures(&self) -> &Signatures {
        &self.signatures
    }

    /// The genes of these names, in that order.
    ///
    /// # Errors
    /// If one is not there, or is given twice.
    pub fn only_genes(&self, genes: impl Into<Names>) -> Result<Self> {
        Ok(self.select_genes(&self.counts.genes().locate_each_once(genes, "genes of the reference")?))
    }

    /// The types of these names, in that order, with their cells.
    ///
    /// # Errors
    /// If one is not there, or is given twice.
    pub fn only_types(&self, types: impl Into<Names>) -> Result<Self> {
        self.select_types(&self.labels.names().locate_each_once(types, "types of the reference")?)
    }

    /// The given genes, in that order. Panics if one is out of range; none may repeat.
    #[must_use]
    #[doc(hidden)]
    pub fn select_genes(&self, genes: &[usize]) -> Self {
        Self {
            counts: self.counts.select_genes(genes),
            signatures: self.signatures.select_genes(genes),
            ..self.clone()
        }
    }

    /// The given types, in that order, with their cells. Panics if one is out of range; none may repeat.
    ///
    /// # Errors
    /// If a type is given twice.
    #[doc(hidden)]
    pub fn select_types(&self, types: &[usize]) -> Result<Self> {
        let mut new_code = vec![None; self.labels.n_groups()];
        types.iter().enumerate().for_each(|(new, &old)| new_code[old] = Some(new));
        let (cells, codes): (Vec<usize>, Vec<usize>) =
            self.labels.codes().iter().enumerate().filter_map(|(cell, &code)| Some((cell, new_code[code]?))).unzip();
        Ok(Self {
            counts: self.counts.select_rows(&cells),
            labels: Groups::from_codes(codes, self.labels.names().select(types))?,
            batches: self.batches.select(&cells),
            covariates: self.covariates.iter().map(|(name, levels)| (name.clone(), levels.select(&cells))).collect(),
            signatures: self.signatures.select_types(types),
        })
    }
}

impl From<&Reference> for Reference {
    fn from(reference: &Reference) -> Self {
        reference.clone()
    }
}

impl From<&Reference> for Signatures {
    fn from(reference: &Reference) -> Self {
        reference.signatures.clone()
    }
}
