//! Avro. A schema is compiled, for the fields that a job names, to steps that keep those and skip all else.

mod container;
mod layout;
mod render;
mod schema;
mod walk;

pub use container::Container;
pub use layout::Layout;
pub use schema::Schema;
