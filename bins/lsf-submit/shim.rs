//! Scripts that stand in for tools, and finding the tool behind one.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use common::{Error, Exit, IoContext, Result, escape, settings};
use sys::atomic::{self, Access};
use sys::child::Spec;

use crate::environment::INSIDE;
use crate::options::{Options, ShimArgs};

/// A shim is known by this start, wherever it has been copied. Every release must keep it.
const HEADER: &str = "#!/bin/sh\n# Written by lsf-submit shim.\n";

/// This program's path, for a shim or for the cluster.
fn own_path() -> Result<String> {
    text_of(&std::env::current_exe().on("find", Path::new("lsf-submit"))?)
}

/// This program's path on the execution hosts.
pub fn path_on_cluster() -> Result<String> {
    settings::var("SHARDYARD_LSF_PROGRAM").map_or_else(own_path, Ok)
}

/// The one beside this program, so that it is of the same release.
fn path_of_cache_fetch() -> Result<String> {
    let path = Path::new(&own_path()?).with_file_name("cache-fetch");
    if !path.is_file() {
        return Err(Error::unavailable(format!("--remember needs {path:?}, which is not there"))
            .hint("put cache-fetch, of the same release, beside this program"));
    }
    text_of(&path)
}

/// A path that goes into a line of shell text.
pub fn text_of(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains('\n')).map(str::to_owned);
    text.ok_or_else(|| {
        Error::usage(format!("{path:?} is not one line of UTF-8, so it cannot be passed to a scheduler"))
    })
}

pub fn write(args: &ShimArgs) -> Result<Exit> {
    let flags = args.flags();
    let Options { scheduler, is_local, .. } = flags.resolve()?;
    if args.tool.is_empty() {
        return Err(Error::usage("name at least one tool").hint("lsf-submit shim DIR vivado xsim"));
    }
    let shims = args.tool.iter().map(|tool| plan(&args.dir, tool)).collect::<Result<Vec<_>>>()?;
    let cache_fetch = args.remember.then(path_of_cache_fetch).transpose()?;
    fs::create_dir_all(&args.dir).on("create", &args.dir)?;
    for (path, tool) in shims {
        let mode = (!is_local).then_some(scheduler.description().key);
        let text = script(&own_path()?, cache_fetch.as_deref(), mode, &flags.words(), &tool);
        atomic::write(&path, text.as_bytes(), Access::Mode(0o755)).on("write the shim", &path)?;
    }
    if is_local && !scheduler.is_installed() {
        log::info!("{scheduler} is not installed, so the shims in {:?} run their tools here", args.dir);
    }
    Ok(Exit::Done)
}

/// A shim's path, and the tool as the shim names it.
fn plan(dir: &Path, tool: &str) -> Result<(PathBuf, String)> {
    let name = Path::new(tool).file_name().filter(|_| !tool.ends_with('/'));
    let name = name.ok_or_else(|| Error::usage(format!("{tool:?} is not a tool's name or path")))?;
    let descriptions = scheduler::ALL.iter().map(|scheduler| scheduler.description());
    let called = descriptions.flat_map(|it| it.other_programs.iter().copied().chain([it.submit_program]));
    if called.chain(["lsf-submit"]).any(|own| name == own) {
        return Err(Error::usage(format!("a shim for {name:?} would call itself without end")));
    }
    let path = dir.join(name);
    if path.symlink_metadata().is_ok() && !is_shim(&path) {
        return Err(
            Error::usage(format!("{path:?} exists and is not a shim")).hint("give the shims a directory of their own")
        );
    }
    let absolute = || text_of(&std::path::absolute(tool).on("find", Path::new(tool))?);
    Ok((path, if tool.contains('/') { absolute()? } else { tool.to_owned() }))
}

/// With no `mode`, the tool runs here. It sets no variable, since that could replace one that the tool inherits.
fn script(program: &str, cache_fetch: Option<&str>, mode: Option<&str>, options: &[String], tool: &str) -> String {
    let (program, tool) = (escape::shell(program), escape::shell(tool));
    let remember = cache_fetch.map(|path| format!("{} run -- ", escape::shell(path))).unwrap_or_default();
    let local = format!("{program} run --mode=local -- {tool} \"$@\"");
    let Some(mode) = mode else { return format!("{HEADER}exec {remember}{local}\n") };
    let options: String = options.iter().map(|word| format!(" {}", escape::shell(word))).collect();
    let submit = format!("{program} run --mode={mode}{options} -- {tool} \"$@\"");
    format!("{HEADER}[ -z \"${{{INSIDE}-}}\" ] || exec {local}\nexec {remember}{submit}\n")
}

fn is_shim(path: &Path) -> bool {
    let mut start = [0; HEADER.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == HEADER.as_bytes()
}

/// The command `words`, as it would run in `dir` with no shims on `path`. PATH itself stays as it is.
pub fn behind(words: &[OsString], path: Option<OsString>, dir: &Path) -> Result<Spec> {
    let (program, args) = words.split_first().ok_or_else(|| Error::usage("the command is empty"))?;
    let has_dir = program.as_encoded_bytes().contains(&b'/');
    let name: &OsStr = Path::new(program).file_name().unwrap_or_default();
    let is_program = |file: &PathBuf| {
        fs::metadata(dir.join(file)).is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
    };
    let path = path.unwrap_or_default();
    let in_dir =
        |entry: PathBuf| if entry.as_os_str().is_empty() { Path::new(".").join(name) } else { entry.join(name) };
    let mut found = std::env::split_paths(&path).map(in_dir).filter(is_program).peekable();
    let first = if has_dir { Some(PathBuf::from(program)) } else { found.peek().cloned() };
    if !first.is_some_and(|first| is_shim(&dir.join(first))) {
        return Ok(Spec::new(program).args(args));
    }
    let tool = found.find(|file| !is_shim(&dir.join(file))).ok_or_else(|| {
        Error::new(Exit::Code(127), format!("cannot run {name:?}: PATH has only its shim, and not the tool itself"))
    })?;
    Ok(Spec::new(tool).args(args))
}
