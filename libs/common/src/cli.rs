//! The start and the end of every program, and the shim that makes argh read a command line as users write it.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use argh::{ArgsInfo, CommandInfoWithArgs, FlagInfoKind, FromArgs};

use crate::{Error, Exit, Result, escape, output};

/// The words of a wrapped command, byte for byte; empty if none was given.
pub type Tail = Vec<OsString>;

/// Where a program's own arguments end and a wrapped command begins.
#[derive(Clone, Copy)]
pub enum Command {
    /// There is no command; `--` only ends the options.
    None,
    /// After `--`, in the subcommands named. Elsewhere `--` only ends the options.
    AfterDashes(&'static [&'static str]),
    /// After this many operands, as in `flock LOCK COMMAND...`. Options and one `--` may still come first.
    AfterOperands(usize),
}

/// Runs a program: starts logging, parses the arguments, prints any error and picks the exit status.
pub fn main<A: FromArgs + ArgsInfo>(
    name: &'static str,
    command: Command,
    run: fn(A, Tail) -> Result<Exit>,
) -> ExitCode {
    start_logging(name);
    let outcome = parse(name, command, std::env::args_os().skip(1).collect()).and_then(|parsed| match parsed {
        Parsed::Run(args, tail) => run(args, tail),
        Parsed::Print(text) => output::print(&text).map(|()| Exit::Done),
    });
    let exit = outcome.unwrap_or_else(|error| {
        error.log();
        error.exit
    });
    if let Exit::Signal(signal) = exit {
        sys::signal::die_of(signal);
    }
    ExitCode::from(exit.code())
}

fn start_logging(name: &'static str) {
    let filter = crate::settings::var("SHARDYARD_LOG").and_then(|level| level.parse().ok());
    env_logger::Builder::new()
        .filter_level(filter.unwrap_or(log::LevelFilter::Info))
        .format(move |out, record| {
            let label = if record.level() == log::Level::Warn { "warning: " } else { "" };
            writeln!(out, "{name}: {label}{}", escape::log(&record.args().to_string()))
        })
        .init();
}

enum Parsed<A> {
    Run(A, Tail),
    Print(String),
}

fn parse<A: FromArgs + ArgsInfo>(name: &str, command: Command, words: Vec<OsString>) -> Result<Parsed<A>> {
    let line = split(&A::get_args_info(), command, words)?;
    if line.version {
        return Ok(Parsed::Print(format!("{name} {}\n", env!("CARGO_PKG_VERSION"))));
    }
    let words: Vec<&str> = line.words.iter().map(String::as_str).collect();
    match A::from_args(&[name], &words) {
        Ok(args) => Ok(Parsed::Run(args, line.tail)),
        Err(early) if early.status.is_ok() => Ok(Parsed::Print(format!("{}\n", early.output.trim_end()))),
        Err(early) => {
            let usage = [&[name.to_owned()], &line.words[..line.subcommands]].concat().join(" ");
            Err(Error::usage(early.output.trim_end()).hint(format!("see {usage} --help")))
        }
    }
}

/// A command line in the one form that argh reads reliably: subcommand, options, `--`, operands.
#[derive(Default)]
struct Line {
    words: Vec<String>,
    subcommands: usize,
    version: bool,
    tail: Tail,
}

fn split(mut info: &CommandInfoWithArgs, command: Command, words: Vec<OsString>) -> Result<Line> {
    let text = |word: OsString| {
        word.into_string().map_err(|word| Error::usage(format!("the argument {word:?} is not valid UTF-8")))
    };
    let mut line = Line::default();
    let (mut options, mut operands) = (Vec::new(), Vec::new());
    let (mut help, mut only_operands) = (false, false);
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        if !only_operands && word == "--" {
            if matches!(command, Command::AfterDashes(subs) if line.words.last().is_some_and(|sub| subs.contains(&&**sub)))
            {
                line.tail.extend(&mut words);
            }
            only_operands = true;
        } else if !only_operands && word.len() > 1 && word.as_encoded_bytes()[0] == b'-' {
            for (flag, value) in flags_of(info, &text(word)?) {
                help |= flag == "--help" || flag == "-h";
                line.version |= flag == "--version" || flag == "-V";
                let value = match (takes_value(info, &flag), value) {
                    (Some(true), None) => words.next().map(text).transpose()?,
                    (Some(false), Some(_)) => return Err(Error::usage(format!("{flag} takes no value"))),
                    (_, value) => value,
                };
                if value.is_none() && takes_value(info, &flag) == Some(true) {
                    return Err(Error::usage(format!("{flag} needs a value")));
                }
                options.push(flag);
                options.extend(value);
            }
        } else if matches!(command, Command::AfterOperands(count) if operands.len() == count) {
            line.tail.push(word);
            line.tail.extend(&mut words);
        } else if let Some(sub) = info.commands.iter().find(|sub| operands.is_empty() && word == sub.name) {
            info = &sub.command;
            line.words.push(sub.name.to_owned());
            line.subcommands += 1;
        } else if !info.commands.is_empty() && word == "help" {
            help = true;
        } else {
            operands.push(text(word)?);
        }
    }
    if help {
        line.words.push("--help".to_owned());
    } else {
        line.words.extend(options);
        line.words.extend((!operands.is_empty()).then(|| "--".to_owned()));
        line.words.extend(operands);
    }
    Ok(line)
}

/// Whether a flag takes a value; `None` if there is no such flag.
fn takes_value(info: &CommandInfoWithArgs, flag: &str) -> Option<bool> {
    let known =
        info.flags.iter().find(|f| f.long == flag || f.short.is_some_and(|short| format!("-{short}") == flag))?;
    Some(matches!(known.kind, FlagInfoKind::Option { .. }))
}

/// The flags in one word, each with any value attached to it: `--flag=value`, `-sn`, `-w3`.
fn flags_of(info: &CommandInfoWithArgs, word: &str) -> Vec<(String, Option<String>)> {
    if word.starts_with("--") {
        let (flag, value) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value.to_owned())));
        return vec![(flag.to_owned(), value)];
    }
    let mut flags = Vec::new();
    for (at, letter) in word.char_indices().skip(1) {
        let (flag, rest) = (format!("-{letter}"), &word[at + letter.len_utf8()..]);
        match takes_value(info, &flag) {
            Some(true) if !rest.is_empty() => {
                flags.push((flag, Some(rest.to_owned())));
                break;
            }
            None if word.len() > 2 => return vec![(word.to_owned(), None)],
            _ => flags.push((flag, None)),
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A lock.
    #[derive(FromArgs, ArgsInfo, Debug, PartialEq)]
    struct Lock {
        /// shared
        #[argh(switch, short = 's')]
        shared: bool,
        /// wait
        #[argh(option, short = 'w')]
        wait: Option<String>,
        #[argh(positional)]
        name: Option<String>,
    }

    fn read(command: Command, line: &str) -> Result<Parsed<Lock>> {
        parse("lock", command, line.split(' ').map(OsString::from).collect())
    }

    #[test]
    fn flags_read_as_users_write_them() {
        for line in ["-sw3 help ls -l", "-s --wait=3 help -- ls -l", "help -s -w 3 ls -l", "-s -w3 -- help ls -l"] {
            let Ok(Parsed::Run(args, tail)) = read(Command::AfterOperands(1), line) else { panic!("{line}") };
            assert_eq!(args, Lock { shared: true, wait: Some("3".into()), name: Some("help".into()) }, "{line}");
            assert_eq!(tail, ["ls", "-l"], "{line}");
        }
    }

    #[test]
    fn help_and_version_print_and_misuse_is_64() {
        for line in ["-h", "x --help", "--version"] {
            assert!(matches!(read(Command::None, line), Ok(Parsed::Print(_))), "{line}");
        }
        for line in ["--nope", "-w", "--shared=1", "a b", "-shh"] {
            assert_eq!(read(Command::None, line).err().map(|error| error.exit), Some(Exit::Usage), "{line}");
        }
    }
}
