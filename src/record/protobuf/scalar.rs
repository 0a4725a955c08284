//! Fields as they lie on the wire, and the plain values of those that have no parts.

use bumpalo::Bump;
use prost_reflect::Kind;

use super::decimal::Decimal;
use crate::record::wire::{Cursor, Flaw, Scan, unzigzag};
use crate::record::{DEPTH_MAX, Value, plain};

#[derive(Clone, Copy, Debug)]
pub enum Wire<'a> {
    Varint(u64),
    Fixed64(u64),
    Fixed32(u32),
    /// A string, a message or a packed list; or the fields of a group.
    Bytes(&'a [u8]),
    GroupEnd,
}

pub const MISTYPED: Flaw = Flaw::Invalid("a field of another type");

/// The number and the content of the next field.
#[inline(always)]
pub fn next_field<'a>(cursor: &mut Cursor<'a>) -> Scan<(u32, Wire<'a>)> {
    match next(cursor, 0)? {
        (_, Wire::GroupEnd) => Err(Flaw::Invalid("the end of a group that never began")),
        field => Ok(field),
    }
}

#[inline(always)]
fn next<'a>(cursor: &mut Cursor<'a>, depth: usize) -> Scan<(u32, Wire<'a>)> {
    let tag = u32::try_from(cursor.varint()?).ok().filter(|&tag| tag >= 8);
    let tag = tag.ok_or(Flaw::Invalid("a field number that none can have"))?;
    let wire = match tag & 7 {
        0 => Wire::Varint(cursor.varint()?),
        1 => Wire::Fixed64(u64::from_le_bytes(cursor.array()?)),
        2 => Wire::Bytes(cursor.varint().and_then(|length| cursor.take(length as usize))?),
        3 => Wire::Bytes(group(cursor, tag >> 3, depth + 1)?),
        4 => Wire::GroupEnd,
        5 => Wire::Fixed32(u32::from_le_bytes(cursor.array()?)),
        _ => return Err(Flaw::Invalid("an unknown wire type")),
    };
    Ok((tag >> 3, wire))
}

#[cold]
fn group<'a>(cursor: &mut Cursor<'a>, number: u32, depth: usize) -> Scan<&'a [u8]> {
    let start = cursor.rest;
    if depth > DEPTH_MAX {
        return Err(Flaw::TooDeep);
    }
    loop {
        let length = start.len() - cursor.rest.len();
        match next(cursor, depth)? {
            (ended, Wire::GroupEnd) if ended == number => return Ok(&start[..length]),
            (_, Wire::GroupEnd) => return Err(Flaw::Invalid("the end of another group")),
            _ => {}
        }
    }
}

#[derive(Debug)]
pub enum Scalar {
    Primitive(Kind),
    /// Sorted by number.
    Enum(Vec<(i32, String)>),
    /// `google.protobuf.Int64Value` and its like, with the type of what they hold.
    Wrapper(Box<Scalar>),
    Timestamp,
    Duration,
    Decimal(Decimal),
}

impl Scalar {
    pub fn of(kind: Kind) -> Option<Self> {
        Some(match kind {
            Kind::Enum(values) => {
                let mut names: Vec<_> = values.values().map(|value| (value.number(), value.name().into())).collect();
                names.sort_by_key(|&(number, _)| number);
                names.dedup_by_key(|&mut (number, _)| number);
                Scalar::Enum(names)
            }
            Kind::Message(message) => match message.full_name() {
                "google.protobuf.Timestamp" => Scalar::Timestamp,
                "google.protobuf.Duration" => Scalar::Duration,
                _ if message.parent_file().name() == "google/protobuf/wrappers.proto" => {
                    let held =
                        message.get_field(1).map(|field| field.kind()).filter(|kind| kind.as_message().is_none());
                    Scalar::Wrapper(Box::new(Scalar::Primitive(held?)))
                }
                _ => Scalar::Decimal(Decimal::of(&message)?),
            },
            primitive => Scalar::Primitive(primitive),
        })
    }

    /// What a field that tracks no presence is, when it is not on the wire.
    pub fn zero<'a>(&self, arena: &'a Bump) -> Value<'a> {
        match self {
            Scalar::Primitive(Kind::String | Kind::Bytes) => Value::Text(b""),
            Scalar::Primitive(Kind::Bool) => Value::Bool(false),
            _ => self.read(Wire::Varint(0), arena).unwrap_or(Value::Integer(0)),
        }
    }

    #[inline]
    pub fn read<'a>(&self, wire: Wire<'a>, arena: &'a Bump) -> Scan<Value<'a>> {
        let int32 = |bits: u64| i64::from(bits as i32);
        Ok(match (self, wire) {
            (Scalar::Primitive(kind), _) => primitive(kind, wire, arena)?,
            (Scalar::Enum(names), Wire::Varint(bits)) => match names.binary_search_by_key(&(bits as i32), |it| it.0) {
                Ok(index) => Value::Text(arena.alloc_slice_copy(names[index].1.as_bytes())),
                Err(_) => Value::Integer(int32(bits)),
            },
            (Scalar::Wrapper(held), Wire::Bytes(bytes)) => match first_fields(bytes)? {
                [Some(wire)] => held.read(wire, arena)?,
                [None] => held.zero(arena),
            },
            (Scalar::Timestamp | Scalar::Duration, Wire::Bytes(bytes)) => {
                let [seconds, nanos] = first_fields(bytes)?.map(varint);
                let (seconds, nanos) = (seconds? as i64, int32(nanos?));
                match self {
                    Scalar::Duration => {
                        Value::Float((i128::from(seconds) * 1_000_000_000 + i128::from(nanos)) as f64 / 1e9)
                    }
                    _ => Value::Time(seconds.saturating_mul(1_000_000).saturating_add(nanos / 1_000), 1_000),
                }
            }
            (Scalar::Decimal(decimal), Wire::Bytes(bytes)) => decimal.read(bytes, arena)?,
            _ => return Err(MISTYPED),
        })
    }
}

#[inline(always)]
fn primitive<'a>(kind: &Kind, wire: Wire<'a>, arena: &'a Bump) -> Scan<Value<'a>> {
    Ok(match (kind, wire) {
        (Kind::String, Wire::Bytes(text)) => Value::Text(text),
        (Kind::Bytes, Wire::Bytes(bytes)) => plain::bytes(bytes, arena),
        (Kind::Bool, Wire::Varint(bits)) => Value::Bool(bits != 0),
        (Kind::Int32, Wire::Varint(bits)) => Value::Integer((bits as i32).into()),
        (Kind::Uint32, Wire::Varint(bits)) => Value::Integer((bits as u32).into()),
        (Kind::Sint32, Wire::Varint(bits)) => Value::Integer(unzigzag((bits as u32).into())),
        (Kind::Sint64, Wire::Varint(bits)) => Value::Integer(unzigzag(bits)),
        (Kind::Int64, Wire::Varint(bits)) | (Kind::Sfixed64, Wire::Fixed64(bits)) => Value::Integer(bits as i64),
        (Kind::Uint64, Wire::Varint(bits)) | (Kind::Fixed64, Wire::Fixed64(bits)) => plain::unsigned(bits, arena),
        (Kind::Fixed32, Wire::Fixed32(bits)) => Value::Integer(bits.into()),
        (Kind::Sfixed32, Wire::Fixed32(bits)) => Value::Integer((bits as i32).into()),
        (Kind::Float, Wire::Fixed32(bits)) => plain::float(f32::from_bits(bits), arena),
        (Kind::Double, Wire::Fixed64(bits)) => plain::double(f64::from_bits(bits)),
        _ => return Err(MISTYPED),
    })
}

/// The fields of a message that are numbered 1 to `N`.
pub fn first_fields<const N: usize>(rest: &[u8]) -> Scan<[Option<Wire<'_>>; N]> {
    let (mut cursor, mut found) = (Cursor { rest }, [None; N]);
    while !cursor.rest.is_empty() {
        let (number, wire) = next_field(&mut cursor)?;
        if let Some(place) = found.get_mut(number as usize - 1) {
            *place = Some(wire);
        }
    }
    Ok(found)
}

pub fn varint(wire: Option<Wire<'_>>) -> Scan<u64> {
    match wire {
        None => Ok(0),
        Some(Wire::Varint(bits)) => Ok(bits),
        Some(_) => Err(MISTYPED),
    }
}
