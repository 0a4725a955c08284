//! From the text of `.proto` files to descriptors.
//!
//! Files are read for the layout of the data alone. Registries hold schemas that `protoc` refuses, and the records
//! that they wrote must count all the same.

use std::collections::{BTreeSet, HashMap};

use base64::Engine;
use prost_reflect::FileDescriptor;
use prost_reflect::prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorProto, UninterpretedOption};
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::built_in;

/// The compiler's own recursion has no bound, and a registry's text is outside input.
const BRACES_MAX: i64 = 100;

struct Files(HashMap<String, FileDescriptorProto>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let Some(mut file) = self.0.get(name).cloned() else { return GoogleFileResolver::new().open_file(name) };
        // prost-reflect follows `import public` for one step only, so the file is made to import all that it can see.
        let mut next = 0;
        while let Some(imported) = file.dependency.get(next) {
            let public = self.0.get(imported).into_iter().flat_map(public_imports);
            let new: BTreeSet<_> = public.filter(|name| !file.dependency.contains(name)).cloned().collect();
            file.dependency.extend(new);
            next += 1;
        }
        Ok(file.into())
    }
}

fn public_imports(file: &FileDescriptorProto) -> impl Iterator<Item = &String> {
    file.public_dependency.iter().filter_map(|&index| file.dependency.get(index as usize))
}

/// Compiles the file `name`. `import` gives the text of another, unless it is built in or missing.
pub fn compile(name: &str, text: &str, import: impl Fn(&str) -> Option<String>) -> Result<FileDescriptor, String> {
    let (mut files, mut pending) = (HashMap::new(), vec![(name.to_owned(), text.to_owned())]);
    while let Some((name, text)) = pending.pop() {
        let mut file = parse(&name, &text)?;
        drop_options(&mut file);
        let is_new = |imported: &&String| **imported != name && !files.contains_key(*imported);
        for imported in file.dependency.iter().filter(is_new).filter(|name| !name.starts_with("google/protobuf/")) {
            let text = import(imported).or_else(|| built_in::text(imported));
            pending.push((imported.clone(), text.ok_or_else(|| format!("{name}: import '{imported}' not found"))?));
        }
        files.insert(name, file);
    }
    let mut compiler = protox::Compiler::with_file_resolver(Files(files));
    // An error's `Debug` is the form with the file, line and column.
    compiler.open_file(name).map_err(|error| format!("{error:?}"))?;
    compiler.descriptor_pool().get_file_by_name(name).ok_or_else(|| format!("`{name}` is no name for a .proto file"))
}

/// Some registries hand back what Confluent's Python client gave them, which is a descriptor in base64.
fn parse(name: &str, text: &str) -> Result<FileDescriptorProto, String> {
    if let Ok(bytes) = base64::engine::general_purpose::STANDARD.decode(text) {
        let file = File::decode_file_descriptor_proto(&bytes[..]).map_err(|error| error.to_string())?;
        return Ok(FileDescriptorProto { name: Some(name.into()), ..file.into() });
    }
    let mut depths = text.bytes().scan(0, |depth, byte| {
        *depth = (*depth + i64::from(byte == b'{') - i64::from(byte == b'}')).max(0);
        Some(*depth)
    });
    if depths.any(|depth| depth > BRACES_MAX) {
        return Err(format!("{name} is nested more than {BRACES_MAX} deep"));
    }
    File::from_source(name, text).map(Into::into).map_err(|error| format!("{error:?}"))
}

/// Kafka Connect uses `confluent.field_meta` and never imports it. Like nearly all options, it says nothing of the data.
fn drop_options(file: &mut FileDescriptorProto) {
    file.options = None;
    file.service.clear();
    file.extension.iter_mut().for_each(|field| field.options = None);
    file.message_type.iter_mut().for_each(drop_message_options);
    file.enum_type.iter_mut().for_each(drop_enum_options);
}

fn drop_message_options(message: &mut DescriptorProto) {
    message.options.iter_mut().for_each(|options| keep_only("map_entry", &mut options.uninterpreted_option));
    for options in message.field.iter_mut().chain(&mut message.extension).flat_map(|field| &mut field.options) {
        keep_only("packed", &mut options.uninterpreted_option);
    }
    message.oneof_decl.iter_mut().for_each(|oneof| oneof.options = None);
    message.extension_range.iter_mut().for_each(|range| range.options = None);
    message.nested_type.iter_mut().for_each(drop_message_options);
    message.enum_type.iter_mut().for_each(drop_enum_options);
}

fn drop_enum_options(symbols: &mut EnumDescriptorProto) {
    symbols.options.iter_mut().for_each(|options| keep_only("allow_alias", &mut options.uninterpreted_option));
    symbols.value.iter_mut().for_each(|value| value.options = None);
}

fn keep_only(name: &str, options: &mut Vec<UninterpretedOption>) {
    options.retain(|option| matches!(&option.name[..], [part] if part.name_part == name && !part.is_extension));
}
