//! What a release has stored must open in every later one. These bytes never change; a new version adds its own.

use dslash::checkpoint::{self, Checkpoint, Gap, Mark};
use dslash::config::{self, Isolated, Purpose};
use dslash::fault::Fault;
use dslash::parcel::{DecodeError, Pane, Parcel, Progress, Row, Unread};
use dslash::plan::{Fingerprint, Job};

const FINGERPRINT: &str = "75c1ad36.e25a132c.418da7c6.275f26a4";

fn job() -> Job {
    let text = "input.topics = ['b', 'a']\nwindow.size = '10s'\naggregate.group_by = ['k.j', '@key']";
    Job::new(config::parse(text, Purpose::Local, &Isolated).unwrap(), "5f0c1e".into(), 4, 0)
}

fn stored(version: u32, state: &str) -> String {
    format!(r#"{{"version":{version},"fingerprint":"{FINGERPRINT}","epoch":"5f0c1e","shards":4,{state}}}"#)
}

#[test]
fn checkpoint_version_1() {
    let text = stored(
        1,
        r#""promise":5,"last_window_end":10,"idle":true,"gap":{"offsets":3,"newest_possible":9},"first_partitions":2"#,
    );
    let gap = Some(Gap { offsets: 3, newest_possible: 9 });
    let state = Checkpoint { promise: 5, last_window_end: 10, idle: true, gap, first_partitions: 2 };
    assert_eq!(checkpoint::encode(&job(), &state), text);
    assert_eq!(checkpoint::decode::<Checkpoint>(&job(), "g", &text).unwrap(), state);
}

#[test]
fn mark_version_1() {
    let text = stored(1, r#""frontier":-9223372036854775808,"revision":1,"read_to":7,"partitions":[2,3]"#);
    let mark = Mark { frontier: i64::MIN, revision: 1, read_to: 7, partitions: vec![2, 3] };
    assert_eq!(checkpoint::encode(&job(), &mark), text);
    assert_eq!(checkpoint::decode::<Mark>(&job(), "g", &text).unwrap(), mark);
}

#[test]
fn parcel_version_1() {
    let parcel = Parcel {
        fingerprint: Fingerprint("f".into()),
        partitions: vec![2],
        panes: vec![Pane { start: 10, rows: vec![Row { key: "1\n2".into(), seen: 3 }] }],
        unread: vec![Unread { offsets: 4, after: 5, before: 6 }],
        progress: vec![Progress { topic: 0, partition: 1, from: 7, to: 8, promise: -1 }],
    };
    let bytes = b"\x01\x02f\x02\x04\0\x02\x14\x02\x061\n2\x06\0\0\x02\x08\x0a\x0c\0\x02\0\x02\x0e\x10\x01\0";
    assert_eq!(parcel.encode(), bytes);
    assert_eq!(Parcel::decode(bytes).unwrap(), parcel);
}

#[test]
fn what_this_job_did_not_write_is_refused_by_name() {
    let decode = |text: &str| checkpoint::decode::<Mark>(&job(), "g", text).unwrap_err();
    let mark = r#""frontier":0,"revision":1,"read_to":7,"partitions":[]"#;
    assert!(matches!(decode(&stored(2, mark)), Fault::UnknownVersion { version: 2, .. }));
    assert!(matches!(decode(&stored(1, mark).replace("5f0c1e", "000001")), Fault::PartialsReplaced { .. }));
    assert!(matches!(decode(""), Fault::ForeignOffsets { .. }));
    assert!(matches!(Parcel::decode(b"\x02"), Err(DecodeError::Version(2))));
    assert!(matches!(Parcel::decode(b"\x01\x7e"), Err(DecodeError::Avro(_))));
}
