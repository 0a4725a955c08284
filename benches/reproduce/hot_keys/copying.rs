//! `repartition` beside a tuned loop that only copies the topic.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::ptr;

use dslash::kafka::Settings;
use dslash::plan::MESSAGE_BYTES;
use dslash::study::table;
use rdkafka::bindings::{self as sys, rd_kafka_vtype_t as Field};
use rdkafka::producer::{BaseProducer, DefaultProducerContext, Producer};
use rdkafka::types::RDKafkaRespErr;

use crate::measure::{self, COLUMNS, MEMORY, Usage, show, spread};
use crate::page::Page;
use crate::support::audit::int;
use crate::support::broker;
use crate::support::job::{self, Job};

const RECORDS: usize = 10_000_000;
const PARTITIONS: i32 = 50;
const ROUNDS: usize = 5;
const LOOP: &str = "DSLASH_BENCH_COPY";
const PROGRAMS: [&str; 3] = ["copy loop", "d-choices", "spill"];

pub fn run(page: &mut Page) {
    let topic = broker::unique("skewed");
    job::load(&topic, &format!("{RECORDS}:1s"), &["--zipf", "1.2", "--partitions", &PARTITIONS.to_string()]).succeed();
    let round = || PROGRAMS.map(|program| copy(&topic, program));
    // The first round warms the broker's compiler.
    round();
    let rounds: Vec<[Usage; 3]> = (0..ROUNDS).map(|_| round()).collect();
    let row = |(index, name): (usize, &str)| {
        let [rate, cpu, peak] = measure::cells(rounds.iter().map(|round| round[index]), RECORDS);
        let ratio = spread(rounds.iter().map(|round| round[0].seconds / round[index].seconds));
        let [ratio, verdict] =
            if index == 0 { Default::default() } else { [show(ratio, 2), page.check(ratio[1] >= 0.8)] };
        [name.into(), rate, cpu, peak, ratio, verdict]
    };
    let heads = ["median (least to most)", COLUMNS[0], COLUMNS[1], COLUMNS[2], "of the loop's rate", "0.8"];
    let table = table(heads, PROGRAMS.into_iter().enumerate().map(row));
    page.write("copying", &table);
    broker::delete_topic(&topic);
}

fn copy(topic: &str, program: &str) -> Usage {
    let job = Job::new(topic, &format!("repartition.grouping = '{program}'"));
    broker::create_topic(&job.name, PARTITIONS, &[]);
    let (usage, copied) = if program == PROGRAMS[0] {
        let usage = measure::process(&mut measure::this_program(LOOP, &format!("{topic} {}", job.name)));
        (usage, broker::ends(&job.name).iter().sum())
    } else {
        let usage = measure::process(&mut job.command(&["run", "--drain"]));
        (usage, job.read("-ledger").iter().map(|row| int(row, "counted")).sum::<i64>())
    };
    assert_eq!(copied, RECORDS as i64);
    println!("{program}: {:.2} s, {:.2} s of CPU", usage.seconds, usage.cpu_seconds);
    broker::delete_topic(&job.name);
    usage
}

/// Each record goes to the partition with its own number, with dslash's client settings and no transaction.
pub fn be_the_loop_if_asked() {
    let Ok(topics) = std::env::var(LOOP) else { return };
    let (from, to) = topics.split_once(' ').unwrap();
    let settings = Settings::new(&measure::connection()).producing(MEMORY, MESSAGE_BYTES).copying();
    let producer: BaseProducer = settings.create(DefaultProducerContext).unwrap();
    let (client, to) = (producer.client().native_ptr(), CString::new(to).unwrap());
    // SAFETY: the handles and the message are live, each field is followed by its own types, and the bytes are copied.
    // The headers pass from the one message to the other.
    unsafe {
        let to = sys::rd_kafka_topic_new(client, to.as_ptr(), ptr::null_mut());
        measure::consume(from, RECORDS, |message| {
            let mut headers = ptr::null_mut();
            sys::rd_kafka_message_detach_headers(message, &mut headers);
            #[rustfmt::skip]
            let send = || sys::rd_kafka_producev(
                client,
                Field::RD_KAFKA_VTYPE_RKT, to,
                Field::RD_KAFKA_VTYPE_PARTITION, (*message).partition,
                Field::RD_KAFKA_VTYPE_MSGFLAGS, sys::RD_KAFKA_MSG_F_COPY,
                Field::RD_KAFKA_VTYPE_KEY, (*message).key, (*message).key_len,
                Field::RD_KAFKA_VTYPE_VALUE, (*message).payload, (*message).len,
                Field::RD_KAFKA_VTYPE_TIMESTAMP, sys::rd_kafka_message_timestamp(message, ptr::null_mut()),
                Field::RD_KAFKA_VTYPE_HEADERS, headers,
                Field::RD_KAFKA_VTYPE_END,
            );
            while send() == RDKafkaRespErr::RD_KAFKA_RESP_ERR__QUEUE_FULL {
                sys::rd_kafka_flush(client, 2);
            }
        });
        sys::rd_kafka_flush(client, 60_000);
    }
    std::process::exit(0)
}
