//! What to write so that a task is reused after all.

/// The key of a stage that ignores `value`.
pub fn ignoring(list: &str, value: &str) -> String {
    format!("ignore = {{ {list} = [{}] }}", serde_json::json!(value))
}

pub fn ignoring_path(name: &str) -> String {
    ignoring("paths", &plan::glob::literal(name))
}
