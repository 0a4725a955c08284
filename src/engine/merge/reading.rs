//! One reading of a window: its groups, what it is missing and its emitted keys, as they all were at one moment.
//!
//! It lasts from the window's first page to its last. So backfill may go on meanwhile, and no page repeats another's work.

use std::ops::Range;

use foldhash::HashSet;

use super::rows::Window;
use super::state::MergeState;
use super::strata::Indexes;
use super::unread::Missing;
use crate::expr::Scratch;
use crate::model::time::Millis;
use crate::state::estimate::Design;
use crate::state::panes::{Page, PageSize, Scan};
use crate::state::spill::{Decoder, Lost, Merger, Run};
use crate::state::{Rows, key};

#[derive(Debug)]
pub struct Reading {
    pub span: Range<Millis>,
    /// If there is anything, its numbers are estimates by the design.
    pub missing: Missing,
    design: Option<(Design, Indexes)>,
    pub scan: Scan,
    emitted: Vec<Run>,
}

impl Reading {
    pub fn new(state: &MergeState, span: Range<Millis>, missing: Missing, scan: Scan, emitted: Vec<Run>) -> Self {
        let unread = missing.offsets.unsigned_abs();
        let design = (unread > 0).then(|| {
            let mut design = Design::new(unread, missing.unsampled.unsigned_abs());
            let indexes = state.strata.describe(state.windows, &span, &state.progress, &mut design);
            (design, indexes)
        });
        Self { span, missing, design, scan, emitted }
    }

    /// One that takes no account of what is missing or was emitted.
    pub fn plain(span: Range<Millis>, scan: Scan) -> Self {
        Self { span, missing: Missing::default(), design: None, scan, emitted: Vec::new() }
    }

    /// One whose samples are labelled with their index in a design.
    pub fn by_design(span: Range<Millis>, scan: Scan, design: Design, strata: usize) -> Self {
        let missing = Missing { offsets: design.unread as i64, ..Missing::default() };
        Self { missing, design: Some((design, Indexes::same(strata))), ..Self::plain(span, scan) }
    }

    pub fn unread(&self) -> u64 {
        self.missing.offsets.unsigned_abs()
    }

    /// Drops all routes but those with these hashes, which rise.
    pub fn select(&mut self, hashes: &[u64], state: &MergeState) -> Result<(), Lost> {
        self.emitted = vec![Merger::select(&self.emitted, hashes, &state.pool, &state.program.pipeline)?];
        self.scan.select(hashes, &state.pool, &state.program.pipeline)
    }

    /// The page that starts at the hash `from`. Of a long ranking, it has only the groups that may get a row.
    pub fn page(&self, state: &MergeState, from: u64, size: PageSize, scratch: &mut Scratch) -> Result<Page, Lost> {
        self.scan.page(from, size, &state.program.pipeline, |page| self.thin(state, page, scratch))
    }

    fn thin(&self, state: &MergeState, page: &mut Page, scratch: &mut Scratch) -> Result<(), Lost> {
        // A row that is retracted has its group's own values.
        let emitted = self.emitted(page, &state.program.pipeline)?;
        let mut kept = HashSet::from_iter(emitted.iter().map(|(_, key, _)| key.to_vec()));
        let (window, mut limited) = (self.window(page), Vec::new());
        for (index, query, aggregate) in state.queries() {
            scratch.query.set(index);
            for level in &aggregate.levels {
                if let Some(limit) = level.rank_limit() {
                    limited.push(&level.group_by.tag[..]);
                    window.each_contender((query, level), limit, scratch, |key| _ = kept.insert(key.to_vec()));
                }
            }
        }
        page.retain(|key| !limited.contains(&key::tag_of(key)) || kept.contains(key));
        Ok(())
    }

    pub fn window<'p>(&'p self, page: &'p Page) -> Window<'p> {
        let sampled = self.design.as_ref().map(|(design, indexes)| {
            let sample = |(label, key, state)| Some((key, indexes.get(label)?, state));
            (design, page.samples().filter_map(sample).collect())
        });
        Window::new(&self.span, page.groups(), sampled)
    }

    /// The emitted keys whose groups would be on a page, each with how often it was sent.
    pub fn emitted(&self, page: &Page, decoder: &impl Decoder) -> Result<Rows, Lost> {
        let (hashes, mut keys) = (page.hashes(), Rows::default());
        let mut merger = Merger::new(&self.emitted, *hashes.start());
        while let Some(row) = merger.next(decoder)?.filter(|row| hashes.contains(&row.hash)) {
            let times = row.take_state(decoder);
            keys.push(0, &row.key, times);
        }
        Ok(keys)
    }
}
