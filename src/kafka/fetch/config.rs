//! The job's Kafka properties, as the batch fetcher honours them. Their names, aliases and defaults are librdkafka's.
//!
//! A property that is not known here may matter, so it leaves the fetching to librdkafka.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use openssl::ssl::SslVerifyMode;

use super::Pace;
use crate::kafka::client::GATHERED_BYTES;
use crate::kafka::protocol::{Address, Checks, Connector, Family, Login, Mechanism, Socket, Tls};
use crate::kafka::tls::{self, Identity};
use crate::model::time::Seconds;

const ALIASES: [(&str, &str); 3] = [
    ("metadata.broker.list", "bootstrap.servers"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

/// The properties of producers and groups, and those that have no meaning here. A final dot stands for all that begin so.
const IGNORED: &str = "acks batch. compression. delivery. enable.gapless.guarantee enable.idempotence linger.ms \
    max.in.flight max.in.flight. message. partitioner queue.buffering. request. retries retry.backoff. \
    sticky.partitioning.linger.ms transaction.timeout.ms transactional.id \
    allow.auto.create.topics auto.commit. auto.offset.reset coordinator.query.interval.ms enable.auto. \
    enable.partition.eof group. heartbeat.interval.ms isolation.level max.poll.interval.ms \
    partition.assignment.strategy session.timeout.ms \
    enable.metrics.push fetch.queue.backoff.ms reconnect.backoff.jitter.ms socket.blocking.max.ms socket.max.fails";

/// How long a broker may park a fetch once it has had nothing to send, and no seek is in sight.
const IDLE_WAIT: Duration = Duration::from_millis(250);

pub struct Config {
    pub bootstrap: Vec<Address>,
    pub connector: Connector,
    pub checks: Checks,
    pub limits: Limits,
}

/// What decides when to fetch, and how much. A size that is `None` follows the round trip.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub wait: Duration,
    pub min_bytes: usize,
    pub window_min: usize,
    pub window_max: usize,
    pub rack: String,
    pub response_bytes: Option<usize>,
    pub partition_bytes: Option<usize>,
    pub queue_bytes: Option<usize>,
    pub queue_records: Option<u64>,
    pub idle_wait: Option<Duration>,
    pub error_backoff: Seconds,
    pub reconnect_backoff: Seconds,
    pub reconnect_backoff_max: Seconds,
    pub refresh_every: Seconds,
}

impl Limits {
    /// The pause before connecting again, after this many pauses in a row.
    pub fn backoff(&self, before: u32) -> Seconds {
        (self.reconnect_backoff * f64::from(1 << before.min(20))).min(self.reconnect_backoff_max)
    }
}

/// Says what only librdkafka can do.
type Read<T> = Result<T, String>;

/// Those that have not been read yet.
struct Properties<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Properties<'a> {
    fn text(&mut self, name: &str) -> Option<&'a str> {
        self.0.remove(name).filter(|text| !text.is_empty())
    }

    fn read<T>(&mut self, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Read<Option<T>> {
        self.text(name).map(|text| parse(text).ok_or_else(|| format!("of the value of `{name}`"))).transpose()
    }

    fn number<T: FromStr>(&mut self, name: &str) -> Read<Option<T>> {
        self.read(name, |text| text.parse().ok())
    }

    /// Where 0 stands for none.
    fn positive(&mut self, name: &str) -> Read<Option<usize>> {
        Ok(self.number(name)?.filter(|&number| number > 0))
    }

    fn millis(&mut self, name: &str, default: u64) -> Read<Duration> {
        Ok(Duration::from_millis(self.number(name)?.unwrap_or(default)))
    }

    fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Read<Option<T>> {
        self.read(name, |text| Some(choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text))?.1))
    }

    fn flag(&mut self, name: &str, default: bool) -> Read<bool> {
        let words = [("true", true), ("t", true), ("1", true), ("false", false), ("f", false), ("0", false)];
        Ok(self.choice(name, &words)?.unwrap_or(default))
    }

    /// The text of `<stem>.pem`, or the file that `<stem>.location` names.
    fn pem(&mut self, stem: &str) -> Read<Option<Vec<u8>>> {
        let (location, text) = (format!("{stem}.location"), self.text(&format!("{stem}.pem")));
        let path = self.text(&location).filter(|&path| path != "probe");
        let file = path.map(std::fs::read).transpose().map_err(|_| format!("`{location}` is not a file"))?;
        Ok(text.map(Vec::from).or(file))
    }
}

impl Config {
    /// A later property overrides an earlier one.
    pub fn new<'a>(properties: impl Iterator<Item = (&'a str, &'a str)>, pace: Pace) -> Read<Self> {
        let is_ignored =
            |name: &str| IGNORED.split_whitespace().any(|it| name == it || (it.ends_with('.') && name.starts_with(it)));
        let proper = |name| ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |&(_, proper)| proper);
        let wanted = properties.filter(|(name, _)| !is_ignored(name)).map(|(name, value)| (proper(name), value));
        let properties = &mut Properties(wanted.collect());

        let bytes_max = properties.number("receive.message.max.bytes")?.unwrap_or(100_000_000);
        let limits = limits(properties, pace, bytes_max)?;
        let servers = |list: &str| list.split([',', ' ']).filter(|it| !it.is_empty()).map(address).collect();
        let config = Self {
            bootstrap: properties.read("bootstrap.servers", servers)?.unwrap_or_default(),
            connector: connector(properties, bytes_max, limits.wait.max(IDLE_WAIT))?,
            checks: Checks { verifies_crc: properties.flag("check.crcs", true)?, bytes_max },
            limits,
        };
        match properties.0.first_key_value() {
            Some((name, _)) => Err(format!("`{name}` is set")),
            None if config.bootstrap.is_empty() => Err("`bootstrap.servers` is empty".into()),
            None => Ok(config),
        }
    }
}

/// As in `host`, `host:9092`, `[::1]:9092` and `SSL://host:9093`.
fn address(text: &str) -> Option<Address> {
    let text = text.split_once("://").map_or(text, |(_, rest)| rest).trim_end_matches('/');
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, port.parse().ok()?),
        _ => (text, 9092),
    };
    Some(Address { host: host.trim_matches(['[', ']']).into(), port }).filter(|it| !it.host.is_empty())
}

fn limits(properties: &mut Properties<'_>, pace: Pace, bytes_max: usize) -> Read<Limits> {
    let wait = properties.number("fetch.wait.max.ms")?.map(Duration::from_millis);
    let min_bytes = properties.number("fetch.min.bytes")?;
    let refresh_every: Option<i32> = properties.number("topic.metadata.refresh.interval.ms")?;
    Ok(Limits {
        wait: wait.unwrap_or(pace.wait),
        min_bytes: min_bytes.unwrap_or(if pace.gathers { GATHERED_BYTES } else { 1 }),
        window_min: pace.memory.fetch(),
        // A response must have room for its framing too.
        window_max: pace.memory.window().min(bytes_max / 2),
        rack: properties.text("client.rack").unwrap_or_default().into(),
        response_bytes: properties.number("fetch.max.bytes")?.map(|bytes: usize| bytes.max(1)),
        partition_bytes: properties.number("max.partition.fetch.bytes")?,
        queue_bytes: properties.number("queued.max.messages.kbytes")?.map(|kbytes: usize| kbytes << 10),
        queue_records: properties.number("queued.min.messages")?,
        idle_wait: (wait.is_none() && min_bytes.is_none()).then(|| pace.wait.max(IDLE_WAIT)),
        error_backoff: properties.millis("fetch.error.backoff.ms", 100)?.as_secs_f64(),
        reconnect_backoff: properties.millis("reconnect.backoff.ms", 100)?.as_secs_f64(),
        reconnect_backoff_max: properties.millis("reconnect.backoff.max.ms", 10_000)?.as_secs_f64(),
        refresh_every: refresh_every.filter(|&millis| millis > 0).map_or(f64::INFINITY, |it| f64::from(it) / 1e3),
    })
}

/// `wait` is the longest that a broker parks a fetch.
fn connector(properties: &mut Properties<'_>, bytes_max: usize, wait: Duration) -> Read<Connector> {
    let protocols = [
        ("plaintext", [false, false]),
        ("ssl", [true, false]),
        ("sasl_plaintext", [false, true]),
        ("sasl_ssl", [true; 2]),
    ];
    let [has_tls, has_login] = properties.choice("security.protocol", &protocols)?.unwrap_or_default();
    let families = [("any", Family::Any), ("v4", Family::V4), ("v6", Family::V6)];
    let socket = Socket {
        family: properties.choice("broker.address.family", &families)?.unwrap_or(Family::Any),
        connect_timeout: properties.millis("socket.connection.setup.timeout.ms", 30_000)?,
        timeout: properties.millis("socket.timeout.ms", 60_000)? + wait,
        idle_max: Some(properties.millis("connections.max.idle.ms", 0)?).filter(|time| !time.is_zero()),
        send_buffer: properties.positive("socket.send.buffer.bytes")?,
        receive_buffer: properties.positive("socket.receive.buffer.bytes")?,
        keeps_alive: properties.flag("socket.keepalive.enable", false)?,
        has_no_delay: properties.flag("socket.nagle.disable", true)?,
    };
    let connector = Connector {
        client_id: properties.text("client.id").unwrap_or_default().into(),
        bytes_max,
        socket,
        tls: has_tls.then(|| tls(properties)).transpose()?,
        login: has_login.then(|| login(properties)).transpose()?,
    };
    // Those of a layer that is not in use mean nothing.
    let is_unused = |name: &str| (!has_tls && name.contains("ssl.")) || (!has_login && name.contains("sasl."));
    properties.0.retain(|name, _| !is_unused(name));
    Ok(connector)
}

fn tls(properties: &mut Properties<'_>) -> Read<Tls> {
    let (authorities, chain, key) =
        (properties.pem("ssl.ca")?, properties.pem("ssl.certificate")?, properties.pem("ssl.key")?);
    let passphrase = properties.text("ssl.key.password").unwrap_or_default().as_bytes();
    let identity = chain.as_ref().zip(key.as_ref()).map(|(chain, key)| Identity { chain, key, passphrase });
    let mut connector = tls::connector(authorities.as_deref(), identity)
        .map_err(|_| "the certificates and key of the `ssl.*` properties are not in PEM")?;
    if !properties.flag("enable.ssl.certificate.verification", true)? {
        connector.set_verify(SslVerifyMode::NONE);
    }
    let verifies_host =
        properties.choice("ssl.endpoint.identification.algorithm", &[("https", true), ("none", false)])?;
    Ok(Tls { connector: connector.build(), verifies_host: verifies_host.unwrap_or(true) })
}

fn login(properties: &mut Properties<'_>) -> Read<Login> {
    let mechanism = properties.choice("sasl.mechanism", &Mechanism::ALL.map(|it| (it.name(), it)))?;
    Ok(Login {
        mechanism: mechanism.ok_or("`sasl.mechanism` is not set")?,
        user: properties.text("sasl.username").unwrap_or_default().into(),
        password: properties.text("sasl.password").unwrap_or_default().into(),
    })
}
