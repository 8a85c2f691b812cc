//! Numbers with a decimal point or a decimal comma.

use cellmosaic_files::quote;

/// Whether a cell is one of the usual spellings of "missing".
pub(crate) fn is_missing(cell: &[u8]) -> bool {
    matches!(cell, b"" | b"NA" | b"NaN" | b"nan" | b"N/A" | b"n/a" | b"#N/A" | b"<NA>" | b"NULL" | b"null")
        || matches!(cell, b"Undetermined" | b"No Ct" | b"No Cq")
}

/// Whether a cell is a number under either decimal mark.
pub(super) fn is_number(cell: &[u8]) -> bool {
    NumberReader::new(b';').read(cell, ()).is_some()
}

/// What the cells that hold one mark say about its meaning.
#[derive(Debug)]
struct Mark<P> {
    first: Option<(P, String)>,
    /// Some cell, such as `0,5`, cannot be read with the mark separating thousands.
    is_decimal: bool,
    /// Some cell ends in 0, as only thousands and a fixed number of decimals do.
    ends_in_zero: bool,
}

/// Reads numbers with either decimal mark, and afterwards says whether that was safe. `P` is a cell's place.
#[derive(Debug)]
pub(crate) struct NumberReader<P = usize> {
    point: Mark<P>,
    comma: Mark<P>,
    delimiter: u8,
    /// Some number of 1000 or more has no mark, so thousands are not separated.
    has_plain_thousands: bool,
    /// Some number has no mark, so the number of decimals is not fixed.
    has_plain: bool,
}

impl NumberReader {
    pub(crate) const REMEDY: &str = "write each value as a plain number, with no thousands separator or unit";
}

impl<P> NumberReader<P> {
    pub(crate) fn new(delimiter: u8) -> Self {
        let unseen = || Mark { first: None, is_decimal: false, ends_in_zero: false };
        Self { point: unseen(), comma: unseen(), delimiter, has_plain_thousands: false, has_plain: false }
    }

    /// The finite number in a trimmed cell.
    #[inline]
    pub(crate) fn read(&mut self, cell: &[u8], place: P) -> Option<f64> {
        match *cell {
            [digit @ b'0'..=b'9'] => {
                self.has_plain = true;
                Some(f64::from(digit - b'0'))
            }
            _ => self.read_long(cell, place),
        }
    }

    fn read_long(&mut self, cell: &[u8], place: P) -> Option<f64> {
        let unsigned = cell.strip_prefix(b"-").unwrap_or(cell);
        let (whole, rest) = unsigned.split_at(unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let (value, mark): (f64, _) = match rest.first() {
            Some(b',') => {
                let mut pointed = cell.to_vec();
                pointed[cell.len() - rest.len()] = b'.';
                (fast_float2::parse(pointed).ok()?, Some(&mut self.comma))
            }
            first => (fast_float2::parse(cell).ok()?, (first == Some(&b'.')).then_some(&mut self.point)),
        };
        match mark {
            Some(mark) => {
                let may_be_thousands = matches!(whole, [b'1'..=b'9', ..]) && whole.len() <= 3 && rest.len() == 4;
                mark.is_decimal |= !may_be_thousands;
                mark.ends_in_zero |= rest.ends_with(b"0");
                mark.first.get_or_insert_with(|| (place, String::from_utf8_lossy(cell).into()));
            }
            None => (self.has_plain, self.has_plain_thousands) = (true, self.has_plain_thousands || whole.len() > 3),
        }
        value.is_finite().then_some(value)
    }

    /// A cell whose mark may have separated thousands, and why.
    pub(crate) fn doubt(self) -> Option<(P, String)> {
        let unclear = |(place, cell): (P, String)| {
            (place, format!("{} may hold a decimal mark or a thousands separator", quote(&cell)))
        };
        // Semicolons come from places where the point separates thousands.
        let point_may_separate = self.delimiter == b';' || (self.point.ends_in_zero && self.has_plain);
        match (self.point.first, self.comma.first) {
            (Some((_, pointed)), Some((place, cell))) => {
                Some((place, format!("{} has a comma but {} has a point", quote(&cell), quote(&pointed))))
            }
            _ if self.has_plain_thousands => None,
            (None, Some(first)) if !self.comma.is_decimal => Some(unclear(first)),
            (Some(first), None) if !self.point.is_decimal && point_may_separate => Some(unclear(first)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_all(delimiter: u8, cells: &[&str]) -> Option<Vec<f64>> {
        let mut reader = NumberReader::new(delimiter);
        let values: Option<Vec<f64>> = cells.iter().map(|cell| reader.read(cell.as_bytes(), ())).collect();
        values.filter(|_| reader.doubt().is_none())
    }

    #[test]
    fn marks_are_read_only_when_their_meaning_is_sure() {
        assert_eq!(read_all(b';', &["1,234", "0,5", "1e+05"]), Some(vec![1.234, 0.5, 1e5]));
        assert_eq!(read_all(b',', &["1.234", "-7"]), Some(vec![1.234, -7.0]));
        assert_eq!(read_all(b'\t', &["1.200", "30.125"]), Some(vec![1.2, 30.125]));
        assert_eq!(read_all(b'\t', &["1.200", "30"]), None);
        for cells in [&["1,234", "7"][..], &["1.234"], &["0,5", "1.5"], &["1,234.5"], &["inf"], &["NA"], &["5%"]] {
            assert_eq!(read_all(b';', cells), None, "{cells:?}");
        }
    }
}
