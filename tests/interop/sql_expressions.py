"""Seeded records, and well-typed expressions of them, each written for dslash and for DuckDB.

The two texts differ only where the manual says that the results do. Above all, what is an error in DuckDB is null here.
"""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from random import Random

START = datetime(2024, 2, 29, 23, 58, tzinfo=UTC)

# The fields, as DuckDB is to read them. It is told of `price` as text, so that it too has the digits as written.
COLUMNS = {
    "id": "BIGINT",
    "ts": "TIMESTAMP",
    "seen_at": "TIMESTAMP",
    "i": "BIGINT",
    "wide": "BIGINT",
    "f": "DOUBLE",
    "price": "VARCHAR",
    "s": "VARCHAR",
    "k": "VARCHAR",
    "digits": "VARCHAR",
    "b": "BOOLEAN",
    "doc": "VARCHAR",
    "o": "STRUCT(n BIGINT, t VARCHAR)",
    "l": "BIGINT[]",
    "events": "STRUCT(n BIGINT, tags VARCHAR[])[]",
}

TEXTS = [
    *("", " ", "a", "A", "ab,c,,d", "  padded\t", "\u00a0wide\u3000", "/users/123?x=1", "/api/v2/orders/77", "50%_off"),
    *("Straße", "İΣé", "日本語", "e\u0301", "😀 ok", 'say "hi"', "back\\slash", "two\nlines", "it's", "null", "٣"),
    "a text that is longer than the cache of keys takes",
]
DIGITS = ["0", "7", "-12", "+3", " 42 ", "2.5", "-3.5", "1e2", "12abc", "", "true", "no", "99999999999999999999"]
DOCUMENTS = [
    *('{"a": 1, "b": {"c": [10, 20, {"d": "x"}]}}', '{"a": "te\\u00e9xt", "a": 2}', '{"a": null, "b.c": true}'),
    *('{"a": 1.50, "b": {"c": []}}', '[1, [2, 3], "z"]', '"alone"', "17", "{not json", ""),
]
TIMES = ["1969-12-31T23:59:59.9994", "2000-01-31T12:00:00", "2021-01-03T00:00:00.5", "2024-02-29T01:02:03.000456"]


def records(random: Random, count: int, step: timedelta) -> str:
    """JSON Lines, whose `ts` is out of order and may repeat. Any other field but `id` may be null or missing."""
    pick, lines = random.choice, []
    for number in range(count):
        tags = [pick(TEXTS[:6]) for _ in range(random.randrange(3))]
        fields = {
            "seen_at": json.dumps(pick(TIMES) + "Z"),
            "i": pick([0, 1, -1, 2, 3, 7, -15, 25, 100, 404]),
            "wide": pick([2**63 - 1, -(2**63), 2**53 + 1, 2**31, 1_709_251_200_123, 5]),
            "f": pick(["0.0", "0.5", "-2.5", "1.50", "0.1", "1e3", "2.675", "-1234.5678", "1e-7", "3.0", "1.5e18"]),
            "price": pick(["19.99", "0.10", "2.675", "-0.005", "1234567890123.45", "3", "1e2"]),
            "s": json.dumps(pick(TEXTS), ensure_ascii=random.random() < 0.5),
            "k": json.dumps(pick(["x", "y", "z", "é\n"])),
            "digits": json.dumps(pick(DIGITS)),
            "b": pick(["true", "false"]),
            "doc": json.dumps(pick(DOCUMENTS)),
            "o": json.dumps({"n": pick([1, 2, None]), "t": pick(TEXTS)}),
            "l": json.dumps([pick([1, 2, 3, None]) for _ in range(random.randrange(4))]),
            "events": json.dumps([{"n": pick([1, 5, None]), "tags": tags} for _ in range(random.randrange(3))]),
        }
        kept = {name: "null" if random.random() < 0.08 else it for name, it in fields.items() if random.random() > 0.05}
        time = START + random.randrange(count) * step
        kept = {"id": number, "ts": json.dumps(time.isoformat(timespec="milliseconds")[:-6] + "Z"), **kept}
        lines.append("{" + ", ".join(f'"{name}": {value}' for name, value in kept.items()) + "}\n")
    return "".join(lines)


# `<type>` stands for an expression of that type, and `<a|b>` for a choice. After `=>` is DuckDB's text, if it differs;
# there `$1` is the first of those.
LEAVES = {
    "int": ["i", "i", "o.n", "o['n']", "l[<1|2|-1|0|9>]", "events[1].n", "wide", "<0|1|2|-3|10>"],
    "float": ["f", "f", "<1e0|2.5e-1|-1e10>"],
    "decimal": ["CAST(price AS DECIMAL(20, 2))", "price::DECIMAL(22, 3)", "<1.5|0.25|-10.00>"],
    "text": ["s", "s", "k", "o.t", "digits", "events[1].tags[1]", "<'a'|''|','|'é'|'it''s'>"],
    "bool": ["b", "<true|false>"],
    "time": ["seen_at::TIMESTAMP", "CAST(ts AS TIMESTAMP)", "TIMESTAMP '2024-03-01 00:00:00'"],
    "interval": [
        "INTERVAL '<1|90>' <SECOND|MINUTE|HOUR|DAY|MONTH|YEAR>",
        "INTERVAL '1 day 2 hours'",
        "INTERVAL 3 WEEK",
    ],
    "json": ["doc::JSON", "doc -> <'a'|'b'|1|-1>", "json_extract(doc, <'$.b.c'|'$'|'/b/c/2'>)"],
}

REGEX = r"<'\d+'|'^/(\w+)/?(\w*)'|'(a)?(b)'|'^.'|'\s'|'[^a-z]+$'|'x*'|'\bok\b'|'(?i)STRA'|'[\d,[]'|'{id}'>"
PATH = "<'a'|'$.a'|'$.b.c[1]'|'$.b.c[#-1].d'|'$.\"b.c\"'|'$[1][0]'|'$.b'|'/b/c/0'|0|2>"
FORMAT = "<'%Y-%m-%d %H:%M:%S.%f'|'%d/%b/%Y:%H:%M:%S %z'|'%y%m%d %I:%M %p'|'%Y %j %T.%g'>"
UNIT = "<'second'|'minute'|'hour'|'day'|'week'|'month'|'quarter'|'year'|'millisecond'>"
COMPARE = "<=|!=|<>|<|<=|>|>=>"


def of_any_type(name: str) -> list[str]:
    it = f"<{name}>"
    return [
        f"CASE WHEN <bool> THEN {it} WHEN <bool> THEN {it} ELSE {it} END",
        f"CASE <int> WHEN 1 THEN {it} WHEN <int> THEN NULL END",
        f"<coalesce|ifnull|nullif|greatest|least>({it}, {it})",
        f"if(<bool>, {it}, {it})",
    ]


def tests_of(name: str) -> list[str]:
    it = f"<{name}>"
    return [
        f"{it} {COMPARE} {it}",
        f"{it} IS <|NOT >NULL",
        f"{it} IS <|NOT >DISTINCT FROM {it}",
        f"{it} <|NOT >BETWEEN {it} AND {it}",
        f"{it} <|NOT >IN ({it}, {it}<|, NULL>)",
    ]


RULES = {
    "int": [
        "<int> <+|-|*> <int>",
        "<int> <%|//> <int>",
        "mod(<int>, <int>)",
        "- <int>",
        "<abs|sign|round|trunc>(<int>)",
        "round(<int>, <-1|-2|1>)",
        "<length|len>(<text>)",
        "len(<l|events>)",
        "len(string_split(<text>, <','|'/'|''>))",
        "strpos(<text>, <text>)",
        "CAST(<float> AS <BIGINT|INTEGER|SMALLINT>)",
        "<decimal>::BIGINT",
        "<CAST|TRY_CAST>(digits AS <BIGINT|TINYINT>)",
        "<bool>::INTEGER",
        "TRY_CAST(doc ->> <'a'|'$.b.c[0]'> AS INTEGER)",
        "extract(<year|quarter|month|week|day|dow|isodow|doy|hour|minute|second|millisecond|microsecond> FROM <time>)",
        "date_part(<'hour'|'day'|'minute'>, <interval>)",
        "<epoch_ms|epoch_us>(<time>)",
        f"date_diff({UNIT}, <time>, <time>)",
        "<time>::DATE - <time>::DATE",
        *of_any_type("int"),
    ],
    "float": [
        "<float> <+|-|*|/|%> <float>",
        "<int> / <int>",
        "<int> <+|*> <float>",
        "<decimal> / <int>",
        "<abs|round|floor|ceil|trunc|sqrt|ln|log10|log2>(<float>)",
        "<floor|sqrt|ln>(<int>)",
        "round(<float>, <1|2|-1>)",
        "power(<float>, <2|0.5|-1>)",
        "<int> <^|**> 2",
        "exp(i)",
        "<int>::DOUBLE",
        "<CAST|TRY_CAST>(digits AS DOUBLE)",
        "epoch(<time>)",
        "epoch(<interval>)",
        "extract(epoch FROM <time>)",
        *of_any_type("float"),
    ],
    "decimal": [
        "<decimal> <+|-> <decimal>",
        "<decimal> * <i::SMALLINT|3|1.5>",
        "<decimal> % <7|0.3>",
        "<abs|floor|ceil|round|trunc>(<decimal>)",
        "round(<decimal>, <1|-1|5>)",
        "CAST(<int> AS DECIMAL(20, 2))",
        "TRY_CAST(digits AS DECIMAL(20, 1))",
        "CAST(<decimal> AS DECIMAL(<19, 0|20, 1|38, 6>))",
        *of_any_type("decimal"),
    ],
    "text": [
        "<lower|upper|trim|ltrim|rtrim>(<text>)",
        "trim(<text>, 'a/ ')",
        "trim(<LEADING|TRAILING|BOTH> '/' FROM <text>)",
        "substr(<text>, <1|2|0|-2|-30|30>)",
        "substr(<text>, <1|3|0|-2|-7>, <0|2|-2|40>)",
        "substring(<text> FROM 2 FOR 3)",
        "<left|right>(<text>, <2|0|-2>)",
        "replace(<text>, <text>, <text>)",
        "<text> || <text>",
        "<text> || <int>",
        "concat(<text>, <int>, <bool>)",
        "concat_ws('-', <text>, <int>)",
        "split_part(<text>, <','|'/'|' '|''>, <1|2|-1|0|9>)",
        "string_split(<text>, <','|'/'>)[<1|2|-1>]",
        f"regexp_extract(<text>, {REGEX}<|, 0|, 1|, 2>)",
        f"regexp_replace(<text>, {REGEX}, <'-'|''|'[\\0]'><|, 'g'|, 'gi'>)",
        r"regexp_replace(<text>, '(\w)(\w)', '\2\\\1', 'g')",
        "CAST(<int> AS VARCHAR)",
        "<f|(i / 3)|price::DECIMAL(20, 2)|b>::VARCHAR",
        "<time>::<|DATE::>VARCHAR",
        "<interval>::VARCHAR",
        f"strftime(<time>, {FORMAT})",
        "strftime(<time>, '%a %A %B %-d %-H %u %w %U %W %V %G %% %c')",
        f"doc ->> {PATH}",
        f"json_extract_string(<json>, {PATH})",
        f"json_extract(<json>, {PATH})::VARCHAR",
        "url_decode('a%20b' || k)",
        *of_any_type("text"),
    ],
    "bool": [
        "<bool> <AND|OR> <bool>",
        "<bool> AND <bool> OR NOT <bool>",
        "NOT <bool>",
        "<bool> IS <|NOT ><TRUE|FALSE>",
        f"<int> {COMPARE} <float>",
        f"<decimal> {COMPARE} <int>",
        f"i {COMPARE} '7'",
        f"<time> {COMPARE} '2021-01-03'",
        "k <|NOT >IN ('x', 'é', 'z')",
        "i <|NOT >IN (404, 1, 7)",
        "<text> <|NOT ><LIKE|ILIKE> <'a%'|'%A%'|'_'|'%'|'%,_,%'|'/%/%7'|'stra_e'|'%s'>",
        "<text> LIKE <text>",
        "<text> LIKE '%!%!_%' ESCAPE '!'",
        "<starts_with|ends_with|contains>(<text>, <text>)",
        "<contains|list_contains>(l, <int>)",
        f"<regexp_matches|regexp_full_match>(<text>, {REGEX}<|, 'i'|, 's'>)",
        f"<text> <~|!~|SIMILAR TO> {REGEX}",
        "TRY_CAST(digits AS BOOLEAN)",
        "<int>::BOOLEAN",
        "json_valid(doc)",
        "(<json> -> 'a') IS NULL",
        *(test for name in ("int", "float", "decimal", "text", "time") for test in tests_of(name)),
        f"<interval> {COMPARE} <interval>",
        *of_any_type("bool"),
    ],
    "time": [
        "<time> <+|-> <interval>",
        f"date_trunc({UNIT}, <time>)",
        f"date_trunc({UNIT}, seen_at)",
        "to_timestamp(<i|i / 3|1709251200.25>) => to_timestamp($1)::TIMESTAMP",
        "epoch_ms(<i|1709251200123>)",
        "(<time>::DATE + <1|-40>)::TIMESTAMP",
        "strptime(strftime(<time>, '%d/%m/%y %H:%M:%S.%f'), '%d/%m/%y %H:%M:%S.%f')",
        "<strptime|try_strptime>(digits, '%d')",
        "strptime('01/Mar/2024:01:00:05 <+0100|-05:30|+02>', '%d/%b/%Y:%H:%M:%S %z')"
        " => strptime('01/Mar/2024:01:00:05 $1', '%d/%b/%Y:%H:%M:%S %z')::TIMESTAMP",
        "'2024-03-01T01:00:00+02:00'::<TIMESTAMP|TIMESTAMPTZ> => '2024-03-01T01:00:00+02:00'::$1::TIMESTAMP",
        *of_any_type("time"),
    ],
    "interval": ["<time> - <time>", "<interval> <+|-> <interval>", "<interval> * <2|-3>", "INTERVAL (i) MINUTE"],
    "json": [f"<json> -> {PATH}"],
}

PLACE = re.compile(rf"{re.escape(COMPARE)}|<({'|'.join(RULES)})>|<((?:[^<>|]*\|)+[^<>|]*)>")

# DuckDB's small integers overflow sooner than those of a record, and it has floats that are not finite.
GUARDS = {"int": "TRY(({})::BIGINT)", "float": "finite(TRY({}))"}
MACROS = "CREATE MACRO finite(x) AS CASE WHEN isfinite(x) THEN x END"


@dataclass(frozen=True)
class Sql:
    ours: str
    theirs: str

    @staticmethod
    def of(template: str, *parts: "Sql | str", theirs: str | None = None) -> "Sql":
        """Fills each `{}` of a template, or of two."""
        pairs = [part if isinstance(part, Sql) else Sql(part, part) for part in parts]
        return Sql(
            template.format(*(it.ours for it in pairs)), (theirs or template).format(*(it.theirs for it in pairs))
        )

    @staticmethod
    def join(parts: "list[Sql]", separator: str = ", ") -> "Sql":
        return Sql(separator.join(it.ours for it in parts), separator.join(it.theirs for it in parts))


class Expressions:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.unused = {rule for rules in RULES.values() for rule in rules}

    def of(self, name: str, depth: int = 2) -> Sql:
        """An expression of a type, in brackets. A rule that has not been used yet is preferred."""
        if depth == 0 or self.random.random() < 0.2:
            rule = self.random.choice(LEAVES[name])
        else:
            rule = self.random.choice([it for it in RULES[name] if it in self.unused] or RULES[name])
            self.unused.discard(rule)
        ours, _, theirs = rule.partition(" => ")
        parts = [self.fill(place, depth) for place in PLACE.finditer(ours)]
        our_parts, their_parts = iter(parts), iter(parts)
        theirs = (
            theirs.replace("$1", parts[0].theirs) if theirs else PLACE.sub(lambda _: next(their_parts).theirs, ours)
        )
        return Sql(f"({PLACE.sub(lambda _: next(our_parts).ours, ours)})", GUARDS.get(name, "TRY({})").format(theirs))

    def fill(self, place: re.Match[str], depth: int) -> Sql:
        if place[1]:
            return self.of(place[1], max(depth - 1, 0))
        return Sql.of("{}", self.random.choice(place[0][1:-1].split("|")))
