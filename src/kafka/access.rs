//! What a secured cluster refuses, in words that say what to change.

use std::fmt;

use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode;

use super::Error;

/// The operations that a job needs, by the names that Kafka's ACLs have for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Read,
    Write,
    Create,
    Delete,
    Describe,
}

#[derive(Clone, Copy, Debug)]
pub enum Resource<'a> {
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
}

/// A permission that a call needs. It displays as the complaint that it is missing.
#[derive(Clone, Copy, Debug)]
pub struct Acl<'a>(pub Operation, pub Resource<'a>);

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Resource::Topic(name) => write!(f, "topic `{name}`"),
            Resource::Group(name) => write!(f, "group `{name}`"),
            Resource::TransactionalId(name) => write!(f, "transactional id `{name}`"),
        }
    }
}

impl fmt::Display for Acl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "not authorized: this user needs the ACL {:?} on {}", self.0, self.1)
    }
}

impl Acl<'_> {
    /// The complaint, if `code` says that this is missing. An operator can grant it while the job waits.
    pub(super) fn refused(self, code: Option<RDKafkaErrorCode>) -> Option<Error> {
        let refusal = match self.1 {
            Resource::Topic(_) => RDKafkaErrorCode::TopicAuthorizationFailed,
            Resource::Group(_) => RDKafkaErrorCode::GroupAuthorizationFailed,
            Resource::TransactionalId(_) => RDKafkaErrorCode::TransactionalIdAuthorizationFailed,
        };
        (code == Some(refusal)).then(|| Error::Transient(self.to_string()))
    }
}

/// rdkafka's own accessor leaves out the errors of transactions.
pub fn code(error: &KafkaError) -> Option<RDKafkaErrorCode> {
    match error {
        KafkaError::Transaction(error) => Some(error.code()),
        other => other.rdkafka_error_code(),
    }
}

/// Whether a broker gave the error. librdkafka's own codes are negative.
pub fn is_answer(error: &KafkaError) -> bool {
    code(error).is_some_and(|code| code as i32 > 0)
}

/// What librdkafka, OpenSSL or the broker says when a connection fails for a cause that no retry cures, and our words.
const REFUSALS: [(&[&str], &str); 4] = [
    (
        &["certificate verify failed"],
        "the broker's certificate is not trusted, or is not for that host name. Set `ssl.ca.location` to the \
         certificate of the authority that signed it",
    ),
    (
        &["alert certificate required", "alert bad certificate", "alert certificate unknown", "alert unknown ca"],
        "the broker wants a client certificate that it trusts. Check `ssl.certificate.location` and `ssl.key.location`",
    ),
    (&["Unsupported SASL mechanism"], "the broker does not offer this SASL mechanism. Check `sasl.mechanism`"),
    (
        &["Authentication failed", "invalid_token"],
        "authentication failed: the broker refused the login. Check `sasl.username` and `sasl.password`, or the token",
    ),
];

/// Why a connection was refused, if a client's complaint is of that.
pub fn refusal(complaint: &str) -> Option<&'static str> {
    REFUSALS.iter().find(|(signs, _)| signs.iter().any(|sign| complaint.contains(sign))).map(|&(_, words)| words)
}
