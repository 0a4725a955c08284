"""Seeded window functions, each written for dslash and for DuckDB, which has none and gets them by joins."""

from random import Random

from sql_expressions import Sql

# A record is in `hops` windows.
HOPPING = """(SELECT *, {start} AS window_start, {end} AS window_end FROM {table}, range({hops}) AS hops(hop))"""

CUMULATING = """(SELECT *, {start} AS window_start, least({step_end}, {end}) AS window_end
    FROM {table}, range(1, 200) AS hops(hop) WHERE window_end > ts AND {step_start} < {end})"""

# A session begins where its group has had no record for the gap.
SESSIONS = """(SELECT *, min(ts) OVER visit AS window_start, max(ts) OVER visit + {gap} AS window_end FROM (
    SELECT *, sum(is_first) OVER (PARTITION BY {keys} ORDER BY ts) AS number FROM (
      SELECT *, coalesce(ts - lag(ts) OVER (PARTITION BY {keys} ORDER BY ts) >= {gap}, true)::INT AS is_first
      FROM {table}{where})) WINDOW visit AS (PARTITION BY {keys}, number))"""

# They change their clocks on different days, by different amounts, or at midnight.
ZONES = ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Havana", "Asia/Kathmandu"]


class Windows:
    """With a zone they are days to months long, and otherwise seconds."""

    def __init__(self, random: Random, zone: str | None) -> None:
        self.random, self.zone = random, zone

    def call(self, function: str, table: str, lengths: list[str]) -> str:
        if self.random.random() < 0.3:
            return f"TABLE({function}(TABLE {table}, DESCRIPTOR(ts), {', '.join(lengths)}))"
        return f"{function}({table}, ts, {', '.join(lengths)})"

    def edge(self, length: str, later: str) -> str:
        """The time that is `later` on the zone's clocks than the start of the stretch of this length with `ts`."""
        if self.zone is None:
            return f"(time_bucket({length}, ts, TIMESTAMP '1970-01-01') + {later})"
        local = f"timezone('{self.zone}', timezone('UTC', ts))"
        return f"timezone('UTC', timezone('{self.zone}', time_bucket({length}, {local}) + {later}))"

    def length(self, count: int, unit: str) -> str:
        return f"INTERVAL '{count}' {unit}"

    def tumbling_or_hopping(self, table: str, hops: int) -> Sql:
        calendar = [(1, "DAY"), (3, "DAY"), (1, "WEEK"), (1, "MONTH")]
        count, unit = self.random.choice(calendar if self.zone else [(20, "SECOND"), (45, "SECOND"), (60, "SECOND")])
        slide, size = self.length(count, unit), self.length(hops * count, unit)
        start, end = self.edge(slide, f"-hop * {slide}"), self.edge(slide, f"({hops} - hop) * {slide}")
        ours = self.call("HOP", table, [slide, size]) if hops > 1 else self.call("TUMBLE", table, [size])
        return Sql(ours, HOPPING.format(table=table, start=start, end=end, hops=hops))

    def cumulating(self, table: str) -> Sql:
        calendar = [((8, "HOUR"), (1, "DAY")), ((1, "DAY"), (1, "WEEK")), ((1, "DAY"), (1, "MONTH"))]
        lengths = self.random.choice(calendar) if self.zone else ((15, "SECOND"), (1, "MINUTE"))
        step, size = (self.length(*length) for length in lengths)
        start, end = self.edge(size, f"0 * {size}"), self.edge(size, size)
        # Steps of hours are time that passes, whatever the clocks show.
        step_start, step_end = (
            f"{start} + {hop} * {step}" if "HOUR" in step else self.edge(size, f"{hop} * {step}")
            for hop in ("(hop - 1)", "hop")
        )
        theirs = CUMULATING.format(table=table, start=start, end=end, step_start=step_start, step_end=step_end)
        return Sql(self.call("CUMULATE", table, [step, size]), theirs)

    def any(self, table: str, may_overlap: bool) -> Sql:
        hops = self.random.choice([1, 1, 3, 0]) if may_overlap else 1
        return self.tumbling_or_hopping(table, hops) if hops else self.cumulating(table)

    def sessions(self, keys: Sql, where: Sql) -> Sql:
        """Some gaps are exactly the time between two records."""
        gap = self.length(
            *self.random.choice([(46, "HOUR"), (3, "DAY")] if self.zone else [(9, "SECOND"), (20, "SECOND")])
        )
        theirs = SESSIONS.format(table="input", gap=gap, keys=keys.theirs or "NULL", where=where.theirs)
        return Sql(self.call("SESSION", "input", [gap]), theirs)
