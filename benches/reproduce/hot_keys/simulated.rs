//! What `dslash simulate groupings --seeds 5` gives, and how that bears on the paper's claims.

use dslash::grouping::Grouping::{self, DChoices, Pkg, Shuffle, Spill, WChoices};
use dslash::study::change::{self, Change};
use dslash::study::skew::{Cell, Grid, SKEWS, Setup, WORKERS};
use dslash::study::table;

use crate::page::Page;

pub fn run(page: &mut Page) {
    let setup = Setup::default();
    let (grid, published) = (Grid::run(&setup, &WORKERS, &SKEWS, false), Grid::run(&setup, &WORKERS, &SKEWS, true));
    page.draw("imbalance", &grid.imbalance_svg());
    page.draw("memory", &grid.memory_svg());
    page.write(
        "groupings",
        &grid.table(|cell| [10, 50, 100].contains(&cell.workers) && [0.8, 1.2, 2.0].contains(&cell.skew)),
    );

    let most = |value: &dyn Fn(&Cell) -> f64| [&grid, &published].map(|it| it.0.iter().map(value).fold(0.0, f64::max));
    let ratio = |grouping, workers: &[usize]| {
        most(&|cell| if workers.contains(&cell.workers) { cell.of(grouping).ratio } else { 0.0 })
    };
    let pairs = |of, to| most(&|cell| cell.of(of).pairs as f64 / cell.of(to).pairs as f64);
    let large = |cell: &Cell| cell.of(DChoices).pairs as f64 / cell.of(Shuffle).pairs as f64;
    let claims = [
        ("Two choices do for few workers", "pkg's ratio, n = 5", ratio(Pkg, &[5]), None),
        ("and fail for many", "pkg's ratio, n = 100", ratio(Pkg, &[100]), None),
        ("D-Choices balances at any scale", "its ratio", ratio(DChoices, &WORKERS), Some(1.02)),
        ("So does W-Choices", "its ratio", ratio(WChoices, &WORKERS), Some(1.002)),
        (
            "Two choices bound the memory",
            "pkg's workers for a key",
            most(&|cell| cell.of(Pkg).widest as f64),
            Some(2.0),
        ),
        ("A tuned d costs little more", "d-choices' pairs over pkg's", pairs(DChoices, Pkg), None),
        ("", "w-choices' pairs over pkg's", pairs(WChoices, Pkg), None),
        (
            "",
            "d-choices' pairs over shuffle's, n = 100",
            most(&|it| if it.workers == 100 { large(it) } else { 0.0 }),
            None,
        ),
    ];
    let rows = claims.map(|(claim, measure, [ours, theirs], limit): (_, &str, _, Option<f64>)| {
        let verdict = limit.map(|limit| format!("{limit}: {}", page.check(ours <= limit)));
        [String::from(claim), measure.into(), format!("{ours:.4}"), format!("{theirs:.4}"), verdict.unwrap_or_default()]
    });
    page.write(
        "claims",
        &table(["the paper", "the most, over all skews, of", "default", "as published", "target"], rows),
    );

    let worst = |grouping: Grouping, change| change::worst_window(&setup, grouping.into(), change);
    let holds = |change| worst(DChoices, change).ratio <= 1.7 && worst(Spill, change).ratio <= 1.04;
    let splits_few = worst(Spill, Change::None { skew: change::SKEW }).split_keys <= 25;
    let verdict = page.check(holds(Change::Rotation) && holds(Change::Jump) && splits_few);
    let targets = "The targets (1.7 for `d-choices`; 1.04 and 25 keys for `spill`) are";
    page.write("change", &format!("{}\n{targets} {verdict}.\n", change::compare(&setup)));
}
