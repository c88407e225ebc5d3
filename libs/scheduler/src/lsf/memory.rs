//! The unit in which a cluster reads amounts of memory. A wrong guess kills a job at once, or keeps it pending for ever.

use std::path::Path;

use common::{Result, settings, units};

const KILOBYTE: u64 = 1 << 10;
const MEGABYTE: u64 = 1 << 20;
const SETTING: &str = "LSF_UNIT_FOR_LIMITS";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    /// Written after the number. LSF 10 takes that; volclava refuses it.
    Stated,
    /// A bare number counts so many bytes.
    Bare { limit: u64, reservation: u64 },
}

impl Unit {
    /// Where the site has set none.
    pub const LSF: Self = Self::Bare { limit: KILOBYTE, reservation: MEGABYTE };
    pub const VOLCLAVA: Self = Self::Bare { limit: MEGABYTE, reservation: MEGABYTE };

    /// The site's unit, if we can learn it.
    pub fn of_site() -> Result<Option<Self>> {
        if let Some(unit) = settings::parsed("SHARDYARD_LSF_MEMORY_UNIT", Self::parse)? {
            return Ok(Some(unit));
        }
        let conf = settings::path("LSF_ENVDIR").unwrap_or_else(|| Path::new("/etc").into()).join("lsf.conf");
        let set = std::fs::read(conf).ok().and_then(|conf| setting(&String::from_utf8_lossy(&conf)));
        Ok(set.or_else(|| settings::var(SETTING)).and_then(|unit| Self::parse(&unit).ok()))
    }

    fn parse(unit: &str) -> Result<Self, &'static str> {
        let bytes = units::parse_size(&format!("1{unit}")).ok().filter(|_| unit.starts_with(char::is_alphabetic));
        bytes.map(|bytes| Self::Bare { limit: bytes, reservation: bytes }).ok_or("write KB, MB, GB or TB")
    }

    /// The amounts for `-M` and for `rusage[mem=]`, rounded up.
    pub fn spell(self, bytes: u64) -> (String, String) {
        let count = |unit: u64| bytes.div_ceil(unit).max(1);
        match self {
            Self::Stated => (format!("{}MB", count(MEGABYTE)), format!("{}MB", count(MEGABYTE))),
            Self::Bare { limit, reservation } => (count(limit).to_string(), count(reservation).to_string()),
        }
    }
}

fn setting(conf: &str) -> Option<String> {
    let value = |line: &str| {
        let (name, value) = line.split('#').next()?.split_once('=')?;
        (name.trim() == SETTING).then(|| value.trim().trim_matches(['"', '\'']).to_owned())
    };
    conf.lines().rev().find_map(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sites_unit_is_read_and_amounts_round_up() {
        let unit = setting("#LSF_UNIT_FOR_LIMITS=TB\r\nLSF_UNIT_FOR_LIMITS = \"gb\" # since May\r\n").unwrap();
        assert_eq!(Unit::parse(&unit).unwrap().spell(1500 * MEGABYTE), ("2".into(), "2".into()));
        assert_eq!(Unit::LSF.spell(2 * MEGABYTE), ("2048".into(), "2".into()));
        assert_eq!(Unit::Stated.spell(1), ("1MB".into(), "1MB".into()));
        assert!(Unit::parse("1024").is_err() && Unit::parse("").is_err());
    }
}
