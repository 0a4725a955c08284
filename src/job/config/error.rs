//! A mistake in a job file, and how it is shown.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

#[derive(Debug, thiserror::Error)]
#[error("{cause}; {fix}")]
pub struct ConfigError {
    pub span: Range<usize>,
    pub cause: String,
    pub fix: String,
}

impl ConfigError {
    pub(crate) fn new(span: Range<usize>, cause: impl ToString, fix: impl ToString) -> Self {
        Self { span, cause: cause.to_string(), fix: fix.to_string() }
    }

    /// Draws the line of `text` that is at fault, as a compiler would. Secrets are hidden, and control
    /// characters made harmless.
    pub fn render(&self, path: &str, text: &str) -> String {
        let text = &super::secrets::mask(text);
        let span = text.floor_char_boundary(self.span.start)..text.ceil_char_boundary(self.span.end);
        let snippet = Snippet::source(text).path(path).annotation(AnnotationKind::Primary.span(span));
        let fix: String =
            self.fix.chars().map(|letter| if letter.is_control() { '\u{fffd}' } else { letter }).collect();
        let report = Level::ERROR.primary_title(&self.cause).element(snippet).element(Level::HELP.message(fix));
        Renderer::plain().render(&[report])
    }
}

/// The option that `typed` is most like, if it is much like any.
pub(crate) fn nearest<'o>(typed: &str, options: &[&'o str]) -> Option<&'o str> {
    let likeness = |option: &&str| strsim::jaro_winkler(&typed.to_lowercase(), &option.to_lowercase());
    options.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|best| likeness(best) > 0.8)
}

/// Suggests the option nearest to `typed`, or lists them all.
pub(crate) fn suggest(typed: &str, options: &[&str]) -> String {
    match nearest(typed, options) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("use one of `{}`", options.join("`, `")),
    }
}
