//! `${NAME}`, `${NAME:-default}` and `${file:PATH}` in a string.

use super::Host;

/// A cause, and a way out.
type Refusal = (String, String);

/// Replaces each reference with what it stands for. `$${` is a plain `${`.
pub fn expand(mut rest: &str, host: &dyn Host) -> Result<String, Refusal> {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            text.extend([before, "${"]);
            rest = after;
            continue;
        }
        let unclosed =
            || ("`${` is not closed".into(), "close it with `}`, or write `$${` for the two characters".into());
        let (reference, after) = after.split_once('}').ok_or_else(unclosed)?;
        text.extend([before, &look_up(reference, host)?]);
        rest = after;
    }
    Ok(text + rest)
}

/// What `${reference}` stands for.
pub fn look_up(reference: &str, host: &dyn Host) -> Result<String, Refusal> {
    if let Some((name, default)) = reference.split_once(":-") {
        Ok(host.variable(name).filter(|value| !value.is_empty()).unwrap_or_else(|| default.into()))
    } else if let Some(path) = reference.strip_prefix("file:") {
        let text =
            host.read_text(path.as_ref()).map_err(|cause| (cause, "name a text file that can be read".into()))?;
        // Editors and `echo` end a secret's file with a line break that is no part of it.
        Ok(text.trim_end_matches(['\r', '\n']).into())
    } else {
        host.variable(reference).ok_or_else(|| {
            let fix = format!("set it, or give a default as in `${{{reference}:-default}}`");
            (format!("the environment variable {reference} is not set"), fix)
        })
    }
}
