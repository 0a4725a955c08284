//! `top` and `max_groups`, through `try`.

use dslash::aggregate::key;
use serde_json::{Value, json};

use crate::{BY_K, Folder};

#[test]
fn top_ranks_by_a_value_with_ties_by_key_and_nulls_last() {
    let folder = Folder::with_job(&format!(
        "{BY_K}values = {{ n = 'count()', most = 'max(v)' }}\ntop = {{ n = 4, by = 'most' }}"
    ));
    let records = [
        ("e", json!(null)),
        ("d", json!(null)),
        ("c", json!(-1.5)),
        ("b", json!(7)),
        ("a", json!("7")),
        ("c", json!(-9)),
    ];
    let (rows, _) =
        folder.try_on(records.map(|(k, v)| json!({"ts": 1, "k": k, "v": v}).to_string()).join("\n").as_bytes());
    let ranked: Value = rows.iter().map(|row| json!([row["rank"], row["key"]["k"], row["values"]["most"]])).collect();
    assert_eq!(ranked, json!([[1, "a", 7], [2, "b", 7], [3, "c", -1.5], [4, "d", null]]));
}

#[test]
fn past_max_groups_the_smallest_hashes_stay_whole_and_the_overflow_has_the_rest() {
    let job = BY_K.replace("size = '10s'", "size = '10s'\nevery = '5s'");
    let folder = Folder::with_job(&format!("{job}values = {{ n = 'count()', sum = 'sum(k)' }}\nmax_groups = 50"));
    // Each key comes twice in the first pane, and the later half of them once more in the second.
    let records = (0..9_000).chain((0..9_000).rev()).map(|key| (1, key)).chain((4_500..9_000).map(|key| (6, key)));
    let (rows, _) =
        folder.try_on(records.map(|(ts, k)| format!("{{\"ts\":{ts},\"k\":{k}}}\n")).collect::<String>().as_bytes());
    let (overflow, kept): (Vec<_>, Vec<_>) = rows
        .iter()
        .filter(|row| row["window_start"] == "1970-01-01T00:00:00Z")
        .partition(|row| row["overflow"] == true);
    let mut keys: Vec<i64> = (0..9_000).collect();
    keys.sort_by_key(|key| key::hash(key.to_string().as_bytes()));
    let times = |key: &i64| 2 + key / 4_500;
    let values = |keys: &[i64]| json!({"n": keys.iter().map(times).sum::<i64>(), "sum": keys.iter().map(|it| it * times(it)).sum::<i64>()});
    assert_eq!((kept.len(), overflow.len()), (50, 1));
    for row in kept {
        let key = row["key"]["k"].as_i64().unwrap();
        assert!(keys[..50].contains(&key) && row["values"] == values(&[key]), "{row}");
    }
    let got = ["key", "shard", "shards", "values"].map(|field| overflow[0][field].clone());
    assert_eq!(got, [Value::Null, json!(0), json!(1), values(&keys[50..])]);

    let exactly: String = (0..50).map(|key| format!("{{\"ts\":1,\"k\":{key}}}\n")).collect();
    assert!(folder.try_on(exactly.as_bytes()).0.iter().all(|row| row["overflow"].is_null()));
}
