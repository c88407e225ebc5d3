//! The tools' reports, told apart by their content.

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

const TOOLS: &[Tool] = &[];

/// Whether the file that begins so is of a known tool.
pub fn is_a_report(start: &str) -> bool {
    TOOLS.iter().any(|tool| (tool.knows)(start))
}

/// The error is a clause that follows the file's name.
pub fn of_report(text: &str) -> Result<Values, String> {
    let tool = TOOLS.iter().find(|tool| (tool.knows)(text)).ok_or("is no report of a tool that this release knows")?;
    (tool.read)(text).map_err(|why| format!("is {}, but it {why}", tool.name))
}
