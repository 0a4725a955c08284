//! Where a job's fields lie in one type of message.
//!
//! Scalars, at any depth of messages, are read in place. Maps, lists and whole messages take a far slower way: the
//! library turns them into Protobuf's own JSON, and the JSON scanner reads that.

use bumpalo::Bump;
use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, SerializeOptions};

use super::decimal::Decimal;
use super::scalar::{MISTYPED, Scalar, Wire, next_field};
use super::schema::is_dynamic;
use crate::model::ledger::{Reason, Rejection};
use crate::record::wanted::Wanted;
use crate::record::wire::{Cursor, Flaw, Scan};
use crate::record::{Slot, Value, json};

/// The most bytes that take the slow way. As objects they can need a hundred times that, and as JSON more.
const SLOW_BYTES_MAX: usize = 1 << 20;
const JSON_BYTES_MAX: usize = 32 << 20;

#[derive(Debug)]
enum Member {
    /// With whether it is zero, and not null, when it is left out.
    Scalar(Slot, Scalar, bool),
    Message(Node),
    /// The field takes the place of the others in its `oneof`, which have these slots.
    Displaces(Vec<Slot>),
}

/// By field number, which may repeat.
#[derive(Debug)]
struct Node(Vec<(u32, Member)>);

#[derive(Debug)]
pub struct Layout {
    message: MessageDescriptor,
    root: Node,
    /// The paths that take the slow way, and the numbers of the message's fields that they need.
    slow: Option<json::Layout>,
    slow_numbers: Vec<u32>,
    /// The decimals on the slow way, which its JSON gives as objects.
    slow_decimals: Vec<(Slot, MessageDescriptor, Decimal)>,
}

fn rivals(field: &FieldDescriptor) -> Vec<FieldDescriptor> {
    field.containing_oneof().map_or(Vec::new(), |oneof| oneof.fields().filter(|rival| rival != field).collect())
}

impl Node {
    /// Also returns the part of `wanted` that cannot be read in place.
    fn new(message: &MessageDescriptor, wanted: &Wanted) -> (Self, Wanted) {
        let (mut members, mut slow) = (Vec::new(), Wanted { name: wanted.name.clone(), ..Wanted::default() });
        for (field, child) in message.fields().filter_map(|field| Some((field.clone(), wanted.get(field.name())?))) {
            members.extend(rivals(&field).iter().map(|rival| (rival.number(), Member::Displaces(child.slots()))));
            let is_single = !field.is_list() && !field.is_map();
            let scalar = child.slot.zip(Scalar::of(field.kind())).filter(|_| is_single);
            let is_scalar = scalar.is_some();
            let scalar = scalar.map(|(slot, scalar)| Member::Scalar(slot, scalar, !field.supports_presence()));
            members.extend(scalar.map(|member| (field.number(), member)));
            let left = match field.kind() {
                Kind::Message(inner) if is_single && !is_dynamic(&inner) => {
                    let (node, left) = Node::new(&inner, child);
                    members.extend((!node.0.is_empty()).then_some((field.number(), Member::Message(node))));
                    Wanted { slot: child.slot.filter(|_| !is_scalar), ..left }
                }
                Kind::Message(_) => child.clone(),
                _ if is_single => continue,
                _ => child.clone(),
            };
            slow.children.extend((!left.slots().is_empty()).then_some(left));
        }
        (Self(members), slow)
    }

    /// A message that comes again is merged into the first, so this only adds to the slots.
    fn scan<'a>(&self, cursor: &mut Cursor<'a>, arena: &'a Bump, slots: &mut [Value<'a>]) -> Scan<()> {
        while !cursor.rest.is_empty() {
            let (number, wire) = next_field(cursor)?;
            for (_, member) in self.0.iter().filter(|(wanted, _)| *wanted == number) {
                match (member, wire) {
                    (Member::Scalar(slot, scalar, _), _) => slots[*slot] = scalar.read(wire, arena)?,
                    (Member::Message(node), Wire::Bytes(rest)) => node.scan(&mut Cursor { rest }, arena, slots)?,
                    (Member::Message(_), _) => return Err(MISTYPED),
                    (Member::Displaces(others), _) => others.iter().for_each(|&slot| slots[slot] = Value::Null),
                }
            }
        }
        for (_, member) in &self.0 {
            if let Member::Scalar(slot, scalar, true) = member
                && matches!(slots[*slot], Value::Null)
            {
                slots[*slot] = scalar.zero(arena);
            }
        }
        Ok(())
    }
}

impl Layout {
    pub(in crate::record) fn new(message: &MessageDescriptor, wanted: &Wanted) -> Self {
        let (root, slow) =
            if is_dynamic(message) { (Node(Vec::new()), wanted.clone()) } else { Node::new(message, wanted) };
        let (slow, is_whole) = (Wanted { slot: wanted.slot, ..slow }, is_dynamic(message) || wanted.slot.is_some());
        let is_slow = |field: &FieldDescriptor| is_whole || slow.get(field.name()).is_some();
        let needed = message.fields().filter(|field| is_slow(field) || rivals(field).iter().any(is_slow));
        let slow_numbers = needed.map(|field| field.number()).collect();
        Self {
            slow_numbers,
            slow_decimals: decimals(message, &slow),
            message: message.clone(),
            root,
            slow: (!slow.slots().is_empty()).then(|| json::Layout::new(&slow)),
        }
    }

    /// Fills the slots of the fields found in `bytes`. What lies within a field that is not named is not checked.
    #[inline]
    pub fn decode<'a>(&mut self, bytes: &'a [u8], arena: &'a Bump, slots: &mut [Value<'a>]) -> Result<(), Rejection> {
        let mut cursor = Cursor { rest: bytes };
        let scanned = self.root.scan(&mut cursor, arena, slots);
        scanned.map_err(|flaw| flaw.rejection("Protobuf", bytes.len() - cursor.rest.len()))?;
        let Some(slow) = &mut self.slow else { return Ok(()) };
        slow.decode(arena.alloc_slice_copy(&json(&self.message, &self.slow_numbers, bytes)?), slots)?;
        for (slot, message, decimal) in &self.slow_decimals {
            if let Value::Nested(json) = slots[*slot] {
                let object =
                    DynamicMessage::deserialize(message.clone(), &mut serde_json::Deserializer::from_slice(json));
                let bytes = arena.alloc_slice_copy(&object.map_err(|error| misfit(&error))?.encode_to_vec());
                slots[*slot] = decimal.read(bytes, arena).map_err(|flaw| flaw.rejection("Protobuf", 0))?;
            }
        }
        Ok(())
    }
}

/// Those that are wanted at or below a message, through other messages and maps.
fn decimals(message: &MessageDescriptor, wanted: &Wanted) -> Vec<(Slot, MessageDescriptor, Decimal)> {
    let own = wanted.slot.zip(Decimal::of(message)).map(|(slot, decimal)| (slot, message.clone(), decimal));
    let below = wanted.children.iter().filter_map(|child| {
        // Any name leads from a map to its value.
        let name = if message.is_map_entry() { "value" } else { str::from_utf8(&child.name).ok()? };
        let field = message.get_field_by_name(name).filter(|field| !field.is_list())?;
        Some(decimals(field.kind().as_message()?, child))
    });
    own.into_iter().chain(below.flatten()).collect()
}

fn misfit(cause: &dyn std::fmt::Display) -> Rejection {
    Rejection::new(Reason::Malformed, format_args!("the Protobuf data does not fit its schema: {cause}"))
}

/// The fields of a message that have these numbers.
fn json(message: &MessageDescriptor, numbers: &[u32], bytes: &[u8]) -> Result<Vec<u8>, Rejection> {
    let (mut cursor, mut needed) = (Cursor { rest: bytes }, Vec::new());
    while let (start, Ok((number, _))) = (cursor.rest, next_field(&mut cursor)) {
        let field = &start[..start.len() - cursor.rest.len()];
        if numbers.contains(&number) {
            if needed.len() + field.len() > SLOW_BYTES_MAX {
                return Err(
                    Flaw::TooMuch("the maps, lists and whole messages that are named exceed 1 MiB").rejection("", 0)
                );
            }
            needed.extend_from_slice(field);
        }
    }
    let message = DynamicMessage::decode(message.clone(), &needed[..]).map_err(|error| misfit(&error))?;
    let options =
        SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false).skip_default_fields(false);
    let mut json = serde_json::Serializer::new(Bounded(Vec::new()));
    match message.serialize_with_options(&mut json, &options) {
        Ok(()) => Ok(json.into_inner().0),
        Err(error) if error.is_io() => Err(Rejection::new(Reason::TooLarge, "the named fields exceed 32 MiB as JSON")),
        Err(error) => Err(misfit(&error)),
    }
}

struct Bounded(Vec<u8>);

impl std::io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(&bytes[..bytes.len().min(JSON_BYTES_MAX - self.0.len())])
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
