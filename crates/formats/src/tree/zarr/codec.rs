//! From the stored bytes of a Zarr chunk to its elements.

use std::io::Read;

use rust_hdf5::FilterPipeline;
use rust_hdf5::format::messages::filter::reverse_filters_masked_bounded;

use super::metadata::{Codec, Element, Metadata, plane};

/// The bytes of a chunk. Elements of a fixed size come out whole, little-endian and row-major.
pub(super) fn decode(array: &Metadata, stored: Vec<u8>) -> Result<Vec<u8>, String> {
    let largest = array.largest_chunk() + 4 * array.codecs.len();
    let mut bytes = array.codecs.iter().rev().try_fold(stored, |bytes, &codec| undo(codec, bytes, largest))?;
    let (size, word) = match array.element {
        Element::Number { size, .. } => (size, size),
        Element::PaddedText { size, letter } => (size, letter),
        Element::Text | Element::Other => return Ok(bytes),
    };
    if bytes.len() != array.largest_chunk() {
        return Err(format!("it holds {} bytes, not {}", bytes.len(), array.largest_chunk()));
    }
    if array.is_big_endian {
        bytes.chunks_exact_mut(word).for_each(<[u8]>::reverse);
    }
    if array.is_column_major {
        let [height, width] = plane(&array.chunk_shape);
        let element = |place: usize| &bytes[(place % width * height + place / width) * size..][..size];
        bytes = (0..height * width).flat_map(element).copied().collect();
    }
    Ok(bytes)
}

fn undo(codec: Codec, mut bytes: Vec<u8>, largest: usize) -> Result<Vec<u8>, String> {
    let filtered = |pipeline| reverse_filters_masked_bounded(&pipeline, &bytes, 0, largest).map_err(|e| e.to_string());
    match codec {
        Codec::Zstd => filtered(FilterPipeline::zstd(0)),
        Codec::Zlib => filtered(FilterPipeline::deflate(1)),
        Codec::Gzip => {
            let mut unzipped = Vec::new();
            let read =
                flate2::read::MultiGzDecoder::new(&bytes[..]).take(largest as u64 + 1).read_to_end(&mut unzipped);
            read.map(|_| unzipped).map_err(|cause| cause.to_string())
        }
        Codec::Blosc => {
            let declared = bytes.get(4..).and_then(take_length).map(|(len, _)| len).filter(|&len| len <= largest);
            let mut decoded = vec![0; declared.ok_or("its Blosc header is wrong")?];
            rust_hdf5::blosc_decompress_ctx(&bytes, &mut decoded, 1).map(|_| decoded).map_err(|e| e.to_string())
        }
        Codec::Checksum => {
            bytes.truncate(check_sum(&bytes)?.len());
            Ok(bytes)
        }
    }
}

/// The bytes before the CRC-32C that ends them.
pub(super) fn check_sum(bytes: &[u8]) -> Result<&[u8], String> {
    let checked = bytes.split_last_chunk().filter(|(body, sum)| crc32c::crc32c(body) == u32::from_le_bytes(**sum));
    checked.map(|(body, _)| body).ok_or_else(|| "its checksum (crc32c) is wrong".into())
}

fn take_length(bytes: &[u8]) -> Option<(usize, &[u8])> {
    bytes.split_first_chunk().map(|(&length, rest)| (u32::from_le_bytes(length) as usize, rest))
}

/// Every string of a decoded chunk.
pub(super) fn texts(array: &Metadata, chunk: &[u8]) -> Result<Vec<String>, String> {
    let unpadded = |text: String| text.trim_end_matches('\0').to_owned();
    let letter = |&code| char::from_u32(u32::from_le_bytes(code)).unwrap_or(char::REPLACEMENT_CHARACTER);
    let texts = match array.element {
        Element::PaddedText { size, letter: 1 } => {
            Some(chunk.chunks_exact(size).map(|text| unpadded(String::from_utf8_lossy(text).into())).collect())
        }
        Element::PaddedText { size, .. } => Some(
            chunk.chunks_exact(size).map(|text| unpadded(text.as_chunks().0.iter().map(letter).collect())).collect(),
        ),
        _ => take_length(chunk).filter(|&(count, _)| count == array.chunk_len()).and_then(|(count, mut rest)| {
            let next = |_| {
                let (len, after) = take_length(rest)?;
                let text;
                (text, rest) = after.split_at_checked(len)?;
                Some(String::from_utf8_lossy(text).into())
            };
            (0..count).map(next).collect()
        }),
    };
    texts.ok_or_else(|| "its strings are cut short".into())
}
