//! What goes to stderr: log lines, and the words that the process ends with.

use std::fmt::Display;
use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    pub fn install(self) {
        let filter = EnvFilter::try_from_env("DSLASH_LOG").unwrap_or_else(|_| EnvFilter::new("info"));
        let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
        match self {
            Self::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
            Self::Json => log.json().flatten_event(true).init(),
        }
        // A thread that has broken an invariant ends the process at once: a crash costs only a replay.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            match self {
                Self::Text => report(panic),
                Self::Json => self.last_words(panic),
            }
            std::process::exit(1);
        }));
    }

    /// No filter hides these.
    pub fn last_words(self, words: impl Display) {
        match self {
            Self::Text => eprintln!("{words}"),
            Self::Json => {
                let (timestamp, words) = (format!("{:.6}", jiff::Timestamp::now()), words.to_string());
                let message = words.strip_prefix("error: ").unwrap_or(&words);
                eprintln!("{}", serde_json::json!({"timestamp": timestamp, "level": "ERROR", "message": message}));
            }
        }
    }
}
