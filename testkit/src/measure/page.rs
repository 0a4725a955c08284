//! Where the results go: the terminal, and the marked places of a page of `docs/`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub type Experiment = (&'static str, fn(&mut Page));

/// Runs the pages or experiments that the arguments name, or all. It fails if a target is missed.
pub fn run(pages: &[(&'static str, &[Experiment])]) -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let names: Vec<&str> = pages.iter().flat_map(|(page, all)| all.iter().map(|it| it.0).chain([*page])).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no experiment `{unknown}`; use any of {}", names.join(", "));
        return ExitCode::from(2);
    }
    let mut missed = false;
    for &(page, experiments) in pages {
        let mut page = Page { name: page, missed: false };
        for (name, experiment) in experiments {
            if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name || wanted == page.name) {
                println!("\n# {name}");
                experiment(&mut page);
            }
        }
        missed |= page.missed;
    }
    if missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

pub struct Page {
    pub name: &'static str,
    pub missed: bool,
}

fn docs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs")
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

    /// A target that the page does not speak of. A miss is told in the terminal, and by the exit status.
    pub fn demand(&mut self, holds: bool, target: impl std::fmt::Display) {
        println!("{}: {target}", self.check(holds));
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
