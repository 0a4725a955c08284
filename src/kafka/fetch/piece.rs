//! What either client has fetched.

use std::ops::{ControlFlow, Range, RangeInclusive};

use crate::kafka::Message;
use crate::model::block::{Offset, Piece};
use crate::record::batch::{Damage, RecordBatch, Unpacker};
use crate::record::{Sink, Unpack};

#[derive(Debug)]
pub enum KafkaPiece {
    Batch(RecordBatch),
    Message(Message),
}

impl From<RecordBatch> for KafkaPiece {
    fn from(batch: RecordBatch) -> Self {
        Self::Batch(batch)
    }
}

impl From<Message> for KafkaPiece {
    fn from(message: Message) -> Self {
        Self::Message(message)
    }
}

impl Piece for KafkaPiece {
    fn offsets(&self) -> Range<Offset> {
        match self {
            Self::Batch(batch) => batch.offsets(),
            Self::Message(message) => message.offsets(),
        }
    }

    fn counts(&self) -> RangeInclusive<u64> {
        match self {
            Self::Batch(batch) => batch.counts(),
            Self::Message(message) => message.counts(),
        }
    }

    fn memory(&self) -> usize {
        match self {
            Self::Batch(batch) => batch.memory(),
            Self::Message(message) => message.memory(),
        }
    }

    fn take_before(&mut self, offset: Offset) -> Self {
        match self {
            Self::Batch(batch) => batch.take_before(offset).into(),
            Self::Message(message) => message.take_before(offset).into(),
        }
    }
}

impl Unpack for KafkaPiece {
    #[inline(always)]
    fn unpack(&self, unpacker: &mut Unpacker, sink: &mut impl Sink) -> Result<ControlFlow<()>, Damage> {
        match self {
            Self::Batch(batch) => batch.unpack(unpacker, sink),
            Self::Message(message) => message.unpack(unpacker, sink),
        }
    }
}
