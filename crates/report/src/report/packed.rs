//! Long lists, compressed for a page's script to unpack.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde::Serialize;

/// Numbers as `low + step × code`, in little-endian codes. The largest code is a missing number; with four bytes,
/// the codes are floats.
#[derive(Serialize)]
pub(super) struct Packed {
    bytes: u8,
    low: f64,
    step: f64,
    data: String,
}

impl Packed {
    /// Codes of one byte, as they are.
    pub(super) fn codes(codes: &[u8]) -> Self {
        Self { bytes: 1, low: 0.0, step: 1.0, data: deflated(codes) }
    }

    /// `values` to the nearest of `steps` steps across `range`. `steps` must be under 65,535.
    pub(super) fn rounded(values: &[f64], [low, high]: [f64; 2], steps: u16) -> Self {
        let step = if high > low { (high - low) / f64::from(steps) } else { 1.0 };
        let per_unit = step.recip();
        let code = |value: &f64| {
            if value.is_finite() { (((value - low) * per_unit + 0.5) as u16).min(steps) } else { u16::MAX }
        };
        let (bytes, codes) = match steps < u16::from(u8::MAX) {
            true => (1, Vec::from_iter(values.iter().map(|value| code(value) as u8))),
            false => (2, values.iter().flat_map(|value| code(value).to_le_bytes()).collect()),
        };
        Self { bytes, low, step, data: deflated(&codes) }
    }

    /// `values` in two bytes, across their own range.
    pub(super) fn spanning(values: &[f64]) -> Self {
        let finite = values.iter().filter(|value| value.is_finite());
        let [low, high] = finite.fold([f64::MAX, f64::MIN], |[low, high], &value| [low.min(value), high.max(value)]);
        Self::rounded(values, [low, high].map(|end| end.clamp(-1e300, 1e300)), u16::MAX - 1)
    }

    /// `values` in single precision.
    pub(super) fn floats(values: &[f64]) -> Self {
        let bytes = Vec::from_iter(values.iter().flat_map(|&value| (value as f32).to_le_bytes()));
        Self { bytes: 4, low: 0.0, step: 1.0, data: deflated(&bytes) }
    }
}

/// `bytes` in zlib's format, as base64.
pub(super) fn deflated(bytes: &[u8]) -> String {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(2));
    let written = encoder.write_all(bytes).and_then(|()| encoder.finish());
    BASE64_STANDARD.encode(written.expect("it goes to memory"))
}
