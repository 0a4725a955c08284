//! Lists and objects, which are JSON text. Their items and members come out as plain values.

use super::choice::is_same;
use super::{Function, MANY, json, text};
use crate::expr::{Answer, Datum, Misfit, Scratch, Type};
use crate::record::Value;
use crate::record::json::each_child;

pub const FUNCTIONS: &[Function] = &[
    Function::new("list_value", 0..=MANY, Type::Json, |it, scratch| of_items(it.iter().copied().map(Ok), scratch))
        .taking_null(),
    Function::new("array_length json_array_length", 1..=1, Type::Integer, |it, scratch| length(it[0], scratch)),
    Function::new("list_contains array_contains", 2..=2, Type::Bool, contains).taking_null(),
    // `a[1]`, `a['b']` and `a.b`. As with a field's path, it is null where there is no such thing.
    Function::new("[]", 2..=2, Type::Any, |it, scratch| {
        let found = match (it[0], it[1]) {
            (Datum::Json(object @ [b'{', ..]), Datum::Text(name)) => {
                let mut last = None;
                each_child(object, |key, value| last = Some(value).filter(|_| json::is_named(key, name)).or(last));
                last
            }
            (Datum::Json(list @ [b'[', ..]), place) if place.is_number() => match place.integer()? {
                0 => None,
                place => json::item(list, if place > 0 { place - 1 } else { place }),
            },
            (Datum::Text(_), Datum::Integer(place)) => {
                return Ok(text::substring(it[0].string(scratch)?, place, Some(1)));
            }
            (bulky, _) if bulky.is_bulky() => return Err(Misfit::TooLarge),
            _ => None,
        };
        Datum::of(found.unwrap_or(Value::Null), scratch)
    }),
];

/// Walks a list, or a string that holds one in JSON. Null has no items.
pub fn each_item<'a>(list: Datum<'a>, scratch: &'a Scratch, mut each: impl FnMut(Datum<'a>)) -> Result<(), Misfit> {
    let mut walked = Ok(());
    match json::as_json(list, scratch) {
        Ok(list @ [b'[', ..]) => each_child(list, |_, item| match Datum::of(item, scratch) {
            Ok(item) => each(item),
            Err(misfit) => walked = Err(misfit),
        }),
        Ok(b"null") => {}
        Err(Misfit::TooLarge) => return Err(Misfit::TooLarge),
        _ => return Err(Misfit::NotList),
    }
    walked
}

pub fn of_items<'a>(items: impl Iterator<Item = Answer<'a>>, scratch: &'a Scratch) -> Answer<'a> {
    let mut json = vec![b'['];
    for item in items {
        let before = json.len();
        item?.write_json(&mut json);
        json.push(b',');
        scratch.spend(json.len() - before)?;
    }
    json.pop_if(|last| *last == b',');
    json.push(b']');
    Ok(Datum::Json(scratch.bump().alloc_slice_copy(&json)))
}

pub fn length<'a>(list: Datum<'a>, scratch: &'a Scratch) -> Answer<'a> {
    let mut count = 0;
    each_item(list, scratch, |_| count += 1).map(|()| Datum::Integer(count))
}

/// Whether null is in a list is not known, unless the list is empty.
pub fn contains<'a>(operands: &[Datum<'a>], scratch: &'a Scratch) -> Answer<'a> {
    let (list, wanted) = (operands[0], operands[1]);
    if list.is_null() {
        return Ok(Datum::Null);
    }
    let mut found = Datum::Bool(false);
    each_item(list, scratch, |item| match wanted {
        Datum::Null => found = Datum::Null,
        _ if is_same(item, wanted) => found = Datum::Bool(true),
        _ => {}
    })?;
    Ok(found)
}
