//! The programs' own pages, held against what the programs accept.

use std::collections::{BTreeMap, BTreeSet};

use common::Exit;

use super::Page;
use crate::harness::{Sandbox, project};

const HEADINGS: [&str; 9] =
    ["NAME", "SYNOPSIS", "DESCRIPTION", "OPTIONS", "ENVIRONMENT", "FILES", "EXIT STATUS", "ASSUMPTIONS", "EXAMPLES"];

/// What `--help` lists.
struct Help {
    flags: BTreeSet<String>,
    subcommands: BTreeMap<String, Help>,
}

impl Help {
    fn of(ci: &Sandbox, words: &[&str]) -> Self {
        let text = ci.run(&[words, &["--help"]].concat()).succeeds().stdout;
        // An entry begins with two spaces; its description goes on further to the right.
        let entries = |heading: &str| {
            let section = text.lines().skip_while(|line| *line != heading).skip(1).take_while(|line| !line.is_empty());
            section.filter_map(|line| line.strip_prefix("  ")?.split("  ").next()).collect::<Vec<_>>()
        };
        let names = entries("Options:").into_iter().flat_map(|entry| entry.split([',', ' ']));
        let flags: BTreeSet<String> = names.filter(|word| word.starts_with('-')).map(str::to_owned).collect();
        assert!(flags.contains("--help"), "cannot read the help of {words:?}:\n{text}");
        let names = entries("Commands:").into_iter().filter_map(|entry| entry.split_whitespace().next());
        let subcommands = names.map(|name| (name.to_owned(), Self::of(ci, &[words, &[name]].concat()))).collect();
        Self { flags, subcommands }
    }

    fn words(&self) -> Vec<&String> {
        let below = self.subcommands.iter().flat_map(|(name, help)| help.words().into_iter().chain([name]));
        self.flags.iter().filter(|flag| *flag != "--help").chain(below).collect()
    }

    /// The first of `words`, which follow the program's name in shell text, that the program would not know.
    fn unknown<'a>(&self, words: &[&'a str], wraps_without_dashes: bool) -> Option<&'a str> {
        let (mut help, mut before) = (self, "");
        for &whole in words {
            let word = whole.trim_end_matches([';', ')', '"', '\'', '`']);
            if word == "--" || word.starts_with(['|', '&', '#', '<', '>']) {
                break;
            } else if word.starts_with("--") {
                let flag = word.split('=').next().unwrap();
                if !help.flags.contains(flag) && flag != "--version" {
                    return Some(word);
                }
            } else if !help.subcommands.is_empty() {
                let Some(below) = help.subcommands.get(word) else { return Some(word) };
                help = below;
            } else if wraps_without_dashes && !word.starts_with('-') && !before.starts_with('-') {
                break;
            }
            if whole.ends_with([';', ')']) {
                break;
            }
            before = word;
        }
        None
    }
}

fn programs() -> BTreeMap<String, Help> {
    let ci = Sandbox::new();
    let names = sys::dir::list(&project().join("bins")).unwrap().into_iter().map(|name| name.into_string().unwrap());
    names.map(|name| (name.clone(), Help::of(&ci, &[&name]))).collect()
}

#[test]
fn each_programs_page_has_the_usual_headings_and_every_subcommand_and_flag() {
    let mut missing = Vec::new();
    for (name, help) in programs() {
        let page = Page::read(&format!("docs/{name}.md"));
        let headings: Vec<&str> = page.text.lines().filter_map(|line| line.strip_prefix("## ")).collect();
        let lacks_heading = HEADINGS.into_iter().filter(|heading| !headings.contains(heading));
        let lacks_word = help.words().into_iter().map(String::as_str).filter(|word| !page.has_word(word));
        missing.extend(lacks_heading.chain(lacks_word).map(|word| format!("{} lacks {word}", page.name)));
    }
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn no_page_shows_a_subcommand_or_a_flag_that_does_not_exist() {
    let (programs, mut wrong) = (programs(), Vec::new());
    let program = |word: &str| programs.get_key_value(word.rsplit(['(', '"', '\'']).next().unwrap());
    for block in Page::all().iter().flat_map(Page::blocks).filter(|block| block.language == "sh") {
        for line in block.text.replace("\\\n", " ").lines() {
            let words: Vec<&str> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
            for command in words.chunk_by(|_, next| program(next).is_none()) {
                let Some((name, help)) = program(command[0]) else { continue };
                let unknown = help.unknown(&command[1..], name == "nfs-lock");
                wrong.extend(unknown.map(|word| format!("{}: {name} has no {word}", block.place)));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_key_of_the_configuration_is_in_the_manual() {
    let pages = Page::below("docs");
    let reference: Vec<&Page> = pages.iter().filter(|page| page.dir().as_os_str() == "docs").collect();
    let keys = plan::config::KEYS.iter().chain(plan::config::STAGE_KEYS.iter());
    let missing: Vec<_> = keys.filter(|key| !reference.iter().any(|page| page.has_key(key))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn every_key_of_the_retention_policy_is_in_the_manual_and_its_example_is_accepted() {
    let (ci, page) = (Sandbox::new(), Page::read("docs/prune.md"));
    for heading in ["", "[images]"] {
        ci.write("root/retention.toml", format!("{heading}\nnot_like_any_key = 1"));
        let said = ci.sh("prune").fails_with(Exit::BadInput).stderr;
        for key in said.split_once("the settings here are ").unwrap().1.trim().split(", ") {
            assert!(page.has_key(key), "{} lacks {key}", page.name);
        }
    }
    ci.write("root/retention.toml", &page.blocks().iter().find(|block| block.language == "toml").unwrap().text);
    ci.sh("prune").succeeds();
}
