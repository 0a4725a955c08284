//! The client of a schema registry that speaks Confluent's API.
//!
//! Only the registry's own word that it has no such schema condemns a record. All else is a reason to wait: a wrong
//! password or a proxy's 404 must not turn a topic into dead letters.

mod tls;

use std::time::Duration;

use base64::Engine;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, TcpConnector};
use ureq::{Agent, http};

use crate::job::plan::Registry;
use crate::model::failure::{Error, Result};
use crate::record::Decoder;
use crate::record::catalog::{Registered, SchemaId, SchemaName};
use crate::record::survey::printable;
use tls::Tls;

const TIMEOUT: Duration = Duration::from_secs(10);

/// A producer can use an id a moment before the registry's other nodes have heard of it.
const REPLICATION_TIME: Duration = Duration::from_millis(100);

const ANSWER_BYTES_MAX: u64 = 16 << 20;
const REFERENCES_MAX: usize = 500;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Deserialize)]
struct Schema {
    schema: String,
    /// With its context, as in `:.staging:orders-value`. Older registries leave it out.
    subject: Option<String>,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Default, Deserialize)]
struct Complaint {
    error_code: u32,
    message: Option<String>,
}

/// The registry's answer, or the status and complaint with which it refused.
type Answer<T> = std::result::Result<T, (u16, Complaint)>;

/// A schema, or why the registry cannot give it.
type Found<T> = std::result::Result<T, String>;

pub struct Client {
    agent: Agent,
    url: String,
    authorization: Option<String>,
    /// The password or token. A gateway may quote it when it refuses it.
    secret: Option<String>,
}

impl Client {
    pub fn new(registry: &Registry) -> Result<Self> {
        let tls =
            Tls::new(registry).map_err(|error| Error::Fatal(format!("the schema registry's TLS files: {error}")))?;
        let config = Agent::config_builder().timeout_global(Some(TIMEOUT)).http_status_as_error(false);
        let authorization = registry.login.as_ref().map(|(name, secret)| match name.as_str() {
            Registry::BEARER => format!("Bearer {secret}"),
            _ => format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(format!("{name}:{secret}"))),
        });
        let secret = registry.login.as_ref().map(|(_, secret)| secret.clone()).filter(|secret| !secret.is_empty());
        let connector = ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default()).chain(tls);
        let agent = Agent::with_parts(
            config.max_redirects(0).user_agent("dslash").build(),
            connector,
            DefaultResolver::default(),
        );
        Ok(Self { agent, url: registry.url.clone(), authorization, secret })
    }

    fn trouble(&self, cause: impl std::fmt::Display) -> String {
        format!("schema registry at {}: {}", self.url, printable(&cause.to_string()))
    }

    fn refusal(&self, path: &str, (status, complaint): (u16, Complaint)) -> String {
        let advice = match status {
            401 | 403 => "; check `username` and `password`, or `token`",
            300..=399 | 404 | 405 => "; check `url`",
            _ => "",
        };
        let hide = |text: String| self.secret.iter().fold(text, |text, secret| text.replace(secret, "***"));
        let message = complaint.message.map(hide).map(|text| format!(" ({})", &text[..text.floor_char_boundary(300)]));
        self.trouble(format_args!("status {status} for /{path}{}{advice}", message.unwrap_or_default()))
    }

    fn call<T: DeserializeOwned>(&self, path: &str, post: Option<String>) -> Result<Answer<T>> {
        let failed = |cause: &dyn std::fmt::Display| Error::Transient(self.trouble(cause));
        let mut request = http::Request::builder().uri(format!("{}/{path}", self.url));
        request = request.header("accept", format!("{MEDIA_TYPE}, application/json"));
        request = self.authorization.iter().fold(request, |request, login| request.header("authorization", login));
        let response = match post {
            Some(body) => {
                request.method("POST").header("content-type", MEDIA_TYPE).body(body).map(|it| self.agent.run(it))
            }
            None => request.body(()).map(|request| self.agent.run(request)),
        };
        let mut response = response.map_err(|error| failed(&error))?.map_err(|error| failed(&error))?;
        let body = response.body_mut().with_config().limit(ANSWER_BYTES_MAX).read_to_vec().map_err(|it| failed(&it))?;
        if !response.status().is_success() {
            return Ok(Err((response.status().as_u16(), serde_json::from_slice(&body).unwrap_or_default())));
        }
        let foreign = |error| failed(&format_args!("the answer to /{path} is not a registry's: {error}"));
        serde_json::from_slice(&body).map(Ok).map_err(foreign)
    }

    /// Checks that a registry is at the address, and takes the login.
    pub fn probe(&self) -> Result<()> {
        match self.call::<Vec<serde::de::IgnoredAny>>("subjects", None)? {
            // Only a registry has these codes, and a login that may not list subjects may still read schemas.
            Ok(_) | Err((_, Complaint { error_code: 40300..40500, .. })) => Ok(()),
            Err(refusal) => Err(Error::Transient(self.refusal("subjects", refusal))),
        }
    }

    fn get(&self, path: &str) -> Result<Option<Schema>> {
        self.schema_in(self.call(path, None)?, path)
    }

    /// `None` if the answer to `path` is that there is none.
    fn schema_in(&self, answer: Answer<Schema>, path: &str) -> Result<Option<Schema>> {
        match answer {
            Ok(schema) => Ok(Some(schema)),
            Err((404, Complaint { error_code: 40400..40500, .. })) => Ok(None),
            Err((404, _)) if self.probe().is_ok() => Ok(None),
            Err(refusal) => Err(Error::Transient(self.refusal(path, refusal))),
        }
    }

    /// Confluent's registry looks for the subject in all of its contexts. Where the topic's subject has another name,
    /// some registries deny the id or forbid the question, and so it is put again without.
    fn get_in_topic(&self, id: SchemaId, topic: &str) -> Result<Option<Schema>> {
        let bare = format!("schemas/ids/{id}");
        let path = format!("{bare}?subject={}-value", utf8_percent_encode(topic, IN_PATH));
        match self.call(&path, None)? {
            Err((404, _)) => self.get(&bare),
            Err((400 | 403 | 422, _)) if let Some(schema) = self.get(&bare)? => Ok(Some(schema)),
            answer => self.schema_in(answer, &path),
        }
    }

    fn fetch(&self, name: &SchemaName) -> Result<Found<Registered>> {
        let (schema, what) = match name {
            SchemaName::Id(id) => (self.get(&format!("schemas/ids/{id}"))?, "id"),
            SchemaName::IdInTopic(id, topic) => (self.get_in_topic(*id, topic)?, "id"),
            SchemaName::Guid(guid) => (self.get(&format!("schemas/guids/{guid}"))?, "GUID"),
        };
        let Some(schema) = schema else { return Ok(Err(format!("the registry has no schema with the {what} {name}"))) };
        let mut references = Vec::new();
        let followed = self.follow(&schema, &mut Vec::new(), &mut references)?;
        let found = Registered { kind: schema.kind.unwrap_or("AVRO".into()), text: schema.schema, references };
        Ok(followed.map(|()| found).map_err(|cause| format!("schema {name} {cause}")))
    }

    /// Adds each of `parent`'s references to `texts`, after those that it has itself.
    fn follow(&self, parent: &Schema, met: &mut Vec<String>, texts: &mut Vec<(String, String)>) -> Result<Found<()>> {
        for Reference { name, subject, version } in parent.references.iter().flatten() {
            if met.contains(name) {
                continue;
            } else if met.len() == REFERENCES_MAX {
                return Ok(Err(format!("refers to more than {REFERENCES_MAX} others")));
            }
            met.push(name.clone());
            let subject = in_context_of(parent.subject.as_deref(), subject);
            // A version that was deleted softly has still written records.
            let path = format!("subjects/{}/versions/{version}", utf8_percent_encode(&subject, IN_PATH));
            let found =
                self.get(&path)?.map_or_else(|| self.get(&format!("{path}?deleted=true")), |it| Ok(Some(it)))?;
            let Some(mut schema) = found else {
                return Ok(Err(format!("refers to version {version} of `{subject}`, which the registry lacks")));
            };
            schema.subject.get_or_insert(subject);
            if let Err(cause) = self.follow(&schema, met, texts)? {
                return Ok(Err(cause));
            }
            texts.push((name.clone(), schema.schema));
        }
        Ok(Ok(()))
    }

    /// Adds the registry's answers for `ids` to the decoder's catalog.
    pub fn look_up(&self, decoder: &Decoder, ids: &[SchemaId]) -> Result<()> {
        let names = ids.iter().flat_map(|&id| decoder.catalog.questions(id));
        let mut answers: Vec<_> =
            names.map(|name| self.fetch(&name).map(|answer| (name, answer))).collect::<Result<_>>()?;
        if answers.iter().any(|(_, answer)| answer.is_err()) {
            std::thread::sleep(REPLICATION_TIME);
        }
        for (name, answer) in answers.iter_mut().filter(|(_, answer)| answer.is_err()) {
            *answer = self.fetch(name)?;
        }
        decoder.catalog.learn_names(decoder.syntax.format(), answers, jiff::Timestamp::now().as_millisecond());
        Ok(())
    }

    /// Registers the Avro schema of a topic's values, unless the registry has it, and returns its id.
    pub fn register(&self, topic: &str, schema: &str) -> Result<SchemaId> {
        #[derive(Deserialize)]
        struct Registration {
            id: SchemaId,
        }
        let (subject, body) = (format!("subjects/{topic}-value"), serde_json::json!({ "schema": schema }).to_string());
        let path = format!("{subject}/versions");
        let refusal = match self.call(&path, Some(body.clone()))? {
            Ok(Registration { id }) => return Ok(id),
            Err(refusal) => refusal,
        };
        // Where only a pipeline may register, a job may still ask for the id.
        if let Ok(Ok(Registration { id })) = self.call(&subject, Some(body)) {
            return Ok(id);
        }
        Err(match refusal.0 {
            409 | 422 => incompatible(topic, self.refusal(&path, refusal)),
            _ => Error::Transient(self.refusal(&path, refusal)),
        })
    }

    /// Asks whether [`Self::register`] would be refused for the schemas that the subject has, and registers nothing.
    pub(crate) fn rehearse(&self, topic: &str, schema: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Verdict {
            is_compatible: bool,
        }
        let (subject, body) = (format!("subjects/{topic}-value"), serde_json::json!({ "schema": schema }).to_string());
        let verdict = self.call(&format!("compatibility/{subject}/versions/latest"), Some(body.clone()))?;
        // Any refusal of the question, such as for a subject that is new, says nothing against the schema.
        let is_refused = matches!(verdict, Ok(Verdict { is_compatible: false }));
        if is_refused && self.call::<serde::de::IgnoredAny>(&subject, Some(body))?.is_err() {
            return Err(incompatible(topic, self.trouble("the schemas are not compatible")));
        }
        Ok(())
    }
}

fn incompatible(topic: &str, cause: String) -> Error {
    Error::Fatal(format!("{cause}. The subject `{topic}-value` does not take dslash's schema: write to another topic"))
}

/// A reference that names no context is to a subject in that of the schema that makes it.
fn in_context_of(parent: Option<&str>, subject: &str) -> String {
    match parent.and_then(|parent| parent.strip_prefix(":.")?.split_once(':')) {
        Some((context, _)) if !subject.starts_with(":.") => format!(":.{context}:{subject}"),
        _ => subject.into(),
    }
}
