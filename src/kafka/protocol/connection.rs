//! One connection to a broker, which serves one request at a time.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use openssl::ssl::SslConnector;
use socket2::{Domain, Type};

use super::sasl::Login;
use super::wire::{Decoder, Encoder, invalid};
use super::{Code, Failure};

const API_VERSIONS: Api = Api { name: "ApiVersions", key: 18, versions: 0..=3, flexible_from: 3 };

/// A broker closes a connection that is used after its login has expired. So it is replaced at this share of that time.
const LOGIN_SHARE: f64 = 0.9;

const BUFFER_BYTES: usize = 64 << 10;

/// A kind of request, with the versions of it that this client speaks.
pub struct Api {
    pub name: &'static str,
    pub key: i16,
    pub versions: RangeInclusive<i16>,
    pub flexible_from: i16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Any,
    V4,
    V6,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Socket {
    pub family: Family,
    pub connect_timeout: Duration,
    /// For each read and write.
    pub timeout: Duration,
    /// A connection that has gone unused for this long is replaced, because a router may have forgotten it.
    pub idle_max: Option<Duration>,
    /// `None` leaves a buffer to the kernel, which grows it as the round trip needs.
    pub send_buffer: Option<usize>,
    pub receive_buffer: Option<usize>,
    pub keeps_alive: bool,
    pub has_no_delay: bool,
}

#[derive(Clone, Debug)]
pub struct Tls {
    pub connector: SslConnector,
    pub verifies_host: bool,
}

/// All that it takes to open a connection.
#[derive(Clone)]
pub struct Connector {
    pub client_id: String,
    /// The longest response.
    pub bytes_max: usize,
    pub socket: Socket,
    pub tls: Option<Tls>,
    pub login: Option<Login>,
}

/// Those that a broker has, by the key of each request.
type Versions = Vec<(i16, RangeInclusive<i16>)>;

trait Stream: Read + Write + Send {}

impl<S: Read + Write + Send> Stream for S {}

pub struct Connection {
    address: Address,
    stream: BufReader<Box<dyn Stream>>,
    client_id: String,
    bytes_max: usize,
    versions: Versions,
    correlation_id: i32,
    used_at: Instant,
    idle_max: Option<Duration>,
    expires_at: Option<Instant>,
    /// From the last request to the first byte of its response.
    pub first_byte_after: Duration,
}

impl Socket {
    fn open(&self, address: &Address) -> io::Result<TcpStream> {
        let is_wanted = |it: &SocketAddr| self.family != if it.is_ipv4() { Family::V6 } else { Family::V4 };
        let mut opened =
            Err(io::Error::other("its name has no address of the family that `broker.address.family` allows"));
        for resolved in (address.host.as_str(), address.port).to_socket_addrs()?.filter(is_wanted) {
            opened = opened.or_else(|_| self.open_resolved(resolved));
        }
        opened
    }

    fn open_resolved(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        self.send_buffer.map(|bytes| socket.set_send_buffer_size(bytes)).transpose()?;
        self.receive_buffer.map(|bytes| socket.set_recv_buffer_size(bytes)).transpose()?;
        socket.set_keepalive(self.keeps_alive)?;
        socket.set_tcp_nodelay(self.has_no_delay)?;
        socket.connect_timeout(&address.into(), self.connect_timeout)?;
        socket.set_read_timeout(Some(self.timeout))?;
        socket.set_write_timeout(Some(self.timeout))?;
        Ok(socket.into())
    }
}

impl Connector {
    /// Connects, asks for the broker's versions, and logs in.
    pub fn connect(&self, address: &Address) -> Result<Connection, Failure> {
        let socket = self.socket.open(address)?;
        let stream: Box<dyn Stream> = match &self.tls {
            None => Box::new(socket),
            Some(Tls { connector, verifies_host }) => {
                let tls = connector.configure().map_err(io::Error::from)?.verify_hostname(*verifies_host);
                Box::new(tls.connect(&address.host, socket).map_err(|error| Failure::Retry(error.to_string()))?)
            }
        };
        let mut connection = Connection {
            address: address.clone(),
            stream: BufReader::with_capacity(BUFFER_BYTES, stream),
            client_id: self.client_id.clone(),
            bytes_max: self.bytes_max,
            versions: Vec::new(),
            correlation_id: 0,
            used_at: Instant::now(),
            idle_max: self.socket.idle_max,
            expires_at: None,
            first_byte_after: Duration::ZERO,
        };
        connection.learn_versions()?;
        if let Some(login) = &self.login {
            let (began, lifetime) = (Instant::now(), login.perform(&mut connection)?);
            connection.expires_at = lifetime.and_then(|lifetime| began.checked_add(lifetime.mul_f64(LOGIN_SHARE)));
        }
        Ok(connection)
    }
}

impl Connection {
    /// Whether it leads to this address, and can be trusted with another request.
    pub fn serves(&self, address: &Address, now: Instant) -> bool {
        self.address == *address
            && self.expires_at.is_none_or(|expires_at| now < expires_at)
            && self.idle_max.is_none_or(|idle_max| now - self.used_at < idle_max)
    }

    /// The newest version that both sides speak.
    pub(super) fn version(&self, api: &Api) -> Result<i16, Failure> {
        let theirs = self.versions.iter().find(|(key, _)| *key == api.key).map(|(_, versions)| versions);
        api.versions.clone().rfind(|version| theirs.is_some_and(|theirs| theirs.contains(version))).ok_or_else(|| {
            let (first, last) = (api.versions.start(), api.versions.end());
            Failure::Unsupported(format!("it has no {} request of version {first} to {last}", api.name))
        })
    }

    fn learn_versions(&mut self) -> Result<(), Failure> {
        let mut answer = self.ask_versions(*API_VERSIONS.versions.end())?;
        if answer == Err(Code::UNSUPPORTED_VERSION) {
            answer = self.ask_versions(0)?;
        }
        self.versions =
            answer.map_err(|code| Failure::Unsupported(format!("it does not tell its versions: {code}")))?;
        Ok(())
    }

    fn ask_versions(&mut self, version: i16) -> io::Result<Result<Versions, Code>> {
        let write = |request: &mut Encoder| {
            if request.is_flexible {
                request.string(env!("CARGO_PKG_NAME")).string(env!("CARGO_PKG_VERSION"));
            }
        };
        // A refusal has the layout of version 0, so nothing past its code is read.
        self.call(&API_VERSIONS, version, write, |response| match response.code()? {
            Code::NONE => response.structs(|api| Ok((api.i16()?, api.i16()?..=api.i16()?))).map(Ok),
            code => Ok(Err(code)),
        })
    }

    /// Sends a request, and reads its response. What `read` leaves of that is skipped. After an error, the connection
    /// must be dropped.
    pub(super) fn call<T>(
        &mut self,
        api: &Api,
        version: i16,
        write: impl FnOnce(&mut Encoder),
        read: impl FnOnce(&mut Decoder<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        let is_flexible = version >= api.flexible_from;
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let mut request = Encoder { bytes: vec![0; 4], is_flexible: false };
        request.i16(api.key).i16(version).i32(self.correlation_id).string(&self.client_id).is_flexible = is_flexible;
        write(request.end());
        let length = request.end().bytes.len() as u32 - 4;
        request.bytes[..4].copy_from_slice(&length.to_be_bytes());

        self.used_at = Instant::now();
        self.stream.get_mut().write_all(&request.bytes)?;
        self.stream.fill_buf()?;
        self.first_byte_after = self.used_at.elapsed();

        let length = self.read_length()?;
        let mut response = Decoder::new(&mut self.stream, length, is_flexible);
        if response.i32()? != self.correlation_id {
            return Err(invalid("it is for another request"));
        } else if api.key != API_VERSIONS.key {
            response.end()?;
        }
        let answer = read(&mut response)?;
        response.skip(response.left()).map(|()| answer)
    }

    fn read_length(&mut self) -> io::Result<usize> {
        let length = Decoder::new(&mut self.stream, 4, false).i32()? as u32 as usize;
        if length > self.bytes_max {
            let limit = self.bytes_max;
            let cure = if self.versions.is_empty() { "Check `security.protocol`" } else { "Raise that" };
            let words = format!("its answer has {length} bytes, and `receive.message.max.bytes` is {limit}. {cure}");
            return Err(io::Error::other(words));
        }
        Ok(length)
    }
}
