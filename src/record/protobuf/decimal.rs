//! Protobuf has no decimals. These are the messages that stand for one, and each reads as a number.

use bumpalo::Bump;
use prost_reflect::{Kind, MessageDescriptor};

use super::scalar::{MISTYPED, Wire, first_fields, varint};
use crate::record::wire::Scan;
use crate::record::{Number, Value, plain};

#[derive(Clone, Copy, Debug)]
pub enum Decimal {
    /// The digits, a precision and the scale. Kafka Connect writes its own decimals so.
    Confluent,
    /// The scale and the digits.
    Debezium,
    /// The number as text.
    Google,
}

impl Decimal {
    pub fn of(message: &MessageDescriptor) -> Option<Self> {
        let has =
            |number, name, kind| message.get_field(number).is_some_and(|it| it.name() == name && it.kind() == kind);
        match (message.full_name(), message.name()) {
            ("confluent.type.Decimal", _) => Some(Self::Confluent),
            ("google.type.Decimal", _) => Some(Self::Google),
            // Connect declares it anew in each message that has one, and so it has no package to be known by.
            (_, "VariableScaleDecimal") if has(1, "scale", Kind::Int32) && has(2, "value", Kind::Bytes) => {
                Some(Self::Debezium)
            }
            _ => None,
        }
    }

    pub fn read<'a>(self, message: &'a [u8], arena: &'a Bump) -> Scan<Value<'a>> {
        match (self, first_fields(message)?) {
            (Self::Confluent, [Some(Wire::Bytes(digits)), _, scale])
            | (Self::Debezium, [scale, Some(Wire::Bytes(digits)), _]) => {
                plain::decimal(digits, (varint(scale)? as i32).into(), arena)
            }
            (Self::Google, [Some(Wire::Bytes(text @ [_, ..])), ..]) => {
                let is_number = Number::parse(text).is_some_and(|number| number.is_finite());
                Ok(if is_number { Value::Decimal(text) } else { Value::Text(text) })
            }
            (Self::Confluent | Self::Google, [None | Some(Wire::Bytes([])), ..]) | (Self::Debezium, [_, None, _]) => {
                Ok(Value::Integer(0))
            }
            _ => Err(MISTYPED),
        }
    }
}
