//! TLS for the registry's HTTP client, through the OpenSSL that librdkafka needs anyway.
//!
//! ureq's own `native-tls` connector would not do. It takes a client key only as PKCS #8, and does not accept a
//! `ca_file` that holds an intermediate authority without its root.

use std::fmt;
use std::io::{self, Read, Write};

use openssl::ssl::{HandshakeError, SslConnector, SslStream};
use openssl::x509::X509VerifyResult;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

use crate::job::plan::Registry;
use crate::kafka::tls::{self, Identity};

#[derive(Debug)]
pub struct Tls(SslConnector);

impl Tls {
    pub fn new(registry: &Registry) -> io::Result<Self> {
        let identity = registry.identity.as_ref().map(|(chain, key)| Identity { chain, key, passphrase: b"" });
        Ok(Self(tls::connector(registry.authorities.as_deref(), identity)?.build()))
    }
}

impl<In: Transport> Connector<In> for Tls {
    type Out = Either<In, Encrypted>;

    fn connect(&self, details: &ConnectionDetails<'_>, chained: Option<In>) -> Result<Option<Self::Out>, ureq::Error> {
        let Some(transport) = chained else { return Ok(None) };
        if !details.needs_tls() {
            return Ok(Some(Either::A(transport)));
        }
        let mut socket = TransportAdapter::new(transport.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let stream = self.0.connect(host, socket).map_err(|error| match error {
            HandshakeError::SetupFailure(cause) => io::Error::from(cause),
            HandshakeError::Failure(failed) | HandshakeError::WouldBlock(failed) => {
                match failed.ssl().verify_result() {
                    X509VerifyResult::OK => io::Error::other(format!("the TLS handshake failed: {}", failed.error())),
                    cause => io::Error::other(format!("its certificate is not trusted: {cause}")),
                }
            }
        })?;
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Either::B(Encrypted { stream, buffers })))
    }
}

pub struct Encrypted {
    stream: SslStream<TransportAdapter>,
    buffers: LazyBuffers,
}

impl fmt::Debug for Encrypted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encrypted").finish_non_exhaustive()
    }
}

impl Transport for Encrypted {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.get_mut().set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.get_mut().set_timeout(timeout);
        let amount = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.get_mut().get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}
