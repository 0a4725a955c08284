//! The experiments of three pages of `docs/`, which have their method. Each rewrites its own tables and plots there.
//!
//! Arguments name the pages or experiments to run; the default is all.

mod hot_keys;
mod overload;

use std::process::ExitCode;

use testkit::measure::page;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    hot_keys::copying::be_the_loop_if_asked();
    page::run(&[
        ("latency", overload::LATENCY),
        ("dslash-paper", overload::PAPER),
        ("d-choices-paper", hot_keys::EXPERIMENTS),
    ])
}
