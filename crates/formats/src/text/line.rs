//! One line of a table.

use csv::ByteRecord;

#[derive(Clone, Debug, Default)]
pub(super) struct Line {
    pub(super) cells: ByteRecord,
    /// Counted from 1, as an editor shows it.
    pub(super) number: u64,
}

impl Line {
    /// A cell without the spaces around it; empty if the line is too short.
    #[inline]
    pub(super) fn cell(&self, column: usize) -> &[u8] {
        self.cells.get(column).unwrap_or_default().trim_ascii()
    }

    /// The number of cells up to the last that holds something.
    pub(super) fn width(&self) -> usize {
        (0..self.cells.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }

    pub(super) fn filled(&self) -> usize {
        (0..self.cells.len()).filter(|&column| !self.cell(column).is_empty()).count()
    }

    /// Whether the line is empty, a rule of dashes, or a comment.
    pub(super) fn says_nothing(&self) -> bool {
        let is_rule = self.cells.as_slice().iter().all(|byte| byte.is_ascii_whitespace() || b"-=".contains(byte));
        is_rule || (self.cell(0).starts_with(b"#") && self.filled() == 1)
    }
}
