//! `$NAME` and `${NAME}` in a configured path.

/// `text` with each variable replaced by its `value`, or else the name of the first that has none. `$$` is a `$`, and so
/// is one that no name follows. A value is not expanded again.
pub fn expand(text: &str, value: impl Fn(&str) -> Option<String>) -> Result<String, &str> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        let end = after.find(|c| !is_of_name(c)).unwrap_or(after.len());
        let braced = after.strip_prefix('{').and_then(|inner| inner.split_once('}'));
        let (name, next) = braced.unwrap_or_else(|| after.split_at(end));
        expanded += before;
        if name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_of_name) {
            expanded += &value(name).ok_or(name)?;
            rest = next;
        } else {
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    Ok(expanded + rest)
}

/// The value that a command gets: one of its `own` variables, or else the environment's.
pub fn value(name: &str, own: &[(&str, std::ffi::OsString)]) -> Option<String> {
    let own = own.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string_lossy().into_owned());
    own.or_else(|| crate::settings::var(name))
}

fn is_of_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_replaced_once_and_an_unset_one_is_named() {
        let value = |name: &str| (name == "A").then(|| "/x$A".to_owned());
        assert_eq!(expand("$A/${A}b/$$A/$1/${a,b}/$", value).unwrap(), "/x$A//x$Ab/$A/$1/${a,b}/$");
        assert_eq!(expand("$A/$A_B/*.log", value), Err("A_B"));
    }
}
