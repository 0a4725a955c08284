//! The experiments of two pages of `docs/`, which have their method. Each rewrites its own tables and plots there.
//!
//! Arguments name the pages or experiments to run; the default is all.

#[path = "../measure/mod.rs"]
pub mod measure;
#[path = "../../tests/support/mod.rs"]
pub mod support;

mod hot_keys;
mod overload;
mod page;

use std::process::ExitCode;

use page::Page;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Experiment = (&'static str, fn(&mut Page));

const PAGES: [(&str, &[Experiment]); 2] = [("overload", overload::EXPERIMENTS), ("hot-keys", hot_keys::EXPERIMENTS)];

fn main() -> ExitCode {
    hot_keys::copying::be_the_loop_if_asked();
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let names: Vec<&str> = PAGES.iter().flat_map(|(page, all)| all.iter().map(|it| it.0).chain([*page])).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no experiment `{unknown}`; use any of {}", names.join(", "));
        return ExitCode::from(2);
    }
    let mut missed = false;
    for (page, experiments) in PAGES {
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
