//! The hosts that a task may talk to and yet be recorded.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use super::environment::Environment;

/// The ends of the names of FlexLM's and RLM's variables, and of the vendors' own.
const LICENCE_VARIABLES: &[&str] = &["_LICENSE_FILE", "_LICENSE_SERVER", "_LICENSE", "_LIC_FILE"];
const NAME_SERVERS_PORT: u16 = 53;
const LARGEST_LICENCE_FILE: u64 = 16 << 20;

/// Each with its port, if only that one is meant.
pub struct HarmlessHosts(Vec<(IpAddr, Option<u16>)>);

impl HarmlessHosts {
    /// Those that the user has `ignored`, and the licence servers that the variables name. It looks their names up.
    pub fn new(ignored: &[String], environment: &Environment) -> Self {
        let mut all = Vec::new();
        for text in ignored {
            let with_port = text.rsplit_once(':').filter(|_| text.parse::<IpAddr>().is_err());
            let (host, port) = with_port.map_or((&**text, None), |(host, port)| (host, port.parse().ok()));
            all.extend(addresses_of(host).map(|address| (address, port)));
        }
        let is_of_licences = |name: &str| LICENCE_VARIABLES.iter().any(|end| name.ends_with(end));
        let values = environment.variables().filter(|(name, _)| name.to_str().is_some_and(is_of_licences));
        for (host, port) in values.flat_map(|(_, value)| licence_servers(&value.to_string_lossy())) {
            // A vendor's daemon has a port of its own choice. On this host, any other port may be anything.
            all.extend(addresses_of(&host).map(|it| (it, it.is_loopback().then_some(port.unwrap_or(27000)))));
        }
        Self(all)
    }

    pub fn has(&self, address: SocketAddr) -> bool {
        self.0.iter().any(|&(host, port)| host == address.ip() && port.is_none_or(|port| port == address.port()))
    }

    /// A C library also connects to port 0, and sends nothing, to sort the addresses that it has found.
    pub fn is_name_lookup(address: SocketAddr) -> bool {
        matches!(address.port(), NAME_SERVERS_PORT | 0)
    }
}

fn addresses_of(host: &str) -> impl Iterator<Item = IpAddr> + use<> {
    let found = (host.trim_matches(['[', ']']), 0).to_socket_addrs();
    found.into_iter().flatten().map(|address| address.ip().to_canonical())
}

/// A variable has a list of `PORT@HOST`, and of files with lines `SERVER HOST ID PORT`.
fn licence_servers(value: &str) -> Vec<(String, Option<u16>)> {
    let of_line = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["SERVER" | "HOST", host, ref rest @ ..] => Some((host.to_owned(), rest.get(1).and_then(|it| it.parse().ok()))),
        _ => None,
    };
    let of_entry = |entry: &str| match entry.split_once('@') {
        Some((port, host)) => vec![(host.to_owned(), port.parse().ok())],
        None => {
            let text = common::text::read("the licence file", entry.as_ref(), LARGEST_LICENCE_FILE);
            text.unwrap_or_default().lines().filter_map(of_line).collect()
        }
    };
    value.split([':', ';', ',']).filter(|entry| !entry.is_empty()).flat_map(of_entry).collect()
}
