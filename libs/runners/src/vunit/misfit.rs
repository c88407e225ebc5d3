//! A VUnit that the driver cannot drive.

use common::exchange::Exchange;
use common::{Error, Exit};

const KNOWN_VERSIONS: &str = "4.7 and 5.0.0.dev15";

/// The refusal, if the driver has found that VUnit's internals are not those that it needs.
pub fn refusal(exchange: &Exchange) -> Option<Error> {
    let (version, why): (String, String) =
        serde_json::from_slice(&std::fs::read(exchange.path("misfit")).ok()?).ok()?;
    let error = Error::new(Exit::Unavailable, format!("VUnit {version} does not fit this shard-plan: {why}"));
    Some(error.hint(format!("install a version of vunit_hdl that it knows: {KNOWN_VERSIONS}")))
}
