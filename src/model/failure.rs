//! A failed call to Kafka or a schema registry, sorted by what the caller does next.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Waiting may cure it: a server is away, or a topic does not exist yet.
    #[error("{0}")]
    Transient(String),
    /// Only the operator can.
    #[error("{0}")]
    Fatal(String),
}

pub type Result<T> = std::result::Result<T, Error>;
