//! From the pieces that a fetcher delivers to their records.

use std::ops::ControlFlow;

use super::batch::{Damage, Unpacker};
use crate::model::block::{Piece, Record, Records};

/// What takes records one at a time. Each is borrowed for just that call, so that a record batch can be decompressed
/// through a buffer that stays in the cache.
pub trait Sink {
    /// `Break` refuses this record, and all that follow.
    fn push(&mut self, record: &impl Record) -> ControlFlow<()>;
}

pub trait Unpack: Piece {
    /// Hands its records to `sink`, in offset order.
    fn unpack(&self, unpacker: &mut Unpacker, sink: &mut impl Sink) -> Result<ControlFlow<()>, Damage>;
}

impl<R: Record> Unpack for R {
    #[inline(always)]
    fn unpack(&self, _: &mut Unpacker, sink: &mut impl Sink) -> Result<ControlFlow<()>, Damage> {
        Ok(sink.push(self))
    }
}

/// Hands `sink` the records of a run, until it refuses one.
#[inline(always)]
pub fn unpack(records: &Records<impl Unpack>, unpacker: &mut Unpacker, sink: &mut impl Sink) -> Result<(), Damage> {
    for piece in records.as_slice() {
        if piece.unpack(unpacker, sink)?.is_break() {
            break;
        }
    }
    Ok(())
}
