//! What a release has stored must open in every later one. These bytes never change; a new version adds its own.

use dslash::block::Source;
use dslash::checkpoint::{self, Checkpoint, Gap, Mark};
use dslash::config::{self, Isolated, Purpose};
use dslash::debt::{self, Debt, Owing};
use dslash::fault::Fault;
use dslash::parcel::{DecodeError, Pane, Parcel, Progress, Row, Span, Stratum, Unread};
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
    assert_eq!(checkpoint::encode(&job("k", "5f0c1e"), &CHECKPOINT), text);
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
fn checkpoint_version_2() {
    let head = r#""promise":5,"last_window_end":10,"idle":true,"gap":{"from":0,"offsets":3,"newest_possible":9}"#;
    let text = stored(2, &format!(r#"{head},"first_partitions":2,"owing":{{"from":4,"offsets":3,"promise":1}}"#));
    let state = Checkpoint { owing: Some(OWING), ..CHECKPOINT };
    assert_eq!(checkpoint::encode(&job(), &state), text);
    assert_eq!(checkpoint::decode::<Checkpoint>(&job(), "g", &text).unwrap(), state);
}

#[test]
fn mark_version_1() {
    let text = stored(1, r#""frontier":-9223372036854775808,"revision":1,"read_to":7,"partitions":[2,3]"#);
    let mark = Mark { frontier: i64::MIN, held: vec![], revision: 1, read_to: 7, partitions: vec![2, 3] };
    assert_eq!(checkpoint::decode::<Mark>(&job(), "g", &text).unwrap(), mark);
}

#[test]
fn mark_version_2() {
    let text = stored(2, r#""frontier":30,"held":[[10,20]],"revision":1,"read_to":7,"partitions":[2,3]"#);
    let mark = Mark { frontier: 30, held: vec![(10, 20)], revision: 1, read_to: 7, partitions: vec![2, 3] };
    assert_eq!(checkpoint::encode(&job(), &mark), text);
    assert_eq!(checkpoint::decode::<Mark>(&job(), "g", &text).unwrap(), mark);
}

fn parcel() -> Parcel {
    Parcel {
        fingerprint: Fingerprint("f".into()),
        partitions: vec![2],
        strata: vec![],
        panes: vec![Pane { start: 10, stratum: None, rows: vec![Row { key: "1\n2".into(), seen: 3 }] }],
        unread: vec![Unread { offsets: 4, after: 5, before: 6, span: Span::default(), owed: false }],
        repaid: vec![],
        progress: vec![Progress { topic: 0, partition: 1, from: 7, to: 8, promise: -1, owing: None }],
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
    assert_eq!(parcel.encode(), fields.concat());
    assert_eq!(Parcel::decode(&fields.concat()).unwrap(), parcel);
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
fn what_this_job_did_not_write_is_refused_by_name() {
    let decode = |text: &str| checkpoint::decode::<Mark>(&job(), "g", text).unwrap_err();
    let mark = r#""frontier":0,"revision":1,"read_to":7,"partitions":[]"#;
    assert!(matches!(decode(&stored(3, mark)), Fault::UnknownVersion { version: 3, .. }));
    assert!(matches!(decode(&stored(1, mark).replace("5f0c1e", "000001")), Fault::PartialsReplaced { .. }));
    assert!(matches!(decode(""), Fault::ForeignOffsets { .. }));
    assert!(matches!(Parcel::decode(b"\x03"), Err(DecodeError::Version(3))));
    assert!(matches!(Parcel::decode(b"\x01\x7e"), Err(DecodeError::Avro(_))));
    assert!(matches!(recover("5f0c1e/b/2/3", r#"{"version":2}"#), Err(Fault::UnknownVersion { version: 2, .. })));
    assert!(matches!(recover("000001/b/2/3", DEBT), Err(Fault::DebtsLost { .. })));
}
