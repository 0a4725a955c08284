//! A query on the first line, and a record on each of the others, through both stages. Each row must be JSON.
#![no_main]

use dslash::sim::{Physics, Sim};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut lines = data.split(|&byte| byte == b'\n');
    let sql = serde_json::json!(String::from_utf8_lossy(lines.next().unwrap_or_default()));
    let job = format!(
        "query.q.sql = {sql}\noverload = {{ control = 'off', batch_interval = '10ms' }}\nquery.q.reorder = true"
    );
    let mut sim = match Sim::parse(&job, 1, Physics::default(), 0) {
        Ok(sim) => sim,
        Err(error) => return drop(error.render("job.toml", &job)),
    };
    sim.start_instance();
    lines.take(20).for_each(|record| sim.produce(0, record.into()));
    // It closes the others' windows.
    sim.produce(0, format!(r#"{{"ts":{}}}"#, sim.now().wall).into_bytes());
    (0..300).for_each(|_| sim.step().unwrap());
    for (_, message) in sim.output() {
        serde_json::from_slice::<serde::de::IgnoredAny>(&message.value).unwrap();
    }
});
