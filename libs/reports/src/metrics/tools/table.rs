//! Which tool's report a text is.

use super::values::Values;
use super::{
    cobertura, lcov, nextpnr, openroad, quartus_fitter, quartus_timing, vivado_timing, vivado_utilization, yosys,
};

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
    Tool { name: "Yosys's report", knows: yosys::knows, read: yosys::read },
    Tool { name: "Vivado's timing summary", knows: vivado_timing::knows, read: vivado_timing::read },
    Tool { name: "Vivado's utilisation report", knows: vivado_utilization::knows, read: vivado_utilization::read },
    Tool { name: "Quartus's fitter summary", knows: quartus_fitter::knows, read: quartus_fitter::read },
    Tool { name: "Quartus's timing summary", knows: quartus_timing::knows_summary, read: quartus_timing::read_summary },
    Tool { name: "Quartus's timing report", knows: quartus_timing::knows_report, read: quartus_timing::read_report },
    Tool { name: "OpenROAD's report", knows: openroad::knows, read: openroad::read },
    Tool { name: "an LCOV report", knows: lcov::knows, read: lcov::read },
    Tool { name: "a Cobertura report", knows: cobertura::knows, read: cobertura::read },
];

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

#[test]
fn other_files_are_no_reports() {
    let quoted =
        "\n{\"creator\": \"Yosys\", \"invocation\": 1}\nTiming Summary Report\nSF:a\n<coverage line-rate=\"1\"/>";
    for other in [
        "",
        &format!("<testsuite><system-out><![CDATA[{quoted}]]></system-out></testsuite>"),
        r#"{"fmax": 1.5, "utilization": 2, "achieved": 3}"#,
        r#"{"critical_paths": 1.5}"#,
        r#"{"design__adder": 1.5, "t.py::finish__design__instance__area": 2}"#,
        r#"{"finish__design__instance__area": {"value": 70, "compare": "<="}}"#,
        r#"{"creator": "Yosys 0.40", "modules": {}}"#,
        r#"<coverage generated="1" clover="3.2.0"></coverage>"#,
    ] {
        assert!(!is_a_report(other) && of_report(other).is_err(), "{other}");
    }
}
