//! What a row costs with more groups, and with more hops.

use dslash::study::table;
use testkit::measure::page::Page;
use testkit::measure::{show, spread};

use crate::users::{self, Crowd, HOUR, START};

const ROUNDS: usize = 3;
const MINUTE: i64 = 60_000;

/// The input of the hopping windows lasts two days.
const MINUTES: i64 = 2_880;
const USERS: i64 = 500;

const EVERY_AGGREGATE: &str = "aggregate.values = { n = 'count(v)', sum = 'sum(v)', min = 'min(v)', max = 'max(v)', \
                               distinct = 'distinct(v)', median = 'quantile(v, 0.5)' }";

/// The cells for two cases that take turns. `nanos` gives the CPU a row of one, by its index.
fn compare(page: &mut Page, name: &str, target: f64, nanos: impl Fn(usize) -> f64) -> [String; 4] {
    let rounds = Vec::from_iter((0..ROUNDS).map(|_| [0, 1].map(&nanos)));
    let [first, second] = [0, 1].map(|index| format!("{:.0}", spread(rounds.iter().map(|round| round[index]))[1]));
    let ratio = spread(rounds.iter().map(|[first, second]| second / first));
    page.demand(ratio[1] <= target, format_args!("{name}, at most {target}"));
    [name.into(), first, second, show(ratio, 2)]
}

pub fn groups(page: &mut Page) {
    let crowds = [1_000_000, 10_000_000].map(Crowd::new);
    let rows = ["16GiB", "64MiB"].map(|memory| {
        compare(page, memory, 1.2, |index| {
            let job =
                crowds[index].job(&format!("aggregate.max_groups = 2_000_000_000\nruntime.state_memory = '{memory}'"));
            let usage = users::drain(&job);
            crowds[index].recount(&job);
            usage.cpu_seconds / crowds[index].users as f64 * 1e9
        })
    });
    page.write("groups", &table(["`state_memory`", "CPU ns a row: 1 million groups", "10 million", "ratio"], rows));
}

pub fn hops(page: &mut Page) {
    let cases = [
        ("a count; each user in each minute", 1, ""),
        ("a count; each user once in 50 minutes", 50, ""),
        ("every aggregate; each user in each minute", 1, EVERY_AGGREGATE),
    ];
    let rows = cases.map(|(name, every, values)| {
        let has_record = move |user: i64, minute: i64| (user + minute) % every == 0;
        let of_minute = |minute| {
            (0..USERS)
                .filter(move |&user| has_record(user, minute))
                .map(move |user| (user as usize, START + minute * MINUTE))
        };
        let topic = users::topic((0..MINUTES).flat_map(of_minute), START + MINUTES * MINUTE + 24 * HOUR);
        compare(page, name, 2.0, |index| {
            let hops = [60, 1_440][index];
            let job = users::job(&topic, &format!("window = {{ size = '{hops}m', every = '1m' }}\n{values}"));
            let (usage, mut rows, mut total) = (users::drain(&job), 0, 0);
            users::take_rows(&job, |row| {
                let before = |minute: i64| (row.user() as i64 + minute.clamp(0, MINUTES) - 1).div_euclid(every);
                let end = (row.end() - START) / MINUTE;
                assert!(row.r#final && row.seen as i64 == before(end) - before(end - hops));
                (rows, total) = (rows + 1, total + row.seen as i64);
            });
            assert_eq!(total, hops * MINUTES * USERS / every);
            usage.cpu_seconds / f64::from(rows) * 1e9
        })
    });
    page.write("hops", &table(["job", "CPU ns a row: 60 hops", "1,440 hops", "ratio"], rows));
}
