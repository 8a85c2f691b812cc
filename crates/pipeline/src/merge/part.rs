//! One of the results to merge.

use std::path::PathBuf;

use crate::RunRecord;

/// One result, as it was read.
pub(super) struct Part {
    /// As it was given.
    pub(super) path: PathBuf,
    pub(super) record: RunRecord,
}
