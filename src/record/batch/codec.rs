//! A batch's compression, undone as a stream, so that no claim of a size is believed before the bytes have come.

use std::io::{self, Read};

use bytes::{Buf, Bytes};

use super::Flaw;

/// What Java's snappy library begins a stream with. Two versions follow, in eight bytes.
const XERIAL: &[u8] = b"\x82SNAPPY\0";

/// No raw snappy block decompresses to more than this many times its size: three bytes copy 64 at most.
const SNAPPY_RATIO_MAX: usize = 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Codec {
    /// In the order of their numbers in a header.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// `None` if the body is not compressed.
    pub(super) fn open(self, body: Bytes, bytes_max: usize) -> io::Result<Option<Box<dyn Read + Send>>> {
        Ok(Some(match self {
            Self::None => return Ok(None),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(body.reader())),
            Self::Snappy => Box::new(Snappy::new(body, bytes_max)),
            Self::Lz4 => Box::new(lz4::Decoder::new(body.reader())?),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(body.reader())?),
        }))
    }
}

/// One raw block, as librdkafka writes, or a stream of blocks after their lengths, as Java does.
struct Snappy {
    rest: Bytes,
    is_xerial: bool,
    /// A block can only be decompressed whole.
    bytes_max: usize,
    block: io::Cursor<Vec<u8>>,
}

impl Snappy {
    fn new(body: Bytes, bytes_max: usize) -> Self {
        let is_xerial = body.starts_with(XERIAL) && body.len() >= 16;
        Self {
            rest: body.slice(if is_xerial { 16.. } else { 0.. }),
            is_xerial,
            bytes_max,
            block: io::Cursor::default(),
        }
    }

    fn next_block(&mut self) -> io::Result<()> {
        let length = if self.is_xerial { self.rest.try_get_u32()? as usize } else { self.rest.len() };
        let raw = self.rest.split_to(length.min(self.rest.len()));
        let claimed = snap::raw::decompress_len(&raw)?;
        if raw.len() < length || claimed > SNAPPY_RATIO_MAX * length {
            return Err(io::Error::other("a snappy block claims a length that it cannot have"));
        } else if claimed > self.bytes_max {
            return Err(io::Error::other(Flaw::TooLarge(self.bytes_max)));
        }
        self.block.set_position(0);
        self.block.get_mut().resize(claimed, 0);
        snap::raw::Decoder::new().decompress(&raw, self.block.get_mut())?;
        Ok(())
    }
}

impl Read for Snappy {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.block.has_remaining() && !self.rest.is_empty() {
            self.next_block()?;
        }
        self.block.read(buffer)
    }
}
