//! Time zones, from the copy of the IANA database that is in the binary. So all instances agree, and none needs files
//! on its host.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use jiff::tz::{TimeZone, TimeZoneDatabase};

static DATABASE: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

/// By their names in lower case. Each is read when it is first used.
static ZONES: LazyLock<BTreeMap<String, OnceLock<Option<TimeZone>>>> =
    LazyLock::new(|| Timezone::names().map(|name| (name.to_lowercase(), OnceLock::new())).collect());

static UTC: TimeZone = TimeZone::UTC;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timezone(pub &'static TimeZone);

impl Timezone {
    pub fn utc() -> Self {
        Self(&UTC)
    }

    pub fn named(name: &str) -> Option<Self> {
        // The database answers to `Etc/Unknown`, with a zone that acts as UTC.
        let read = || DATABASE.get(name).ok().filter(|zone| !zone.is_unknown());
        ZONES.get(&name.to_lowercase())?.get_or_init(read).as_ref().map(Self)
    }

    pub fn names() -> impl Iterator<Item = String> {
        DATABASE.available().map(|name| name.to_string())
    }

    pub fn name(self) -> &'static str {
        self.0.iana_name().unwrap_or("UTC")
    }
}

impl Ord for Timezone {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name().cmp(other.name())
    }
}

impl PartialOrd for Timezone {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
