//! What a release has stored must open in every later one. These bytes never change; a new version adds its own.

use dslash::aggregate::{State, key};
use dslash::block::Source;
use dslash::checkpoint::{self, Checkpoint, Closing, Gap, Mark};
use dslash::config::{self, Isolated, Purpose};
use dslash::debt::{self, Debt, Owing};
use dslash::fault::Fault;
use dslash::format::Value;
use dslash::parcel::{DecodeError, Lack, Pane, Parcel, Progress, Row, Sample, Shown, Snapshot, Span, Stratum, Unread};
use dslash::plan::{Fingerprint, Job};
use dslash::stage::Recovery;

const FINGERPRINT: &str = "75c1ad36.e25a132c.418da7c6.275f26a4";

fn job() -> Job {
    let text = "input.topics = ['b', 'a']\nwindow.size = '10s'\naggregate.group_by = ['k.j', '@key']";
    Job::new(config::parse(text, Purpose::Local, &Isolated).unwrap(), "5f0c1e".into(), 4, 0)
}

fn stored(version: u32, state: &str) -> String {
    format!(r#"{{"version":{version},"fingerprint":"{FINGERPRINT}","epoch":"5f0c1e","shards":4,{state}}}"#)
}

const CHECKPOINT: Checkpoint = Checkpoint {
    promise: 5,
    last_window_end: 10,
    idle: true,
    gap: Some(Gap { from: 0, offsets: 3, newest_possible: 9 }),
    first_partitions: 2,
    owing: None,
};

const OWING: Owing = Owing { from: 4, offsets: 3, promise: 1 };

#[test]
fn the_checkpoint_of_a_job_that_repartitions_outlives_a_change_of_key_or_epoch() {
    let text = r#"{"version":2,"fingerprint":"75c1ad36.repartition","epoch":"5f0c1e","shards":0,"promise":5,"last_window_end":10,"idle":true,"gap":{"from":0,"offsets":3,"newest_possible":9},"first_partitions":2,"owing":null}"#;
    let job = |key: &str, epoch: &str| {
        let text = format!("input.topics = ['b', 'a']\nrepartition.key = '{key}'");
        Job::new(config::parse(&text, Purpose::Local, &Isolated).unwrap(), epoch.into(), 0, 0)
    };
    assert_eq!(checkpoint::encode(&job("k", "5f0c1e"), &CHECKPOINT), text.replace(r#"version":2"#, r#"version":4"#));
    assert_eq!(checkpoint::decode::<Checkpoint>(&job("j", "000001"), "g", text).unwrap(), CHECKPOINT);
}

#[test]
fn checkpoint_version_1() {
    let text = stored(
        1,
        r#""promise":5,"last_window_end":10,"idle":true,"gap":{"offsets":3,"newest_possible":9},"first_partitions":2"#,
    );
    assert_eq!(checkpoint::decode::<Checkpoint>(&job(), "g", &text).unwrap(), CHECKPOINT);
}

#[test]
fn checkpoint_versions_2_to_4() {
    let head = r#""promise":5,"last_window_end":10,"idle":true,"gap":{"from":0,"offsets":3,"newest_possible":9}"#;
    let text = |version| {
        stored(version, &format!(r#"{head},"first_partitions":2,"owing":{{"from":4,"offsets":3,"promise":1}}"#))
    };
    let state = Checkpoint { owing: Some(OWING), ..CHECKPOINT };
    assert_eq!(checkpoint::encode(&job(), &state), text(4));
    assert!((2..=4).all(|version| checkpoint::decode::<Checkpoint>(&job(), "g", &text(version)).unwrap() == state));
}

fn mark() -> Mark {
    Mark { frontier: 30, held: vec![(10, 20)], revision: 1, read_to: 7, partitions: vec![2, 3], ..Mark::default() }
}

#[test]
fn mark_version_1() {
    let text = stored(1, r#""frontier":-9223372036854775808,"revision":1,"read_to":7,"partitions":[2,3]"#);
    let mark = Mark { frontier: i64::MIN, held: vec![], ..mark() };
    assert_eq!(checkpoint::decode::<Mark>(&job(), "g", &text).unwrap(), mark);
}

#[test]
fn mark_version_2() {
    let text = stored(2, r#""frontier":30,"held":[[10,20]],"revision":1,"read_to":7,"partitions":[2,3]"#);
    assert_eq!(checkpoint::decode::<Mark>(&job(), "g", &text).unwrap(), mark());
}

#[test]
fn mark_version_3() {
    let text =
        stored(3, r#""frontier":30,"held":[[10,20]],"revision":1,"read_to":7,"partitions":[2,3],"awaits_echo":true"#);
    assert_eq!(checkpoint::decode::<Mark>(&job(), "g", &text).unwrap(), Mark { awaits_echo: true, ..mark() });
}

#[test]
fn mark_version_4() {
    let head = r#""frontier":30,"held":[[10,20]],"revision":1,"read_to":7,"partitions":[2,3],"awaits_echo":false"#;
    let tail = r#""snapshot":5,"closing":{"hash":18446744073709551615,"is_final":true},"releasing":9,"drained":8"#;
    let (text, closing) = (stored(4, &format!("{head},{tail}")), Some(Closing { hash: u64::MAX, is_final: true }));
    let mark = Mark { snapshot: Some(5), closing, releasing: Some(9), drained: Some(8), ..mark() };
    assert_eq!(checkpoint::encode(&job(), &mark), text);
    assert_eq!(checkpoint::decode::<Mark>(&job(), "g", &text).unwrap(), mark);
}

fn parcel() -> Parcel {
    Parcel {
        fingerprint: Fingerprint("f".into()),
        partitions: vec![2],
        strata: vec![],
        panes: vec![Pane { start: 10, stratum: None, rows: vec![Row { key: "1\n2".into(), seen: 3, cells: vec![] }] }],
        unread: vec![Unread { offsets: 4, after: 5, before: 6, span: Span::default(), owed: false }],
        repaid: vec![],
        progress: vec![Progress { topic: 0, partition: 1, from: 7, to: 8, promise: -1, owing: None }],
        shown: vec![],
        echo: None,
        snapshot: None,
    }
}

#[test]
fn parcel_version_1() {
    let bytes = b"\x01\x02f\x02\x04\0\x02\x14\x02\x061\n2\x06\0\0\x02\x08\x0a\x0c\0\x02\0\x02\x0e\x10\x01\0";
    assert_eq!(Parcel::decode(bytes).unwrap(), parcel());
}

#[test]
fn parcel_version_2() {
    let span = Span { topic: 0, partition: 1, from: 2, to: 3 };
    let strata = vec![Stratum { span, read: 1, planned_to: 4, planned_read: 2, oldest: 5, newest: 6 }];
    let mut parcel = Parcel { strata, repaid: vec![span], ..parcel() };
    (parcel.panes[0].stratum, parcel.progress[0].owing) = (Some(0), Some(OWING));
    (parcel.unread[0].span, parcel.unread[0].owed) = (span, true);
    let fields: [&[u8]; 6] = [
        b"\x02\x02f\x02\x04\0",
        b"\x02\0\x02\x04\x06\x02\x08\x04\x0a\x0c\0",
        b"\x02\x14\x02\0\x02\x061\n2\x06\0\0",
        b"\x02\x08\x0a\x0c\0\x02\x04\x06\x01\0",
        b"\x02\0\x02\x04\x06\0",
        b"\x02\0\x02\x0e\x10\x01\x02\x08\x06\x02\0",
    ];
    assert_eq!(Parcel::decode(&fields.concat()).unwrap(), parcel);
}

#[test]
fn parcel_version_5_has_a_windowing_or_null_and_an_annex() {
    let (body, annex) = (&parcel().encode()[1..], b"\x02\0\x02\x04\x04\x06\x01\0\0\x02\x08\0\x02\x0a");
    assert_eq!(Parcel::decode(&[b"\x05\0", body, annex].concat()).unwrap(), parcel());
    assert!(matches!(Parcel::decode(&[b"\x05\x02\0", body, annex].concat()), Err(DecodeError::Version(5))));
}

#[test]
fn parcel_version_3() {
    let mut parcel = Parcel { shown: vec![Shown { end: 20, keys: vec!["1".into()] }], echo: Some(7), ..parcel() };
    parcel.panes[0].rows[0].cells = vec![9, 9];
    let fields: [&[u8]; 5] = [
        b"\x03\x02f\x02\x04\0\0",
        b"\x02\x14\0\x02\x061\n2\x06\x04\x09\x09\0\0",
        b"\x02\x08\x0a\x0c\0\0\0\0\0\0\0",
        b"\x02\0\x02\x0e\x10\x01\0\0",
        b"\x02\x28\x02\x021\0\0\x02\x0e",
    ];
    assert_eq!(Parcel::decode(&fields.concat()).unwrap(), parcel);
}

#[test]
fn parcel_version_4() {
    let span = Span { topic: 0, partition: 1, from: 2, to: 3 };
    let stratum = Stratum { span, read: 1, planned_to: 4, planned_read: 2, oldest: 5, newest: 6 };
    let Parcel { panes, unread, .. } = parcel();
    let (samples, lacks) = (vec![Sample { stratum, repaid: 1, panes }], vec![Lack { unread: unread[0], unsampled: 2 }]);
    let parcel = Parcel { snapshot: Some(Snapshot { of: 7, is_last: true, samples, lacks }), ..parcel() };
    let fields: [&[u8]; 7] = [
        b"\x04\x02f\x02\x04\0\0",
        b"\x02\x14\0\x02\x061\n2\x06\0\0\0",
        b"\x02\x08\x0a\x0c\0\0\0\0\0\0\0",
        b"\x02\0\x02\x0e\x10\x01\0\0",
        b"\0\0\x02\x0e\x01",
        b"\x02\0\x02\x04\x06\x02\x08\x04\x0a\x0c\x02\x02\x14\0\x02\x061\n2\x06\0\0\0\0",
        b"\x02\x08\x0a\x0c\0\0\0\0\0\x04\0",
    ];
    assert_eq!(parcel.encode(), fields.concat());
    assert_eq!(Parcel::decode(&fields.concat()).unwrap(), parcel);
}

/// The state of each measure, after these values of one field.
fn cells(values: &str, input: &[Value<'_>]) -> (Job, Vec<u8>) {
    let text = format!("window.size = '10s'\naggregate.values = {{ {values} }}");
    let (job, mut state) =
        (Job::offline(config::parse(&text, Purpose::Local, &Isolated).unwrap(), 1), State::default());
    input.iter().for_each(|&value| job.plan.aggregation().values.add(&mut state, &[value], &mut Vec::new()));
    (job, state.encode_cells())
}

#[test]
fn cells_of_parcel_version_3() {
    // They are in the order of their names, wherever the job file has them.
    let values = "f = 'quantile(v, 0.5)', a = 'count(v) where v > 0', b = 'sum(v)', c = 'min(v)', d = 'max(v)', e = 'distinct(v)'";
    let (job, bytes) = cells(values, &[Value::Integer(3), Value::Float(-0.5), Value::Decimal(b"18446744073709551616")]);
    let want = [
        "04",
        "06 0603000000000000000100000000000000 04000000000000e0bf 00",
        "04000000000000e0bf",
        "0600000000000000000100000000000000",
        "28 0201071003080304 5ea9c60b 58d5d906 f8d65d06",
        "06 fffb0f 02 80fd1f 02 807d 02 000000000000e0bf 000000000000f043",
    ];
    assert_eq!(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>(), want.concat().replace(' ', ""));
    assert_eq!(job.fingerprint.0, "1ca4e2f7.e25a132c.38d394c2.b8a672f1");
    let values = &job.plan.aggregation().values;
    let figures =
        Vec::from_iter(values.columns.iter().map(|it| it.figure(&values.decode(3, &bytes).unwrap(), None).value));
    assert_eq!(serde_json::to_string(&figures).unwrap(), "[2,1.8446744073709552e+19,-0.5,18446744073709551616,3,3.0]");
    assert!(values.decode(3, &bytes[1..]).is_none());
}

#[test]
fn the_larger_forms_of_a_distinct_cell() {
    let hash = |count| key::hash(&cells("d = 'distinct(v)'", &Vec::from_iter((0..count).map(Value::Integer))).1);
    assert_eq!([100, 10_000].map(hash), [11_847_134_786_374_400_764, 12_151_613_142_749_085_113]);
}

const SOURCE: Source = Source { topic: 1, partition: 2 };

const DEBT: &str = r#"{"version":1,"from":3,"to":7,"after":1,"before":20,"since":9,"backlog":true}"#;

fn recover(key: &str, value: &str) -> Result<Vec<Debt>, Fault> {
    debt::recover(
        &job(),
        SOURCE,
        OWING,
        &Recovery { debts: [(key.into(), value.into())].into(), ..Recovery::default() },
    )
}

#[test]
fn debt_version_1() {
    let debt = Debt { from: 3, to: 7, after: 1, before: Some(20), since: 9, backlog: true };
    let message = debt.message(&job(), SOURCE, false);
    assert_eq!((&message.key[..], &message.value[..]), (&b"5f0c1e/b/2/3"[..], DEBT.as_bytes()));
    assert_eq!(recover("5f0c1e/b/2/3", DEBT).unwrap(), [debt]);
}

#[test]
fn map_checkpoint_version_5_opens_and_a_later_one_is_refused() {
    let state = r#""promise":1,"last_window_end":2,"idle":true,"gap":null,"first_partitions":3,"owing":null,"topic_id":7,"timeline":{"newest":null,"pushed_by":"max_wait"}"#;
    let decode = |version| checkpoint::decode::<Checkpoint>(&job(), &job().plan.name, &stored(version, state));
    assert_eq!(decode(5).unwrap(), Checkpoint { last_window_end: 2, idle: true, ..Checkpoint::new(1, 3) });
    assert!(matches!(decode(6), Err(Fault::UnknownVersion { version: 6, .. })));
}

#[test]
fn what_this_job_did_not_write_is_refused_by_name() {
    let decode = |text: &str| checkpoint::decode::<Mark>(&job(), "g", text).unwrap_err();
    let mark = r#""frontier":0,"revision":1,"read_to":7,"partitions":[]"#;
    assert!(matches!(decode(&stored(5, mark)), Fault::UnknownVersion { version: 5, .. }));
    assert!(matches!(decode(&stored(1, mark).replace("5f0c1e", "000001")), Fault::PartialsReplaced { .. }));
    assert!(matches!(decode(""), Fault::ForeignOffsets { .. }));
    assert!(matches!(Parcel::decode(b"\x05"), Err(DecodeError::Version(5))));
    assert!(matches!(Parcel::decode(b"\x01\x7e"), Err(DecodeError::Avro(_))));
    assert!(matches!(recover("5f0c1e/b/2/3", r#"{"version":2}"#), Err(Fault::UnknownVersion { version: 2, .. })));
    assert!(matches!(recover("000001/b/2/3", DEBT), Err(Fault::DebtsLost { .. })));
}
