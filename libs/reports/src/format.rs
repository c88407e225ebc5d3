//! The formats of our own report.

use std::fmt::{self, Display};
use std::str::FromStr;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
    Markdown,
    Html,
    Junit,
    Svg,
}

const NAMES: [(&str, Format); 6] = [
    ("text", Format::Text),
    ("json", Format::Json),
    ("markdown", Format::Markdown),
    ("html", Format::Html),
    ("junit", Format::Junit),
    ("svg", Format::Svg),
];

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        common::names::choose(text, &NAMES)
    }
}

impl Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        NAMES.iter().filter(|(_, format)| format == self).try_for_each(|(name, _)| f.write_str(name))
    }
}
