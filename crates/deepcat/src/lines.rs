//! The lines of a text file, plain or gzipped.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::error::InFile;
use crate::{Error, Result};

/// An unwrapped chromosome is one line, so the limit is past the longest of those.
const LONGEST_LINE: u64 = 1 << 31;

/// Gives `each` every line that is not blank, trimmed. Its errors come back with the file and the line.
pub(crate) fn for_each_line(path: &Path, mut each: impl FnMut(&str) -> Result<ControlFlow<()>>) -> Result<()> {
    let mut file = BufReader::new(File::open(path).in_file(path)?);
    let mut reader: Box<dyn BufRead> = match file.fill_buf().in_file(path)? {
        [0x1f, 0x8b, ..] => Box::new(BufReader::new(MultiGzDecoder::new(file))),
        _ => Box::new(file),
    };
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        let len = reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes).in_file(path)?;
        if len as u64 == LONGEST_LINE {
            return Err(Error::data("the line is past the limit of 2 GiB", "wrap it").at(path, Some(number)));
        }
        let text = String::from_utf8_lossy(&bytes);
        let line = text.trim_start_matches('\u{feff}').trim();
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
