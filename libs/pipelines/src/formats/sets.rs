//! The names of the configuration's sets, as one line of JSON.

use common::{Error, output};
use plan::config::{self, StageConfig};

use crate::format::{Content, Format};

pub const FORMATS: &[Format] = &[Format {
    describe_stages: Some(names),
    ..Format::new("sets", Content::Configuration, |_| Err(Error::usage("only the configuration names the sets")))
}];

fn names(stages: &[&StageConfig]) -> Vec<String> {
    vec![output::json_line(&config::distinct(stages.iter().flat_map(|stage| &stage.sets)))]
}
