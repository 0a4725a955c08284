//! `input.registry` and `output.registry`.

use percent_encoding::percent_decode_str;

use super::section::{Read, Setting};
use crate::job::plan::Registry;

impl Registry {
    /// In place of a user's name, it says that the secret is a bearer token. A released struct cannot gain a field.
    pub(crate) const BEARER: &str = ":bearer";
}

pub fn read(setting: &Setting<'_>) -> Read<Registry> {
    let section = setting.table()?;
    section.allow(&["url", "username", "password", "token", "ca_file", "cert_file", "key_file"])?;
    let address = section.require("url", "\"http://localhost:8081\"")?;
    let text = address.text()?;
    // The text may hold a password, so no error repeats it.
    let refused = || {
        address.error("this is not one HTTP or HTTPS address", "write it as in \"https://registry.example.com:8081\"")
    };
    let (scheme, rest) =
        text.trim().split_once("://").filter(|it| matches!(it.0, "http" | "https")).ok_or_else(refused)?;
    let (user_info, rest) = rest.rsplit_once('@').map_or((None, rest), |(user_info, rest)| (Some(user_info), rest));
    if rest.is_empty()
        || rest.starts_with('/')
        || rest.contains(|it: char| !it.is_ascii_graphic() || ",?#".contains(it))
    {
        return Err(refused());
    }
    let login = match section.read("username", Setting::text)? {
        Some(name) => Some((name, section.require("password", "\"${REGISTRY_PASSWORD}\"")?.text()?)),
        None if section.get("password").is_some() => {
            Some((section.require("username", "\"dslash\"")?.text()?, String::new()))
        }
        None => user_info.map(|text| text.split_once(':').unwrap_or((text, ""))).map(|(name, password)| {
            <(String, String)>::from(
                [name, password].map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned()),
            )
        }),
    };
    let pem = |setting: &Setting<'_>| match setting.text_file()? {
        _ if scheme != "https" => Err(setting.error("the registry's address is not HTTPS", "use `https://` in `url`")),
        text if text.contains("-----BEGIN ") => Ok(text.into_bytes()),
        _ => Err(setting.error("the file is not PEM", "convert it with `openssl`, to text with a `-----BEGIN` line")),
    };
    let identity = match section.get("cert_file").or(section.get("key_file")) {
        Some(_) => Some((
            pem(&section.require("cert_file", "\"client.pem\"")?)?,
            pem(&section.require("key_file", "\"client.key\"")?)?,
        )),
        None => None,
    };
    let url = format!("{scheme}://{}", rest.trim_end_matches('/'));
    // An unset `${NAME:-}` means no login, so that one job file serves registries with and without.
    let login = login.filter(|(name, _)| !name.is_empty());
    let token = section.read("token", |token| bearer(token, login.is_some()))?.flatten();
    let login = login.or(token.map(|token| (Registry::BEARER.into(), token)));
    Ok(Registry { url, login, authorities: section.read("ca_file", pem)?, identity })
}

/// `None` if it is empty, as an unset `${NAME:-}` is. No error repeats it.
fn bearer(setting: &Setting<'_>, has_login: bool) -> Read<Option<String>> {
    match setting.text()?.trim() {
        "" => Ok(None),
        _ if has_login => Err(setting.error("the registry also has a user's name", "keep that login, or the token")),
        token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Some(token.into())),
        _ => Err(setting.error("a token is one word of ASCII", "give the token alone, with no `Bearer` before it")),
    }
}
