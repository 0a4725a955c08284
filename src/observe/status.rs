//! Whether the run is ready, and if not, why. A cause is logged when it begins, and again while it lasts.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::clock;
use crate::model::time::Seconds;

const REPEAT_AFTER: Seconds = 30.0;

/// The parts that must all work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Topics,
    Input,
    Registry,
    Map,
    Merge,
    /// The map stage's look at how far the merge stage has got.
    Backpressure,
    Disk,
    /// A lookup table, by its index.
    Table(usize),
}

#[derive(Debug)]
struct Trouble {
    cause: String,
    logged_at: Option<Seconds>,
}

#[derive(Debug)]
pub struct Status(Mutex<BTreeMap<Part, Trouble>>);

impl Default for Status {
    fn default() -> Self {
        let starting = |part| (part, Trouble { cause: "starting".into(), logged_at: None });
        Self(Mutex::new([Part::Input, Part::Map, Part::Merge].map(starting).into()))
    }
}

impl Status {
    /// Why the run is not ready, if it is not.
    pub fn trouble(&self) -> Option<String> {
        self.worst().map(|(_, cause)| cause)
    }

    /// The same, with the part that has failed. A wait has none.
    pub(crate) fn worst(&self) -> Option<(Option<Part>, String)> {
        let troubles = self.0.lock().ok()?;
        let (&part, trouble) = troubles.iter().min_by_key(|(_, trouble)| trouble.logged_at.is_none())?;
        Some((trouble.logged_at.map(|_| part), trouble.cause.clone()))
    }

    pub(crate) fn complain(&self, part: Part, cause: &str) {
        let Ok(mut troubles) = self.0.lock() else { return };
        let now = clock::now().steady;
        // One cause comes with ever-changing times and counts in it.
        let words =
            |cause: &str| cause.split(|letter: char| letter.is_ascii_digit() || letter == '(').next().map(String::from);
        let same = troubles.get(&part).filter(|trouble| words(&trouble.cause) == words(cause));
        let logged_at = same.and_then(|trouble| trouble.logged_at).filter(|logged_at| now - logged_at < REPEAT_AFTER);
        if logged_at.is_none() {
            tracing::warn!("{cause}; retrying");
        }
        troubles.insert(part, Trouble { cause: cause.into(), logged_at: logged_at.or(Some(now)) });
    }

    /// A stage is waiting for this in the normal course of things, or for nothing. A failure's cause says more, and stays.
    pub(crate) fn set_waiting(&self, stage: Part, what: Option<&str>) {
        let Some(what) = what else { return self.clear(stage) };
        let Ok(mut troubles) = self.0.lock() else { return };
        let cause = format!("the {} stage is waiting for {what}", if stage == Part::Merge { "merge" } else { "map" });
        if troubles.is_empty() {
            tracing::info!("not ready: {cause}");
        }
        if troubles.get(&stage).is_none_or(|trouble| trouble.logged_at.is_none()) {
            troubles.insert(stage, Trouble { cause, logged_at: None });
        }
    }

    /// Of a run with nothing to wait for.
    pub(crate) fn clear_all(&self) {
        self.0.lock().iter_mut().for_each(|troubles| troubles.clear());
    }

    pub(crate) fn clear(&self, part: Part) {
        if let Ok(mut troubles) = self.0.lock()
            && troubles.remove(&part).is_some()
            && troubles.is_empty()
        {
            tracing::info!("ready");
        }
    }
}
