//! What `dslash simulate` gives with its defaults.

use dslash::study::control::{Comparison, Setup};
use dslash::study::estimates::Study;
use dslash::study::loads::Load;
use dslash::study::plot::Plot;
use dslash::study::table;

use super::rig;
use crate::page::Page;

pub const SETUP: Setup =
    Setup { capacity: 2_000.0, target: 6.0, window: 1.0, batch_interval: None, seek: 0.02, commit: 0.015, seed: 0 };

pub fn run(page: &mut Page) {
    let controls = ["off", "pid", "ps", "psd", "deadline"];
    let mut rows = Vec::new();
    for (name, load) in Load::all(300.0, 0).chain([("tweets".into(), rig::tweets(0.1))]) {
        let comparison = Comparison::run(&SETUP, &controls, &load).unwrap();
        rows.extend(comparison.rows(&name));
        if name == "slashdot" {
            let title = "The Slashdot load: simulated, with a 6 s target";
            page.draw(
                &name,
                &Plot { title, capacity: SETUP.capacity, target: SETUP.target, runs: &comparison.series }.svg(),
            );
        }
    }
    page.write("simulated", &table(Comparison::HEADS, rows));
}

pub fn changing_keys(page: &mut Page) {
    let study = Study::run(1_000, 0);
    let [steady, drifting, stormy, _] = study.kinds;
    let verdict = page.check(
        study.pooled.out_of_bounds == 0
            && [steady, drifting, stormy].iter().all(|kind| kind.bias().abs() <= 0.02)
            && study.kinds.iter().all(|kind| kind.coverage() >= 0.9)
            && study.pooled.coverage() >= 0.94
            && steady.half_width() <= 0.1,
    );
    page.write("estimates", &format!("{}\nThe targets are {verdict}.\n", study.table()));
}
