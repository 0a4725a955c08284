//! Rows on stdout. Each comes as a JSON object. Text from records never reaches a terminal with its control characters.

use std::io::{self, BufWriter, IsTerminal, Write};

use foldhash::HashMap;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::job::pipeline::{Column, Content};
use crate::record::survey::printable;
use crate::record::{Number, Value, json};

/// On a terminal, a wider cell is cut.
const CELL_WIDTH_MAX: usize = 60;

/// The significant digits of an estimate in a table.
const ESTIMATE_DIGITS: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Table,
    Json,
    Csv,
}

#[derive(Clone, Default)]
enum Cell {
    #[default]
    Null,
    Number(String),
    Text(String),
}

pub struct Printer<W: Write> {
    form: Form,
    out: BufWriter<W>,
    is_terminal: bool,
    /// The columns in the order in which they were first met.
    names: Vec<String>,
    places: HashMap<String, usize>,
    /// Whether the query has `*`, so that its columns are known only once all rows are.
    has_star: bool,
    /// Those that wait for the widths of a table, or for the header of a CSV.
    rows: Vec<Vec<Cell>>,
    has_header: bool,
    /// Set for estimates: the share of the input that they are from.
    share_read: Option<f64>,
}

impl Cell {
    fn of(value: Value<'_>) -> Self {
        match value {
            Value::Null => Cell::Null,
            Value::Integer(integer) => Cell::Number(integer.to_string()),
            Value::Decimal(digits) => Cell::Number(lossy(digits)),
            Value::Nested(json) => Cell::Text(lossy(json)),
            Value::Bool(truth) => Cell::Text(truth.to_string()),
            Value::Time(units, nanos)
                if let Ok(time) = jiff::Timestamp::from_nanosecond(i128::from(units) * i128::from(nanos)) =>
            {
                Cell::Text(time.to_string())
            }
            _ => Cell::Text(lossy(&value.text().unwrap_or_default())),
        }
    }

    /// Its text, with no more digits after the point than an estimate deserves.
    fn brief(&self) -> String {
        match self {
            Cell::Number(digits) if let Some(number) = digits.parse::<f64>().ok().filter(|_| digits.contains('.')) => {
                let places = (ESTIMATE_DIGITS - 1.0 - number.abs().log10().floor()).clamp(0.0, 12.0) as usize;
                if number == 0.0 { "0".into() } else { format!("{number:.places$}") }
            }
            Cell::Number(text) | Cell::Text(text) => text.clone(),
            Cell::Null => "NULL".into(),
        }
    }
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn name_of(name: Option<Value<'_>>) -> String {
    lossy(&name.and_then(Value::text).unwrap_or_default())
}

pub type Members<'a> = Vec<(String, Value<'a>)>;

/// Those of a JSON object, in order.
pub fn members(object: &[u8]) -> Members<'_> {
    json::children(object).into_iter().map(|(name, value)| (name_of(name), value)).collect()
}

impl<W: Write> Printer<W> {
    pub fn new(form: Form, columns: &[Column], out: W) -> Self {
        let has_star = columns.iter().any(|column| matches!(column.content, Content::Members(..)));
        let (names, places, rows, has_header, share_read) = Default::default();
        let (out, is_terminal) = (BufWriter::new(out), io::stdout().is_terminal());
        let mut printer = Self { form, out, is_terminal, names, places, has_star, rows, has_header, share_read };
        columns.iter().filter(|_| !has_star).for_each(|column| _ = printer.place(&column.name));
        printer
    }

    /// The rows will say how sure they are. A table has that in their cells, and CSV in more columns.
    pub fn expect_estimates(&mut self, columns: &[Column]) {
        self.share_read = Some(1.0);
        if self.form == Form::Csv {
            columns.iter().flat_map(Column::flat_doubts).chain(["_read".into()]).for_each(|name| _ = self.place(&name));
        }
    }

    fn cell<'r>(&mut self, row: &'r mut Vec<Cell>, name: &str) -> &'r mut Cell {
        let place = self.place(name);
        row.resize(row.len().max(place + 1), Cell::Null);
        &mut row[place]
    }

    /// Adds what a row says of one column: its interval, or which bound it is.
    fn add_doubt(&mut self, row: &mut Vec<Cell>, name: &str, doubt: Value<'_>) {
        let ends = if let Value::Nested(ends) = doubt { json::children(ends) } else { Vec::new() };
        match (self.form, &ends[..]) {
            (Form::Csv, &[(_, low), (_, high)]) => {
                *self.cell(row, &format!("{name}_low")) = Cell::of(low);
                *self.cell(row, &format!("{name}_high")) = Cell::of(high);
            }
            (Form::Csv, _) => *self.cell(row, &format!("{name}_bound")) = Cell::of(doubt),
            (_, &[(_, low), (_, high)]) => {
                let cell = self.cell(row, name);
                *cell =
                    Cell::Number(format!("{} ({} to {})", cell.brief(), Cell::of(low).brief(), Cell::of(high).brief()));
            }
            _ => {
                if let Cell::Number(text) | Cell::Text(text) = self.cell(row, name) {
                    text.insert_str(0, if doubt == Value::Text(b"lower") { "≥ " } else { "≤ " });
                }
            }
        }
    }

    fn place(&mut self, name: &str) -> usize {
        self.places.get(name).copied().unwrap_or_else(|| {
            self.places.insert(name.into(), self.names.len());
            self.names.push(name.into());
            self.names.len() - 1
        })
    }

    pub fn row(&mut self, object: &[u8]) -> io::Result<()> {
        if self.form == Form::Json {
            return self.out.write_all(object).and_then(|()| self.out.write_all(b"\n"));
        }
        self.add(members(object));
        Ok(())
    }

    /// Adds a row to a table or a CSV.
    pub fn add(&mut self, members: Members<'_>) {
        let mut row = Vec::new();
        members.into_iter().for_each(|(name, value)| match (name.as_str(), value, self.share_read) {
            ("_intervals" | "_bounds", Value::Nested(doubts), Some(_)) => {
                json::each_child(doubts, |name, doubt| self.add_doubt(&mut row, &name_of(name), doubt))
            }
            ("_read", _, Some(_)) if self.form == Form::Table => self.share_read = value.number().map(Number::as_f64),
            (name, ..) => *self.cell(&mut row, name) = Cell::of(value),
        });
        self.rows.push(row);
    }

    /// Writes the rows so far, if they need not wait for the rest.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.form == Form::Csv && !self.has_star && !self.rows.is_empty() {
            self.csv()?;
        }
        self.out.flush()
    }

    pub fn finish(&mut self) -> io::Result<()> {
        match self.form {
            Form::Table => self.table()?,
            Form::Csv if !self.names.is_empty() => self.csv()?,
            Form::Csv | Form::Json => {}
        }
        self.out.flush()
    }

    fn csv(&mut self) -> io::Result<()> {
        let header = (!std::mem::replace(&mut self.has_header, true))
            .then(|| self.names.iter().cloned().map(Cell::Text).collect());
        let mut writer = csv::Writer::from_writer(Vec::new());
        for mut row in header.into_iter().chain(self.rows.drain(..)) {
            row.resize(self.names.len(), Cell::Null);
            writer.write_record(row.into_iter().map(|cell| match cell {
                Cell::Null => String::new(),
                Cell::Text(text) if self.is_terminal => printable(&text),
                Cell::Number(text) | Cell::Text(text) => text,
            }))?;
        }
        self.out.write_all(&writer.into_inner().map_err(|error| error.into_error())?)
    }

    /// The text of a cell in a table.
    fn shown(&self, cell: &Cell) -> String {
        let text = match cell {
            Cell::Null => return "NULL".into(),
            Cell::Number(digits) => return digits.clone(),
            Cell::Text(text) => printable(text),
        };
        if !self.is_terminal || text.width() <= CELL_WIDTH_MAX {
            return text;
        }
        let mut width = 0;
        let fits = |letter: &char| {
            width += letter.width().unwrap_or(0);
            width < CELL_WIDTH_MAX
        };
        text.chars().take_while(fits).chain(['…']).collect()
    }

    /// As `psql` draws it. A column of numbers is aligned to the right.
    fn table(&mut self) -> io::Result<()> {
        let (rows, columns) = (std::mem::take(&mut self.rows), self.names.len());
        let cells = |at: usize| rows.iter().map(move |row| row.get(at).unwrap_or(&Cell::Null));
        let names: Vec<_> = self.names.iter().map(|name| self.shown(&Cell::Text(name.clone()))).collect();
        let widths = Vec::from_iter(
            (0..columns).map(|at| cells(at).map(|it| self.shown(it).width()).fold(names[at].width(), usize::max)),
        );
        let is_numeric = Vec::from_iter((0..columns).map(|at| !cells(at).any(|cell| matches!(cell, Cell::Text(_)))));
        let line = |texts: Vec<String>| {
            let padded = texts.iter().enumerate().map(|(at, text)| {
                let space = " ".repeat(widths[at] - text.width());
                if is_numeric[at] { space + text } else { format!("{text}{space}") }
            });
            format!(" {}", Vec::from_iter(padded).join(" | ")).trim_end().to_owned()
        };
        if columns > 0 {
            writeln!(self.out, "{}", line(names))?;
            writeln!(self.out, "-{}-", Vec::from_iter(widths.iter().map(|&width| "-".repeat(width))).join("-+-"))?;
        }
        for row in &rows {
            let line = line((0..columns).map(|at| self.shown(row.get(at).unwrap_or(&Cell::Null))).collect());
            writeln!(self.out, "{line}")?;
        }
        let sample = self.share_read.filter(|&share| share < 1.0).map(|share| {
            format!(
                ", estimated from {}% of the input, with 95% intervals",
                Cell::Number(format!("{:.9}", 100.0 * share)).brief()
            )
        });
        writeln!(
            self.out,
            "({} row{}{})",
            rows.len(),
            if rows.len() == 1 { "" } else { "s" },
            sample.unwrap_or_default()
        )
    }
}
