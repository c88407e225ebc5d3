//! Random commands on random trees leave the same tree with `cache-fetch run` as without it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::harness::{Random, Sandbox};

/// `SHARDYARD_ROUNDS` asks for more.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SHARDYARD_ROUNDS").map_or(20, |it| it.parse().unwrap())
}

/// F and G stand for names of files, D and E for those of directories, and N for a number.
const CHANGES: &[&str] = &[
    "echo N >F",
    "echo N >F",
    "echo N >>F",
    "it=$(cat F) && echo $it >G",
    "cp F G",
    "mv F G",
    "ln -f F G",
    "ln -sfT F G",
    "ln -sfT ../F D/x",
    "chmod 755 F",
    "chmod 600 F",
    "chmod g+w F",
    "rm F",
    "rm -f F",
    "mkdir -p D",
    "mv -T D E",
    "ln -sfT D E",
    "chmod 700 D",
    "rmdir D",
    "rm -rf D",
];

fn change(random: &mut Random) -> String {
    let mut pick = |choices: &[&'static str]| choices[random.below(choices.len() as u64) as usize];
    let form = pick(CHANGES);
    let word = |letter| match letter {
        'F' | 'G' => pick(&["", "", "", "d/", "d/", "e/", "d/e/"]).to_owned() + pick(&["x", "y", "z"]),
        'D' | 'E' => pick(&["d", "e", "d/e"]).to_owned(),
        'N' => pick(&["1", "2", "3"]).to_owned(),
        other => other.to_string(),
    };
    form.chars().map(word).collect()
}

/// Makes up to `most` changes in `dir`, and gives them as a script.
fn make_changes(ci: &Sandbox, dir: &str, most: usize, random: &mut Random) -> String {
    let tries = (0..4 * most).map(|_| change(random));
    let tries = tries.map(|it| format!("if [ $n -lt {most} ] && {it}; then n=$((n + 1)); echo '{it}'; fi\n"));
    ci.sh(&format!("cd {dir}; n=0\n{}", String::from_iter(tries))).succeeds().stdout
}

/// A line for each path, with its mode, its content or target, and the first name of its inode.
fn tree(top: &Path) -> Vec<String> {
    let (mut lines, mut first_names, mut waiting) = (Vec::new(), BTreeMap::new(), vec![PathBuf::new()]);
    while let Some(name) = waiting.pop() {
        let path = top.join(&name);
        let found = path.symlink_metadata().unwrap();
        let content = if found.is_dir() {
            let mut names = Vec::from_iter(fs::read_dir(&path).unwrap().map(|it| name.join(it.unwrap().file_name())));
            names.sort();
            waiting.extend(names);
            String::new()
        } else {
            fs::read_link(&path).map_or_else(|_| fs::read_to_string(&path).unwrap(), |it| it.display().to_string())
        };
        // Nothing can change a symbolic link, so two equal ones are as good as one.
        let first_name = found.is_file().then(|| first_names.entry(found.ino()).or_insert_with(|| name.clone()));
        lines.push(format!("{name:?} {:o} {content:?} {first_name:?}", found.mode()));
    }
    lines
}

struct Case {
    ci: Sandbox,
    script: String,
    /// All that has been done, for a failure's message.
    story: String,
}

impl Case {
    /// Runs the script in `dir`, and bare in a copy. Says whether it was a hit; `None` if the bare one fails.
    fn compare(&mut self, dir: &str) -> Option<bool> {
        let Self { ci, script, story } = self;
        let run = |words: &str| format!("{words} sh -ec '{script}'");
        if ci.sh(&format!("rm -rf bare; cp -a {dir} bare; cd bare; {}", run(""))).code() != 0 {
            return None;
        }
        let ran = ci.sh(&format!("cd {dir}; {}", run("cache-fetch run --")));
        *story += &format!("# a call in {dir}: {}\n", ran.stderr);
        assert_eq!((ran.code(), tree(&ci.path(dir))), (0, tree(&ci.path("bare"))), "{story}");
        Some(!ran.stderr.contains("running"))
    }

    fn edit(&mut self, dir: &str, random: &mut Random) {
        self.story += &format!("# an edit in {dir}:\n{}", make_changes(&self.ci, dir, 1, random));
    }
}

/// Which were hits: the calls in a fresh copy, in the kept checkout, and in each after an edit.
fn hits(seed: u64) -> [bool; 4] {
    let (ci, random) = (Sandbox::new(), &mut Random(seed));
    ci.sh("mkdir -p kept/d other; cd kept; echo 1 >x; echo 2 >d/y").succeeds();
    let start = make_changes(&ci, "kept", 5, random);
    ci.sh("for it in trial other/fresh other/edited; do cp -a kept $it; done").succeeds();
    let script = make_changes(&ci, "trial", 1 + random.below(6) as usize, random);
    let mut case = Case { story: format!("seed {seed}\n# the start:\n{start}# the command:\n{script}"), ci, script };
    assert_eq!(case.compare("kept"), Some(false), "{}", case.story);
    let (fresh, kept) = (case.compare("other/fresh"), case.compare("kept"));
    let [kept_edited, fresh_edited] = ["kept", "other/edited"].map(|dir| {
        case.edit(dir, random);
        case.compare(dir)
    });
    [fresh, kept, fresh_edited, kept_edited].map(|it| it == Some(true))
}

#[test]
fn a_hit_leaves_the_tree_that_a_run_leaves() {
    let all = Vec::from_iter(seeds().map(hits));
    let percents = [0, 1, 2, 3].map(|at| 100 * all.iter().filter(|it| it[at]).count() / all.len());
    assert!(percents.iter().zip([70, 10, 40, 10]).all(|(&hits, least)| hits >= least), "{percents:?}");
}
