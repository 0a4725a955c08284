//! A lookup table: where it comes from, and what the queries need of it.

use std::path::PathBuf;

use crate::expr::Expr;
use crate::job::plan::Registry;
use crate::record::{Field, Fields, Syntax};
use crate::state::lookup::SharedRows;

/// `[table.NAME]`
#[derive(Clone, Debug)]
pub struct TableSource {
    pub name: String,
    pub place: Place,
    /// That of CSV is JSON, which its rows are turned into.
    pub syntax: Syntax,
    pub registry: Option<Registry>,
    pub max_bytes: usize,
}

#[derive(Clone, Debug)]
pub enum Place {
    Topic(String),
    File { path: PathBuf, is_csv: bool },
}

#[derive(Clone, Debug)]
pub struct Lookup {
    pub source: TableSource,
    /// Its columns.
    pub fields: Fields,
    /// Those that a query has said are the table's, and those that may as well be the record's.
    pub named: Vec<Field>,
    pub guessed: Vec<Field>,
    /// The parts of each key that it is joined by.
    pub keys: Vec<Vec<Expr>>,
    pub rows: SharedRows,
}

impl Lookup {
    pub fn new(source: TableSource) -> Self {
        let (fields, named, guessed, keys, rows) = Default::default();
        Self { source, fields, named, guessed, keys, rows }
    }

    /// Whether any of its rows has had a value in this field.
    pub fn has(&self, field: &Field) -> bool {
        self.fields.iter().any(|(slot, known)| known == field && self.rows.read().has_values.get(slot) == Some(&true))
    }
}
