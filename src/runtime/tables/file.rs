//! A lookup table from a file. It is read whole or not at all.

use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Read;
use std::path::Path;

use super::csv::Csv;
use crate::engine::table::TableReader;
use crate::job::pipeline::Lookup;
use crate::model::block::Line;
use crate::record::Field;
use crate::record::survey::{advice, printable};
use crate::runtime::file::{self, RecordFile};
use crate::runtime::host;
use crate::state::lookup::LookupRows;

/// It changes when the file does.
pub fn version(path: &Path) -> Result<u64, String> {
    let facts = path.metadata().map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(BuildHasherDefault::<DefaultHasher>::default().hash_one((facts.len(), facts.modified().ok())))
}

pub fn load(table: &Lookup, path: &Path, is_csv: bool) -> Result<LookupRows, String> {
    let mut rows = LookupRows::default();
    let read = version(path).and_then(|version| {
        rows.version = Some(version);
        let file = File::open(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        if is_csv { read_csv(table, (path, file), &mut rows) } else { read_records(table, (path, file), &mut rows) }
    });
    read.map(|()| rows).map_err(|cause| printable(&format!("table `{}`: {cause}", table.source.name)))
}

fn add(reader: &mut TableReader, record: &Line, rows: &mut LookupRows) -> Result<(), String> {
    let added = reader.apply(("", 0), record, rows).map_err(|rejection| rejection.detail);
    added.and_then(|()| reader.check_size(rows)).map_err(|cause| format!("{}: {cause}", record.offset))
}

fn read_records(table: &Lookup, (path, file): (&Path, File), rows: &mut LookupRows) -> Result<(), String> {
    let failed = |error| format!("cannot read {}: {error}", path.display());
    let mut records = RecordFile::open(file, table.source.syntax.format(), false).map_err(failed)?;
    let (mut reader, mut offset) = (TableReader::new(table, records.syntax()), 0);
    while let Some((value, dropped)) = records.next_record().map_err(failed)? {
        offset += 1;
        add(&mut reader, &Line { offset, timestamp: 0, value, dropped }, rows)
            .map_err(|cause| format!("{}:{cause}", path.display()))?;
    }
    Ok(())
}

fn read_csv(table: &Lookup, (path, file): (&Path, File), rows: &mut LookupRows) -> Result<(), String> {
    let (name, limit, mut bytes) = (path.display(), table.source.max_bytes, Vec::new());
    let read = file::unzipped(file).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read {name}: {error}"))? > limit {
        return Err(format!("{name} is longer than {limit} bytes; raise `table.{}.max_size`", table.source.name));
    }
    let text = host::decode(path, &bytes)?;
    let csv = Csv::new(&text).map_err(|cause| format!("{name}:{cause}"))?;
    for path in table.named.iter().filter_map(|field| if let Field::Path(path) = field { Some(path) } else { None }) {
        let (Some(column), names) = (path.first(), Vec::from_iter(csv.names.iter().map(|name| vec![name.clone()])))
        else {
            continue;
        };
        match csv.names.iter().filter(|name| *name == column).count() {
            0 => return Err(format!("{name} has no column `{column}`{}", advice(&path[..1], &names))),
            1 => {}
            _ => return Err(format!("{name} has two columns called `{column}`")),
        }
    }
    let (mut reader, mut record) = (TableReader::new(table, None), Line::from(&b""[..]));
    let added = csv.each_object(|line, object| {
        record.offset = line as i64;
        object.clone_into(&mut record.value);
        add(&mut reader, &record, rows)
    });
    added.map_err(|cause| format!("{name}:{cause}"))
}
