//! A stand-in for a schema registry, for what a real one cannot be told to do: choose ids, fail, and come back.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

#[derive(Default)]
pub struct Contents {
    /// By path and query. One with an `error_code` has the status that the code begins with.
    pub answers: BTreeMap<String, Value>,
    /// The status that every request gets, with no body. With 0, connections are dropped.
    pub failing: Option<u16>,
    /// The header that a request must have.
    pub authorization: Option<String>,
}

pub struct Registry {
    pub url: String,
    contents: Arc<Mutex<Contents>>,
}

impl Registry {
    pub fn start(tls: Option<rustls::ServerConfig>) -> Self {
        let (listener, tls) = (TcpListener::bind("127.0.0.1:0").unwrap(), tls.map(Arc::new));
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let contents = Arc::new(Mutex::new(Contents::default()));
        let served = Arc::clone(&contents);
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                _ = match tls.clone().map(|tls| rustls::ServerConnection::new(tls).unwrap()) {
                    Some(connection) => serve(rustls::StreamOwned::new(connection, socket), &served),
                    None => serve(socket, &served),
                };
            }
        });
        Self { url, contents }
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap()
    }

    pub fn add(&self, path: &str, answer: Value) {
        self.contents().answers.insert(path.into(), answer);
    }
}

fn serve(stream: impl Read + Write, contents: &Mutex<Contents>) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<String> = (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        head.iter().filter_map(|line| line.split_once(": ")).find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1)
    };
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;
    let (mut contents, path) = (contents.lock().unwrap(), head.first().and_then(|line| line.split(' ').nth(1)));
    let (status, answer) = match (contents.failing, path) {
        (Some(0), _) | (_, None) => return Ok(()),
        (Some(status), _) => (status, Value::Null),
        _ if header("authorization") != contents.authorization.as_deref() => {
            (401, json!({"error_code": 401, "message": format!("{:?} is not valid", header("authorization"))}))
        }
        (_, Some("/subjects")) => (200, json!([])),
        // A form is a request for a token, which this answers as an identity provider would.
        (_, Some(path))
            if body.starts_with(b"{") && path.starts_with("/subjects") && !contents.answers.contains_key(path) =>
        {
            let id = 100 + contents.answers.len();
            contents.answers.insert(format!("/schemas/ids/{id}"), serde_json::from_slice(&body)?);
            (200, json!({"id": id}))
        }
        (_, Some(path)) => {
            let answer = contents.answers.get(path).cloned().unwrap_or(json!({"error_code": 40403}));
            (answer["error_code"].as_u64().map_or(200, |code| code as u16 / 100), answer)
        }
    };
    let (answer, stream) = (answer.to_string(), stream.get_mut());
    let headers = "connection: close\r\ncontent-type: application/json";
    write!(stream, "HTTP/1.1 {status} -\r\n{headers}\r\ncontent-length: {}\r\n\r\n{answer}", answer.len())?;
    stream.flush()
}
