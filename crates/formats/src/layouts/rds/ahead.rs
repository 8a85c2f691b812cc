//! Uncompressing on one thread while another parses.

use std::io::{self, BufRead, Read};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

/// The pieces that go round between the two threads.
const PIECES: usize = 8;

/// The bytes of a reader that a thread of its own reads ahead. That thread ends once this is dropped.
pub(super) struct Ahead {
    filled: Receiver<io::Result<Vec<u8>>>,
    spent: Sender<Vec<u8>>,
    piece: Vec<u8>,
    place: usize,
}

impl Ahead {
    pub(super) fn new(mut bytes: impl Read + Send + 'static, piece_bytes: usize) -> io::Result<Self> {
        let ((spent, empty), (full, filled)) = (channel::<Vec<u8>>(), channel());
        (1..PIECES).for_each(|_| _ = spent.send(Vec::new()));
        thread::Builder::new().spawn(move || {
            for mut piece in empty {
                piece.resize(piece_bytes, 0);
                let read = bytes.read(&mut piece).map(|len| piece.truncate(len));
                let is_last = read.is_err() || piece.is_empty();
                if full.send(read.map(|()| piece)).is_err() || is_last {
                    break;
                }
            }
        })?;
        Ok(Self { filled, spent, piece: Vec::new(), place: 0 })
    }
}

impl BufRead for Ahead {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.place == self.piece.len()
            && let Ok(next) = self.filled.recv()
        {
            _ = self.spent.send(std::mem::replace(&mut self.piece, next?));
            self.place = 0;
        }
        Ok(&self.piece[self.place..])
    }

    fn consume(&mut self, len: usize) {
        self.place += len;
    }
}

impl Read for Ahead {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(out)?;
        self.consume(len);
        Ok(len)
    }
}
