//! Ways of cutting all of time into *cells* that follow one another: by a fixed length, or by a calendar.

use std::fmt;

use jiff::civil::{Date, date};
use jiff::{SignedDuration, Timestamp};

use super::time::Millis;
use super::timezone::Timezone;

pub const DAY: Millis = 86_400_000;

/// Days are counted from this Monday, and months from its own, as DuckDB's `time_bucket` counts them.
const ORIGIN: Date = date(2000, 1, 3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grid {
    /// Counted from the Unix epoch.
    Fixed(Millis),
    /// These two begin at the zone's midnight, or when its day does.
    Days(i64, Timezone),
    Months(i64, Timezone),
}

impl Grid {
    /// The start of the cell that holds `time`.
    #[inline]
    pub fn floor(self, time: Millis) -> Millis {
        self.shift(time, 0)
    }

    /// The start of the cell that is so many after the one that holds `time`.
    #[inline]
    pub fn shift(self, time: Millis, cells: i64) -> Millis {
        match self {
            Grid::Fixed(length) => time - time.rem_euclid(length) + cells * length,
            // Outside of the calendar's years, where no record is, each millisecond is a cell.
            Grid::Days(_, zone) | Grid::Months(_, zone) => {
                self.cell_of(time, zone).and_then(|cell| self.start_of(cell + cells, zone)).unwrap_or(time + cells)
            }
        }
    }

    fn cell_of(self, time: Millis, zone: Timezone) -> Option<i64> {
        let day = zone.0.to_datetime(Timestamp::from_millisecond(time).ok()?).date();
        let cell = match self {
            Grid::Months(months, _) => {
                (12 * i64::from(day.year() - ORIGIN.year()) + i64::from(day.month() - 1)).div_euclid(months)
            }
            _ => (day.duration_since(ORIGIN).as_millis() as Millis).div_euclid(self.length()),
        };
        // Where clocks go back across midnight, the old day's date shows again after the new day has begun.
        Some(cell + i64::from(self.start_of(cell + 1, zone)? <= time))
    }

    fn start_of(self, cell: i64, zone: Timezone) -> Option<Millis> {
        let day = match self {
            Grid::Months(months, _) => {
                let year = i16::try_from(i64::from(ORIGIN.year()) + (cell * months).div_euclid(12)).ok()?;
                Date::new(year, (cell * months).rem_euclid(12) as i8 + 1, 1).ok()?
            }
            _ => ORIGIN.checked_add(SignedDuration::from_millis(cell * self.length())).ok()?,
        };
        Some(zone.0.to_timestamp(day.at(0, 0, 0, 0)).ok()?.as_millisecond())
    }

    /// That of a cell with no change of the clocks in it, if all months had 31 days.
    pub fn length(self) -> Millis {
        match self {
            Grid::Fixed(length) => length,
            Grid::Days(days, _) => days * DAY,
            Grid::Months(months, _) => months * 31 * DAY,
        }
    }

    /// A length that every cell starts at a multiple of. Since 1972, all zones are whole quarters of an hour from UTC.
    pub fn unit(self) -> Millis {
        match self {
            Grid::Fixed(length) => length,
            Grid::Days(..) | Grid::Months(..) => 15 * 60_000,
        }
    }

    /// Whether both are fixed, both are of days, or both are of months.
    pub fn is_like(self, other: Self) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }

    /// For people, as the job file has it.
    pub fn words(self) -> String {
        match self {
            Grid::Fixed(length) => {
                humantime::format_duration(std::time::Duration::from_millis(length.unsigned_abs())).to_string()
            }
            calendar => calendar.to_string(),
        }
    }
}

/// Fingerprints hash this spelling, so it never changes.
impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Grid::Fixed(length) => write!(f, "{length}"),
            Grid::Days(days, zone) => write!(f, "{days}d in {}", zone.name()),
            Grid::Months(months, zone) => write!(f, "{months}mo in {}", zone.name()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::time::Rfc3339;

    fn cell(grid: fn(i64, Timezone) -> Grid, length: i64, zone: &str, time: &str) -> String {
        let (grid, time) = (grid(length, Timezone::named(zone).unwrap()), time.parse::<Timestamp>().unwrap());
        let [start, end] = [0, 1].map(|cells| Rfc3339(grid.shift(time.as_millisecond(), cells)));
        format!("{start} {end}")
    }

    #[test]
    fn a_day_has_23_or_25_hours_when_the_clocks_change() {
        let day = |time| cell(Grid::Days, 1, "Europe/Berlin", time);
        assert_eq!(day("2024-03-31T12:00:00Z"), "2024-03-30T23:00:00Z 2024-03-31T22:00:00Z");
        assert_eq!(day("2024-10-27T22:59:59Z"), "2024-10-26T22:00:00Z 2024-10-27T23:00:00Z");
    }

    #[test]
    fn weeks_begin_on_monday_and_quarters_in_january_on_both_sides_of_the_origin() {
        assert_eq!(
            cell(Grid::Days, 7, "Asia/Kathmandu", "1999-01-03T18:15:00Z"),
            "1999-01-03T18:15:00Z 1999-01-10T18:15:00Z"
        );
        assert_eq!(
            cell(Grid::Months, 3, "America/New_York", "1999-12-31T12:00:00Z"),
            "1999-10-01T04:00:00Z 2000-01-01T05:00:00Z"
        );
    }

    #[test]
    fn cells_tile_time_where_midnight_is_skipped_or_comes_twice_or_a_day_is_left_out() {
        for (zone, around) in [
            ("America/Sao_Paulo", "2018-11-04T00:00:00Z"),
            ("America/Havana", "2024-11-03T00:00:00Z"),
            ("America/St_Johns", "2010-11-07T00:00:00Z"),
            ("Pacific/Apia", "2011-12-30T00:00:00Z"),
        ] {
            let (grid, around) = (Grid::Days(1, Timezone::named(zone).unwrap()), around.parse::<Timestamp>().unwrap());
            for time in (-200..200).map(|step| around.as_millisecond() + step * 15 * 60_000) {
                let (start, end) = (grid.floor(time), grid.shift(time, 1));
                assert!(
                    (start..end).contains(&time) && grid.floor(end) == end && grid.floor(end - 1) == start,
                    "{zone}"
                );
            }
        }
    }
}
