//! The tools' reports, told apart by their content.

#[cfg(test)]
mod checks;
mod cobertura;
mod json;
mod lcov;
mod nextpnr;
mod openroad;
mod quartus_fitter;
mod quartus_timing;
mod table;
mod values;
mod vivado;
mod vivado_timing;
mod vivado_utilization;
mod yosys;

pub use table::{is_a_report, of_report};
