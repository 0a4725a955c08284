//! One window with ten million keys, of which `max_groups` keeps some.

use dslash::study::table;
use testkit::measure::page::Page;

use crate::users::{self, Crowd};

/// The settings of each job, the groups that it keeps, and its bound in MiB.
const CASES: [(&str, usize, f64); 3] = [
    ("aggregate.max_groups = 10_000", 10_000, 256.0),
    ("aggregate.max_groups = 1_000_000", 1_000_000, 512.0),
    ("runtime.merge_partitions = 1", 1_000_000, 1_024.0),
];

pub fn run(page: &mut Page) {
    let crowd = Crowd::new(10_000_000);
    let rows = CASES.map(|(setting, groups, bound)| {
        let job = crowd.job(setting);
        let (peak, mut kept, mut total) = (users::drain(&job).peak_mib, 0, 0);
        users::take_rows(&job, |row| {
            (kept, total) = (kept + usize::from(row.name().is_some()), total + row.seen as usize)
        });
        assert_eq!((kept, total), (groups, crowd.records()));
        page.demand(peak <= bound, format_args!("{setting}, at most {bound} MiB"));
        [format!("`{setting}`"), kept.to_string(), format!("{peak:.0}")]
    });
    page.write("limit", &table(["setting", "groups kept", "peak MiB"], rows));
}
