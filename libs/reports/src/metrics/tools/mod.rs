//! The tools' reports, told apart by their content.

#[cfg(test)]
mod checks;
mod json;
mod nextpnr;
mod yosys;

/// Each is finite, and has one of the built-in names.
pub type Values = Vec<(&'static str, f64)>;

struct Tool {
    /// As a sentence calls its report.
    name: &'static str,
    /// By the start of a file, which may be cut anywhere.
    knows: fn(&str) -> bool,
    /// The error is a clause that follows "it", such as "is cut short".
    read: fn(&str) -> Result<Values, String>,
}

const TOOLS: &[Tool] = &[
    Tool { name: "nextpnr's report", knows: nextpnr::knows, read: nextpnr::read },
    Tool { name: "Yosys's statistics", knows: yosys::knows, read: yosys::read },
];

const CUT_SHORT: &str = "is cut short";

/// Whether the file that begins so is of a known tool.
pub fn is_a_report(start: &str) -> bool {
    TOOLS.iter().any(|tool| (tool.knows)(without_mark(start)))
}

/// The error is a clause that follows the file's name. A whole report may give nothing, as of an unconstrained design.
pub fn of_report(text: &str) -> Result<Values, String> {
    let text = without_mark(text);
    let tool = TOOLS.iter().find(|tool| (tool.knows)(text)).ok_or("is no report of a tool that this release knows")?;
    (tool.read)(text).and_then(finite).map_err(|why| format!("is {}, but it {why}", tool.name))
}

fn without_mark(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

fn finite(values: Values) -> Result<Values, String> {
    match values.iter().find(|(_, value)| !value.is_finite()) {
        Some((name, _)) => Err(format!("gives no finite {name}")),
        None => Ok(values),
    }
}

/// Those that the report gives.
fn given<const N: usize>(values: [(&'static str, Option<f64>); N]) -> Values {
    values.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn least(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    values.into_iter().reduce(f64::min)
}
