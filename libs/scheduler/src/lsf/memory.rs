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
        let set = std::fs::read(conf).ok().and_then(|conf| setting(&String::from_utf8_lossy(&conf), SETTING));
        Ok(set.or_else(|| settings::var(SETTING)).and_then(|unit| Self::parse(&unit).ok()))
    }

    /// The default of the product that `bjobs -V` names.
    pub fn of_product(version: &str) -> Option<Self> {
        let products = [("volclava", Self::VOLCLAVA), ("lsf ", Self::LSF), ("openlava", Self::LSF)];
        products.into_iter().find(|(name, _)| version.to_lowercase().contains(name)).map(|(_, unit)| unit)
    }

    fn parse(unit: &str) -> Result<Self, &'static str> {
        let bytes = units::parse_size(&format!("1{unit}")).ok().filter(|_| unit.starts_with(char::is_alphabetic));
        bytes.map(|bytes| Self::Bare { limit: bytes, reservation: bytes }).ok_or("write KB, MB, GB or TB")
    }

    /// The amounts for `-M` and for `rusage[mem=]`, rounded up. The cluster reserves the latter `shares` times.
    pub fn spell(self, bytes: u64, shares: u32) -> (String, String) {
        let whole = |unit: u64| bytes.div_ceil(unit).max(1);
        let share = |unit: u64| whole(unit).div_ceil(shares.into());
        match self {
            Self::Stated => (format!("{}MB", whole(MEGABYTE)), format!("{}MB", share(MEGABYTE))),
            Self::Bare { limit, reservation } => (whole(limit).to_string(), share(reservation).to_string()),
        }
    }
}

/// Whether the cluster, by what `bparams -a` has printed, reserves a job's memory once for each of its slots.
pub fn is_reserved_per_task(parameters: &str) -> bool {
    let is_on = |name| setting(parameters, name).is_some_and(|value| value.starts_with(['Y', 'y']));
    is_on("RESOURCE_RESERVE_PER_TASK") || is_on("RESOURCE_RESERVE_PER_SLOT")
}

fn setting(conf: &str, wanted: &str) -> Option<String> {
    let value = |line: &str| {
        let (name, value) = line.split('#').next()?.split_once('=')?;
        (name.trim() == wanted).then(|| value.trim().trim_matches(['"', '\'']).to_owned())
    };
    conf.lines().rev().find_map(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sites_unit_is_read_and_amounts_round_up() {
        let unit = setting("#LSF_UNIT_FOR_LIMITS=TB\r\nLSF_UNIT_FOR_LIMITS = \"gb\" # since May\r\n", SETTING).unwrap();
        assert_eq!(Unit::parse(&unit).unwrap().spell(1500 * MEGABYTE, 1), ("2".into(), "2".into()));
        assert_eq!(Unit::LSF.spell(2 * MEGABYTE, 1), ("2048".into(), "2".into()));
        assert_eq!(Unit::Stated.spell(1, 8), ("1MB".into(), "1MB".into()));
        assert!(Unit::parse("1024").is_err() && Unit::parse("").is_err());
    }
}
