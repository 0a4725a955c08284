//! Opening the file of records that a command names, with a progress bar.

use std::fs::{File, Metadata};
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::Usage;
use crate::job::plan::Input;
use crate::record::Format;
use crate::runtime::file::RecordFile;

/// With no path, or `-`, it is stdin. `has_job` says whether `input` is from a job file.
pub fn open(
    path: Option<&Path>,
    base64: bool,
    input: &Input,
    has_job: bool,
) -> Result<(RecordFile, ProgressBar), Usage> {
    let path = path.filter(|&path| path != "-");
    let name = path.map_or("stdin".into(), |path| path.display().to_string());
    let failed = |error| Usage::new(format_args!("cannot read {name}: {error}"));
    let file = path.map(File::open).transpose().map_err(failed)?;
    let size = file.as_ref().and_then(|file| file.metadata().ok()).filter(Metadata::is_file).map(|it| it.len());
    let template =
        if size.is_some() { "{wide_bar} {bytes} of {total_bytes}, {eta} left" } else { "{spinner} {bytes} read" };
    // No bar is drawn over what a user types.
    let progress =
        if file.is_none() && io::stdin().is_terminal() { ProgressBar::hidden() } else { progress(size, template) };
    let bytes: Box<dyn Read + Send> = file.map_or(Box::new(io::stdin()) as _, |file| Box::new(file) as _);
    let format = input.decoder.syntax.format();
    let records = RecordFile::open(progress.wrap_read(bytes), format, base64).map_err(failed)?;
    let warning = match records.syntax() {
        Some(_) if format != Format::Avro && has_job => {
            format!("{name} is read as Avro, which is not the job's `input.format`")
        }
        None if input.lacks_schema() => {
            let fix = "so the job needs `input.schema` or `input.registry`";
            return Err(Usage::new(format_args!("{name} is not an Avro container file, {fix}")));
        }
        None if format.is_binary() && !base64 => {
            "a binary record that holds a line feed is read as two; `--base64` reads a line of base64 for each".into()
        }
        _ => return Ok((records, progress)),
    };
    progress.suspend(|| tracing::warn!("{warning}"));
    Ok((records, progress))
}

/// It is drawn only if stderr is a terminal.
pub fn progress(length: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::with_draw_target(length, ProgressDrawTarget::stderr_with_hz(8));
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
