//! `[aggregate]` or `[repartition]`: what the job does with its records.

use xxhash_rust::xxh3::xxh3_64;

use super::named::{Named, refusal};
use super::section::{Read, Section, Setting};
use crate::control::grouping::{Grouping, Scheme};
use crate::job::edition::{Measure, Outline};
use crate::job::plan::{Aggregation, KeyPart, Repartition, Top, Work};
use crate::model::window_spec::WindowSpec;
use crate::record::{Field, Slot};
use crate::state::Values;

const MAX_GROUPS: i32 = 1_000_000;

pub fn read(root: &Section<'_>, named: &mut Named) -> Read<Work> {
    if root.get("query").is_some() {
        Ok(beside_queries())
    } else if root.get("repartition").is_some() {
        repartition(root, named).map(Work::Repartition)
    } else {
        aggregation(&root.section("aggregate")?, named).map(Work::Aggregate)
    }
}

/// A plan cannot hold queries. All that it says of a job that has them is that it has a merge stage, and no limit on groups.
pub fn beside_queries() -> Work {
    let scheme = Scheme { grouping: Grouping::Key, as_published: false };
    Work::Aggregate(Aggregation {
        group_by: Vec::new(),
        values: Values::count(),
        top: None,
        max_groups: usize::MAX / 4,
        scheme,
    })
}

fn scheme(section: &Section<'_>, default: Grouping) -> Read<Scheme> {
    let grouping = section.read("grouping", |setting| setting.choice(&Grouping::NAMES))?.unwrap_or(default);
    Ok(Scheme { grouping, as_published: section.read("as_published", Setting::boolean)?.unwrap_or(false) })
}

fn repartition(root: &Section<'_>, named: &mut Named) -> Read<Repartition> {
    let section = root.section("repartition")?;
    section.allow(&["grouping", "key", "reorder", "as_published"])?;
    if let Some(table) = root.get("window").or(root.get("aggregate")) {
        let fix = "remove it, or `[repartition]`; to do both, aggregate this job's output in a second job";
        return Err(table.error("a job with `[repartition]` copies records, and has no windows or aggregates", fix));
    }
    let reorder = section.read("reorder", Setting::boolean)?.unwrap_or(false);
    if let Some(table) = root.get("overload").filter(|_| !reorder) {
        let fix = "add `reorder = true` under `[repartition]` to accept that, or remove `[overload]`";
        return Err(table.error("records that are shed would be copied later, after newer ones", fix));
    }
    let key = section.read("key", |setting| named.field(setting))?;
    let key = key.map_or_else(|| named.fields.slot(&Field::Key), |(_, slot)| slot);
    Ok(Repartition { key, scheme: scheme(&section, Grouping::Spill)? })
}

fn aggregation(section: &Section<'_>, named: &mut Named) -> Read<Aggregation> {
    if !section.is_present() {
        section.require("group_by", "[\"severity\"]")?;
    }
    section.allow(&["group_by", "values", "grouping", "as_published", "top", "max_groups"])?;
    let group_by = section.read("group_by", |setting| key_parts(setting, named))?.unwrap_or_default();
    let values = section.read("values", |setting| values(setting, named))?.unwrap_or_else(Values::count);
    let top = section.read("top", |setting| top(&setting.table()?, &values))?;
    let max_groups =
        section.read("max_groups", |setting| setting.integer(1..=i32::MAX))?.unwrap_or(MAX_GROUPS) as usize;
    Ok(Aggregation { group_by, values, top, max_groups, scheme: scheme(section, Grouping::Key)? })
}

/// What `[aggregate]` stores. A field is known by what it stands for, so `input.fields` may change where nothing uses it.
pub fn outline(root: &Section<'_>, named: &Named, work: &Work, windows: WindowSpec) -> Read<Option<Outline>> {
    let Work::Aggregate(Aggregation { group_by, values, top, .. }) = work else { return Ok(None) };
    let (hash, meaning) = (|text: String| xxh3_64(text.as_bytes()), |field: &Field| named.context().field(field).id);
    let operands = |(_, item): (_, Setting<'_>)| {
        let operands = Values::operands(&item.text()?, &mut |field| Ok(meaning(field) as Slot));
        Ok(hash(operands.expect("the value has been read once")))
    };
    let operands = root.section("aggregate")?.section("values")?.entries().map(operands).collect::<Read<Vec<_>>>()?;
    let key = group_by.iter().map(|part| format!("{}={:x}\n", part.name, meaning(&part.field))).collect();
    let needs = |value: usize| Vec::from_iter(values.measure_of(value));
    let columns = values.columns.iter().enumerate().map(|(at, value)| (value.name.clone(), needs(at)));
    Ok(Some(Outline {
        name: None,
        windowing: Some(0),
        basis: vec![hash(windows.kind.to_string()), windows.timing.correct_for.unsigned_abs(), hash(key)],
        measures: Measure::all_of(values, &operands),
        // A value may have the name of a part of the key.
        columns: group_by.iter().map(|_| Default::default()).chain(columns).collect(),
        decisive: top.map_or(Vec::new(), |top| needs(top.by)),
    }))
}

fn key_parts(setting: &Setting<'_>, named: &mut Named) -> Read<Vec<KeyPart>> {
    let items: Vec<(Option<&str>, Setting<'_>)> = if setting.is_table() {
        setting.table()?.entries().map(|(name, item)| (Some(name), item)).collect()
    } else {
        setting.list()?.into_iter().map(|item| (None, item)).collect()
    };
    let mut parts: Vec<KeyPart> = Vec::new();
    for (name, item) in items {
        let (field, slot) = named.field(&item)?;
        let name = name.map_or_else(|| field.label(), String::from);
        if parts.iter().any(|part| part.name == name) {
            let fix = "remove one, or name them in a table: `{ first = \"a\", second = \"b\" }`";
            return Err(item.error(format_args!("two parts of the key are called `{name}`"), fix));
        }
        parts.push(KeyPart { name, field, slot });
    }
    Ok(parts)
}

fn values(setting: &Setting<'_>, named: &mut Named) -> Read<Values> {
    let mut values = Values::default();
    for (name, item) in setting.table()?.entries() {
        let (text, fix) =
            (item.text()?, "a value reads like `count()`, `sum(bytes)` or `quantile(ms, 0.99) where code < 500`");
        let pushed = values.push(name, &text, &mut |field| named.slot(field));
        pushed.map_err(|error| refusal(&item, &text, error, fix))?;
    }
    if values.columns.is_empty() {
        Err(setting.error("there is nothing to compute", "write `{ count = \"count()\" }`"))
    } else {
        Ok(values)
    }
}

fn top(section: &Section<'_>, values: &Values) -> Read<Top> {
    section.allow(&["n", "by"])?;
    let n = section.require("n", "20")?.integer(1..=i32::MAX)? as usize;
    let names: Vec<_> = values.columns.iter().map(|column| column.name.as_str()).zip(0..).collect();
    let is_plain = section.get("by").is_none() && names.len() == 1;
    Ok(Top { n, by: if is_plain { 0 } else { section.require("by", "\"count\"")?.choice(&names)? } })
}
