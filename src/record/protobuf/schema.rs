//! From the text of `.proto` files to descriptors, and the fields that a message can have.

use std::collections::HashMap;

use base64::Engine;
use prost_reflect::{FileDescriptor, Kind, MessageDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};

use crate::record::{Path, field};

/// Confluent's serializers import these and never register them. Each is its package, and its definitions.
const BUILT_IN: [(&str, &str, &str); 8] = [
    (
        "confluent/meta.proto",
        "confluent",
        "import \"google/protobuf/descriptor.proto\";
         message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
         message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4; }
         extend google.protobuf.FileOptions { Meta file_meta = 1088; }
         extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
         extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
         extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
         extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }",
    ),
    (
        "confluent/type/decimal.proto",
        "confluent.type",
        "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    ("google/type/date.proto", "google.type", "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    ("google/type/decimal.proto", "google.type", "message Decimal { string value = 1; }"),
    ("google/type/latlng.proto", "google.type", "message LatLng { double latitude = 1; double longitude = 2; }"),
    (
        "google/type/money.proto",
        "google.type",
        "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "google.type",
        "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
    (
        "google/type/dayofweek.proto",
        "google.type",
        "enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2; WEDNESDAY = 3; THURSDAY = 4;
                          FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; }",
    ),
];

/// The compiler's own recursion has no bound, and a registry's text is outside input.
const BRACES_MAX: i64 = 100;

struct Files(HashMap<String, File>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        if let Some(file) = self.0.get(name) {
            return Ok(file.clone());
        }
        match BUILT_IN.iter().find(|(known, ..)| *known == name) {
            Some((_, package, body)) => {
                File::from_source(name, &format!("syntax = \"proto3\"; package {package}; {body}"))
            }
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}

/// Some registries hand back what Confluent's Python client gave them, which is a descriptor in base64.
fn parse(name: &str, text: &str) -> Result<File, String> {
    if let Ok(bytes) = base64::engine::general_purpose::STANDARD.decode(text) {
        let file = File::decode_file_descriptor_proto(&bytes[..]).map_err(|error| error.to_string())?;
        let mut descriptor = file.file_descriptor_proto().clone();
        descriptor.name = Some(name.into());
        return Ok(File::from_file_descriptor_proto(descriptor));
    }
    let mut depths = text.bytes().scan(0, |depth, byte| {
        *depth = (*depth + i64::from(byte == b'{') - i64::from(byte == b'}')).max(0);
        Some(*depth)
    });
    if depths.any(|depth| depth > BRACES_MAX) {
        return Err(format!("{name} is nested more than {BRACES_MAX} deep"));
    }
    // An error's `Debug` is the form with the file, line and column.
    File::from_source(name, text).map_err(|error| format!("{error:?}"))
}

/// Compiles the file `name`. `import` gives the text of another, unless it is built in or missing.
pub fn compile(name: &str, text: &str, import: impl Fn(&str) -> Option<String>) -> Result<FileDescriptor, String> {
    let (mut files, mut pending) = (HashMap::new(), vec![(name.to_owned(), text.to_owned())]);
    while let Some((name, text)) = pending.pop() {
        let file = parse(&name, &text)?;
        let imports = file.file_descriptor_proto().dependency.clone();
        files.insert(name, file);
        let new = imports.into_iter().filter(|name| !files.contains_key(name) && !name.starts_with("google/protobuf/"));
        pending.extend(new.filter_map(|name| import(&name).map(|text| (name, text))));
    }
    let mut compiler = protox::Compiler::with_file_resolver(Files(files));
    compiler.open_file(name).map_err(|error| format!("{error:?}"))?;
    compiler.descriptor_pool().get_file_by_name(name).ok_or_else(|| format!("`{name}` is no name for a .proto file"))
}

/// The first message of a file that no other holds.
pub fn main_message(file: &FileDescriptor) -> Option<MessageDescriptor> {
    let holds = |outer: MessageDescriptor, inner: &MessageDescriptor| {
        outer != *inner && outer.fields().any(|field| field.kind().as_message() == Some(inner))
    };
    let is_held = |message: &MessageDescriptor| file.parent_pool().all_messages().any(|outer| holds(outer, message));
    file.messages().find(|message| !is_held(message)).or(file.messages().next())
}

/// The message that Confluent's framing names: an index into the file's messages, then into those nested in it.
pub fn message_at(file: &FileDescriptor, indexes: &[usize]) -> Option<MessageDescriptor> {
    let outer = file.messages().nth(*indexes.first().unwrap_or(&0))?;
    indexes.iter().skip(1).try_fold(outer, |outer, &index| outer.child_messages().nth(index))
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
