//! The file `$SHARDYARD_METRICS`: lines of `NAME VALUE`.

use super::number::number;

const LONGEST_NAME: usize = 100;
const MOST_NAMES: usize = 1000;

/// Of two lines with one name the later counts. The error names the line.
pub fn of_lines(text: &str) -> Result<std::collections::BTreeMap<String, f64>, String> {
    let mut metrics = std::collections::BTreeMap::new();
    for (at, line) in (1..).zip(text.lines().map(str::trim)).filter(|(_, it)| !it.is_empty() && !it.starts_with('#')) {
        let (name, value) = line.split_once(char::is_whitespace).ok_or(format!("line {at} is not NAME VALUE"))?;
        if name.len() > LONGEST_NAME || name.contains(char::is_control) || metrics.len() == MOST_NAMES {
            return Err(format!("line {at}: there may be {MOST_NAMES} names, each of {LONGEST_NAME} printable bytes"));
        }
        metrics.insert(name.to_owned(), number(value).map_err(|why| format!("line {at}: {name}: {why}"))?);
    }
    Ok(metrics)
}
