//! The unit of time in a plan.

/// Times are whole microseconds, so that sums do not depend on their order.
pub type Micros = u64;

pub fn micros(seconds: f64) -> Micros {
    (seconds * 1e6).round() as Micros
}

pub fn seconds(micros: Micros) -> f64 {
    micros as f64 / 1e6
}
