use serde_json::{Value, json};

use super::*;
use crate::engine::event::PartitionOffsets;
use crate::engine::output::{Excerpt, ExcerptRow, Verdict};
use crate::job::config::{self, Isolated, Purpose};
use crate::model::block::TopicPartition;
use crate::model::ledger::{Entry, Fate, Tally};
use crate::record::Number;
use crate::state::Figure;

const PARTITION: TopicPartition = TopicPartition { topic: 0, partition: 3 };

fn at(steady: Seconds) -> Now {
    Now { steady, wall: (steady * 1e3) as i64 }
}

fn board(more: &str) -> Board {
    let text = format!("input.topics = ['in']\nwindow.size = '1s'\naggregate.group_by = ['k']\n{more}");
    Board::new(&config::parse(&text, Purpose::Local, &Isolated).unwrap(), at(0.0))
}

fn status(board: &mut Board, now: Seconds) -> Value {
    serde_json::to_value(board.snapshot(at(now))).unwrap()
}

/// Of the window that ends at this second. It is final if nothing is unread.
fn excerpt(second: i64, shard: i32, unread: u64, rows: &[(&str, u64)]) -> Excerpt {
    let row = |&(key, count): &(&str, u64)| {
        let interval = (unread > 0).then_some([count - 1, count + unread]);
        let figures = vec![Figure { value: Some(Number::Integer(count.into())), interval }];
        ExcerptRow { key: json!(key).to_string().into(), seen: count, figures, rank: None }
    };
    let span = (second - 1) * 1_000..second * 1_000;
    let verdict = Verdict { span, shard, unread, is_final: unread == 0, revision: 1 };
    Excerpt { verdict, continues: false, of: rows.len(), rows: rows.iter().map(row).collect() }
}

fn write(board: &mut Board, excerpt: Excerpt) {
    board.report(at(0.0), Event::RowsWritten { rows: excerpt.of as u64, excerpts: vec![excerpt] });
}

fn estimated_seconds(board: &mut Board) -> Vec<i64> {
    let second =
        |window: &Value| window["window_end"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    status(board, 0.0)["estimates"].as_array().unwrap().iter().map(second).collect()
}

#[test]
fn rates_are_over_the_time_that_passed_and_fall_when_the_stage_goes_quiet() {
    let mut board = board("");
    let tally = Tally { counted: 98, rejected: 2, ..Tally::default() };
    let read = Entry { tally, oldest: Some(700), ..Entry::bare(PARTITION, 0..100, Fate::Read) };
    let entries = vec![read, Entry::bare(PARTITION, 100..500, Fate::Shed)];
    board.report(at(1.0), Event::Settled { entries, wall: 1_000 });
    board.report(
        at(1.25),
        Event::Sources(vec![PartitionOffsets { source: PARTITION, offered: 600, waiting: 100, owed: 400 }]),
    );
    let now = status(&mut board, 1.5);
    let rates = json!({"topic": "in", "partition": 3, "offered": 480, "read": 80, "shed": 320, "backfilled": 0,
        "lag": 100, "debt": 400});
    assert_eq!(now["partitions"], json!([rates]));
    assert_eq!([&now["current"]["shed"], &now["current"]["latency_ms"], &now["totals"]["dead_letters"]], [320, 300, 2]);

    let later = status(&mut board, 4.0);
    assert_eq!([&later["current"]["read"], &later["current"]["debt"]], [0, 400]);
    (5..1_000).for_each(|second| board.report(at(second.into()), Event::Sources(Vec::new())));
    assert_eq!(status(&mut board, 1_000.0)["history"].as_array().unwrap().len(), 300);
}

#[test]
fn an_estimate_stays_beside_the_exact_row_that_follows_it() {
    let mut board = board("");
    write(&mut board, excerpt(1, 0, 50, &[("a", 90)]));
    write(&mut board, excerpt(2, 0, 0, &[("b", 7)]));
    let first = json!({"values": {"count": 90}, "intervals": {"count": [89, 140]}});
    board.report(at(0.0), Event::Previewed(vec![excerpt(1, 0, 5, &[("a", 99)])]));
    let row = &status(&mut board, 0.0)["estimates"][0]["rows"][0];
    assert_eq!((&row["intervals"]["count"], &row["first"]), (&json!([98, 104]), &first));

    write(&mut board, excerpt(1, 0, 0, &[("a", 100)]));
    let now = status(&mut board, 0.0);
    let row = json!({"id": now["estimates"][0]["rows"][0]["id"], "key": {"k": "a"}, "seen": 100, "values": {"count": 100}, "intervals": {}, "first": first});
    assert_eq!((&now["estimates"][0]["rows"], &now["estimates"][0]["final"]), (&json!([row]), &json!(true)));
    assert_eq!(now["latest"]["rows"][0]["key"]["k"], "b");
}

#[test]
fn the_greatest_rows_of_all_pages_and_partitions_are_shown_and_long_keys_are_cut() {
    let mut board = board("");
    let keys: Vec<String> = (0..30).map(|index| format!("{index:02}{}", "é".repeat(500))).collect();
    let rows: Vec<_> = keys.iter().map(String::as_str).zip(1..).collect();
    write(&mut board, excerpt(1, 0, 0, &rows[20..]));
    write(&mut board, Excerpt { continues: true, ..excerpt(1, 0, 0, &rows[..10]) });
    write(&mut board, excerpt(1, 1, 0, &rows[10..20]));
    let latest = &status(&mut board, 0.0)["latest"];
    let seen: Vec<_> = latest["rows"].as_array().unwrap().iter().map(|row| row["seen"].clone()).collect();
    assert_eq!((json!(seen), &latest["groups"]), (json!(Vec::from_iter(19..=30)), &json!(30)));
    assert_eq!(latest["rows"][0]["key"]["k"], format!("18{}…{}", "é".repeat(48), "é".repeat(49)));
}

#[test]
fn a_long_overload_shows_its_oldest_and_newest_windows_until_their_partition_goes() {
    let mut board = board("");
    (1..=50).for_each(|second| write(&mut board, excerpt(second, 0, 9, &[("a", 5)])));
    assert_eq!(estimated_seconds(&mut board), [1, 2, 3, 4, 5, 48, 49, 50]);
    (1..=2).for_each(|second| write(&mut board, excerpt(second, 0, 0, &[("a", 5)])));
    write(&mut board, excerpt(51, 0, 9, &[("a", 5)]));
    assert_eq!(estimated_seconds(&mut board), [2, 3, 4, 5, 6, 49, 50, 51]);
    board.report(at(0.0), Event::ShardReleased { shard: 0 });
    assert_eq!(estimated_seconds(&mut board), [1, 2], "only the final ones stay");
}

#[test]
fn an_interval_on_show_only_narrows() {
    let mut board = board("");
    write(&mut board, excerpt(1, 0, 50, &[("a", 90)]));
    let intervals = [(20, 95), (30, 80), (5, 99)].map(|(unread, count)| {
        board.report(at(0.0), Event::Previewed(vec![excerpt(1, 0, unread, &[("a", count)])]));
        let row = status(&mut board, 0.0)["estimates"][0]["rows"][0].clone();
        json!([row["values"]["count"], row["intervals"]["count"]])
    });
    assert_eq!(json!(intervals), json!([[95, [94, 115]], [95, [94, 115]], [99, [98, 104]]]));
}

#[test]
fn rows_are_searched_sorted_and_paged_and_a_group_has_its_history() {
    let mut board = board("");
    let keys = Vec::from_iter((0..200).map(|index| format!("Host-{index}")));
    let rows = |more: u64| Vec::from_iter(keys.iter().map(String::as_str).zip(more..));
    (1..=3).for_each(|second| write(&mut board, excerpt(second, 0, 0, &rows(1_000 * second as u64))));
    let ask = |request: RowsRequest| {
        serde_json::to_value(board.rows(&RowsRequest { query: "aggregate".into(), ..request }).unwrap()).unwrap()
    };
    let found = ask(RowsRequest { search: "host-1".into(), sort: Some(1), page: 99, ..RowsRequest::default() });
    assert_eq!([&found["matched"], &found["page"], &found["window"]["groups"]], [111, 7, 200]);
    let last = &found["window"]["rows"][5];
    assert_eq!(last["key"]["k"], "Host-199");
    let history =
        ask(RowsRequest { group: last["id"].as_str().map(String::from), sort: Some(0), ..RowsRequest::default() });
    let counts = history["history"].as_array().unwrap().iter().map(|it| it["rows"][0]["values"]["count"].clone());
    assert_eq!(Vec::from_iter(counts), [1_199, 2_199, 3_199]);
    assert!(board.rows(&RowsRequest::default()).is_none());
}

/// The state after six seconds, in each of which so many offsets are offered and read.
fn state(backlog: i64, offered: u64, read: i64) -> Value {
    let mut board = board("");
    board.note(&Finding::Backlog(PARTITION, 0..backlog));
    for second in 1..=6 {
        let entries = vec![Entry::bare(PARTITION, read * (second - 1)..read * second, Fate::Read)];
        board.report(at(second as f64), Event::Settled { entries, wall: 0 });
        let waiting = (backlog + (offered as i64 - read) * second) as u64;
        board.report(
            at(second as f64),
            Event::Sources(vec![PartitionOffsets { source: PARTITION, offered, waiting, owed: 0 }]),
        );
    }
    serde_json::to_value(Health::of(None, None, &board.snapshot(at(6.0)))).unwrap()
}

#[test]
fn a_lag_is_judged_by_its_trend() {
    let cases = [
        (0, 5_000, 5_000),
        (0, 9_000, 5_000),
        (90_000, 9_000, 5_000),
        (90_000, 0, 5_000),
        (20_000, 5_000, 5_000),
        (25_000, 4_000, 5_000),
    ];
    assert_eq!(
        cases.map(|(backlog, offered, read)| state(backlog, offered, read)["state"].clone()),
        ["Keeping up", "Falling behind", "Falling behind", "Working off a backlog", "Behind", "Catching up"]
    );
    assert_eq!(
        state(0, 9_000, 5_000)["sentence"],
        "9,000 offsets come a second and 5,000 are read, so the lag of 24,000 grows by 4,000 a second."
    );
}

#[test]
fn previews_are_made_only_while_someone_looks() {
    let mut board = board("");
    assert!(!board.wants_preview(at(1.0)));
    board.snapshot(at(1.0));
    assert_eq!([1.0, 1.2, 1.5, 7.0].map(|now| board.wants_preview(at(now))), [true, false, true, false]);
}

#[test]
fn no_key_is_kept_when_rows_are_not_to_be_shown() {
    let mut board = board("runtime.show_rows = false");
    write(&mut board, excerpt(1, 0, 9, &[("secret", 5)]));
    let now = status(&mut board, 0.0);
    assert!(!now.to_string().contains("secret") && !board.wants_preview(at(0.0)));
    assert_eq!(now["totals"]["rows"], 1);
}
