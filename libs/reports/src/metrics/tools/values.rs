//! What the readers of all tools share.

use crate::metrics::number::number;

/// Each is finite, and has one of the built-in names.
pub type Values = Vec<(&'static str, f64)>;

pub const CUT_SHORT: &str = "is cut short";

/// Those that the report gives.
pub fn given<const N: usize>(values: [(&'static str, Option<f64>); N]) -> Values {
    values.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

pub fn least(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    values.into_iter().reduce(f64::min)
}

/// The error is a clause that follows "it".
pub fn value(what: &str, text: &str) -> Result<f64, String> {
    number(text).map_err(|_| unreadable(what, text))
}

pub fn unreadable(what: &str, text: &str) -> String {
    format!("has {:?} for {what}, which is no plain number", text.trim().chars().take(40).collect::<String>())
}

/// Nothing, where no path is constrained.
pub fn slack(text: &str) -> Result<Option<f64>, String> {
    match text.trim() {
        "" | "NA" | "N/A" | "inf" => Ok(None),
        text => value("a slack", text).map(Some),
    }
}

/// The cells of a table's row, which begins with the border.
pub fn cells(row: &str, border: char) -> Option<Vec<&str>> {
    Some(row.strip_prefix(border)?.split(border).map(str::trim).collect())
}
