//! Keeping a name such as `=1+1` from running as a formula in a spreadsheet.

use std::borrow::Cow;

/// Whether a spreadsheet would evaluate the name, once any apostrophes before it were gone.
fn is_formula(name: &str) -> bool {
    let name = name.trim_start_matches('\'');
    let is_number = name.strip_prefix('-').is_some_and(|digits| digits.parse::<u64>().is_ok() && !digits.contains('+'));
    name.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number
}

/// Puts an apostrophe before a name that looks like a formula.
pub(crate) fn escape(name: &str) -> Cow<'_, str> {
    if is_formula(name) { format!("'{name}").into() } else { name.into() }
}

/// Undoes [`escape`].
pub(super) fn unescape(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|name| is_formula(name)).unwrap_or(cell)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_is_undone() {
        for (name, written) in [("=1+1", "'=1+1"), ("'=1", "''=1"), ("'tis", "'tis"), ("-1", "-1"), ("-A1", "'-A1")] {
            assert_eq!((escape(name).as_ref(), unescape(written)), (written, name));
        }
    }
}
