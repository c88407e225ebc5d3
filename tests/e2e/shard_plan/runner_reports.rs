//! runner_reports
