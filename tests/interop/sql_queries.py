"""Seeded queries with every clause, each written for dslash and for DuckDB, which has no window functions."""

from dataclasses import dataclass
from random import Random

from sql_expressions import Expressions, Sql
from sql_windows import Windows

TYPES = ["int", "float", "decimal", "text", "bool", "time"]

# The lookup table. A `code` may be in several rows, and `num` is the same number however it is written.
PLANS = 'code;num;tier\r\nx;1;10\r\ny;2.0;20\r\ny;3;\r\n"é\n";;40\r\n;404;50\r\n'
PLAN_COLUMNS = {"code": "VARCHAR", "num": "DOUBLE", "tier": "BIGINT"}


@dataclass(frozen=True)
class Query:
    sql: Sql
    # Whether the order of its rows is part of the answer.
    is_sorted: bool = False


class Queries:
    def __init__(self, random: Random, zone: str | None) -> None:
        self.random, self.expressions, self.windows = random, Expressions(random), Windows(random, zone)

    def maybe(self, chance: float) -> bool:
        return self.random.random() < chance

    def any(self, depth: int = 2, types: list[str] = TYPES) -> Sql:
        return self.expressions.of(self.random.choice(types), depth)

    def where(self) -> Sql:
        return Sql.of(" WHERE {}", self.expressions.of("bool")) if self.maybe(0.4) else Sql("", "")

    def ranked_records(self, table: Sql, windowed: bool) -> Sql:
        """Mostly what is left of duplicates. Ties go to the earlier line, which DuckDB must be told."""
        partition = ", ".join(
            ["window_end"] * windowed + self.random.sample(["k", "i", "b"], self.random.randint(1, 2))
        )
        order = self.random.choice(["ts", "ts", "ts DESC", "f DESC NULLS FIRST, ts"])
        function = self.random.choice(["row_number", "row_number", "row_number", "rank"])
        over = f"{function}() OVER (PARTITION BY {partition} ORDER BY {order}"
        rank = Sql(f"{over})", over + ", id" * (function == "row_number") + ")")
        test, where = self.random.choice(["= 1", "= 1", "< 2", "<= 2"]), self.where()
        if self.maybe(0.3):
            return Sql.of("(SELECT * FROM (SELECT *, {} AS rn FROM {}{}) WHERE rn {})", rank, table, where, test)
        return Sql.of("(SELECT * FROM {}{} QUALIFY {} {})", table, where, rank, test)

    def source(self, windowed: bool, may_hop: bool, may_rank: bool = True) -> tuple[Sql, Sql, list[Sql]]:
        """A `WITH` if there is one, a `FROM`, and the integer columns that they add."""
        head, table, added = Sql("", ""), "input", []
        if self.maybe(0.25):
            head = Sql.of(
                "WITH kept AS (SELECT *, {} AS extra FROM input{}) ", self.expressions.of("int"), self.where()
            )
            table, added = "kept", ["extra"]
        source = self.windows.any(table, may_hop) if windowed else Sql(table, table)
        is_ranked = may_rank and self.maybe(0.2)
        source = Sql.of("{} AS r", self.ranked_records(source, windowed) if is_ranked else source)
        lookups = [
            (" JOIN plans AS p ON p.num = r.i", ["p.tier", "tier"]),
            (" LEFT JOIN plans ON r.k = plans.code AND plans.num < 3", ["plans.tier"]),
            (" LEFT JOIN plans p ON upper(p.code) = upper(k) AND i + 1 = p.num", ["p.tier"]),
        ]
        # Duplicates may differ in `k`, which has several matches. Those are joined before they are removed.
        joins = [
            (" JOIN plans ON plans.code = k", ["tier"]),
            (" CROSS JOIN UNNEST(l) AS t(item)", ["item", "t.item"]),
            (", UNNEST(r.events) AS e(event)", ["event.n"]),
            (" LEFT JOIN UNNEST(l) AS t(item) ON true", ["item"]),
            (" CROSS JOIN UNNEST(l) WITH ORDINALITY AS t(item, place)", ["item", "place"]),
            (" CROSS JOIN UNNEST(events) AS e(event) CROSS JOIN UNNEST(event.tags) AS t(tag)", ["length(tag)"]),
            (" CROSS JOIN UNNEST(string_split(s, ',')) AS t(piece)", ["length(piece)"]),
        ]
        join, columns = self.random.choice(lookups if is_ranked else lookups + joins) if self.maybe(0.45) else ("", [])
        return head, Sql.of("{}{}", source, join), [Sql(it, it) for it in [*added, *columns, "r.i"]]

    def projection(self, windowed: bool, may_rank: bool) -> Query:
        head, source, added = self.source(windowed, may_hop=False, may_rank=may_rank)
        values = [self.any(3), self.any(), self.any(2, ["interval"]), self.random.choice(added)]
        values[2] = Sql.of("{}::VARCHAR", values[2])
        columns = Sql.join([Sql.of("{} AS {}", value, f"c{at}") for at, value in enumerate(values)])
        window = ", window_start, window_end" if windowed else ""
        return Query(Sql.of("{}SELECT id, {}{} FROM {}{}", head, columns, window, source, self.where()))

    def aggregate(self, added: list[Sql]) -> Sql:
        """Sums of floats are of small ones, whose rounding does not depend much on their order."""
        number = self.random.choice(
            [*added, Sql("i / 4", "i / 4"), Sql("price::DECIMAL(20, 2)", "price::DECIMAL(20, 2)")]
        )
        exact = self.any(1, ["int", "decimal"])
        call = self.random.choice(
            [
                Sql.of("count({})", self.random.choice(["*", "1", self.any(1)])),
                Sql.of("count(DISTINCT {})", self.any(1)),
                Sql.of("sum({})", self.random.choice([exact, number, "b"])),
                Sql.of("{}({})", self.random.choice(["avg", "stddev", "variance", "stddev_pop", "var_pop"]), number),
                Sql.of("{}({})", self.random.choice(["min", "max"]), self.any(1)),
                Sql.of("{}({})", self.random.choice(["bool_and", "bool_or"]), self.expressions.of("bool", 1)),
                Sql.of("{}({}, id)", self.random.choice(["arg_min", "arg_max"]), self.any(1)),
                # On so few values, and on integers up to 256, both sketches are exact.
                Sql.of("approx_count_distinct({})", self.any(1, ["int", "text"]), theirs="count(DISTINCT {})"),
                Sql.of(
                    "approx_quantile(i % 200, {})",
                    self.random.choice(["0.5", "1"]),
                    theirs="quantile_disc(i % 200, {})",
                ),
            ]
        )
        call = Sql.of("{} FILTER (WHERE {})", call, self.expressions.of("bool", 1)) if self.maybe(0.3) else call
        ratio = Sql.of("count(*) FILTER (WHERE {}) / count(*)", self.expressions.of("bool", 1))
        return Sql(ratio.ours, f"finite({ratio.theirs})") if self.maybe(0.1) else call

    def grouped(self, windowed: bool) -> tuple[Sql, Sql, list[str]]:
        """A `WITH`, a query whose columns `n` and `v0` are aggregates, and the names of its key."""
        head, source, added = self.source(windowed, may_hop=True)
        keys = [
            self.random.choice([Sql("k", "k"), self.any(1), self.any(1), *added])
            for _ in range(self.random.randrange(3))
        ]
        names = [f"k{at}" for at in range(len(keys))]
        keys = [Sql.of("CASE WHEN id >= 0 THEN {} END", key) if key.ours[0] == "(" else key for key in keys]
        window = ["window_start", "window_end"] if windowed else []
        columns = [Sql(it, it) for it in window] + [Sql.of("{} AS {}", *pair) for pair in zip(keys, names, strict=True)]
        ways = ["ALL", ", ".join(window + names), ", ".join(str(at + 1) for at in range(len(columns)))]
        way = self.random.choice([*ways, Sql.join([Sql(it, it) for it in window] + keys)])
        values = [Sql.of("{} AS {}", self.aggregate(added), f"v{at}") for at in range(self.random.randint(1, 4))]
        selected = Sql.join([*columns, Sql("count(*) AS n", "count(*) AS n"), *values])
        query = Sql.of("SELECT {} FROM {}{}", selected, source, self.where())
        query = Sql.of("{} GROUP BY {}", query, way) if columns else query
        if self.maybe(0.3):
            query = Sql.of(
                "{} HAVING {}", query, self.random.choice(["n > 1", "count(*) <> 2 AND max(i) > 0", "sum(i) < 50"])
            )
        # DuckDB cannot rank with `GROUP BY ALL`.
        if names and way != "ALL" and self.maybe(0.4):
            query = Sql.of("{} QUALIFY {} <= 2", query, self.ranking(window, names))
        return head, query, window + names

    def ranking(self, window: list[str], names: list[str]) -> str:
        partition = window[1:] + names[: self.random.randrange(len(names))]
        function = self.random.choice(["row_number", "rank", "dense_rank"])
        direction = self.random.choice(["", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
        order = ["n DESC", *(name + direction for name in names if function == "row_number")]
        return (
            f"{function}() OVER ({'PARTITION BY ' * bool(partition)}{', '.join(partition)} ORDER BY {', '.join(order)})"
        )

    def aggregation(self, windowed: bool) -> tuple[Sql, list[str]]:
        """With it come the columns that tell its rows apart."""
        head, query, keys = self.grouped(windowed)
        window, names = keys[: 2 * windowed], keys[2 * windowed :]
        kept = keys[: self.random.randint(len(window), len(keys))]
        listed = "".join(f"{name}, " for name in kept)
        outer = self.random.randrange(8)
        if outer == 0:
            values = "count(*) AS groups, max(n) AS most, sum(n) / 2 AS half, count(DISTINCT n) AS sizes"
            return Sql.of("{}SELECT {}{} FROM ({}) AS g GROUP BY ALL", head, listed, values, query), kept
        if outer == 1:
            return Sql.of("{}SELECT DISTINCT {}n FROM ({}) AS g", head, listed, query), [*kept, "n"]
        if outer == 2 and names:
            ranked = Sql.of("SELECT *, {} AS place FROM ({}) AS g", self.ranking(window, names), query)
            return Sql.of("{}SELECT * FROM ({}) AS h WHERE place <= 3 AND n > 0", head, ranked), keys
        return Sql.of("{}{}", head, query), keys

    def sessions(self) -> Query:
        keys, where = (
            [self.random.choice([Sql("k", "k"), Sql("b", "b"), Sql("i % 2", "i % 2")])][: self.random.randrange(2)],
            self.where(),
        )
        columns = [Sql.of("{} AS k0", key) for key in keys] + [Sql.of("{} AS v0", self.aggregate([Sql("i", "i")]))]
        source, having = self.windows.sessions(Sql.join(keys), where), self.random.choice(["", " HAVING n > 1"])
        select = "SELECT window_start, window_end, count(*) AS n, {} FROM {}{} GROUP BY ALL{}"
        return Query(Sql.of(select, Sql.join(columns), source, where, having))

    def for_job(self) -> Query:
        if self.maybe(0.3):
            return self.projection(self.maybe(0.3), may_rank=False)
        return self.sessions() if self.maybe(0.2) else Query(self.aggregation(windowed=True)[0])

    def ad_hoc(self) -> Query:
        if self.maybe(0.4):
            return self.projection(self.maybe(0.2), may_rank=True) if self.maybe(0.85) else self.sessions()
        query, keys = self.aggregation(windowed=self.maybe(0.3))
        if not keys or self.maybe(0.5):
            return Query(query)
        order = ", ".join(key + self.random.choice(["", " DESC", " NULLS FIRST"]) for key in keys)
        return Query(
            Sql.of("{} ORDER BY {}{}", query, order, self.random.choice(["", " LIMIT 4", " LIMIT 3 OFFSET 1"])), True
        )
