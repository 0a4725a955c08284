//! The events of the `nexmark` crate, as flat JSON with a `kind`. Each round has the same ones, a day later.

use std::io::Write;
use std::time::Duration;

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::Value;
use testkit::broker::{self, PATIENCE};

pub const PARTITIONS: i32 = 4;
pub const DAY: u64 = 86_400_000;

/// Noon on 2024-03-01.
const START: u64 = 1_709_294_400_000;

/// Each one's time, and the members of its object after that.
pub struct Events(Vec<(u64, String)>);

impl Events {
    pub fn new(count: usize) -> Self {
        let flat = |event: nexmark::event::Event| {
            let Ok(Value::Object(tagged)) = serde_json::to_value(&event) else { unreachable!("an event is an enum") };
            let (kind, mut fields) = tagged.into_iter().next().unwrap();
            fields.as_object_mut().unwrap().remove("date_time");
            (event.timestamp(), format!(r#""kind":"{}",{}"#, kind.to_lowercase(), &fields.to_string()[1..]))
        };
        Self(
            EventGenerator::new(NexmarkConfig { base_time: START, ..NexmarkConfig::default() })
                .take(count)
                .map(flat)
                .collect(),
        )
    }

    fn of_round(&self, round: u64) -> impl Iterator<Item = String> {
        self.0.iter().map(move |(time, rest)| format!(r#"{{"ts":{},{rest}"#, time + round * DAY))
    }

    pub fn write_first_round(&self, out: impl Write) {
        let mut out = std::io::BufWriter::new(out);
        self.of_round(0).for_each(|line| writeln!(out, "{line}").unwrap());
    }

    /// Sends a round in a transaction, which hides it until that is committed. Its last records close its day.
    pub fn send(&self, topic: &str, round: u64) -> BaseProducer {
        let mut config = broker::config();
        let config = config.set("transactional.id", topic).set("compression.type", "lz4").set("linger.ms", "50");
        let producer: BaseProducer = config.set("delivery.report.only.error", "true").create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        producer.begin_transaction().unwrap();
        let end = format!(r#"{{"ts":{},"kind":"end"}}"#, START + round * DAY + DAY / 2 + 1_000);
        for (value, index) in self.of_round(round).chain(std::iter::repeat_n(end, PARTITIONS as usize)).zip(0..) {
            while producer.send(BaseRecord::<(), _>::to(topic).partition(index % PARTITIONS).payload(&value)).is_err() {
                producer.poll(Duration::from_millis(1));
            }
        }
        producer.flush(PATIENCE).unwrap();
        producer
    }
}
