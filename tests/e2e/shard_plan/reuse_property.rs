//! Random projects that declare no input, and random edits. Reuse never changes a verdict.
//!
//! The verdict without reuse is that of an unwatched build in a copy of the workspace, with its products and dates. Each
//! test also notes all that it saw. A reused test must have passed on just that before, which shows a wrong reuse even
//! where the test would have passed anyway. `SHARDYARD_ROUNDS` is the number of projects.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::harness::{Random, Sandbox, have};

const DIRECTORIES: [&str; 4] = ["a", "b", "c", "d"];
const FILES_IN_A_DIRECTORY: u64 = 3;
const TESTS: u64 = 12;
const BUILDS: u64 = 8;

/// A file holds a word, and the name of a file that it includes. At `pause`, somebody else may edit the project.
const ONE_TEST: &str = r#"saw= verdict=0
note() { saw="$saw $1=$2"; case $2 in *fail* | absent) verdict=1 ;; esac; }
look() {
    word=absent included=
    [ ! -f "$1" ] || read -r word included <"$1"
    [ ! -x "$1" ] || word=$word+x
    note "$1" "$word"
}
look_below() { for path in "$1"/*; do if [ -d "$path" ]; then look_below "$path"; else look "$path"; fi; done; }
include() { if [ -e "first/$1" ]; then look "first/$1"; else look "$1"; fi; }
built() { if make -rs "$1"; then note "$1" "$(tr '\n' , <"$1")"; else note "$1" absent; fi; }
pause() { [ ! -p "$EDITOR_DIR/asks" ] || { echo "$1" >"$EDITOR_DIR/asks"; read -r _ <"$EDITOR_DIR/answers"; }; }
pause before
note SIM "${SIM-unset}"
. "./tests/$SHARDYARD_TEST"
pause after
echo "$SHARDYARD_TEST $verdict$saw" >>../seen
exit $verdict"#;

/// It is no process of a test, so its edits are a stranger's.
const EDITOR: &str = r#"cd "$EDITOR_DIR"; mkfifo asks answers; exec 3<>asks 4<>answers; cd ../project
while read -r moment <&3 && [ "$moment" != end ]; do sh "$EDITOR_DIR/$moment" || true; echo >&4; done &
trap 'echo end >&3; wait; rm "$EDITOR_DIR/asks" "$EDITOR_DIR/answers"' EXIT"#;

const CONFIG: &str = "runner = 'each'\ncommand = './one-test'
[[stage]]\nname = 'build'\ncollect = 'echo build'\nREUSE
[[stage]]\nname = 'sim'\ncollect = 'ls tests | grep ^t'\nneeds = ['build']\nworkers = 1\nREUSE";
const MEND_ALL: &str = "rm -rf a b c d first local.v ../tools/near/* ../variables/*; cp -r ../original/* .";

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
    as_each_test_starts: String,
    as_each_test_ends: String,
    after_run: String,
}

#[derive(Debug, Default)]
struct Totals {
    compared: usize,
    reused: usize,
    reused_behind_make: usize,
    failed: usize,
}

impl Project {
    fn new(seed: u64) -> Self {
        let ci = Sandbox::new().with("SHARDYARD_JOB", "soc");
        let (editor, tools) = (ci.path("editor").display().to_string(), ci.path("tools").display().to_string());
        let path = format!("{tools}/near:{tools}/far:{}", ci.var("PATH"));
        let (ci, story) = (ci.with("EDITOR_DIR", &editor).with("PATH", &path), format!("seed {seed}\n"));
        let mut project = Self { ci, random: Random(seed), builds: 0, passes: BTreeSet::new(), story };

        let reuse = format!("reuse = true\naudit = 0\nignore = {{ paths = ['{editor}'] }}");
        project.ci.write("project/shardyard.toml", CONFIG.replace("REUSE", &reuse));
        project.ci.write("plain.toml", CONFIG.replace("REUSE", ""));
        project.ci.script("project/one-test", ONE_TEST);
        project.ci.script("tools/far/tool", "echo good");
        for directory in DIRECTORIES {
            for number in 0..FILES_IN_A_DIRECTORY {
                let content = project.content("good");
                project.ci.write(&format!("original/{directory}/{number}.v"), content + "\n");
            }
        }
        let [one, two, three, four] = [(); 4].map(|()| project.file());
        let rules = format!("out/own: {one} ip/0.v\nout/shared: {two} {three}\nout/linked: out/shared {four}\n");
        let recipe = "out/own out/shared out/linked:\n\tmkdir -p out; cut -c-5 $^ >$@\n.DELETE_ON_ERROR:\n";
        project.story += &rules;
        project.ci.write("project/Makefile", rules + recipe);
        project.ci.write("project/tests/build", format!("cat {one} {two} >handed.v || true\n"));
        (0..TESTS).for_each(|number| project.add_test(number));
        project.edit(&format!("mkdir ../variables ../tools/near; ln -s a ip; {MEND_ALL}"));
        project
    }

    fn add_test(&mut self, number: u64) {
        let place = if self.random.below(4) == 0 { "ip" } else { self.directory() };
        let file = format!("{place}/{}.v", self.random.below(FILES_IN_A_DIRECTORY));
        let body = match number {
            0 => format!("look tests/../{file}"),
            1 => format!("look_below {place}"),
            2 => format!("for path in {place}/*.v; do look $path; done"),
            3 => format!("include {file}; [ -z \"$included\" ] || include $included"),
            4 => "note tool $(tool)".to_owned(),
            5 => format!("note branch ${{BRANCH_NAME-none}}; include {file}"),
            6 => format!("rm -f t{number}.v; cp {file} t{number}.new; mv t{number}.new t{number}.v; look t{number}.v"),
            7 => "touch local.v; note local.v $(cut -c-5 local.v)".to_owned(),
            8 => "look handed.v".to_owned(),
            9 => "built out/own".to_owned(),
            10 => "built out/shared".to_owned(),
            _ => "built out/linked".to_owned(),
        };
        self.story += &format!("t{number}: {body}\n");
        self.ci.write(&format!("project/tests/t{number}"), body + "\n");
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
        self.ci.sh(&format!("cd project; {text}")).succeeds();
    }

    fn edit_at_random(&mut self) {
        let (file, other, directory, number) = (self.file(), self.file(), self.directory(), self.builds);
        let word = if self.random.below(3) == 0 { "fail" } else { "good" };
        let content = self.content(word);
        let text = match self.random.below(23) {
            0..=2 => format!("rm -f {file}; echo {content} >{file}"),
            3 | 4 => format!("touch -r {file} ../date && echo {content} >{file} && touch -r ../date {file} || true"),
            5 => format!("mv {file} {directory}/renamed.v || true"),
            6 => format!("mv {file} ../spare && mv {other} {file} && mv ../spare {other} || true"),
            7 => format!("rm -f {file}; ln -s ../{other} {file}"),
            8 => format!("ln -sfn {directory} ip"),
            9 => format!("rm -f {file}"),
            10 => format!("chmod +x {file} || true"),
            11 => format!("mkdir -p {directory}/below; echo {content} >{directory}/below/new.v"),
            12 => format!("echo {content} >{directory}/new{number}.v"),
            13 => {
                format!("mkdir -p first/{directory}; for it in 0 1 2; do echo {content} >first/{directory}/$it.v; done")
            }
            14 => format!("printf '#!/bin/sh\\necho {word}{number}\\n' | install /dev/stdin ../tools/near/tool"),
            15 => format!("echo good{number} >../variables/SIM"),
            16 => format!("echo {word}{number} >../variables/BRANCH_NAME"),
            17 => "rm -rf out ./*.v".to_owned(),
            18 => format!("mkdir -p out; echo {word} >out/{}", ["own", "shared"][self.random.below(2) as usize]),
            // As a CI system restores a saved workspace.
            19 => "cd ..; cp -a project saved; rm -r project; mv saved project".to_owned(),
            20 => format!("echo {content} >{}.v", ["local", "t6", "handed"][self.random.below(3) as usize]),
            _ => MEND_ALL.to_owned(),
        };
        self.edit(&text);
    }

    /// A build whose tests see a good directory, which is bad when the build is over.
    fn build_during_edits(&mut self) {
        let directory = self.directory();
        let mend = format!("for it in 0 1 2; do echo good{} >{directory}/$it.v; done", self.builds % 10);
        let spoil = format!("for it in 0 1 2; do echo fail{} >{directory}/$it.v; done", self.builds % 10);
        self.edit(&format!("rm -f {directory}/?.v"));
        let none = Meanwhile::default();
        let (at_first, meanwhile) = match self.random.below(6) {
            0 => (spoil.clone(), Meanwhile { after_make: mend, after_run: spoil, ..none }),
            1 => (spoil.clone(), Meanwhile { as_each_test_starts: mend, as_each_test_ends: spoil, ..none }),
            2 => (mend.clone(), Meanwhile { as_each_test_starts: mend, as_each_test_ends: spoil, ..none }),
            3 => (mend, Meanwhile { after_run: spoil, ..none }),
            4 => (mend, Meanwhile { as_each_test_ends: spoil, ..none }),
            _ => {
                let (away, back) = ("ln -sfn ../original/a ip".to_owned(), format!("ln -sfn {directory} ip"));
                (format!("{spoil}; {back}"), Meanwhile { as_each_test_starts: away, as_each_test_ends: back, ..none })
            }
        };
        self.edit(&at_first);
        self.story += &format!("{meanwhile:?}\n");
        self.ci.write("editor/before", &meanwhile.as_each_test_starts);
        self.ci.write("editor/after", &meanwhile.as_each_test_ends);
        self.build_with_reuse(EDITOR, &meanwhile);
    }

    /// The report, and the lines of the tests that ran. `start` enters the workspace.
    fn build(&mut self, start: &str, meanwhile: &Meanwhile) -> (Value, Vec<String>) {
        self.builds += 1;
        self.ci.write("seen", "");
        let steps = [
            &format!("export SHARDYARD_BUILD={}", self.builds),
            r#"for it in variables/*; do [ ! -e "$it" ] || { read -r value <"$it"; export "${it#*/}=$value"; }; done"#,
            start,
            "shard-plan make",
            &meanwhile.after_make,
            "shard-plan run --all >&2 || true",
            &meanwhile.after_run,
            "timing-merge report --format json >../report.json || true",
            "timing-merge update",
        ];
        self.ci.sh(&steps.join("\n")).succeeds();
        (serde_json::from_str(&self.ci.read("report.json")).unwrap(), self.ci.lines("seen"))
    }

    fn build_with_reuse(&mut self, start: &str, meanwhile: &Meanwhile) -> (Value, Vec<String>) {
        let (report, seen) = self.build(start, meanwhile);
        self.story += &format!("build {}: {seen:#?}\n", self.builds);
        self.passes.extend(seen.iter().filter(|line| line.split(' ').nth(1) == Some("0")).cloned());
        (report, seen)
    }

    fn compare(&mut self, totals: &mut Totals) {
        let quiet = Meanwhile::default();
        let in_a_copy = "rm -rf copy; cp -a project copy; cp plain.toml copy/shardyard.toml
            mkdir -p plain-root; export SHARDYARD_ROOT=$PWD/plain-root; cd copy";
        let (plain, all) = self.build(in_a_copy, &quiet);
        let (report, ran) = self.build_with_reuse("cd project", &quiet);
        let story = format!("{}without reuse: {all:#?}", self.story);
        assert_eq!(all.len() as u64, TESTS + 1, "{story}");
        assert!(ran.iter().all(|line| all.contains(line)), "a test has seen something else with reuse\n{story}");
        assert_eq!(verdict(&report), verdict(&plain), "{story}");
        let reused: Vec<&String> = all.iter().filter(|line| !ran.contains(line)).collect();
        for line in &reused {
            assert!(self.passes.contains(*line), "reused, but it never passed on this: {line}\n{story}");
        }
        assert_eq!(report["reused"].as_u64().unwrap_or(0), reused.len() as u64, "{story}");
        totals.compared += all.len();
        totals.reused += reused.len();
        totals.reused_behind_make += reused.iter().filter(|line| line.contains(" out/")).count();
        totals.failed += plain["failures"].as_array().unwrap().len();
    }
}

fn verdict(report: &Value) -> (&Value, [u64; 5], BTreeSet<Option<&str>>) {
    let failures = report["failures"].as_array().unwrap().iter().map(|failure| failure["id"].as_str());
    (report.get("status").unwrap(), super::counts(report), failures.collect())
}

#[test]
fn the_verdict_with_reuse_is_the_verdict_without_it() {
    if !have("make") {
        return;
    }
    let projects = std::env::var("SHARDYARD_ROUNDS").map_or(2, |rounds| rounds.parse().unwrap());
    let mut totals = Totals::default();
    for seed in 1..=projects {
        let mut project = Project::new(seed);
        project.build_with_reuse("cd project", &Meanwhile::default());
        for build in 1..=BUILDS {
            if build % 4 == 0 {
                project.build_during_edits();
                project.compare(&mut totals);
                project.edit(MEND_ALL);
            } else {
                (0..2 + project.random.below(3)).for_each(|_| project.edit_at_random());
                project.compare(&mut totals);
            }
        }
    }
    println!("{totals:?}");
    assert!(totals.reused * 3 > totals.compared, "too few were reused for this to mean anything: {totals:?}");
    assert!(totals.reused_behind_make * 20 > totals.compared, "too few were reused behind make: {totals:?}");
    assert!(totals.failed * 20 > totals.compared, "too few failed for this to mean anything: {totals:?}");
}
