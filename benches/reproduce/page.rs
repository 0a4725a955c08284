//! Where the results go: the terminal, and the marked places of a page of `docs/`.

use std::path::{Path, PathBuf};

pub struct Page {
    pub name: &'static str,
    pub missed: bool,
}

fn docs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("docs")
}

impl Page {
    /// Replaces what stands between `<!-- name -->` and `<!-- end -->`.
    pub fn write(&self, name: &str, table: &str) {
        println!("\n{table}");
        let (path, mark) = (docs().join(format!("{}.md", self.name)), format!("<!-- {name} -->\n"));
        let text = std::fs::read_to_string(&path).unwrap();
        let (before, rest) = text.split_once(&mark).unwrap_or_else(|| panic!("the page has no place for {name}"));
        let after = &rest[rest.find("<!-- end -->").unwrap()..];
        std::fs::write(path, [before, &mark, table, after].concat()).unwrap();
    }

    pub fn draw(&self, name: &str, svg: &str) {
        std::fs::create_dir_all(docs().join("plots")).unwrap();
        std::fs::write(docs().join(format!("plots/{name}.svg")), svg).unwrap();
    }

    /// The table cell for a target.
    pub fn check(&mut self, holds: bool) -> String {
        self.missed |= !holds;
        if holds { "met" } else { "**missed**" }.into()
    }
}

pub fn ratio(value: f64) -> String {
    format!("{value:.2}")
}

pub fn ms(millis: i64) -> String {
    format!("{millis} ms")
}
