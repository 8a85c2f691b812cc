//! How a Zarr array is cut up and encoded.

use cellmosaic_files::quote;
use serde_json::Value;

use crate::tree::TEXT_WIDTH;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Element {
    /// NumPy's kind (`b`, `i`, `u` or `f`) and the size in bytes.
    Number {
        kind: char,
        size: usize,
    },
    /// UTF-8 with its length before it.
    Text,
    /// Text padded with zeros to `size` bytes, in letters of 1 or 4 bytes.
    PaddedText {
        size: usize,
        letter: usize,
    },
    Other,
}

impl Element {
    /// The bytes that one takes in memory.
    pub(super) fn width(self) -> usize {
        match self {
            Self::Number { size, .. } => size,
            Self::PaddedText { size, .. } => size.max(TEXT_WIDTH),
            Self::Text | Self::Other => TEXT_WIDTH,
        }
    }

    fn number(kind: char, size: usize) -> Self {
        let is_known = matches!((kind, size), ('b', 1) | ('i' | 'u', 1 | 2 | 4 | 8) | ('f', 2 | 4 | 8));
        if is_known { Self::Number { kind, size } } else { Self::Other }
    }

    /// The little-endian bytes of a fill value.
    fn fill(self, value: &Value) -> Vec<u8> {
        let Self::Number { kind, size } = self else { return Vec::new() };
        let real = value.as_f64().or(value.as_str().map(|text| text.parse().unwrap_or(f64::NAN))).unwrap_or(0.0);
        match (kind, size) {
            ('f', 2) => half::f16::from_f64(real).to_le_bytes().into(),
            ('f', 4) => (real as f32).to_le_bytes().into(),
            ('f', _) => real.to_le_bytes().into(),
            _ => value.as_i64().unwrap_or((value == true).into()).to_le_bytes()[..size].into(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Codec {
    Blosc,
    Zstd,
    Gzip,
    Zlib,
    Checksum,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ShardIndex {
    pub(super) is_last: bool,
    pub(super) has_checksum: bool,
}

#[derive(Debug)]
pub(super) struct Metadata {
    pub(super) shape: Vec<usize>,
    /// The part of the array in one file: a chunk, or a shard of chunks.
    pub(super) file_shape: Vec<usize>,
    pub(super) chunk_shape: Vec<usize>,
    pub(super) shard_index: Option<ShardIndex>,
    pub(super) element: Element,
    pub(super) fill: Vec<u8>,
    pub(super) is_big_endian: bool,
    pub(super) is_column_major: bool,
    /// In the order they were applied.
    pub(super) codecs: Vec<Codec>,
    /// What stands before a file's place in the grid, and between its numbers.
    file_prefix: &'static str,
    separator: &'static str,
}

fn sizes(json: &Value) -> Result<Vec<usize>, String> {
    let sizes = json.as_array().and_then(|list| list.iter().map(|size| Some(size.as_u64()? as usize)).collect());
    sizes.ok_or_else(|| "a shape is missing".into())
}

fn items(json: &Value) -> &[Value] {
    json.as_array().map_or(&[], Vec::as_slice)
}

impl Metadata {
    fn new(shape: &Value, chunks: &Value, element: Element, fill: &Value) -> Result<Self, String> {
        Ok(Self {
            shape: sizes(shape)?,
            file_shape: sizes(chunks)?,
            chunk_shape: sizes(chunks)?,
            shard_index: None,
            element,
            fill: element.fill(fill),
            is_big_endian: false,
            is_column_major: false,
            codecs: Vec::new(),
            file_prefix: "",
            separator: ".",
        })
    }

    pub(super) fn version_2(json: &Value) -> Result<Self, String> {
        let dtype = json["dtype"].as_str().unwrap_or_default();
        let size = dtype.get(2..).and_then(|size| size.parse::<u32>().ok()).unwrap_or(0) as usize;
        let element = match dtype.chars().nth(1) {
            Some('O') if json["filters"][0]["id"] == "vlen-utf8" => Element::Text,
            Some('U') if size > 0 => Element::PaddedText { size: 4 * size, letter: 4 },
            Some('S') if size > 0 => Element::PaddedText { size, letter: 1 },
            kind => Element::number(kind.unwrap_or_default(), size),
        };
        let mut array = Self::new(&json["shape"], &json["chunks"], element, &json["fill_value"])?;
        (array.is_big_endian, array.is_column_major) = (dtype.starts_with('>'), json["order"] == "F");
        array.separator = if json["dimension_separator"] == "/" { "/" } else { "." };
        for codec in items(&json["filters"]).iter().chain([&json["compressor"]]).filter(|codec| !codec.is_null()) {
            array.add_codec(&codec["id"], codec)?;
        }
        array.checked()
    }

    pub(super) fn version_3(json: &Value) -> Result<Self, String> {
        let data_type = &json["data_type"];
        let size = data_type["configuration"]["length_bytes"].as_u64().unwrap_or(0) as usize;
        let element = match data_type.as_str().or(data_type["name"].as_str()).unwrap_or_default() {
            "bool" => Element::number('b', 1),
            "string" => Element::Text,
            "fixed_length_utf32" if size > 0 => Element::PaddedText { size, letter: 4 },
            "null_terminated_bytes" if size > 0 => Element::PaddedText { size, letter: 1 },
            name => {
                let bits = ["int", "uint", "float"].iter().find_map(|stem| name.strip_prefix(stem)?.parse().ok());
                Element::number(name.chars().next().unwrap_or_default(), bits.unwrap_or(0_usize) / 8)
            }
        };
        let chunks = &json["chunk_grid"]["configuration"]["chunk_shape"];
        let mut array = Self::new(&json["shape"], chunks, element, &json["fill_value"])?;
        let keys = &json["chunk_key_encoding"];
        let is_default = keys["name"] != "v2";
        let has_slashes = keys["configuration"]["separator"].as_str().map_or(is_default, |mark| mark == "/");
        (array.file_prefix, array.separator) = (if is_default { "c" } else { "" }, if has_slashes { "/" } else { "." });
        let mut codecs = items(&json["codecs"]);
        if let [only] = codecs
            && only["name"] == "sharding_indexed"
        {
            let shard = &only["configuration"];
            let has_checksum = items(&shard["index_codecs"]).iter().any(|codec| codec["name"] == "crc32c");
            array.shard_index = Some(ShardIndex { is_last: shard["index_location"] != "start", has_checksum });
            (array.chunk_shape, codecs) = (sizes(&shard["chunk_shape"])?, items(&shard["codecs"]));
        }
        codecs.iter().try_for_each(|codec| array.add_codec(&codec["name"], &codec["configuration"]))?;
        array.checked()
    }

    fn add_codec(&mut self, name: &Value, settings: &Value) -> Result<(), String> {
        match name.as_str().unwrap_or_default().trim_start_matches("numcodecs.") {
            "vlen-utf8" => {}
            "bytes" => self.is_big_endian = settings["endian"] == "big",
            "transpose" => self.is_column_major = settings["order"][0] == 1,
            "blosc" => self.codecs.push(Codec::Blosc),
            "zstd" => self.codecs.push(Codec::Zstd),
            "gzip" => self.codecs.push(Codec::Gzip),
            "zlib" => self.codecs.push(Codec::Zlib),
            "crc32c" => self.codecs.push(Codec::Checksum),
            _ if self.element == Element::Other => {}
            other => return Err(format!("the codec {} is not supported", quote(other))),
        }
        Ok(())
    }

    fn checked(mut self) -> Result<Self, String> {
        // An empty array may have chunks of no size.
        if self.shape.contains(&0) {
            (self.file_shape, self.chunk_shape) = (vec![1; self.shape.len()], vec![1; self.shape.len()]);
        }
        let same_rank = [&self.file_shape, &self.chunk_shape].iter().all(|shape| shape.len() == self.shape.len());
        let divides = |(&file, &chunk): (&usize, &usize)| file > 0 && chunk > 0 && file % chunk == 0;
        let fits = same_rank && self.file_shape.iter().zip(&self.chunk_shape).all(divides);
        if fits { Ok(self) } else { Err("its chunks do not fit its shape".into()) }
    }

    pub(super) fn file_name(&self, place: [usize; 2]) -> String {
        let prefix = (!self.file_prefix.is_empty()).then(|| self.file_prefix.to_owned());
        let numbers = place.iter().take(self.shape.len()).map(ToString::to_string);
        prefix.into_iter().chain(numbers).collect::<Vec<_>>().join(self.separator)
    }

    pub(super) fn chunk_len(&self) -> usize {
        self.chunk_shape.iter().product()
    }

    /// The most bytes that a chunk may decode to.
    pub(super) fn largest_chunk(&self) -> usize {
        const MEAN_TEXT: usize = 1024;
        match self.element {
            Element::Number { size, .. } | Element::PaddedText { size, .. } => self.chunk_len() * size,
            Element::Text | Element::Other => (self.chunk_len() * MEAN_TEXT).clamp(1 << 20, 1 << 29),
        }
    }
}

/// A shape of up to two dimensions as rows and columns.
pub(super) fn plane(shape: &[usize]) -> [usize; 2] {
    [0, 1].map(|axis| shape.get(axis).copied().unwrap_or(1))
}
