//! Repartitioning: records are copied as they are, and a grouping picks each one's partition.
//!
//! Workers copy and hash. Routing waits until a batch is sealed, so that one grouper sees all of the instance's input:
//! if the input is already partitioned by the same key, each block alone looks as if it had one home.

mod copies;
mod spreader;

use std::borrow::Cow;

pub use copies::{Copies, Copy};
pub use spreader::{Placed, Routed, Spreader};

use crate::control::grouping::Hash;
use crate::model::ledger::Rejection;
use crate::record::Value;
use crate::state::key;

/// The header of a record that is not on its key's home. It holds the home, in decimal.
pub const HOME_HEADER: &str = "dslash-home";

/// The hash by which Java's producer picks a key's partition.
#[inline]
pub fn hash(key: &[u8]) -> Hash {
    murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff
}

/// The bytes that a producer would have sent for a field as the Kafka key: a string's text, and the JSON of all else.
#[inline]
pub fn key_of(field: Value<'_>) -> Result<Option<Cow<'_, [u8]>>, Rejection> {
    match field {
        Value::Null => Ok(None),
        Value::Text(_) | Value::Escaped(_) => Ok(field.text()),
        _ => {
            let mut text = Vec::new();
            key::encode([field].into_iter(), &mut text).map(|()| Some(text.into()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_javas() {
        assert_eq!([hash(b"21"), hash(b"foobar")], [-973_932_308_i32, -790_332_482].map(|it| it as u32 & 0x7fff_ffff));
    }

    #[test]
    fn a_field_is_hashed_as_its_text() {
        let fields = [Value::Text(b"21"), Value::Escaped(br"\u00321"), Value::Integer(21), Value::Decimal(b"2.1e1")];
        assert!(fields.into_iter().all(|field| key_of(field).unwrap().as_deref() == Some(b"21")));
        assert_eq!([Value::Null, Value::Text(b"")].map(|field| key_of(field).unwrap().is_some()), [false, true]);
    }
}
