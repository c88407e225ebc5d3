//! The options of `run`, which `shim` takes too. Each has a default in `SHARDYARD_LSF_<NAME>`.

use std::fmt::Display;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::{Error, Result, settings, units};
use scheduler::Scheduler;
use store::jobs::Scratch;

const DEFAULT_MAX_PENDING: Duration = Duration::from_secs(24 * 3600);

/// argh cannot share options between subcommands, so this writes them into each, and into `Flags`.
macro_rules! with_run_options {
    ($(#[$($about:tt)*])* $name:ident { $($own:tt)* }) => {
        with_run_options! { @ $(#[$($about)*])* $name { $($own)* }
            /// auto (default), lsf, slurm or local; auto is lsf where that is installed, and otherwise local
            mode,
            /// the queue, or Slurm's partition
            queue,
            /// how many cores, all on one host
            cores,
            /// memory to reserve, and the job's limit, such as 16G
            memory,
            /// the job's run limit, such as 6h
            walltime,
            /// an LSF resource requirement, such as `select[vivado]`, or a Slurm constraint
            resource,
            /// part of the job's name (default: the command's)
            name,
            /// how often to submit again if the host is lost (default 0)
            retries,
            /// give up if the job has not started by then (default 24h)
            max_pending,
            /// a directory on the execution host, in which the job gets a TMPDIR of its own
            scratch,
            /// refuse a host with less scratch space than this, such as 50G
            min_free,
            /// how long silence means death (default: SHARDYARD_LEASE, or 5m)
            lease,
        }
    };
    (@ $(#[$($about:tt)*])* $name:ident { $($own:tt)* } $(#[$($doc:tt)*] $option:ident,)*) => {
        #[derive(FromArgs, ArgsInfo)]
        $(#[$($about)*])*
        pub struct $name {
            $(#[$($doc)*] #[argh(option)] $option: Option<String>,)*
            /// one more argument for bsub; may be repeated
            #[argh(option)]
            bsub_arg: Vec<String>,
            /// one more argument for sbatch; may be repeated
            #[argh(option)]
            sbatch_arg: Vec<String>,
            /// have LSF call pre-exec and post-exec for the job; not for Slurm
            #[argh(switch)]
            hooks: bool,
            /// read standard input to its end before the job is submitted, even from a terminal
            #[argh(switch)]
            stdin: bool,
            /// accept a host on which the working directory's path leads to another directory than here
            #[argh(switch)]
            any_dir: bool,
            $($own)*
        }

        impl $name {
            pub fn flags(&self) -> Flags {
                let values = [$((stringify!($option), &self.$option),)*].into_iter();
                let values = values.filter_map(|(name, value)| Some((name, value.clone())).filter(|_| value.is_some()));
                let extra = self.bsub_arg.iter().map(|word| ("bsub_arg", Some(word.clone())));
                let extra = extra.chain(self.sbatch_arg.iter().map(|word| ("sbatch_arg", Some(word.clone()))));
                let switches = [("hooks", self.hooks), ("stdin", self.stdin), ("any_dir", self.any_dir)];
                let switches = switches.into_iter().filter(|switch| switch.1);
                Flags(values.chain(extra).chain(switches.map(|(name, _)| (name, None))).collect())
            }
        }
    };
}

with_run_options! {
    /// Run the command after `--` on the cluster, with its output and exit status here.
    #[argh(subcommand, name = "run")]
    RunArgs {}
}

with_run_options! {
    /// Write scripts that send tools to the cluster. Put their directory first on PATH.
    #[argh(subcommand, name = "shim")]
    ShimArgs {
        /// call each tool through `cache-fetch run`, so that a call which is remembered submits no job
        #[argh(switch)]
        pub remember: bool,
        /// where to write the scripts
        #[argh(positional)]
        pub dir: PathBuf,
        /// a tool's name, or its path
        #[argh(positional)]
        pub tool: Vec<String>,
    }
}

/// The options as they were written; a switch has no value.
pub struct Flags(Vec<(&'static str, Option<String>)>);

pub struct Options {
    pub scheduler: &'static dyn Scheduler,
    /// The command runs here, and not on the scheduler's cluster.
    pub is_local: bool,
    pub queue: Option<String>,
    pub cores: Option<u32>,
    pub memory: Option<u64>,
    pub walltime: Option<Duration>,
    pub resource: Option<String>,
    pub name: Option<String>,
    pub retries: u32,
    pub max_pending: Duration,
    pub scratch: Option<Scratch>,
    pub lease: Duration,
    /// For the scheduler's submitting program.
    pub extra_arguments: Vec<String>,
    pub hooks: bool,
    pub stdin: bool,
    pub any_dir: bool,
}

enum Mode {
    Auto,
    Local,
    Cluster(&'static dyn Scheduler),
}

fn parse_mode(text: &str) -> Result<Mode, String> {
    match text {
        "auto" => Ok(Mode::Auto),
        "local" => Ok(Mode::Local),
        key => scheduler::named(key).map(Mode::Cluster).ok_or_else(|| {
            let keys: Vec<&str> = scheduler::ALL.iter().map(|scheduler| scheduler.description().key).collect();
            format!("write auto, {} or local", keys.join(", "))
        }),
    }
}

fn flag(name: &str) -> String {
    format!("--{}", name.replace('_', "-"))
}

fn variable(name: &str) -> String {
    format!("SHARDYARD_LSF_{}", name.to_uppercase())
}

/// The option that passes an argument on to this scheduler.
fn extra_option(scheduler: &dyn Scheduler) -> String {
    format!("{}_arg", scheduler.description().submit_program)
}

impl Flags {
    /// Everything but the mode, as arguments for `run`.
    pub fn words(&self) -> Vec<String> {
        let word = |(name, value): &(&str, Option<String>)| match value {
            Some(value) => format!("{}={value}", flag(name)),
            None => flag(name),
        };
        self.0.iter().filter(|(name, _)| *name != "mode").map(word).collect()
    }

    fn given(&self, wanted: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(name, _)| *name == wanted).map(|(_, value)| value.as_deref().unwrap_or("1"))
    }

    /// The flag, else its variable. An empty flag means neither, as an empty variable is unset.
    fn get<T, E: Display>(&self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Option<T>> {
        match self.given(name).next() {
            Some("") => Ok(None),
            Some(text) => parse(text).map(Some).map_err(|why| Error::usage(format!("{} {text:?}: {why}", flag(name)))),
            None => settings::parsed(&variable(name), parse),
        }
    }

    pub fn resolve(&self) -> Result<Options> {
        let mode = self.get("mode", parse_mode)?.unwrap_or(Mode::Auto);
        let (scheduler, is_local) = match mode {
            Mode::Auto => (scheduler::DEFAULT, !scheduler::DEFAULT.is_installed()),
            Mode::Local => (scheduler::DEFAULT, true),
            Mode::Cluster(scheduler) => (scheduler, false),
        };
        let switch = |text: &str| match text {
            "1" | "true" | "0" | "false" => Ok(matches!(text, "1" | "true")),
            _ => Err("write 1 or 0"),
        };
        let extra_arguments = self.extra_arguments(scheduler)?;
        scheduler.check_extra_arguments(&extra_arguments)?;
        let dir = self.get("scratch", |dir| dir.starts_with('/').then(|| dir.into()).ok_or("give an absolute path"))?;
        let min_free = self.get("min_free", units::parse_size)?;
        let options = Options {
            scheduler,
            is_local,
            queue: self.get("queue", str::parse)?,
            cores: self.get("cores", str::parse::<NonZeroU32>)?.map(u32::from),
            memory: self.get("memory", parse_memory)?,
            walltime: self.get("walltime", units::parse_duration)?,
            resource: self.get("resource", str::parse)?,
            name: self.get("name", str::parse)?,
            retries: self.get("retries", str::parse)?.unwrap_or(0),
            max_pending: self.get("max_pending", units::parse_duration)?.unwrap_or(DEFAULT_MAX_PENDING),
            scratch: (dir.is_some() || min_free.is_some()).then(|| Scratch { dir, min_free: min_free.unwrap_or(0) }),
            lease: settings::lease(self.get("lease", units::parse_duration)?)?,
            extra_arguments,
            hooks: self.get("hooks", switch)?.unwrap_or(false),
            stdin: self.get("stdin", switch)?.unwrap_or(false),
            any_dir: self.get("any_dir", switch)?.unwrap_or(false),
        };
        if !is_local {
            self.refuse_what_would_be_dropped(&options)?;
        }
        Ok(options)
    }

    fn extra_arguments(&self, scheduler: &dyn Scheduler) -> Result<Vec<String>> {
        let name = extra_option(scheduler);
        match self.given(&name).collect::<Vec<_>>()[..] {
            [] => Ok(self.get(&name, split_words)?.unwrap_or_default()),
            [""] => Ok(Vec::new()),
            ref words => Ok(words.iter().map(|&word| word.to_owned()).collect()),
        }
    }

    /// The flag if it was given, and otherwise its variable.
    fn source(&self, name: &str) -> String {
        if self.given(name).next().is_some() { flag(name) } else { variable(name) }
    }

    fn refuse_what_would_be_dropped(&self, options: &Options) -> Result<()> {
        let (scheduler, own) = (options.scheduler, extra_option(options.scheduler));
        for &other in scheduler::ALL.iter().filter(|&&other| extra_option(other) != own) {
            if !self.extra_arguments(other)?.is_empty() {
                let source = self.source(&extra_option(other));
                return Err(Error::usage(format!("{source} is for {other}, and this job goes to {scheduler}"))
                    .hint(format!("say it with {}, or give --mode {}", flag(&own), other.description().key)));
            }
        }
        if options.hooks && !scheduler.description().has_hooks {
            return Err(Error::usage(format!("{}: {scheduler} has no hooks for one job", self.source("hooks")))
                .hint("leave it out: the job checks its host by itself, and --retries tries another"));
        }
        options.resource.as_deref().map_or(Ok(()), |resource| scheduler.check_resource(resource))
    }
}

/// To bsub a bare 16000 is megabytes or kilobytes; to us it would be bytes, and the job would die at once.
fn parse_memory(text: &str) -> Result<u64, String> {
    let bytes = units::parse_size(text)?;
    if bytes >= 1 << 20 { Ok(bytes) } else { Err("that is less than a megabyte: write it like 500M or 16G".to_owned()) }
}

/// Splits at white space, except within single or double quotes.
/// Unlike in a shell, `\` and `#` are ordinary characters.
fn split_words(text: &str) -> Result<Vec<String>, &'static str> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for c in text.chars() {
        match quote {
            None if c.is_whitespace() => words.extend(word.take()),
            None if c == '\'' || c == '"' => (quote, word) = (Some(c), Some(word.unwrap_or_default())),
            Some(open) if c == open => quote = None,
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    if quote.is_none() { Ok(words) } else { Err("a quote is not closed") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_keep_a_word_whole() {
        assert_eq!(
            split_words(r#" -P chip  -Jd "it's 7" -x'a b'c ''"#).unwrap(),
            ["-P", "chip", "-Jd", "it's 7", "-xa bc", ""]
        );
        assert_eq!(split_words(r"-Jd #41 -R a\b").unwrap(), ["-Jd", "#41", "-R", r"a\b"]);
        assert!(split_words("-Jd 'build").is_err());
    }
}
