//! The records of a file or a pipe: lines, or an Avro container. Either may be gzipped.

use std::io::{self, BufRead, BufReader, Read};

use base64::Engine;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::job::plan::MESSAGE_BYTES;
use crate::record::avro::Container;
use crate::record::{Format, RECORD_BYTES_MAX, Syntax};

const BUFFER_BYTES: usize = 256 << 10;

type Stream = BufReader<Box<dyn Read + Send>>;

pub enum RecordFile {
    Lines { stream: Stream, spelling: Spelling, count: u64 },
    Container(Box<Container<Stream>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    Text,
    /// A carriage return before the line feed is data.
    Binary,
    Base64,
}

fn stream(input: impl Read + Send + 'static) -> Stream {
    BufReader::with_capacity(BUFFER_BYTES, Box::new(input))
}

pub(super) fn unzipped(input: impl Read + Send + 'static) -> io::Result<Stream> {
    let mut input = stream(input);
    Ok(if input.fill_buf()?.starts_with(&[0x1f, 0x8b]) { stream(MultiGzDecoder::new(input)) } else { input })
}

impl RecordFile {
    pub fn open(input: impl Read + Send + 'static, format: Format, base64: bool) -> io::Result<Self> {
        let mut input = unzipped(input)?;
        let spelling = match format.is_binary() {
            _ if base64 => Spelling::Base64,
            true => Spelling::Binary,
            false => Spelling::Text,
        };
        let stream = match input.fill_buf()? {
            head if head.starts_with(Container::MAGIC) => {
                return Ok(Self::Container(Box::new(Container::open(input)?)));
            }
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] if spelling != Spelling::Binary => {
                stream(DecodeReaderBytesBuilder::new().build(input))
            }
            _ => input,
        };
        Ok(Self::Lines { stream, spelling, count: 0 })
    }

    /// What the file itself says of its records.
    pub fn syntax(&self) -> Option<Syntax> {
        if let Self::Container(container) = self { Some(Syntax::Avro(container.schema.clone())) } else { None }
    }

    /// Whether the next record needs another read, which may block.
    pub fn may_block(&self) -> bool {
        match self {
            Self::Lines { stream, .. } => memchr::memchr(b'\n', stream.buffer()).is_none(),
            Self::Container(container) => container.is_between_blocks(),
        }
    }

    /// A value, and how many bytes were dropped from its end because it is too long to read.
    pub fn next_record(&mut self) -> io::Result<Option<(Vec<u8>, usize)>> {
        let (stream, spelling, count) = match self {
            Self::Container(container) => return Ok(container.next_record()?.map(|value| (value, 0))),
            Self::Lines { stream, spelling, count } => (stream, *spelling, count),
        };
        let (mut value, limit) = (Vec::new(), RECORD_BYTES_MAX + "\r\n".len());
        let length = stream.take(limit as u64).read_until(b'\n', &mut value)?;
        *count += 1;
        if length == 0 {
            return Ok(None);
        } else if value.pop_if(|byte| *byte == b'\n').is_none() && length == limit {
            // It has no place in a dead letter either.
            return Ok(Some((value[..MESSAGE_BYTES].to_vec(), length - MESSAGE_BYTES + rest_of_line(stream)?)));
        }
        value.pop_if(|byte| *byte == b'\r' && spelling != Spelling::Binary);
        if spelling == Spelling::Base64 {
            let text = value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&value).trim_ascii();
            let decoded = base64::engine::general_purpose::STANDARD.decode(text);
            value = decoded.map_err(|error| io::Error::other(format!("line {count} is not base64: {error}")))?;
        }
        Ok(Some((value, 0)))
    }
}

/// Skips past the next line feed, and returns the number of bytes before it.
fn rest_of_line(stream: &mut Stream) -> io::Result<usize> {
    let (mut part, mut length) = (Vec::new(), 0);
    while stream.take(BUFFER_BYTES as u64).read_until(b'\n', &mut part)? > 0 && part.pop_if(|it| *it == b'\n').is_none()
    {
        length += std::mem::take(&mut part).len();
    }
    Ok(length + part.len())
}
