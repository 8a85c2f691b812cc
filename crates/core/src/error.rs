//! The errors of validating data and fitting a method.

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why data were refused, or a fit did not finish. Each message gives the place, the cause and a remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum Error {
    /// Two things that describe the same axis differ in length.
    #[error("expected {expected} {what}, but found {found}; give exactly one for each")]
    Length { what: &'static str, expected: usize, found: usize },
    /// An axis has length zero.
    #[error("there are no {what}; give at least one")]
    Empty { what: &'static str },
    /// A name that must be unique is not.
    #[error("the {what} name {name:?} appears more than once; rename or merge the repeats")]
    RepeatedName { what: &'static str, name: String },
    /// A name of one input is missing from another.
    #[error("{name:?} is missing from the {what}, whose names look like {examples}; use the same names in both")]
    UnknownName { what: &'static str, name: String, examples: String },
    /// An entry of a matrix is outside its range.
    #[error("the {what} at row {row:?}, column {column:?} is {value}; it must be {expected}")]
    Value { what: &'static str, row: String, column: String, value: f64, expected: &'static str },
    /// The values are logarithms of counts.
    #[error("the values are fractional, at most {largest:.2}, and look log-scaled; give the raw counts")]
    LogScaled { largest: f32 },
    /// The slide and the signatures name no expressed gene in common.
    #[error(
        "the spots and the reference have no expressed gene in common (spots: {spots}; reference: {reference}); \
         name the genes the same way in both, and check that the species is the same"
    )]
    NoSharedGenes { spots: String, reference: String },
    /// No spot has counts that can be fitted.
    #[error("no spot on the tissue has a count in the {genes} genes shared with the reference; check the matrix")]
    NoCounts { genes: usize },
    /// A setting is outside its range.
    #[error("the setting {name} is {value}; it must be {expected}")]
    Setting { name: &'static str, value: String, expected: String },
    /// A method was not given the kind of input it works from.
    #[error("{method} needs {needs}; give that, or choose another method")]
    MissingInput { method: &'static str, needs: &'static str },
    /// The data are valid, but do not suit this method.
    #[error("{method} cannot fit these data: {cause}; {remedy}")]
    Unsuitable { method: &'static str, cause: String, remedy: String },
    /// The input exceeds a documented size limit.
    #[error("{found} {what} is past the limit of {limit}; {remedy}")]
    TooLarge { what: &'static str, found: u64, limit: u64, remedy: &'static str },
    /// The fit diverged: its values became infinite or NaN.
    #[error(
        "{method} diverged at iteration {step}; check the inputs for extreme values, or lower its learning \
         rate if it has one"
    )]
    Diverged { method: &'static str, step: usize },
    /// A saved model is damaged, or is not of the kind and version wanted.
    #[error("{cause}; {remedy}")]
    SavedModel { cause: String, remedy: &'static str },
    /// The device that was asked for cannot be used.
    #[error("{cause}; {remedy}, or use the CPU")]
    Device { cause: &'static str, remedy: &'static str },
    /// The run was stopped through its [`Canceller`](crate::Canceller).
    #[error("the run was cancelled")]
    Cancelled,
    /// An error of a method written outside cellmosaic.
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Checks that there are as many of `what` as expected.
    ///
    /// # Errors
    /// [`Error::Length`] if not.
    #[doc(hidden)]
    pub fn check_length(what: &'static str, expected: usize, found: usize) -> Result<()> {
        if expected == found { Ok(()) } else { Err(Self::Length { what, expected, found }) }
    }

    /// Checks that `found` of `what` are within a stated limit.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if not.
    #[doc(hidden)]
    pub fn check_limit(what: &'static str, found: u64, limit: u64, remedy: &'static str) -> Result<()> {
        if found <= limit { Ok(()) } else { Err(Self::TooLarge { what, found, limit, remedy }) }
    }

    /// Checks that the `values` which `method` has at iteration `step` are finite.
    ///
    /// # Errors
    /// [`Error::Diverged`] if not.
    #[doc(hidden)]
    pub fn check_finite(method: &'static str, step: usize, values: &[f64]) -> Result<()> {
        if values.iter().all(|value| value.is_finite()) { Ok(()) } else { Err(Self::Diverged { method, step }) }
    }
}
