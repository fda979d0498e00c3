//! A gzip stream, within the limit on what it may expand to.

use std::io::{self, Read, Take};

use flate2::read::MultiGzDecoder;

use super::ExpansionLimit;

pub(super) struct Gunzip<R> {
    /// `Take` counts the packed bytes, downwards.
    decoder: MultiGzDecoder<Take<R>>,
    unpacked: u64,
}

impl<R: Read> Gunzip<R> {
    pub fn new(packed: R) -> Self {
        Self { decoder: MultiGzDecoder::new(packed.take(u64::MAX)), unpacked: 0 }
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer)?;
        self.unpacked += count as u64;
        let packed = u64::MAX - self.decoder.get_ref().limit();
        ExpansionLimit::GZIP.check(packed, self.unpacked).map(|()| count).map_err(io::Error::other)
    }
}
