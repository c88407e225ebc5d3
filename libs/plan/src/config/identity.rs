//! The keys of `shardyard.toml` that programs other than `shard-plan` need.

use common::Error;
use common::toml_reader::{Fields, Problems, SyntaxError};

use super::read::{KEYS, STAGE_KEYS};

/// The fields of these names in [`super::Config`].
#[derive(Debug, Default, PartialEq)]
pub struct Identity {
    pub name: Option<String>,
    pub trunk: Option<String>,
}

impl Identity {
    /// Also gives the problems that may hide either key: bad syntax, a bad value, or a key that is misspelt or in the
    /// wrong table. Other keys' values are not looked at.
    pub fn parse(text: &str, file: &str) -> (Self, Vec<Error>) {
        let problems = Problems::new(file, text);
        let identity = match problems.file.parse() {
            Ok(table) => Self::read(&Fields::new(&table, KEYS, (STAGE_KEYS, "in a [[stage]]"), &problems)),
            Err(SyntaxError { line, message }) => {
                problems.add(line, format_args!("this is not valid TOML: {message}"), None);
                Self::default()
            }
        };
        (identity, problems.into_errors())
    }

    /// The rules for metrics alone, and the problems in them or in the file's syntax.
    pub fn parse_metrics(text: &str, file: &str) -> (crate::metrics::Rules, Vec<Error>) {
        let (problems, of_other_keys) = (Problems::new(file, text), Problems::new(file, text));
        let rules = problems.file.parse().map(|table| {
            let mut top = Fields::new(&table, KEYS, (&[], ""), &of_other_keys);
            top.problems = &problems;
            super::metrics::read(&top)
        });
        let invalid =
            |SyntaxError { line, message }| problems.add(line, format_args!("this is not valid TOML: {message}"), None);
        (rules.map_err(invalid).unwrap_or_default(), problems.into_errors())
    }

    fn read(top: &Fields) -> Self {
        let stages = top.read("stage", |value| Ok(value.get_ref().as_array())).flatten();
        for stage in stages.iter().flat_map(|stages| stages.iter()).filter_map(|stage| stage.get_ref().as_table()) {
            // This notes the keys that a stage cannot have.
            Fields::new(stage, STAGE_KEYS, (KEYS, "above the first [[stage]]"), top.problems);
        }
        Self { name: top.parsed("name"), trunk: top.parsed("trunk") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_may_hide_the_name_or_the_trunk_is_a_problem() {
        let text = "name = 'chip'\ntrunk = 'dev'\nrunner = 'later'\n[[stage]]\nname = 'sim'\nshards = -1";
        let expected = Identity { name: Some("chip".into()), trunk: Some("dev".into()) };
        assert_eq!(Identity::parse(text, "f"), (expected, Vec::new()));
        for text in ["name = 'chip", "nmae = 'chip'", "name = 3", "trunk = ''", "[[stage]]\nname = 's'\ntrunk = 'dev'"]
        {
            let (identity, problems) = Identity::parse(text, "f");
            assert_eq!((identity, problems.len()), (Identity::default(), 1), "{text}");
        }
    }
}
