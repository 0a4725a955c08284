//! Protobuf. protox compiles the schemas, and the wire format is scanned for the fields that a job names.

mod layout;
mod scalar;
mod schema;

pub use layout::Layout;
pub use schema::{compile, has, main_message, message_at, paths};
