//! The real protocol code on a simulated server, with several clients and a hostile network. A seed fixes a schedule.
//!
//! `SHARDYARD_SCHEDULES` sets how many are run, and `SHARDYARD_SEED` runs one and prints each call.

mod client;
mod conditions;
mod judge;
mod machine;
mod network;
mod schedules;
mod server;
mod sim;
mod tasks;
