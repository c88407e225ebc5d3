//! A Markdown page of the manual, and its fenced blocks.

use std::fs;
use std::path::Path;

use crate::harness::project;

pub struct Page {
    /// From the checkout.
    pub name: String,
    pub text: String,
}

pub struct Block {
    /// `page:line`, for messages.
    pub place: String,
    pub language: String,
    /// The HTML comment on the line before the fence.
    pub note: String,
    pub text: String,
}

fn comment(line: &str) -> Option<&str> {
    Some(line.trim().strip_prefix("<!--")?.strip_suffix("-->")?.trim())
}

impl Page {
    pub fn read(name: &str) -> Self {
        let text = fs::read_to_string(project().join(name)).unwrap_or_else(|why| panic!("cannot read {name}: {why}"));
        Self { name: name.to_owned(), text }
    }

    /// The pages in a directory of the checkout, and below it.
    pub fn below(dir: &str) -> Vec<Self> {
        let names = crate::bitstream_handoff::files_in(&project().join(dir));
        names.iter().filter(|name| name.ends_with(".md")).map(|name| Self::read(&format!("{dir}/{name}"))).collect()
    }

    pub fn all() -> Vec<Self> {
        std::iter::once(Self::read("README.md")).chain(Self::below("docs")).collect()
    }

    pub fn dir(&self) -> &Path {
        Path::new(&self.name).parent().unwrap()
    }

    /// What follows `label` in a comment such as `<!-- needs: bazel -->`.
    pub fn setting(&self, label: &str) -> Option<&str> {
        self.text.lines().find_map(|line| Some(comment(line)?.strip_prefix(label)?.trim()))
    }

    /// Whether `word` stands in the page as a whole word, so that `--build-dir` does not count for `--build`.
    pub fn has_word(&self, word: &str) -> bool {
        self.text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)).any(|found| found == word)
    }

    /// Whether a configuration key is shown as one: many are also plain English words.
    pub fn has_key(&self, key: &str) -> bool {
        let is_set = |block: &Block| block.language == "toml" && block.text.contains(&format!("{key} = "));
        ["`{}`", "`{} = ", "[{}]"].iter().any(|form| self.text.contains(&form.replace("{}", key)))
            || self.blocks().iter().any(is_set)
    }

    pub fn blocks(&self) -> Vec<Block> {
        let (mut blocks, mut lines, mut before) = (Vec::new(), (1..).zip(self.text.lines()), "");
        while let Some((number, line)) = lines.next() {
            if let Some(language) = line.trim_start().strip_prefix("```") {
                let indent = line.len() - line.trim_start().len();
                let inside = lines.by_ref().map(|(_, line)| line).take_while(|line| line.trim() != "```");
                blocks.push(Block {
                    place: format!("{}:{number}", self.name),
                    language: language.to_owned(),
                    note: comment(before).unwrap_or_default().to_owned(),
                    text: inside.map(|line| format!("{}\n", line.get(indent..).unwrap_or_default())).collect(),
                });
            }
            before = if line.trim().is_empty() { before } else { line };
        }
        blocks
    }

    /// The files that it links to, without those on other sites.
    pub fn links(&self) -> impl Iterator<Item = &str> {
        let targets = self.text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        targets.filter(|target| !target.is_empty() && !target.contains("://"))
    }
}
