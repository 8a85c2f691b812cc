//! The image and scale factors of a `spatial` folder.

use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use cellmosaic_core::Histology;
use cellmosaic_files::{open_bytes, open_text};

use super::{Pixels, assemble};
use crate::{Error, Result};

const MOST_JSON_BYTES: u64 = 1 << 20;
const MOST_PNG_BYTES: u64 = 1 << 30;

pub(super) fn read(scale_factors: &Path, image: Option<&(&'static str, PathBuf)>) -> Result<Histology> {
    let factors: serde_json::Value = serde_json::from_reader(open_text(scale_factors)?.take(MOST_JSON_BYTES))
        .map_err(|cause| Error::damaged(scale_factors, "the scale factors", cause))?;
    let image = image.map(|(resolution, file)| (*resolution, || read_png(file)));
    assemble(scale_factors, |key| factors[key].as_f64(), image)
}

fn read_png(path: &Path) -> Result<Pixels> {
    let mut stored = Vec::new();
    open_bytes(path)?.take(MOST_PNG_BYTES).read_to_end(&mut stored).map_err(|cause| Error::read(path, cause))?;
    let damaged = |cause: png::DecodingError| Error::damaged(path, "the image", cause);
    let mut decoder = png::Decoder::new(Cursor::new(stored));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let mut reader = decoder.read_info().map_err(damaged)?;
    let size = <[u32; 2]>::from(reader.info().size()).map(|side| side as usize);
    Pixels::check_size(path, size)?;
    let channels = reader.output_color_type().0.samples();
    let mut bytes = vec![0; size[0] * size[1] * channels];
    reader.next_frame(&mut bytes).map_err(damaged)?;
    Ok(Pixels { size, channels, bytes })
}
