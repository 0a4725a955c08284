//! Protobuf. protox compiles the schemas, and the wire format is scanned for the fields that a job names.

mod built_in;
mod compile;
mod decimal;
mod layout;
mod scalar;
mod schema;

pub use compile::compile;
pub use layout::Layout;
pub use schema::{has, main_message, message_at, paths};
