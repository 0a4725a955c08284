use std::process::ExitCode;

/// Built with `override`, it also replaces librdkafka's `malloc`, which is called once for every record fetched.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    dslash::cli::main()
}
