//! A CSV file as JSON objects, one for each row.
//!
//! Its delimiter is the one that cuts its header into the most names. A column is of numbers, or of truths, if all of its
//! cells are spelt as JSON spells those. So `007` stays text, and with it the rest of its column. An empty cell is null.

use std::borrow::Cow;
use std::io::Read;

use csv::{Reader, ReaderBuilder, StringRecord};

use crate::record::canonical::write_json;
use crate::record::{Value, json};

const DELIMITERS: [u8; 4] = *b"|\t;,";

/// It is read as a last line. The library takes a quote that is never closed to run to the end, and so to swallow this.
const SENTINEL: &str = "\u{4}";

pub struct Csv<'a> {
    text: &'a str,
    delimiter: u8,
    /// The lines before `text`.
    skipped: u64,
    pub names: Vec<String>,
}

impl<'a> Csv<'a> {
    pub fn new(text: &'a str) -> Result<Self, String> {
        // Excel may name the delimiter in a line of its own.
        let named = text
            .split_once('\n')
            .and_then(|(first, rest)| Some((*first.strip_prefix("sep=")?.as_bytes().first()?, rest)));
        let with = |delimiter, text| {
            let csv = Self { text, delimiter, skipped: named.is_some().into(), names: Vec::new() };
            let names = csv.reader().headers().map(|names| names.iter().map(|it| it.trim().into()).collect());
            Self { names: names.unwrap_or_default(), ..csv }
        };
        let widest = || DELIMITERS.map(|delimiter| with(delimiter, text)).into_iter().max_by_key(|csv| csv.names.len());
        let csv = named.map(|(delimiter, rest)| with(delimiter, rest)).or_else(widest);
        csv.filter(|csv| csv.names != [SENTINEL])
            .ok_or_else(|| "1: it is empty, and needs a line with the columns' names".into())
    }

    fn reader(&self) -> Reader<impl Read> {
        let input = self.text.as_bytes().chain(&b"\n"[..]).chain(SENTINEL.as_bytes());
        ReaderBuilder::new().delimiter(self.delimiter).flexible(true).from_reader(input)
    }

    /// Hands over each row with its line. An error begins with its line and a colon.
    fn each_row(&self, mut each: impl FnMut(u64, &StringRecord) -> Result<(), String>) -> Result<(), String> {
        let (mut reader, mut row, mut line, mut uneven) = (self.reader(), StringRecord::new(), 1, None);
        while reader.read_record(&mut row).map_err(|error| format!("{line}: {error}"))? {
            // The library counts the line before, if it has yet to pass that line's end or some blank ones.
            let start = row.position().map_or((0, 1), |it| (it.byte() as usize, it.line()));
            let blank = self.text.as_bytes().iter().skip(start.0).take_while(|byte| b"\r\n".contains(byte));
            if let Some(error) = uneven.take() {
                return Err(error);
            } else if row.len() == 1 && &row[0] == SENTINEL {
                return Ok(());
            }
            line = self.skipped + start.1 + blank.filter(|&&byte| byte == b'\n').count() as u64;
            let named = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
            let filled = (0..row.len()).rfind(|&at| !row[at].trim().is_empty()).map_or(0, |last| last + 1);
            if filled > 0 && (row.len() < named || filled > self.names.len()) {
                let (delimiter, cells) = (char::from(self.delimiter), row.len());
                uneven = Some(format!(
                    "{line}: it has {cells} cell(s) where the header has {named}, with {delimiter:?} between them"
                ));
            } else if filled > 0 {
                let written = self.text.get(start.0..reader.position().byte() as usize).or(self.text.get(start.0..));
                each(line, &without_padding(&row, written.unwrap_or_default()))?;
            }
        }
        Err(format!("{line}: a quote is never closed"))
    }

    /// Hands over each row as an object, with its line.
    pub fn each_object(&self, mut each: impl FnMut(u64, &[u8]) -> Result<(), String>) -> Result<(), String> {
        let mut kinds = vec![[true; 2]; self.names.len()];
        self.each_row(|_, row| {
            for ([is_number, is_truth], cell) in kinds.iter_mut().zip(row).filter(|(_, cell)| !cell.is_empty()) {
                *is_number =
                    *is_number && matches!(json::parse(cell.as_bytes()), Some(Value::Integer(_) | Value::Decimal(_)));
                *is_truth &= ["true", "false"].iter().any(|truth| truth.eq_ignore_ascii_case(cell));
            }
            Ok(())
        })?;
        let mut object = Vec::new();
        self.each_row(|line, row| {
            object.clear();
            for ((name, kind), cell) in self.names.iter().zip(&kinds).zip(row).filter(|((name, _), _)| !name.is_empty())
            {
                object.push(if object.is_empty() { b'{' } else { b',' });
                write_json(name, &mut object);
                object.push(b':');
                match kind {
                    _ if cell.is_empty() => object.extend(b"null"),
                    [false, false] => write_json(cell, &mut object),
                    _ => object.extend(cell.bytes().map(|byte| byte.to_ascii_lowercase())),
                }
            }
            object.push(b'}');
            each(line, &object)
        })
    }
}

/// Takes off the spaces around each cell that has no quotes in the row as it was `written`.
fn without_padding<'r>(row: &'r StringRecord, written: &str) -> Cow<'r, StringRecord> {
    let is_padded =
        |cell: &str| cell.trim_matches(' ') != cell && !written.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
    if !row.iter().any(is_padded) {
        return Cow::Borrowed(row);
    }
    Cow::Owned(row.iter().map(|cell| if is_padded(cell) { cell.trim_matches(' ') } else { cell }).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String, String> {
        let mut objects = String::new();
        Csv::new(text)?.each_object(|_, object| {
            objects.push_str(str::from_utf8(object).unwrap());
            Ok(())
        })?;
        Ok(objects)
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let rows = r#"{"id":1,"zip":"007","name":"a;b, \"c\"","ok":true}{"id":2.5,"zip":"12","name":null,"ok":false}"#;
        for text in [
            "id,zip,name,ok\n1,007,\"a;b, \"\"c\"\"\",true\n2.5,12,,false",
            "\"id\";\"zip\";\"name\";\"ok\"\r\n1;007;\"a;b, \"\"c\"\"\";TRUE\r\n\r\n2.5;12;;FALSE\r\n;;;\r\n",
            "sep=|\r\nid|zip|name|ok|\r\n1|007|a;b, \"c\"|true|\r\n2.5|12||false\r\n",
            "id \t zip\tname\tok\r1\t007\ta;b, \"c\"\ttrue\r2.5\t12\t\tfalse\r  \r",
        ] {
            assert_eq!(read(text).as_deref(), Ok(rows), "{text:?}");
        }
        assert_eq!(read("a, b,c\n x , 1,\" y \"").as_deref(), Ok(r#"{"a":"x","b":1,"c":" y "}"#));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, error) in [
            ("", "1: it is empty"),
            ("a,b\r\n1,2\r\n\r\n3\r\n4,5\r\n", "4: it has 1 cell(s) where the header has 2"),
            ("a,b\n1,2,3\n", "2: it has 3 cell(s)"),
            ("a,b\n1,2\n3,\"x\n4,5\n", "3: a quote is never closed"),
            ("a,b\n\"1,2\n3,4\n", "2: a quote is never closed"),
        ] {
            assert!(read(text).unwrap_err().starts_with(error), "{text:?}: {:?}", read(text));
        }
    }
}
