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

use crate::page::Page;
use testkit::audit::int;
use testkit::broker::{self, PATIENCE};
use testkit::job::{self, Job};
use testkit::measure::{self, COLUMNS, MEMORY, Usage, show, spread};

const RECORDS: usize = 10_000_000;
const PARTITIONS: i32 = 50;
const ROUNDS: usize = 5;
const LOOP: &str = "DSLASH_BENCH_COPY";
const PROGRAMS: [&str; 4] = ["loop, no transactions", "loop", "d-choices", "spill"];

/// The records of a transaction: what dslash's default memory gives it when it is behind.
const TRANSACTION: usize = 200_000;

pub fn run(page: &mut Page) {
    let topic = broker::unique("skewed");
    job::load(&topic, &format!("{RECORDS}:1s"), &["--zipf", "1.2", "--partitions", &PARTITIONS.to_string()]).succeed();
    let round = || PROGRAMS.map(|program| copy(&topic, program));
    // The first round warms the broker's compiler.
    round();
    let rounds: Vec<[Usage; 4]> = (0..ROUNDS).map(|_| round()).collect();
    let row = |(index, name): (usize, &str)| {
        let [rate, cpu, peak] = measure::cells(rounds.iter().map(|round| round[index]), RECORDS);
        let ratio = |to: usize| spread(rounds.iter().map(|round| round[to].seconds / round[index].seconds));
        let ratios = || [format!("{}: {}", show(ratio(1), 2), page.check(ratio(1)[1] >= 1.0)), show(ratio(0), 2)];
        let [to_loop, to_plain] = (index > 1).then(ratios).unwrap_or_default();
        [name.into(), rate, cpu, peak, to_loop, to_plain]
    };
    let [rate, cpu, peak] = COLUMNS;
    let heads = ["median (least to most)", rate, cpu, peak, "of the loop (target 1)", "of it with no transactions"];
    let table = table(heads, PROGRAMS.into_iter().enumerate().map(row));
    page.write("copying", &table);
    broker::delete_topic(&topic);
}

fn copy(topic: &str, program: &str) -> Usage {
    let job = Job::new(topic, &format!("repartition.grouping = '{program}'"));
    broker::create_topic(&job.name, PARTITIONS, &[]);
    let usage = if program.starts_with("loop") {
        let usage = measure::process(&mut measure::this_program(LOOP, &format!("{topic} {} {program}", job.name)));
        let markers = if program == "loop" { RECORDS / TRANSACTION * PARTITIONS as usize } else { 0 };
        assert!((RECORDS..=RECORDS + markers).contains(&(broker::ends(&job.name).iter().sum::<i64>() as usize)));
        usage
    } else {
        let usage = measure::process(&mut job.command(&["run", "--drain"]));
        assert_eq!(job.read("-ledger").iter().map(|row| int(row, "counted")).sum::<i64>(), RECORDS as i64);
        usage
    };
    println!("{program}: {:.2} s, {:.2} s of CPU", usage.seconds, usage.cpu_seconds);
    broker::delete_topic(&job.name);
    usage
}

/// Each record goes to the partition with its own number, with dslash's client settings.
pub fn be_the_loop_if_asked() {
    let Ok(topics) = std::env::var(LOOP) else { return };
    let [from, to, kind] = topics.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{LOOP} is {topics}") };
    let transacts = kind == PROGRAMS[1];
    let settings = Settings::new(&measure::connection()).producing(MEMORY, MESSAGE_BYTES).copying();
    let settings = if transacts { settings.require("transactional.id", to) } else { settings };
    let producer: BaseProducer = settings.create(DefaultProducerContext).unwrap();
    let (client, to) = (producer.client().native_ptr(), CString::new(to).unwrap());
    let commit = || {
        // SAFETY: the handle is live.
        unsafe { sys::rd_kafka_flush(client, 60_000) };
        transacts.then(|| producer.commit_transaction(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap());
    };
    transacts.then(|| producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap());
    let mut copied = 0;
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
            copied += 1;
            if transacts && copied % TRANSACTION == 0 {
                commit();
            }
        });
    }
    commit();
    std::process::exit(0)
}
