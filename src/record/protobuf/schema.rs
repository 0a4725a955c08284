//! The messages of a compiled file, and the fields that a message can have.

use prost_reflect::{FileDescriptor, Kind, MessageDescriptor};

use crate::record::{Path, field};

/// A file with no messages of its own stands for the one that it imports in public.
fn with_messages(file: &FileDescriptor) -> FileDescriptor {
    match file.public_dependencies().next() {
        Some(imported) if file.messages().len() == 0 => with_messages(&imported),
        _ => file.clone(),
    }
}

/// The first message of a file that no other holds.
pub fn main_message(file: &FileDescriptor) -> Option<MessageDescriptor> {
    let file = with_messages(file);
    let holds = |outer: MessageDescriptor, inner: &MessageDescriptor| {
        outer != *inner && outer.fields().any(|field| field.kind().as_message() == Some(inner))
    };
    let is_held = |message: &MessageDescriptor| file.parent_pool().all_messages().any(|outer| holds(outer, message));
    file.messages().find(|message| !is_held(message)).or(file.messages().next())
}

/// The message that Confluent's framing names: an index into the file's messages, then into those nested in it.
///
/// Serializers differ on whether the message that holds a map's entry counts. Java's counts the messages in the
/// schema's text, where `map<…>` adds none, and it goes first. Python's counts every entry, and Java's none when it
/// normalizes. They are tried only where the indexes would otherwise lead to nothing that a record can be.
pub fn message_at(file: &FileDescriptor, indexes: &[usize]) -> Option<MessageDescriptor> {
    let outermost = with_messages(file).messages().nth(*indexes.first().unwrap_or(&0))?;
    let countings: [fn(&MessageDescriptor) -> bool; 3] = [is_in_text, |_| true, |message| !message.is_map_entry()];
    countings.into_iter().find_map(|counts| {
        let step = |outer: MessageDescriptor, &index| outer.child_messages().filter(counts).nth(index);
        indexes.iter().skip(1).try_fold(outermost.clone(), step).filter(|message| !message.is_map_entry())
    })
}

/// A schema that came as a descriptor has no text, and all of its messages count.
fn is_in_text(message: &MessageDescriptor) -> bool {
    let source = &message.parent_file_descriptor_proto().source_code_info;
    source.as_ref().is_none_or(|source| source.location.iter().any(|location| location.path == message.path()))
}

/// Whether its JSON is not that of its fields: a `Struct` is any object, and an `Any` has the fields of what it holds.
pub(super) fn is_dynamic(message: &MessageDescriptor) -> bool {
    let name = message.full_name().strip_prefix("google.protobuf.");
    matches!(name, Some("Struct" | "Value" | "ListValue" | "Any" | "FieldMask"))
}

/// Whether a message of this type can have the field.
pub fn has(message: &MessageDescriptor, path: &[String]) -> bool {
    let Some((name, rest)) = path.split_first().filter(|_| !is_dynamic(message)) else { return true };
    let Some(field) = message.get_field_by_name(name) else { return false };
    match field.kind() {
        Kind::Message(inner) if !field.is_list() => field.is_map() || has(&inner, rest),
        _ => rest.is_empty(),
    }
}

pub fn paths(message: &MessageDescriptor) -> Vec<Path> {
    field::paths(Some(message.clone()), |message| {
        let fields = message.iter().flat_map(MessageDescriptor::fields);
        let inner = |it: &prost_reflect::FieldDescriptor| {
            it.kind().as_message().cloned().filter(|_| !it.is_list() && !it.is_map())
        };
        fields.map(|field| (field.name().to_owned(), inner(&field))).collect()
    })
}
