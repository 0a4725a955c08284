//! Logging in with SASL: PLAIN (RFC 4616) and SCRAM (RFC 5802).
//!
//! Kafka hashes a password as it is written. A general SASL library first normalises it (SASLprep), and so would fail
//! with some passwords that every other client logs in with.

use std::io;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use openssl::hash::{MessageDigest, hash};
use openssl::pkey::PKey;
use openssl::sign::Signer;

use super::connection::{Api, Connection};
use super::wire::invalid;
use super::{Code, Failure};

const HANDSHAKE: Api = Api { name: "SaslHandshake", key: 17, versions: 1..=1, flexible_from: i16::MAX };
const AUTHENTICATE: Api = Api { name: "SaslAuthenticate", key: 36, versions: 1..=1, flexible_from: 2 };

/// A broker that asked for more could keep this thread busy for as long as it liked. Kafka allows 16,384.
const ITERATIONS_MAX: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
}

impl Mechanism {
    pub const ALL: [Self; 3] = [Self::Plain, Self::ScramSha256, Self::ScramSha512];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
        }
    }
}

#[derive(Clone)]
pub struct Login {
    pub mechanism: Mechanism,
    pub user: String,
    pub password: String,
}

impl Login {
    /// Returns how long the login lasts, if not for ever.
    pub(super) fn perform(&self, connection: &mut Connection) -> Result<Option<Duration>, Failure> {
        let (handshake, version) = (connection.version(&HANDSHAKE)?, connection.version(&AUTHENTICATE)?);
        let code = connection.call(&HANDSHAKE, handshake, |it| _ = it.string(self.mechanism.name()), |it| it.code())?;
        if code != Code::NONE {
            return Err(Failure::Retry(code.to_string()));
        }
        let mut lifetime = 0;
        let mut exchange = |message: &str| {
            let (code, reason, answer);
            (code, reason, answer, lifetime) = connection.call(
                &AUTHENTICATE,
                version,
                |it| _ = it.bytes(message.as_bytes()),
                |it| Ok((it.code()?, it.string()?, it.bytes()?, it.i64()?)),
            )?;
            match code {
                Code::NONE => String::from_utf8(answer).map_err(|_| invalid("a SASL message is not text")),
                _ => Err(io::Error::other(format!("{code}: {reason}"))),
            }
        };
        match self.mechanism {
            Mechanism::Plain => _ = exchange(&format!("\0{}\0{}", self.user, self.password))?,
            Mechanism::ScramSha256 => self.scram(MessageDigest::sha256(), &nonce()?, exchange)?,
            Mechanism::ScramSha512 => self.scram(MessageDigest::sha512(), &nonce()?, exchange)?,
        }
        Ok((lifetime > 0).then(|| Duration::from_millis(lifetime.unsigned_abs())))
    }

    fn scram(
        &self,
        digest: MessageDigest,
        nonce: &str,
        mut exchange: impl FnMut(&str) -> io::Result<String>,
    ) -> io::Result<()> {
        let first = format!("n={},r={nonce}", self.user.replace('=', "=3D").replace(',', "=2C"));
        let challenge = exchange(&format!("n,,{first}"))?;
        let joint_nonce = attribute(&challenge, "r=").filter(|joint| joint.starts_with(nonce));
        let salt = attribute(&challenge, "s=").and_then(|salt| BASE64.decode(salt).ok());
        let iterations = attribute(&challenge, "i=").and_then(|count| count.parse().ok());
        let (Some(joint_nonce), Some(salt), Some(iterations @ 1..=ITERATIONS_MAX)) = (joint_nonce, salt, iterations)
        else {
            return Err(invalid("its SCRAM challenge cannot be used"));
        };

        let mut salted = vec![0; digest.size()];
        openssl::pkcs5::pbkdf2_hmac(self.password.as_bytes(), &salt, iterations, digest, &mut salted)?;
        let hmac =
            |key: &[u8], text: &str| Signer::new(digest, &*PKey::hmac(key)?)?.sign_oneshot_to_vec(text.as_bytes());
        // `biws` is `n,,` in base64: no channel binding.
        let last = format!("c=biws,r={joint_nonce}");
        let (transcript, client_key) = (format!("{first},{challenge},{last}"), hmac(&salted, "Client Key")?);
        let signature = hmac(&hash(digest, &client_key)?, &transcript)?;
        let proof: Vec<u8> = client_key.iter().zip(signature).map(|(key, signature)| key ^ signature).collect();
        let verdict = exchange(&format!("{last},p={}", BASE64.encode(proof)))?;

        let expected = BASE64.encode(hmac(&hmac(&salted, "Server Key")?, &transcript)?);
        if attribute(&verdict, "v=") != Some(&expected) {
            return Err(io::Error::other("it could not prove that it knows the password"));
        }
        Ok(())
    }
}

fn nonce() -> io::Result<String> {
    let mut bytes = [0; 24];
    openssl::rand::rand_bytes(&mut bytes)?;
    Ok(BASE64.encode(bytes))
}

fn attribute<'a>(message: &'a str, prefix: &str) -> Option<&'a str> {
    message.split(',').find_map(|part| part.strip_prefix(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The exchange of RFC 7677, section 3.
    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
    const CHALLENGE: &str = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
    const VERDICT: &str = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

    /// What the client sends, and how the login ends.
    fn scram(user: &str, answers: [&str; 2]) -> (Vec<String>, io::Result<()>) {
        let login = Login { mechanism: Mechanism::ScramSha256, user: user.into(), password: "pencil".into() };
        let mut sent = Vec::new();
        let result = login.scram(MessageDigest::sha256(), NONCE, |message| {
            sent.push(message.to_owned());
            Ok(answers[sent.len() - 1].into())
        });
        (sent, result)
    }

    #[test]
    fn scram_gives_the_proof_that_its_standard_does() {
        let (sent, result) = scram("user", [CHALLENGE, VERDICT]);
        assert_eq!(sent[0], "n,,n=user,r=rOprNGfwEbeRWgbNEkqO");
        assert!(sent[1].ends_with("hNlF$k0,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=") && result.is_ok());
        assert!(scram("a=b,c", [CHALLENGE, VERDICT]).0[0].starts_with("n,,n=a=3Db=2Cc,"));
    }

    #[test]
    fn a_broker_must_know_the_password_and_ask_for_no_endless_work() {
        assert!(scram("user", [CHALLENGE, &VERDICT.replace("6rri", "7rri")]).1.is_err());
        for challenge in [CHALLENGE.replace("4096", "4000000000"), CHALLENGE.replace("rOpr", "else"), String::new()] {
            let (sent, result) = scram("user", [&challenge, VERDICT]);
            assert!(sent.len() == 1 && result.is_err(), "{challenge}");
        }
    }
}
