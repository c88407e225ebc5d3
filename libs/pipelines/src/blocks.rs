//! The generated blocks of a file: where they are, and what they should hold.

use argh::FromArgs;
use common::{Error, Result, digest, output};
use plan::config::{Config, Shards, StageConfig};
use serde_json::{Value, json};

use crate::format::{Comment, HASH_COMMENT, HTML_COMMENT, SLASH_COMMENT};
use crate::options::Options;
use crate::render;

const BEGIN: &str = "shardyard:begin";
const END: &str = "shardyard:end";
const COMMENTS: [Comment; 5] = [HTML_COMMENT, ("/*", "*/"), SLASH_COMMENT, HASH_COMMENT, ("", "")];

/// A line that holds only a marker, as a comment or bare. A sentence that mentions one is none.
struct Marker<'a> {
    indent: &'a str,
    comment: Comment,
    /// What follows the marker's own word.
    rest: &'a str,
}

fn marker<'a>(line: &'a str, word: &str) -> Option<Marker<'a>> {
    let indent = &line[..line.len() - line.trim_start().len()];
    COMMENTS.into_iter().find_map(|comment @ (open, close)| {
        let rest = line.trim().strip_prefix(open)?.strip_suffix(close)?.trim().strip_prefix(word)?;
        (rest.is_empty() || rest.starts_with(char::is_whitespace)).then_some(Marker { indent, comment, rest })
    })
}

/// The places of a block's two markers among the file's lines.
#[derive(Debug, PartialEq)]
pub struct Block {
    pub begin: usize,
    pub end: usize,
}

/// Markers that do not pair up are errors, since rewriting from one to the wrong other would delete a user's lines.
pub fn find(lines: &[&str], file: &str) -> (Vec<Block>, Vec<Error>) {
    let (mut blocks, mut errors, mut open) = (Vec::new(), Vec::new(), None);
    let unended = |begin: usize| {
        Error::at(file, begin + 1, "this block has no end").hint(format!("add a comment that says {END} after it"))
    };
    for (at, line) in lines.iter().enumerate() {
        if marker(line, BEGIN).is_some() {
            errors.extend(open.replace(at).map(unended));
        } else if marker(line, END).is_some() {
            match open.take() {
                Some(begin) => blocks.push(Block { begin, end: at }),
                None => errors.push(Error::at(file, at + 1, format!("there is no {BEGIN} before this {END}"))),
            }
        }
    }
    errors.extend(open.map(unended));
    if blocks.is_empty() && errors.is_empty() {
        let hint = format!("add two comment lines, `{BEGIN} FORMAT` and `{END}`; or take the file out of `generated`");
        errors.push(Error::at(file, 1, "this file has no generated block").hint(hint));
    }
    (blocks, errors)
}

impl Block {
    /// The lines that belong between the markers, and any warnings.
    pub fn wanted(&self, lines: &[&str], file: &str, config: &Config) -> Result<(Vec<String>, Vec<String>)> {
        let at_marker = |error: Error| Error { hint: error.hint, ..Error::at(file, self.begin + 1, error.message) };
        let Marker { indent, comment, rest } = marker(lines[self.begin], BEGIN).expect("a block begins at a marker");
        let args = options(rest).map_err(at_marker)?;
        (args.format.check_file)(lines).map_err(at_marker)?;
        let mut rendered = render::of_config_in(&args, config.clone(), true).map_err(at_marker)?;
        let mut warnings = std::mem::take(&mut rendered.warnings);
        if args.artifacts && args.format.has_jobs() && !lines.iter().any(|line| line.contains("timing-merge restore")) {
            warnings.push(
                "no job here runs `timing-merge restore` before `make`, so without a root each build starts cold"
                    .into(),
            );
        }
        let is_key = |line: &&str| line.split_once(':').is_some_and(|(key, _)| Some(key.trim()) == rendered.key());
        let with_key = !lines[..self.begin].iter().any(is_key);
        let body = (args.format.in_block)(rendered.lines(with_key));

        let (open, close) = if comment.0.is_empty() { args.format.comment } else { comment };
        let notes = [format!("Written by `shard-plan check --fix`. To change it, edit {}.", plan::config::FILE_NAME)];
        let notes = notes.into_iter().chain(config.stages.iter().map(summary));
        let all = notes.map(|note| format!("{open} {note} {close}").trim_end().to_owned()).chain(body);
        Ok((all.map(|line| if line.is_empty() { line } else { format!("{indent}{line}") }).collect(), warnings))
    }
}

/// For each block of whole jobs in `text`, whether it has `--artifacts`.
pub fn carries_artifacts(text: &str) -> impl Iterator<Item = bool> {
    let blocks = text.lines().filter_map(|line| options(marker(line, BEGIN)?.rest).ok());
    blocks.filter(|it| it.format.has_jobs()).map(|it| it.artifacts)
}

/// The lines of a block that is still empty.
pub(crate) fn markers((open, _): Comment, words: &str) -> [String; 2] {
    [format!("{open} {BEGIN} {words}"), format!("{open} {END}")]
}

/// A marker names a format, and then any of `matrix`'s options.
pub(crate) fn options(text: &str) -> Result<Options> {
    let words = text.split_whitespace().flat_map(|word| word.splitn(if word.starts_with("--") { 2 } else { 1 }, '='));
    let words: Vec<&str> = ["--format"].into_iter().chain(words).collect();
    let hint = format!("write `{BEGIN} FORMAT`, and then any options of `shard-plan matrix`");
    let refuse = |why: &str| Error::bad_input(why.lines().next().unwrap_or_default()).hint(&hint);
    if words.get(1).is_none_or(|format| format.starts_with('-')) {
        return Err(refuse("this block names no format"));
    }
    match Options::from_args(&[BEGIN], &words) {
        Ok(args) if args.config.is_some() => Err(refuse("a block comes from the configuration that lists its file")),
        Ok(args) => Ok(args),
        Err(early) => Err(refuse(&early.output)),
    }
}

/// One line that changes whenever the stage does. Of users' text it shows only names, which are safe in any comment.
fn summary(stage: &StageConfig) -> String {
    let recipe = &stage.recipe;
    let work = match stage.shards {
        _ if recipe.step.is_some() => "a step".to_owned(),
        Some(Shards::Auto) => "auto shards".to_owned(),
        Some(Shards::Fixed(count)) => output::count(count as usize, "shard"),
        None => "1 shard".to_owned(),
    };
    let workers = if recipe.workers > 1 { format!(" of {} workers", recipe.workers) } else { String::new() };
    let needs: String = recipe.needs.iter().map(|need| format!(", after {need}")).collect();
    format!("{}: {work}{workers} on {}{needs} ({})", recipe.name, recipe.platform, fingerprint(stage))
}

/// Defaults are left out, so that a release that adds a key does not make every block drift.
fn fingerprint(stage: &StageConfig) -> String {
    let describe = |stage: &StageConfig| {
        let StageConfig {
            recipe,
            line: _,
            key_lines: _,
            sets,
            tags,
            paths,
            shards,
            setups,
            allow_empty,
            collects_its_own: _,
            may_reuse: _,
        } = stage;
        let (tags, shards) = (tags.as_ref().map(|(_, text)| text), format!("{shards:?}"));
        json!({ "recipe": recipe, "sets": sets, "tags": tags, "paths": paths, "shards": shards, "setups": setups,
                "allow_empty": allow_empty })
    };
    let plain = StageConfig::plain(stage.recipe.name.clone(), stage.recipe.platform.clone(), Default::default());
    digest::of(differences(&describe(stage), &describe(&plain)).as_bytes())[..8].to_owned()
}

fn differences(value: &Value, default: &Value) -> String {
    let Value::Object(fields) = value else { return value.to_string() };
    let changed = fields.iter().filter(|(key, value)| **value != default[key]);
    changed.map(|(key, value)| format!("{key}({})", differences(value, &default[key]))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_of_its_own_is_a_marker() {
        let text = "Use `shardyard:begin sets`\n  <!-- shardyard:begin markdown -->\n#shardyard:end\n\
                    # shardyard:beginning\n/* shardyard:begin sets */\r\nx\n\tshardyard:end";
        let found = find(&text.split('\n').collect::<Vec<_>>(), "f");
        assert_eq!(found, (vec![Block { begin: 1, end: 2 }, Block { begin: 4, end: 6 }], vec![]));
    }

    #[test]
    fn every_key_of_a_stage_changes_its_summary() {
        let summary_of = |line: &str| {
            let text = format!("[[stage]]\nname = 'a'\n{line}\n[[stage]]\nname = 'b'");
            let each = plan::config::KnownRunner { name: "each", ..Default::default() };
            let (config, problems) = plan::config::parse(&text, "f", &[each]);
            assert_eq!(problems, [], "{line}");
            summary(&config.stages[0])
        };
        let mut seen = vec![summary_of("")];
        for key in plan::config::STAGE_KEYS.iter().filter(|key| **key != "name") {
            let value = match *key {
                "on_failure" => "'cancel-build'",
                "runner" => "'each'",
                "memory" => "'2G'",
                "sets" | "needs" | "paths" | "targets" | "setups" | "logs" | "fail_patterns" | "pass_patterns" => {
                    "['b']"
                }
                "repeat" | "allow_empty" => "true",
                "shards" | "workers" | "timeout" | "retries" | "setup_seconds" => "2",
                "test_timeout" | "silence_timeout" | "seeds" => "2",
                "max_failures" => "2",
                "order" => "'risk'",
                "outputs" | "metrics" => "['b']",
                "always" => "true\nneeds = ['b']",
                "reuse" => "true",
                "inputs" | "input_commands" | "input_env" => "['b']\nreuse = true",
                "ignore" => "{ env = ['B'] }\nreuse = true",
                "audit" => "0.5\nreuse = true",
                "handoff" => "{ boards = ['b'] }",
                _ => "'b'",
            };
            let summary = summary_of(&format!("{key} = {value}"));
            assert!(!seen.contains(&summary), "{key}");
            seen.push(summary);
        }
    }
}
