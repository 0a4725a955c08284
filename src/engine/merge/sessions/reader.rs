//! Joins each group's fragments into its sessions.

use std::ops::Range;

use crate::job::pipeline::Pipeline;
use crate::model::time::Millis;
use crate::state::spill::{Lost, Merger, Run};
use crate::state::{State, key, session_times};

#[derive(Debug)]
pub struct Session {
    pub window: Range<Millis>,
    /// The start of its last pane.
    pub pane: Millis,
    pub state: State,
    /// The size of each `count(DISTINCT)` that has a member.
    pub sets: Vec<u64>,
    /// The windows of the rows that it has had while it was not final, and that are not yet finally retracted.
    pub marked: Vec<Range<Millis>>,
}

#[derive(Debug, Default)]
pub struct Group {
    pub hash: u64,
    pub key: Vec<u8>,
    /// In order.
    pub sessions: Vec<Session>,
}

pub struct Reader<'a> {
    merger: Merger,
    /// Those that are left of the hashes to read, which rise. `None` to read all.
    hashes: Option<&'a [u64]>,
    gap: Millis,
    pipeline: &'a Pipeline,
}

impl<'a> Reader<'a> {
    /// Each run is labelled with its pane's start.
    pub fn new(runs: &[Run], (hashes, from): (Option<&'a [u64]>, u64), gap: Millis, pipeline: &'a Pipeline) -> Self {
        let hashes = hashes.map(|hashes| &hashes[hashes.partition_point(|&hash| hash < from)..]);
        Self { merger: Merger::new(runs, from), hashes, gap, pipeline }
    }

    /// The hash of the next group.
    pub fn peek(&mut self) -> Result<Option<u64>, Lost> {
        let Some(hashes) = &mut self.hashes else { return Ok(self.merger.peek()?.map(|(hash, _)| hash)) };
        while let Some(&wanted) = hashes.first() {
            self.merger.skip_to(wanted)?;
            match self.merger.peek()? {
                Some((hash, _)) if hash == wanted => return Ok(Some(hash)),
                _ => *hashes = &hashes[1..],
            }
        }
        Ok(None)
    }

    /// Replaces `group` with the one that was peeked at. Of a member whose group has yet to come, it has no sessions.
    pub fn read(&mut self, group: &mut Group) -> Result<(), Lost> {
        let (hash, key) = self.merger.peek()?.expect("it was peeked at");
        group.hash = hash;
        key.clone_into(&mut group.key);
        group.sessions.clear();
        while self.merger.peek()?.is_some_and(|(_, key)| key == group.key) {
            let row = self.merger.next(self.pipeline)?.expect("it was peeked at");
            let Some([first, last]) = session_times(row.encoded(self.pipeline).2) else { continue };
            let (end, pane, state) = (last + self.gap, row.label, row.take_state(self.pipeline));
            match group.sessions.last_mut().filter(|session| first < session.window.end) {
                Some(session) => {
                    (session.window.end, session.pane) = (end, pane);
                    session.state.absorb(state);
                }
                None => group.sessions.push(Session { window: first..end, pane, state, sets: vec![], marked: vec![] }),
            }
        }
        self.read_members(group)
    }

    fn read_members(&mut self, Group { key: group, sessions, .. }: &mut Group) -> Result<(), Lost> {
        // A member comes once for each pane that has it.
        let mut counted = (Vec::new(), 0);
        while self.merger.peek()?.is_some_and(|(_, key)| key::belongs_to(key, group)) {
            let row = self.merger.next(self.pipeline)?.expect("it was peeked at");
            let index = sessions.partition_point(|session| session.pane < row.label);
            let Some(session) = sessions.get_mut(index).filter(|it| it.window.start < row.label + self.gap) else {
                continue;
            };
            if let Some(window) = key::marked(&row.key) {
                let is_toggled = row.encoded(self.pipeline).1 % 2 == 1;
                if is_toggled && session.marked.pop_if(|last| *last == window).is_none() {
                    session.marked.push(window);
                }
            } else if let Some(set) = key::set_of(&row.key).filter(|_| (&row.key, index) != (&counted.0, counted.1)) {
                session.sets.resize(session.sets.len().max(set + 1), 0);
                session.sets[set] += 1;
                counted.0.clone_from(&row.key);
                counted.1 = index;
            }
        }
        Ok(())
    }
}
