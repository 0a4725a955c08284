//! The other editions whose checkpoints and partials a merge stage may meet.

use std::collections::BTreeMap;

use super::translation::Translation;
use crate::engine::checkpoint::{self, Checkpoint};
use crate::engine::driver::{Committed, Recovery};
use crate::engine::editions;
use crate::job::edition::Edition;
use crate::job::plan::Fingerprint;
use crate::job::program::Program;
use crate::model::fault::Fault;

#[derive(Debug, Default)]
pub struct OtherEditions {
    /// Both are by fingerprint.
    editions: BTreeMap<String, Edition>,
    translations: BTreeMap<String, Translation>,
    /// One that a message has, and that was not known.
    awaited: Option<Fingerprint>,
}

impl OtherEditions {
    /// Whether a recovery must come with the debts topic.
    pub fn are_needed(&self, job: &Program, recovery: &Recovery) -> bool {
        let is_unknown = |it: Fingerprint| it != job.fingerprint && !self.editions.contains_key(&it.0);
        self.awaited.is_some() || checkpoint::writers(&recovery.committed).any(is_unknown)
    }

    pub fn learn(&mut self, job: &Program, recovery: &Recovery) -> Result<(), Fault> {
        for (fingerprint, other) in editions::all(recovery) {
            let Some(own) = &job.pipeline.edition else { break };
            let translation = Translation::new(&job.pipeline, own, &other);
            // No edition of `[aggregate]` with other windows or keys has been admitted, so it has begun at the same time.
            if job.pipeline.is_sql() || translation.shares_a_query() {
                self.translations.insert(fingerprint.clone(), translation);
            }
            self.editions.insert(fingerprint, other);
        }
        let missing = self.awaited.take().filter(|awaited| !self.translations.contains_key(&awaited.0));
        missing.map_or(Ok(()), |fingerprint| Err(editions::unknown(job, &fingerprint)))
    }

    /// That for a message with another fingerprint. If it is not known yet, the next recovery must bring it.
    pub fn translation(&mut self, job: &Program, fingerprint: &Fingerprint) -> Result<Option<&Translation>, Fault> {
        job.check_kind(fingerprint)?;
        let translation = self.translations.get(&fingerprint.0);
        match (translation, &job.pipeline.edition) {
            (None, None) => return Err(editions::unknown(job, fingerprint)),
            (None, Some(_)) => self.awaited = Some(fingerprint.clone()),
            (Some(_), _) => {}
        }
        Ok(translation)
    }

    /// One for each of the job's windowings, whichever edition has committed them.
    pub fn checkpoints(&self, job: &Program, committed: &Committed) -> Result<Vec<Checkpoint>, Fault> {
        let (writer, checkpoints) = checkpoint::decode_windowings(job, &committed.metadata)?;
        let own = if writer == job.fingerprint {
            (checkpoints.len() == job.pipeline.windowings.len()).then_some(checkpoints)
        } else {
            editions::admit(job, &self.editions, &writer)?;
            self.translations.get(&writer.0).and_then(|translation| translation.checkpoints(&checkpoints))
        };
        own.ok_or_else(|| Fault::ForeignOffsets { group: job.plan.merge_group() })
    }
}
