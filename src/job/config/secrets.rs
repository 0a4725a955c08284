//! Keeps the secrets that are typed into a job file out of the errors that quote it.
//!
//! This goes by the text, because the file may not parse, and by parts of names, because one may be misspelt.

use std::sync::LazyLock;

use regex::Regex;

/// The last group that matches is the secret. A value whose quotes are wrong runs to the end of its line.
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"(?i:pas|sword|pwd|secret|jaas|pem|token|oauthbearer\.config|user\.info)[\w.-]*["']?[ \t]*[=:][ \t]*"#;
    let value = r#"((?s:""".*?"""|'''.*?'''))|("(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*[,}]|([^\r\n]*)"#;
    Regex::new(&format!(r"{name}(?:{value})|://([^\s]*)@")).expect("the pattern is valid")
});

/// A value that only says where the secret is.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^["']\$\{(\w+|file:[^}]+)\}["']\s*$"#).expect("the pattern is valid"));

/// `text` with stars for its secrets, and every other byte where it was.
pub fn mask(text: &str) -> String {
    let mut masked = text.as_bytes().to_vec();
    let secrets = SECRET.captures_iter(text).filter_map(|groups| groups.iter().flatten().last());
    for secret in secrets.filter(|secret| !REFERENCE.is_match(secret.as_str())) {
        masked[secret.range()].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b'*');
    }
    String::from_utf8_lossy(&masked).into_owned()
}

#[cfg(test)]
mod tests {
    use super::mask;

    #[test]
    fn secrets_are_hidden_however_they_are_typed_and_the_rest_stays() {
        for text in [
            r#"properties = { "sasl.password" = "hün\"ter2", typo = 1 }"#,
            "sasl.pasword = 'hunter2'\ntypo = 1",
            "sasl.password = hun ter2\r\ntypo = 1",
            "'sasl.password' = \"hun\"ter2\"\ntypo = 1",
            "'sasl.password' = '${PASSWORD:-hunter2}'\ntypo = 1",
            "'ssl.key.pem' = '''\nhun\nter2'''\ntypo = 1",
            "registry = { token = 'hunter2', typo = 1 }",
            "registry = { url = 'https://me:hun@ter2@host', typo = 1 }",
        ] {
            let masked = mask(text);
            assert!(!masked.contains("ter2") && masked.find("typo = 1") == text.find("typo = 1"), "{masked}");
        }
        let references = "password = '${PASSWORD}'\nsecret = \"${file:/run/secrets/kafka}\"";
        assert_eq!(mask(references), references);
    }
}
