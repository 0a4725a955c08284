//! URLs and IP addresses, as logs have them. A URL may be whole, or only a request's path and query.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use percent_encoding::percent_decode;

use super::Function;
use crate::expr::{Answer, Datum, Misfit, Scratch, Type};

pub const FUNCTIONS: &[Function] = &[
    Function::new("url_host", 1..=1, Type::Text, |it, scratch| Ok(text(Url::new(it[0].string(scratch)?).host()))),
    Function::new("url_path", 1..=1, Type::Text, |it, scratch| Ok(text(Some(Url::new(it[0].string(scratch)?).path)))),
    Function::new("url_query", 1..=1, Type::Text, |it, scratch| Ok(text(Url::new(it[0].string(scratch)?).query))),
    Function::new("url_parameter", 2..=2, Type::Text, |it, scratch| {
        let (query, name) = (Url::new(it[0].string(scratch)?).query, it[1].text(scratch)?);
        let mut pairs = query.into_iter().flat_map(|it| it.split('&')).map(|it| it.split_once('=').unwrap_or((it, "")));
        let found = pairs.find(|(key, _)| percent_decode(key.as_bytes()).eq(name.iter().copied()));
        found.map_or(Ok(Datum::Null), |(_, value)| decode(value.replace('+', " ").as_bytes(), scratch))
    }),
    Function::new("url_decode", 1..=1, Type::Text, |it, scratch| decode(it[0].text(scratch)?, scratch)),
    Function::new("cidr_contains", 2..=2, Type::Bool, |it, scratch| {
        let network: IpNet = it[0].string(scratch)?.parse().or(Err(Misfit::NotAddress))?;
        Ok(Datum::Bool(network.contains(&address(it[1].string(scratch)?)?)))
    }),
    Function::new("ip_network", 2..=3, Type::Text, |it, scratch| {
        let address = address(it[0].string(scratch)?)?;
        let bits = it[if address.is_ipv6() { it.len() - 1 } else { 1 }].integer()?;
        let network = bits.try_into().ok().and_then(|bits| IpNet::new(address, bits).ok()).ok_or(Misfit::Overflow)?;
        scratch.copy(network.trunc().to_string().as_bytes()).map(Datum::Text)
    }),
];

fn text(text: Option<&str>) -> Datum<'_> {
    text.map_or(Datum::Null, |text| Datum::Text(text.as_bytes()))
}

fn decode<'a>(text: &[u8], scratch: &'a Scratch) -> Answer<'a> {
    scratch.copy(&Vec::from_iter(percent_decode(text))).map(Datum::Text)
}

/// It may have a port, and an IPv4 address may be written as IPv6.
fn address(text: &str) -> Result<IpAddr, Misfit> {
    let address = text.parse().or_else(|_| text.parse().map(|socket: SocketAddr| socket.ip()));
    address.map(|address: IpAddr| address.to_canonical()).or(Err(Misfit::NotAddress))
}

/// The parts as they are written. Nothing is checked or normalised, because a log has whatever a client sent.
struct Url<'t> {
    authority: Option<&'t str>,
    path: &'t str,
    query: Option<&'t str>,
}

impl<'t> Url<'t> {
    fn new(text: &'t str) -> Self {
        let text = text.split('#').next().unwrap_or_default();
        let (text, query) = text.split_once('?').map_or((text, None), |(text, query)| (text, Some(query)));
        let Some((_, rest)) = text.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) else {
            return Self { authority: None, path: text, query };
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        Self { authority: Some(authority), path, query }
    }

    fn host(&self) -> Option<&'t str> {
        let host = self.authority?.rsplit('@').next()?;
        host.strip_prefix('[').map_or_else(|| host.split(':').next(), |address| address.split(']').next())
    }
}
