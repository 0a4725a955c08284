//! Creating a topic. rdkafka's own call drops the broker's words, which alone say what a policy has refused.

use std::ffi::{CStr, CString};
use std::ptr;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

use super::request::{Request, Result, entries};

/// Why the broker did not create a topic.
#[derive(Debug)]
pub struct Refusal {
    pub code: RDKafkaErrorCode,
    pub words: String,
}

/// Creates a topic with the cluster's default replication, or with `dry_run` asks whether it could be.
pub fn create_topic<'a, C: ClientContext>(
    client: &Client<C>,
    (name, partitions): (&str, i32),
    settings: impl Iterator<Item = &'a (String, String)>,
    dry_run: bool,
    timeout: Duration,
) -> Result<Option<Refusal>> {
    let text = |text: &str| CString::new(text).map_err(|_| RDKafkaErrorCode::InvalidArgument);
    let settings: Vec<_> = settings.map(|(name, value)| Ok((text(name)?, text(value)?))).collect::<Result<_>>()?;
    // SAFETY: the name is copied, and no error text is asked for.
    let mut topic = unsafe { sys::rd_kafka_NewTopic_new(text(name)?.as_ptr(), partitions, -1, ptr::null_mut(), 0) };
    if topic.is_null() {
        return Err(RDKafkaErrorCode::InvalidArgument);
    }
    // SAFETY: the topic copies its settings, the request copies the topic, and then it is destroyed once.
    let request = Request::new(client, timeout, |options, queue| unsafe {
        for (name, value) in &settings {
            sys::rd_kafka_NewTopic_set_config(topic, name.as_ptr(), value.as_ptr());
        }
        sys::rd_kafka_AdminOptions_set_validate_only(options, dry_run.into(), ptr::null_mut(), 0);
        sys::rd_kafka_AdminOptions_set_operation_timeout(options, timeout.as_millis() as i32 / 2, ptr::null_mut(), 0);
        sys::rd_kafka_CreateTopics(client.native_ptr(), &mut topic, 1, options, queue);
        sys::rd_kafka_NewTopic_destroy(topic);
    });
    // SAFETY: the event is the live answer to that request, and its words are null or a string.
    request.answer(|event| unsafe {
        let mut count = 0;
        let all = sys::rd_kafka_CreateTopics_result_topics(sys::rd_kafka_event_CreateTopics_result(event), &mut count);
        let &result = entries(all, count).first().ok_or(RDKafkaErrorCode::BadMessage)?;
        let (code, words) = (sys::rd_kafka_topic_result_error(result), sys::rd_kafka_topic_result_error_string(result));
        let words = if words.is_null() { String::new() } else { CStr::from_ptr(words).to_string_lossy().into() };
        Ok((code != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR).then(|| Refusal { code: code.into(), words }))
    })
}
