//! Random projects and edits. With every input declared or listed, reuse never changes a verdict.
//!
//! Each test also notes all that it saw. A reused test must have passed on just that before, which shows a wrong reuse
//! even where the test would have passed anyway.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Random, Sandbox};

const DIRECTORIES: [&str; 4] = ["a", "b", "c", "d"];
const FILES_IN_A_DIRECTORY: u64 = 3;
const TESTS: u64 = 10;
const BUILDS: u64 = 16;

/// A file holds a word, and perhaps the name of a file that it includes. Only tests that list their inputs follow that.
const ONE_TEST: &str = r#"saw= verdict=0
look() {
    word=absent included=
    [ ! -f "$1" ] || read -r word included <"$1"
    [ ! -x "$1" ] || word=$word+x
    saw="$saw $1=$word"
    case $word in good*) ;; *) verdict=1 ;; esac
}
look_below() { for path in "$1"/*; do if [ -d "$path" ]; then look_below "$path"; else look "$path"; fi; done; }
look_and_list() {
    look "$1"
    set -- "$1" $included
    [ $# = 1 ] || look "$2"
    if [ "$form" = make ]; then echo "out.o: $*"; else printf '%s\n' "$@"; fi >"${SHARDYARD_DEPS:-/dev/null}"
}
. ./before
look common/settings
saw="$saw $SIM $(cat version)"
. "./tests/$SHARDYARD_TEST"
. ./after
echo "$SHARDYARD_TEST $verdict$saw" >>seen
exit $verdict"#;

const CONFIG: &str =
    "runner = 'each'\ncollect = 'cat tests.txt'\ncommand = 'one-test'\n[[stage]]\nname = 's'\nshards = 2
workers = 1\nreuse = true\naudit = 0\ninputs = ['common']\ninput_commands = ['cat version']\ninput_env = ['SIM']";

struct Project {
    ci: Sandbox,
    random: Random,
    builds: u64,
    /// What tests saw when they passed in a build with reuse.
    passes: BTreeSet<String>,
    /// For a failure's message.
    story: String,
}

/// Shell text for four moments of a build.
#[derive(Debug, Default)]
struct Meanwhile {
    after_make: String,
    before_each_test: String,
    after_each_test: String,
    after_run: String,
}

#[derive(Debug, Default)]
struct Totals {
    compared: usize,
    reused: usize,
    failed: usize,
}

impl Project {
    fn new(seed: u64) -> Self {
        let (ci, story) = (Sandbox::new(), format!("seed {seed}\n"));
        let mut project = Self { ci, random: Random(seed), builds: 0, passes: BTreeSet::new(), story };
        project.ci.script("bin/one-test", ONE_TEST);
        for (name, text) in [("shardyard.toml", CONFIG), ("common/settings", "good\n"), ("version", "1"), ("sim", "x")]
        {
            project.ci.write(name, text);
        }
        for directory in DIRECTORIES {
            // It is never edited, since a pattern must match something.
            project.ci.write(&format!("{directory}/keep.v"), "good\n");
            for number in 0..FILES_IN_A_DIRECTORY {
                let content = project.content("good");
                project.ci.write(&format!("{directory}/{number}.v"), content + "\n");
            }
        }
        let inventory: Vec<String> = (0..TESTS).map(|number| project.add_test(number).to_string()).collect();
        project.ci.write("tests.txt", inventory.join("\n"));
        project.edit("ln -s a ip; mkdir first; cp -a a b c d first");
        project
    }

    fn add_test(&mut self, number: u64) -> Value {
        let place = if self.random.below(4) == 0 { "ip" } else { self.directory() };
        let file = format!("{place}/{}.v", self.random.below(FILES_IN_A_DIRECTORY));
        let (body, inputs) = match number % 5 {
            0 => (format!("look {file}"), vec![format!("{{{file},a/keep.v}}")]),
            1 => (format!("look_below {place}"), vec![place.to_owned()]),
            2 => (format!("for path in {place}/*.v; do look $path; done"), vec![format!("{place}/*.v")]),
            3 => (format!("form=lines; look_and_list {file}"), vec![]),
            _ => (format!("form=make; look_and_list {file}"), vec![]),
        };
        self.ci.write(&format!("tests/t{number}"), body);
        json!({ "id": format!("t{number}"), "inputs": inputs })
    }

    fn directory(&mut self) -> &'static str {
        DIRECTORIES[self.random.below(DIRECTORIES.len() as u64) as usize]
    }

    fn file(&mut self) -> String {
        format!("{}/{}.v", self.directory(), self.random.below(FILES_IN_A_DIRECTORY))
    }

    /// Always of the same size.
    fn content(&mut self, word: &str) -> String {
        format!("{word}{} {}", self.random.below(10), self.file())
    }

    fn edit(&mut self, text: &str) {
        self.story += &format!("{text}\n");
        self.ci.sh(text).succeeds();
    }

    fn edit_at_random(&mut self) {
        let (file, other, directory) = (self.file(), self.file(), self.directory());
        let word = if self.random.below(3) == 0 { "fail" } else { "good" };
        let content = self.content(word);
        let text = match self.random.below(16) {
            0 | 1 => format!("rm -f {file}; echo {content} >{file}"),
            2..=4 => {
                format!("if [ -f {file} ]; then touch -r {file} date; echo {content} >{file}; touch -r date {file}; fi")
            }
            5 => format!("mv {file} {directory}/renamed.v || true"),
            6 => format!("mv {file} spare && mv {other} {file} && mv spare {other} || true"),
            7 => format!("rm -f {file}; ln -s ../{other} {file}"),
            8 => format!("ln -sfn {directory} ip"),
            9 => format!("rm -f {file}"),
            10 => format!("mkdir -p {directory}/below; echo {content} >{directory}/below/new.v"),
            11 => format!("chmod +x {file} || true"),
            12 => format!("echo {} >{}", self.builds, ["version", "sim"][self.random.below(2) as usize]),
            13 => format!("echo good{} >common/settings", self.random.below(2)),
            _ => "rm -r a b c d; cp -a first/* .".to_owned(),
        };
        self.edit(&text);
    }

    /// A build whose tests see a good directory, which is bad when the build is over.
    fn build_during_edits(&mut self) {
        let directory = self.directory();
        let mend = format!("for it in 0 1 2; do echo good-{} >{directory}/$it.v; done", self.builds);
        let spoil = format!("for it in 0 1 2; do echo fail-{} >{directory}/$it.v; done", self.builds);
        self.edit(&format!("rm -f {directory}/?.v"));
        let none = Meanwhile::default();
        let (at_first, meanwhile) = match self.random.below(6) {
            0 => (spoil.clone(), Meanwhile { after_make: mend, after_run: spoil, ..none }),
            1 => (spoil.clone(), Meanwhile { before_each_test: mend, after_each_test: spoil, ..none }),
            2 => (mend.clone(), Meanwhile { before_each_test: mend, after_each_test: spoil, ..none }),
            3 => (mend, Meanwhile { after_run: spoil, ..none }),
            4 => (mend, Meanwhile { after_each_test: spoil, ..none }),
            _ => {
                let (away, back) = ("ln -sfn first/a ip".to_owned(), format!("ln -sfn {directory} ip"));
                (format!("{spoil}; {back}"), Meanwhile { before_each_test: away, after_each_test: back, ..none })
            }
        };
        self.edit(&at_first);
        self.story += &format!("{meanwhile:?}\n");
        self.build_with_reuse(&meanwhile);
    }

    /// The report, and the lines of the tests that ran.
    fn build(&mut self, settings: &str, make: &str, meanwhile: &Meanwhile) -> (Value, Vec<String>) {
        self.builds += 1;
        let Meanwhile { after_make, before_each_test, after_each_test, after_run } = meanwhile;
        for (name, text) in [("before", before_each_test.as_str()), ("after", after_each_test), ("seen", "")] {
            self.ci.write(name, text);
        }
        let steps = [
            &format!("export SHARDYARD_JOB=soc SHARDYARD_BUILD={} SIM=$(cat sim) {settings}", self.builds),
            make,
            after_make,
            "shard-plan run --all >&2 || true",
            after_run,
            "timing-merge report --format json >report.json || true",
            "timing-merge update",
        ];
        self.ci.sh(&steps.join("\n")).succeeds();
        (serde_json::from_str(&self.ci.read("report.json")).unwrap(), self.ci.lines("seen"))
    }

    fn build_with_reuse(&mut self, meanwhile: &Meanwhile) -> (Value, Vec<String>) {
        let (report, seen) = self.build("", "shard-plan make", meanwhile);
        self.story += &format!("build {}: {seen:#?}\n", self.builds);
        self.passes.extend(seen.iter().filter(|line| line.split(' ').nth(1) == Some("0")).cloned());
        (report, seen)
    }

    fn compare(&mut self, totals: &mut Totals) {
        let quiet = Meanwhile::default();
        let (plain, all) = self.build("SHARDYARD_ROOT=$PWD/home", "shard-plan make --no-reuse", &quiet);
        let (report, ran) = self.build_with_reuse(&quiet);
        let story = &self.story;
        assert_eq!(all.len() as u64, TESTS, "{story}");
        assert_eq!(verdict(&report), verdict(&plain), "{story}");
        let reused: Vec<&String> = all.iter().filter(|line| !ran.contains(line)).collect();
        for line in &reused {
            assert!(self.passes.contains(*line), "reused, but it never passed on this: {line}\n{story}");
        }
        assert_eq!(report["reused"].as_u64().unwrap_or(0), reused.len() as u64, "{story}");
        totals.compared += all.len();
        totals.reused += reused.len();
        totals.failed += plain["failures"].as_array().unwrap().len();
    }
}

fn verdict(report: &Value) -> (&Value, [u64; 5], BTreeSet<Option<&str>>) {
    let failures = report["failures"].as_array().unwrap().iter().map(|failure| failure["id"].as_str());
    (report.get("status").unwrap(), super::counts(report), failures.collect())
}

#[test]
fn the_verdict_with_reuse_is_the_verdict_without_it() {
    let projects = std::env::var("SHARDYARD_ROUNDS").map_or(2, |rounds| rounds.parse().unwrap());
    let mut totals = Totals::default();
    for seed in 1..=projects {
        let mut project = Project::new(seed);
        project.build_with_reuse(&Meanwhile::default());
        for build in 1..=BUILDS {
            if build % 4 == 0 {
                project.build_during_edits();
                project.compare(&mut totals);
                project.edit("rm -r a b c d; cp -a first/* .");
            } else {
                (0..=project.random.below(2)).for_each(|_| project.edit_at_random());
                project.compare(&mut totals);
            }
        }
    }
    println!("{totals:?}");
    assert!(totals.reused * 3 > totals.compared, "too few were reused for this to mean anything: {totals:?}");
    assert!(totals.failed * 20 > totals.compared, "too few failed for this to mean anything: {totals:?}");
}
