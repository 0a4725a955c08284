//! Avro's container files, split into the bytes of each record. Those are then decoded as a topic's would be.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};
use std::sync::Arc;

use apache_avro::Codec;

use super::schema::Schema;
use super::walk::Walk;
use crate::record::RECORD_BYTES_MAX;
use crate::record::wire::Cursor;

/// The most that is read of a block as stored. The codecs bound what that may grow to.
const BLOCK_BYTES_MAX: usize = 4 * RECORD_BYTES_MAX;

const HEADER_ENTRIES_MAX: u64 = 10_000;

#[derive(Debug)]
pub struct Container<R> {
    input: R,
    pub schema: Arc<Schema>,
    codec: Codec,
    marker: [u8; 16],
    block: Vec<u8>,
    /// How much of the block is read, and how many records it still has.
    read: usize,
    left: usize,
}

fn damaged(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the Avro container is damaged: {cause}"))
}

fn exactly(input: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(length as u64).read_to_end(&mut bytes)?;
    if bytes.len() == length { Ok(bytes) } else { Err(damaged("it is cut off")) }
}

fn long(input: &mut impl Read) -> io::Result<i64> {
    let mut bytes = Vec::new();
    while bytes.len() < 10 && bytes.last().is_none_or(|&byte| byte >= 0x80) {
        bytes.extend(exactly(input, 1)?);
    }
    Cursor { rest: &bytes }.long().map_err(|_| damaged("an integer has more than 64 bits"))
}

fn bytes(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let length = usize::try_from(long(input)?).ok().filter(|&length| length <= BLOCK_BYTES_MAX);
    exactly(input, length.ok_or_else(|| damaged(format_args!("a block is not 0 to {BLOCK_BYTES_MAX} bytes long")))?)
}

impl Container<()> {
    pub const MAGIC: &[u8] = b"Obj\x01";
}

impl<R: BufRead> Container<R> {
    /// Reads the header. `input` begins with [`Container::MAGIC`].
    pub fn open(mut input: R) -> io::Result<Self> {
        exactly(&mut input, Container::MAGIC.len())?;
        let mut header = HashMap::new();
        while let count @ (..=-1 | 1..) = long(&mut input)? {
            if count < 0 {
                long(&mut input)?;
            }
            for _ in 0..count.unsigned_abs().min(HEADER_ENTRIES_MAX) {
                let (name, value) = (bytes(&mut input)?, bytes(&mut input)?);
                if name == b"avro.schema" || name == b"avro.codec" {
                    header.insert(name, String::from_utf8_lossy(&value).into_owned());
                }
            }
        }
        let text = header.get(&b"avro.schema"[..]).ok_or_else(|| damaged("it has no schema"))?;
        let schema = Schema::parse(text, []).map_err(|cause| damaged(format_args!("its schema: {cause:?}")))?;
        let codec = header.get(&b"avro.codec"[..]).map_or("null", String::as_str);
        let codec = codec.parse().map_err(|_| {
            io::Error::other(format!("its codec is {codec:?}; write it with null, deflate, snappy or zstandard"))
        })?;
        let marker = exactly(&mut input, 16)?.try_into().expect("that many were read");
        Ok(Self { input, schema: Arc::new(schema), codec, marker, block: Vec::new(), read: 0, left: 0 })
    }

    /// Whether the next record needs another read, which may block.
    pub fn is_between_blocks(&self) -> bool {
        self.left == 0
    }

    pub fn next_record(&mut self) -> io::Result<Option<Vec<u8>>> {
        while self.left == 0 {
            if self.read < self.block.len() {
                return Err(damaged("a block has bytes after its last record"));
            } else if self.input.fill_buf()?.is_empty() {
                return Ok(None);
            }
            let count = long(&mut self.input)?;
            (self.block, self.read) = (bytes(&mut self.input)?, 0);
            if exactly(&mut self.input, 16)? != self.marker {
                return Err(damaged("a block does not end with the file's marker"));
            }
            self.codec.decompress(&mut self.block).map_err(damaged)?;
            let count = usize::try_from(count).ok().filter(|&count| count <= self.block.len());
            self.left = count.ok_or_else(|| damaged("a block claims more records than it has bytes"))?;
        }
        let rest = &self.block[self.read..];
        let mut walk = Walk::new(&self.schema, rest);
        let skipped = walk.skip(self.schema.root);
        let length = rest.len() - walk.cursor.rest.len();
        skipped.map_err(|flaw| damaged(flaw.rejection("Avro", length).detail))?;
        (self.read, self.left) = (self.read + length, self.left - 1);
        Ok(Some(rest[..length].to_vec()))
    }
}
