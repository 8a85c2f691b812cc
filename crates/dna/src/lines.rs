//! The lines of a text file, plain or gzipped.

use std::io::{BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;

use cellmosaic_files::{BUFFER_BYTES, open_text};

use crate::{Error, Result};

/// An unwrapped chromosome is one line, so the limit is past the longest of those.
const LONGEST_LINE: u64 = 1 << 31;

/// Gives `each` every line that is not blank, trimmed. Its errors come back with the file and the line.
pub(crate) fn for_each_line(path: &Path, mut each: impl FnMut(&str) -> Result<ControlFlow<()>>) -> Result<()> {
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, open_text(path)?);
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        let len = reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes);
        let len =
            len.map_err(|cause| Error::data(cause.to_string(), "check that the file is whole").at(path, Some(number)))?;
        if len as u64 == LONGEST_LINE {
            return Err(Error::data("the line is past the limit of 2 GiB", "wrap it").at(path, Some(number)));
        }
        let text = String::from_utf8_lossy(&bytes);
        let line = text.trim();
        if line.contains('\r') {
            let remedy = "save the file with Unix or Windows line ends";
            return Err(Error::data("the lines end in a carriage return alone", remedy).at(path, Some(number)));
        }
        if len == 0 || !line.is_empty() && each(line).map_err(|error| error.at(path, Some(number)))?.is_break() {
            break;
        }
    }
    Ok(())
}
