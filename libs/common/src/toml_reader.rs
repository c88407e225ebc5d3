//! The one reader of TOML: a file whose errors name their lines, and typed values from its tables.
//!
//! In [`Fields`], a bad value is noted with its line and reads as absent, so that one pass finds all.

use std::cell::RefCell;
use std::fmt::Display;
use std::str::FromStr;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::Error;
use crate::names::suggest;

pub type Table<'a> = DeTable<'a>;
pub type Value<'a> = Spanned<DeValue<'a>>;

const LONGEST_LIST: usize = 10_000;
const MOST_SHOWN: usize = 50;

pub struct TomlFile<'a> {
    pub name: &'a str,
    text: &'a str,
    line_ends: Vec<usize>,
}

pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

impl<'a> TomlFile<'a> {
    pub fn new(name: &'a str, text: &'a str) -> Self {
        Self { name, text, line_ends: text.match_indices('\n').map(|(at, _)| at).collect() }
    }

    pub fn parse(&self) -> Result<Table<'a>, SyntaxError> {
        DeTable::parse(self.text).map(Spanned::into_inner).map_err(|why| SyntaxError {
            line: self.line(why.span().map_or(0, |span| span.start)),
            message: why.message().to_owned(),
        })
    }

    fn line(&self, offset: usize) -> usize {
        1 + self.line_ends.partition_point(|&end| end < offset)
    }

    /// An error on the line of a key or a value.
    pub fn error_at<T>(&self, place: &Spanned<T>, message: impl Display) -> Error {
        Error::at(self.name, self.line(place.span().start), message)
    }

    /// Reads the value of `key` as a flag's value is read: text without its quotes, and anything else as it is written.
    pub fn read_as_flag<T>(&self, key: &str, value: &Value, parse: fn(&str) -> Result<T, String>) -> Result<T, Error> {
        let written = value.get_ref().as_str().map_or_else(|| self.text[value.span()].replace('_', ""), str::to_owned);
        parse(&written).map_err(|why| self.error_at(value, format_args!("{key}: {why}")))
    }
}

pub struct Problems<'a> {
    pub file: TomlFile<'a>,
    found: RefCell<Vec<(usize, Error)>>,
}

impl<'a> Problems<'a> {
    pub fn new(file: &'a str, text: &'a str) -> Self {
        Self { file: TomlFile::new(file, text), found: RefCell::default() }
    }

    /// In order of their lines.
    pub fn into_errors(self) -> Vec<Error> {
        let mut found = self.found.into_inner();
        found.sort_by_key(|(line, _)| *line);
        if let Some(&(line, _)) = found.get(MOST_SHOWN + 1) {
            let rest = Error::at(self.file.name, line, format_args!("and {} more problems", found.len() - MOST_SHOWN));
            found.splice(MOST_SHOWN.., [(line, rest)]);
        }
        found.into_iter().map(|(_, error)| error).collect()
    }

    pub fn line(&self, offset: usize) -> usize {
        self.file.line(offset)
    }

    pub fn add(&self, line: usize, message: impl Display, hint: Option<String>) {
        self.found.borrow_mut().push((line, Error { hint, ..Error::at(self.file.name, line, message) }));
    }
}

pub struct Fields<'a> {
    table: &'a DeTable<'a>,
    pub problems: &'a Problems<'a>,
}

impl<'a> Fields<'a> {
    /// `elsewhere` has the keys of the other kind of table, and where they belong.
    pub fn new(table: &'a DeTable<'a>, known: &[&str], elsewhere: (&[&str], &str), problems: &'a Problems<'a>) -> Self {
        for key in table.keys().filter(|key| !known.contains(&&**key.get_ref())) {
            let name = &**key.get_ref();
            let hint =
                if elsewhere.0.contains(&name) { format!("it belongs {}", elsewhere.1) } else { suggest(name, known) };
            problems.add(problems.line(key.span().start), format_args!("unknown key {name:?}"), Some(hint));
        }
        Self { table, problems }
    }

    pub fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    pub fn line_of(&self, key: &str) -> Option<usize> {
        self.table.get(key).map(|value| self.problems.line(value.span().start))
    }

    pub fn read<T>(&self, key: &str, convert: impl FnOnce(&'a Value<'a>) -> Result<T, String>) -> Option<T> {
        let value = self.table.get(key)?;
        let note = |why| self.problems.add(self.problems.line(value.span().start), format_args!("{key}: {why}"), None);
        convert(value).map_err(note).ok()
    }

    /// Text that is not blank, as a `T`.
    pub fn parsed<T: FromStr<Err: Display>>(&self, key: &str) -> Option<T> {
        self.read(key, parsed)
    }

    pub fn list<T: FromStr<Err: Display>>(&self, key: &str) -> Vec<T> {
        self.read(key, list).unwrap_or_default()
    }

    pub fn flag(&self, key: &str) -> bool {
        self.read(key, |value| value.get_ref().as_bool().ok_or_else(|| expected("true or false", value)))
            .unwrap_or(false)
    }

    /// A duration or a size: text, or a bare number.
    pub fn quantity<T>(&self, key: &str, parse: fn(&str) -> Result<T, String>) -> Option<T> {
        self.read(key, |value| match value.get_ref() {
            DeValue::Integer(number) => parse(&number.to_string()),
            DeValue::Float(number) => parse(number.as_str()),
            _ => parse(&parsed::<String>(value)?),
        })
    }
}

pub fn expected(what: &str, value: &Value) -> String {
    format!("expected {what}, not this {}", value.get_ref().type_str())
}

pub fn parsed<T: FromStr<Err: Display>>(value: &Value) -> Result<T, String> {
    match value.get_ref().as_str().ok_or_else(|| expected("text in quotes", value))? {
        text if text.trim().is_empty() => Err("it is empty; leave the key out instead".to_owned()),
        text if text.contains('\0') => Err("it has a NUL character".to_owned()),
        text => text.parse().map_err(|why: T::Err| why.to_string()),
    }
}

pub fn items<'a>(value: &'a Value<'a>, what: &str) -> Result<&'a [Value<'a>], String> {
    value.get_ref().as_array().map(|array| &array[..]).ok_or_else(|| expected(what, value))
}

pub fn list<T: FromStr<Err: Display>>(value: &Value) -> Result<Vec<T>, String> {
    match items(value, r#"a list, like ["a", "b"]"#)? {
        items if items.len() > LONGEST_LIST => Err(format!("more than the limit of {LONGEST_LIST} items")),
        items => items.iter().map(parsed).collect(),
    }
}

/// A decimal number, with a fraction or not.
pub fn finite(value: &Value) -> Option<f64> {
    let (written, is_decimal) = (value.get_ref(), |it: &&toml::de::DeInteger| it.radix() == 10);
    let text =
        written.as_float().map(|it| it.as_str()).or_else(|| Some(written.as_integer().filter(is_decimal)?.as_str()));
    text?.parse().ok().filter(|number: &f64| number.is_finite())
}

pub fn number(value: &Value, least: u32, most: u32) -> Result<u32, String> {
    let number =
        value.get_ref().as_integer().and_then(|number| u32::from_str_radix(number.as_str(), number.radix()).ok());
    number
        .filter(|number| (least..=most).contains(number))
        .ok_or_else(|| format!("expected a whole number from {least} to {most}"))
}
