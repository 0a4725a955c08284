//! Whom a TLS client trusts, and what it shows. The fetcher and the registry's client share this.

use std::io;

use openssl::pkey::PKey;
use openssl::ssl::{SslConnector, SslConnectorBuilder, SslMethod, SslVersion};
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::X509VerifyFlags;

/// A client's certificate with its issuers, and its key, in PEM.
pub struct Identity<'a> {
    pub chain: &'a [u8],
    pub key: &'a [u8],
    /// Empty if the key has none. With none given, OpenSSL would ask for one on the terminal.
    pub passphrase: &'a [u8],
}

/// With no `authorities`, the system's are trusted.
pub fn connector(authorities: Option<&[u8]>, identity: Option<Identity<'_>>) -> io::Result<SslConnectorBuilder> {
    let mut tls = SslConnector::builder(SslMethod::tls_client())?;
    tls.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    tls.verify_param_mut().set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    if let Some(pem) = authorities {
        let mut trusted = X509StoreBuilder::new()?;
        certificates(pem)?.into_iter().try_for_each(|authority| trusted.add_cert(authority))?;
        tls.set_cert_store(trusted.build());
    } else if let Some(bundle) = openssl_probe::probe().cert_file {
        // An OpenSSL that is built in does not know where this system keeps its authorities.
        tls.load_verify_locations(Some(&bundle), None)?;
    }
    if let Some(Identity { chain, key, passphrase }) = identity {
        let mut chain = certificates(chain)?.into_iter();
        chain.next().iter().try_for_each(|own| tls.set_certificate(own))?;
        chain.try_for_each(|issuer| tls.add_extra_chain_cert(issuer))?;
        let key = PKey::private_key_from_pem_passphrase(key, passphrase);
        let key = key.map_err(|_| io::Error::other("`key_file` has no private key in PEM, or it is encrypted"))?;
        tls.set_private_key(&key).map_err(|_| io::Error::other("`key_file` is not the key of `cert_file`"))?;
    }
    Ok(tls)
}

fn certificates(pem: &[u8]) -> io::Result<Vec<X509>> {
    let found = X509::stack_from_pem(pem)?;
    if found.is_empty() { Err(io::Error::other("a file has no certificate")) } else { Ok(found) }
}
