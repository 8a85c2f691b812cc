//! The bytes of an .rds file, uncompressed as they are read.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

/// Small enough to stay in cache between being inflated and being converted.
const BUFFER_BYTES: usize = 1 << 18;
/// R's strongest xz needs a quarter of this.
const MOST_XZ_KIB: u32 = 1 << 18;

pub(super) struct Bytes(BufReader<Box<dyn Read + Send>>);

impl Bytes {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let buffered = |bytes: Box<dyn Read + Send>| BufReader::with_capacity(BUFFER_BYTES, bytes);
        let mut bytes = buffered(Box::new(File::open(path)?));
        // Archives such as GEO gzip a file that R has already compressed.
        for _ in 0..2 {
            bytes = match bytes.fill_buf()? {
                [0x1f, 0x8b, ..] => buffered(Box::new(flate2::bufread::MultiGzDecoder::new(bytes))),
                [b'B', b'Z', b'h', ..] => buffered(Box::new(bzip2::bufread::MultiBzDecoder::new(bytes))),
                [0xfd, b'7', b'z', ..] => {
                    buffered(Box::new(lzma_rust2::XzReader::new_mem_limit(bytes, true, MOST_XZ_KIB)))
                }
                _ => break,
            };
        }
        Ok(Self(bytes))
    }

    pub(super) fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }

    pub(super) fn word(&mut self) -> io::Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    /// Replaces the contents of `out` with the next `len` bytes.
    pub(super) fn read(&mut self, len: u32, out: &mut Vec<u8>) -> io::Result<()> {
        out.clear();
        let found = self.0.by_ref().take(len.into()).read_to_end(out)?;
        if found == len as usize { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    pub(super) fn skip(&mut self, len: u64) -> io::Result<()> {
        let found = io::copy(&mut self.0.by_ref().take(len), &mut io::sink())?;
        if found == len { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    /// Fills `out` from elements of `N` bytes.
    pub(super) fn fill<const N: usize, T>(&mut self, mut out: &mut [T], read: impl Fn([u8; N]) -> T) -> io::Result<()> {
        while !out.is_empty() {
            let elements = self.0.fill_buf()?.as_chunks().0;
            let len = elements.len().min(out.len());
            if len == 0 {
                // An element lies across the end of the buffer.
                out[0] = read(self.array()?);
            } else {
                out.iter_mut().zip(elements).for_each(|(out, &element)| *out = read(element));
                self.0.consume(len * N);
            }
            out = &mut out[len.max(1)..];
        }
        Ok(())
    }

    /// Reads on to the end, where a compressed file has its checksum.
    pub(super) fn finish(mut self) -> io::Result<()> {
        self.0.fill_buf().map(drop)
    }
}
