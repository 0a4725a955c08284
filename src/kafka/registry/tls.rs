//! TLS for the registry's HTTP client, through the OpenSSL that librdkafka needs anyway.
//!
//! ureq's own `native-tls` connector would not do. It takes a client key only as PKCS #8, and does not accept a
//! `ca_file` that holds an intermediate authority without its root.

use std::fmt;
use std::io::{self, Read, Write};

use openssl::pkey::PKey;
use openssl::ssl::{HandshakeError, SslConnector, SslMethod, SslStream, SslVersion};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509VerifyResult};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

use crate::job::plan::Registry;

#[derive(Debug)]
pub struct Tls(SslConnector);

fn certificates(pem: &[u8]) -> io::Result<Vec<X509>> {
    let found = X509::stack_from_pem(pem)?;
    if found.is_empty() { Err(io::Error::other("a file has no certificate")) } else { Ok(found) }
}

impl Tls {
    pub fn new(registry: &Registry) -> io::Result<Self> {
        let mut tls = SslConnector::builder(SslMethod::tls_client())?;
        tls.set_min_proto_version(Some(SslVersion::TLS1_2))?;
        tls.verify_param_mut().set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
        if let Some(pem) = &registry.authorities {
            let mut trusted = X509StoreBuilder::new()?;
            certificates(pem)?.into_iter().try_for_each(|authority| trusted.add_cert(authority))?;
            tls.set_cert_store(trusted.build());
        } else if let Some(bundle) = openssl_probe::probe().cert_file {
            // An OpenSSL that is built in does not know where this system keeps its authorities.
            tls.load_verify_locations(Some(&bundle), None)?;
        }
        if let Some((chain, key)) = &registry.identity {
            let mut chain = certificates(chain)?.into_iter();
            chain.next().iter().try_for_each(|own| tls.set_certificate(own))?;
            chain.try_for_each(|issuer| tls.add_extra_chain_cert(issuer))?;
            // With no passphrase given, OpenSSL would ask for one on the terminal.
            let key = PKey::private_key_from_pem_passphrase(key, b"");
            let key = key.map_err(|_| io::Error::other("`key_file` has no private key in PEM, or it is encrypted"))?;
            tls.set_private_key(&key).map_err(|_| io::Error::other("`key_file` is not the key of `cert_file`"))?;
        }
        Ok(Self(tls.build()))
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
