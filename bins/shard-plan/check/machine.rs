//! What the configuration asks of this machine: storage, free space and tools.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use common::{Error, Exit, IoContext, Result, hints, settings, shell};
use plan::config::{Config, OnFailure, StageConfig};
use store::Root;
use sys::atomic::{self, Access, Draft};

use super::findings::Findings;

const SHELL_ANSWERS_WITHIN: Duration = Duration::from_secs(60);
/// Our `prune` has this text, in its help, within so many bytes.
const MARK_OF_PRUNE: (&str, u64) = ("SHARDYARD_ROOT", 16 << 20);

pub fn storage(config: &Config, findings: &mut Findings) -> Result<()> {
    let root = Root::open()?;
    let path = root.path();
    if !root.is_set() {
        if config.stages.iter().any(|stage| stage.recipe.on_failure != OnFailure::Continue) {
            findings.warn("SHARDYARD_ROOT is not set, so `on_failure` reaches no other machine");
        }
    } else if is_mount_point(path) {
        findings.warn(format!(
            "SHARDYARD_ROOT {path:?} is a mount point, which still exists when its mount has failed; \
             name a directory below it"
        ));
    }
    probe(path).on("write in SHARDYARD_ROOT", path).map_err(|error| error.with_exit(Exit::Io))
}

fn is_mount_point(dir: &Path) -> bool {
    let [own, above] = [dir, &dir.join("..")].map(|dir| fs::metadata(dir).map(|found| found.dev()).ok());
    own != above
}

/// Writes a file as every record is written, under a name that nothing reads.
fn probe(dir: &Path) -> std::io::Result<()> {
    let (mut draft, target) = (Draft::new(dir, Access::Shared)?, atomic::temp_path(dir));
    std::io::Write::write_all(&mut draft, &[b'\n'; 4096])?;
    draft.publish(&target).and_then(|_| fs::remove_file(target))
}

pub fn settings(findings: &mut Findings) {
    findings.note(settings::lease(None).map(drop));
    findings.note(settings::attempt().map(drop));
}

/// Graphviz has a `prune` too, which exits 0 under cron and removes nothing. A stranger is read, and never run.
pub fn prune(findings: &mut Findings) {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_program = |file: &PathBuf| fs::metadata(file).is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
    let first = std::env::split_paths(&path).map(|dir| dir.join("prune")).find(is_program);
    if let Some(other) = first.filter(|file| is_our_prune(file).is_ok_and(|is_ours| !is_ours)) {
        let remedy = match hints::our_prune() {
            ours if other.canonicalize().is_ok_and(|it| it == Path::new(&ours)) => "install shardyard elsewhere".into(),
            ours => format!("call ours as {ours}"),
        };
        findings.warn(format!("the first prune on PATH, {other:?}, is another program, such as Graphviz's; {remedy}"));
    }
}

/// A script beside `shard-plan` is taken for a shim that leads to ours, as pyenv's does.
fn is_our_prune(file: &Path) -> std::io::Result<bool> {
    let ((mark, within), mut start) = (MARK_OF_PRUNE, Vec::new());
    fs::File::open(file)?.take(within).read_to_end(&mut start)?;
    let is_shim = start.starts_with(b"#!") && file.with_file_name("shard-plan").exists();
    Ok(is_shim || start.windows(mark.len()).any(|it| it == mark.as_bytes()))
}

/// Every piece of shell text must parse, and its first word must be a program that can be found.
pub fn tools(config: &Config, findings: &mut Findings) {
    if let Some(why) = config.prepare.as_deref().and_then(syntax_error) {
        findings.fail(Error::bad_input(format!("{}: prepare is not valid shell text: {why}", config.file)));
    }
    let mut seen = HashSet::new();
    for stage in &config.stages {
        // Another machine may have what this one lacks, and an earlier command may make it.
        let is_certain = stage.recipe.agent.is_none() && stage.recipe.needs.is_empty() && config.prepare.is_none();
        for (key, text) in commands(stage) {
            let is_certain = is_certain && !matches!(key, "after" | "cleanup");
            if !seen.insert((text, is_certain)) {
                continue;
            }
            if let Some(why) = syntax_error(text) {
                findings.fail(config.error_in(stage, format!("has a {key} that is not valid shell text: {why}")));
            } else if let Some(program) = first_program(text).filter(|program| !is_found(program)) {
                let error = config.error_in(stage, format!("runs {program} for its {key}, which this machine lacks"));
                match is_certain {
                    true => findings.fail(error.with_exit(Exit::Unavailable).hint("install it, or put it on PATH")),
                    false => findings.warn(error.message),
                }
            }
        }
    }
}

fn commands(stage: &StageConfig) -> impl Iterator<Item = (&'static str, &str)> {
    let (recipe, source) = (&stage.recipe, &stage.recipe.source);
    let runner = runners::table::of(source).ok().filter(|_| source.command.is_none()).and_then(|it| it.executable());
    let of_tests = [("runner", runner), ("collect", source.collect.as_deref()), ("command", source.command.as_deref())];
    let of_all = [("step", &recipe.step), ("after", &recipe.after), ("cleanup", &recipe.cleanup)];
    let of_tests = of_tests.into_iter().filter(|_| recipe.step.is_none());
    of_tests.chain(of_all.map(|(key, text)| (key, text.as_deref()))).filter_map(|(key, text)| Some((key, text?)))
}

/// The shell reads the text, and runs none of it.
fn syntax_error(text: &str) -> Option<String> {
    let output = shell::plain().args(["-n", "-c", "--", text]).capture(SHELL_ANSWERS_WITHIN).ok()?;
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).trim().to_owned())
}

/// `None` where only running the text would tell.
fn first_program(text: &str) -> Option<&str> {
    let is_plain = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./+".contains(c));
    // `name () { ...; }` defines it.
    text.split_whitespace().next().filter(is_plain).filter(|word| !text.trim()[word.len()..].trim().starts_with('('))
}

/// The shell is asked, since it knows its own words too. Cargo also looks in its own directory for subcommands.
fn is_found(program: &str) -> bool {
    let ask = r#"case $1 in
        cargo-*) command -v "$1" || test -x "${CARGO_HOME:-$HOME/.cargo}/bin/$1" ;;
        */*) test -f "$1" && test -x "$1" ;;
        *) command -v -- "$1" ;;
    esac"#;
    let asked = shell::plain().args(["-c", ask, "sh", program]).capture(SHELL_ANSWERS_WITHIN);
    asked.is_ok_and(|output| output.status.success())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_named_only_where_it_is_sure() {
        assert_eq!([" make lint", "./run.sh\n"].map(first_program), [Some("make"), Some("./run.sh")]);
        for text in ["", "A=1 make", "$CC x", "'a b' c", "f () { :; }; f", "(cd a; make)", "true;x", "# note\nmake"] {
            assert_eq!(first_program(text), None, "{text}");
        }
    }
}
