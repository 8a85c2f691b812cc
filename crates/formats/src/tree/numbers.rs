//! Numbers in the type they were stored in.

use std::ops::Range;

#[derive(Debug)]
pub enum Numbers {
    I32(Vec<i32>),
    I64(Vec<i64>),
    U64(Vec<u64>),
    F32(Vec<f32>),
    F64(Vec<f64>),
}

macro_rules! for_any_type {
    ($numbers:expr, $values:ident => $body:expr) => {
        match $numbers {
            Numbers::I32($values) => $body,
            Numbers::I64($values) => $body,
            Numbers::U64($values) => $body,
            Numbers::F32($values) => $body,
            Numbers::F64($values) => $body,
        }
    };
}

#[allow(clippy::unnecessary_cast, reason = "one body serves every type")]
#[allow(clippy::len_without_is_empty, reason = "no reader asks")]
impl Numbers {
    /// Reads little-endian elements of a NumPy kind (`i`, `u`, `b` or `f`) and size.
    pub(super) fn decode(bytes: &[u8], kind: char, size: usize) -> Option<Self> {
        fn each<const N: usize, T>(bytes: &[u8], read: impl Fn([u8; N]) -> T) -> Vec<T> {
            bytes.as_chunks().0.iter().map(|&element| read(element)).collect()
        }
        Some(match (kind, size) {
            ('i', 1) => Self::I32(each(bytes, |b| i8::from_le_bytes(b).into())),
            ('u' | 'b', 1) => Self::I32(each(bytes, |b| u8::from_le_bytes(b).into())),
            ('i', 2) => Self::I32(each(bytes, |b| i16::from_le_bytes(b).into())),
            ('u', 2) => Self::I32(each(bytes, |b| u16::from_le_bytes(b).into())),
            ('i', 4) => Self::I32(each(bytes, i32::from_le_bytes)),
            ('u', 4) => Self::I64(each(bytes, |b| u32::from_le_bytes(b).into())),
            ('i', 8) => Self::I64(each(bytes, i64::from_le_bytes)),
            ('u', 8) => Self::U64(each(bytes, u64::from_le_bytes)),
            #[cfg(feature = "zarr")]
            ('f', 2) => Self::F32(each(bytes, |b| half::f16::from_le_bytes(b).into())),
            ('f', 4) => Self::F32(each(bytes, f32::from_le_bytes)),
            ('f', 8) => Self::F64(each(bytes, f64::from_le_bytes)),
            _ => return None,
        })
    }

    pub(crate) fn len(&self) -> usize {
        for_any_type!(self, values => values.len())
    }

    pub fn to_f64(&self) -> Vec<f64> {
        for_any_type!(self, values => values.iter().map(|&value| value as f64).collect())
    }

    pub fn to_texts(&self) -> Vec<String> {
        for_any_type!(self, values => values.iter().map(ToString::to_string).collect())
    }

    /// The numbers as sizes, if all are whole and not negative.
    pub fn to_sizes(&self) -> Option<Vec<usize>> {
        let size = |value: f64| (value >= 0.0 && value.fract() == 0.0).then_some(value as usize);
        self.to_f64().into_iter().map(size).collect()
    }

    /// The numbers as indices, with `u32::MAX` for any that is negative or too large.
    pub fn to_indices(&self) -> Vec<u32> {
        let mut indices = vec![0; self.len()];
        self.write_indices(&mut indices);
        indices
    }

    pub(super) fn write_values(&self, part: Range<usize>, out: &mut [f32]) {
        for_any_type!(self, values => out.iter_mut().zip(&values[part]).for_each(|(out, &value)| *out = value as f32));
    }

    pub(super) fn write_indices(&self, out: &mut [u32]) {
        let narrowed = |value: i64| u32::try_from(value).unwrap_or(u32::MAX);
        for_any_type!(self, values => out.iter_mut().zip(values).for_each(|(out, &value)| *out = narrowed(value as i64)));
    }
}
