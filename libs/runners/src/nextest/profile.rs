//! The profile that tests run under, and the configuration that gives it our list and our report.
//!
//! A profile that we add inherits all of the default one. Of any other it could inherit neither overrides nor setup
//! scripts, so there the tests run under the project's own profile, with our settings in place of its own.

use std::path::{Path, PathBuf};

use serde_json::json;
use toml::{Table, Value};

use super::arguments::Arguments;

const ADDED: &str = "shardyard";

/// The first of the project's `choices`, or the profile that we add.
pub fn name(choices: [Option<String>; 3]) -> String {
    let chosen = choices.into_iter().flatten().next();
    chosen.filter(|name| !name.is_empty() && name != "default").unwrap_or_else(|| ADDED.to_owned())
}

/// The filter is also an override, since any platform's override of the default profile would beat a plain setting.
pub fn tool_config(name: &str, filter: &str, report: &Path, timeout_seconds: Option<f64>) -> String {
    let timeout = timeout_seconds.map_or_else(String::new, |seconds| {
        let (period, grace) = ((seconds * 1e3).ceil(), sys::child::GRACE.as_secs());
        format!(
            "[[profile.{}.overrides]]\nfilter = 'all()'\n\
             slow-timeout = {{ period = '{period}ms', terminate-after = 1, grace-period = '{grace}s' }}\n",
            json!(name)
        )
    });
    // A JSON string is a TOML string too.
    let (name, filter, report) = (json!(name), json!(filter), json!(report.to_string_lossy()));
    format!(
        "[profile.{name}]\ndefault-filter = {filter}\njunit.path = {report}\n\
         [[profile.{name}.overrides]]\nplatform = 'cfg(all())'\ndefault-filter = {filter}\n{timeout}"
    )
}

/// The project's configuration without the settings of the profile `name` that would beat a tool's.
/// `None` if it has no such profile; nextest itself says what is wrong with a file that cannot be read.
pub fn project_config(name: &str, given: &Arguments, has_timeout: bool) -> Option<String> {
    let file = given.config_file.as_ref().map(PathBuf::from).or_else(|| {
        let start = std::path::absolute(given.workspace.as_deref().unwrap_or(".")).ok()?;
        start.ancestors().map(|dir| dir.join(".config/nextest.toml")).find(|file| file.is_file())
    })?;
    let mut config: Table = toml::from_str(&std::fs::read_to_string(file).ok()?).ok()?;
    let profile = config.get_mut("profile")?.get_mut(name)?.as_table_mut()?;
    profile.remove("default-filter");
    if let Some(junit) = profile.get_mut("junit").and_then(Value::as_table_mut) {
        junit.remove("path");
    }
    let overrides = profile.get_mut("overrides").and_then(Value::as_array_mut).into_iter().flatten();
    for settings in overrides.filter_map(Value::as_table_mut) {
        settings.remove("default-filter");
        if has_timeout {
            settings.remove("slow-timeout");
        }
    }
    Some(entries(&config).join("\n"))
}

fn entries(table: &Table) -> Vec<String> {
    table.iter().map(|(key, value)| format!("{} = {}", json!(key), inline(value))).collect()
}

fn inline(value: &Value) -> String {
    match value {
        Value::Table(table) => format!("{{ {} }}", entries(table).join(", ")),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        scalar => json!(scalar).to_string(),
    }
}
