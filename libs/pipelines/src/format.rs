//! What a CI system's module says of each of its formats.

use common::Result;
use plan::config::StageConfig;

use crate::pipeline::Pipeline;
use crate::yaml::Yaml;

/// What opens and what closes a comment.
pub type Comment = (&'static str, &'static str);

pub const HASH_COMMENT: Comment = ("#", "");
pub const SLASH_COMMENT: Comment = ("//", "");
pub const HTML_COMMENT: Comment = ("<!--", "-->");

pub enum Body {
    Lines(Vec<String>),
    /// What belongs under a key of the CI system's file.
    Under(&'static str, Yaml),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// Whole jobs, with their order and the reports.
    Jobs,
    /// One matrix, whose jobs all start at once, for a job that is written by hand.
    FlatMatrix,
    /// For people or scripts.
    Description,
    /// What only the configuration says, so any plan is ignored.
    Configuration,
}

type DescribeStages = fn(&[&StageConfig]) -> Vec<String>;

#[derive(Clone, Copy)]
pub struct Format {
    /// The value of `--format`.
    pub(crate) name: &'static str,
    pub(crate) content: Content,
    pub(crate) write: fn(&Pipeline) -> Result<Body>,
    /// Takes the place of `write` where there is no plan.
    pub(crate) describe_stages: Option<DescribeStages>,
    /// For the notes of a generated block whose markers are not comments themselves.
    pub(crate) comment: Comment,
    /// What the lines become inside a generated block.
    pub(crate) in_block: fn(Vec<String>) -> Vec<String>,
    /// Refuses the lines of a file in which a block's jobs would not run.
    pub(crate) check_file: fn(&[&str]) -> Result<()>,
}

impl Format {
    pub(crate) const fn new(name: &'static str, content: Content, write: fn(&Pipeline) -> Result<Body>) -> Self {
        Self {
            name,
            content,
            write,
            describe_stages: None,
            comment: HASH_COMMENT,
            in_block: |lines| lines,
            check_file: |_| Ok(()),
        }
    }

    pub fn has_jobs(self) -> bool {
        self.content == Content::Jobs
    }

    pub fn reads_plans(self) -> bool {
        self.content != Content::Configuration
    }
}
