//! Method-specific results, in a form that can be written, plotted and merged.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Groups, Names, SparseMatrix, Table};

/// The method-specific results of a fit, which can be listed as named [`Output`]s.
pub trait Extras {
    /// The results worth saving.
    fn outputs(&self) -> Vec<Output>;
}

impl Extras for () {
    fn outputs(&self) -> Vec<Output> {
        Vec::new()
    }
}

impl Extras for Vec<Output> {
    fn outputs(&self) -> Vec<Output> {
        self.clone()
    }
}

/// One named extra result. A report maps any table that has a row for each spot.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Output {
    /// A name in `snake_case`, fit to be the stem of a file.
    pub name: String,
    /// One sentence on what it holds.
    pub description: String,
    /// How a report or a later step should interpret it, if at all.
    pub role: Option<Role>,
    /// How it is combined when separately fitted slides are merged.
    pub merging: Merging,
    /// The result.
    pub data: OutputData,
}

impl Output {
    /// Names a table, a number or any other [`OutputData`].
    pub fn new(name: impl Into<String>, description: impl Into<String>, data: impl Into<OutputData>) -> Self {
        let (name, description) = (name.into(), description.into());
        Self { name, description, role: None, merging: Merging::Join, data: data.into() }
    }

    /// Sets its [`Role`].
    #[must_use]
    pub fn with_role(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }

    /// Sets how it is combined in a merge.
    #[must_use]
    pub fn merged_by(self, merging: Merging) -> Self {
        Self { merging, ..self }
    }

    /// Its table, if it is one.
    pub fn table(&self) -> Option<&Table> {
        if let OutputData::Table(table) = &self.data { Some(table) } else { None }
    }
}

/// What an [`Output`] means, whichever method gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Spots × 1: the goodness of fit of each spot, from 0 to 1.
    FitScore,
    /// Spots × 1: the residual error of each spot, in any unit.
    Misfit,
    /// Spots × 1: the fraction of the RNA that no type explains.
    Unexplained,
    /// The genes that account for the unexplained RNA, with the column `excess_share`.
    UnexplainedGenes,
    /// Spots × types: the probability that the spot holds the type.
    Presence,
    /// Spots × types: the standard error of each proportion or weight.
    StandardErrors,
    /// Spots × types: a lower bound on the number of cells, such as cell2location's posterior 5% quantile. It is the
    /// input of the co-location analysis.
    LeastAbundance,
    /// Pairs of types that cannot be told apart, with the column `correlation`.
    ConfusablePairs,
    /// How well each type is recovered from simulated mixtures of the reference, with the column `pearson`.
    SelfTest,
    /// Spots × types: the counts of the type's marker genes, per thousand counts of the spot.
    MarkerCounts,
}

/// What a merge does with an [`Output`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Merging {
    /// Tables with a row for each spot are concatenated. Any other output is kept if it is the same on all slides.
    #[default]
    Join,
    /// Each row is averaged over the slides that have it.
    Mean,
    /// The output has a meaning only within its slide, like a cluster number. Labels are prefixed with the slide's
    /// name, and a table stays in the slide's folder.
    WithinSlide,
}

/// The forms that an extra result can take.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum OutputData {
    /// A table. If its rows are spots, it has every spot, in order.
    Table(Table),
    /// A label for each named row.
    Labels(Names, Groups),
    /// One number.
    Number(f64),
    /// A trained model that can serve another slide, as the bytes of a safetensors file.
    Model(Arc<[u8]>),
    /// Each type's expression in each spot, which is computed only when it is written.
    Expression(Arc<dyn Expression>),
}

impl From<&Table> for OutputData {
    fn from(table: &Table) -> Self {
        Self::Table(table.clone())
    }
}

impl From<f64> for OutputData {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

/// The counts of a slide, divided among the cell types.
pub trait Expression: fmt::Debug + Send + Sync {
    /// The names of the spots, the genes and the types.
    fn axes(&self) -> [&Names; 3];

    /// Each type's spots × genes matrix in turn, made when the iterator reaches it.
    fn by_type(&self) -> Box<dyn Iterator<Item = SparseMatrix> + '_>;
}

impl PartialEq for dyn Expression {
    fn eq(&self, other: &Self) -> bool {
        self.axes() == other.axes() && self.by_type().eq(other.by_type())
    }
}
