//! The command line, which follows flock(1)'s.

use std::path::PathBuf;
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::cli::Tail;
use common::units::parse_duration;
use common::{Error, Result};
use lease::{Mode, Wait};

const MOST_NAMES: usize = 1000;
const LONGEST_NAME: usize = 200;
const LONGEST_REASON: usize = 1000;

/// Run COMMAND, which follows LOCK, while holding a lock that works across machines, even on NFS mounted nolock.
#[derive(FromArgs, ArgsInfo)]
#[argh(
    example = "{command_name} /nfs/locks/deploy make install\n\
        {command_name} -w 20m --pick u250-a,u250-b /nfs/locks/boards -c './flash.sh $SHARDYARD_SLOT'\n\
        {command_name} --status /nfs/locks/boards",
    error_code(69, "Every name of --pick is out of service."),
    error_code(75, "The lock is busy, or the wait timed out."),
    error_code(81, "The lock was lost, and the command was stopped.")
)]
pub struct Args {
    /// share the lock with other readers
    #[argh(switch, short = 's')]
    shared: bool,
    /// hold the lock alone (the default)
    #[argh(switch, short = 'x')]
    exclusive: bool,
    /// admit up to N holders, as for licences
    #[argh(option, arg_name = "N")]
    slots: Option<u32>,
    /// give each holder one free name of these, in SHARDYARD_SLOT
    #[argh(option, arg_name = "A,B,C")]
    pick: Option<String>,
    /// with --pick: take the free name that has rested longest, not the first
    #[argh(switch)]
    rotate: bool,
    /// with --pick: take the name out of service if the command exits so; may be repeated
    #[argh(option, arg_name = "CODE")]
    disable_on: Vec<u8>,
    /// take this name of --pick out of service
    #[argh(option, arg_name = "NAME")]
    disable: Option<String>,
    /// with --disable or --disable-on: why, for --status to show
    #[argh(option, arg_name = "TEXT")]
    reason: Option<String>,
    /// put this name back in service
    #[argh(option, arg_name = "NAME")]
    enable: Option<String>,
    /// fail instead of waiting
    #[argh(switch, short = 'n')]
    nonblock: bool,
    /// fail after waiting this long
    #[argh(option, short = 'w', arg_name = "SECONDS", from_str_fn(parse_duration))]
    wait: Option<Duration>,
    /// the exit status for a busy lock (default: 75)
    #[argh(option, short = 'E', arg_name = "CODE")]
    conflict_exit_code: Option<u8>,
    /// run this shell text instead of COMMAND
    #[argh(option, short = 'c', arg_name = "STRING")]
    command: Option<String>,
    /// how long our silence is to mean death (default: SHARDYARD_LEASE, or 5m)
    #[argh(option, arg_name = "DURATION", from_str_fn(parse_duration))]
    lease: Option<Duration>,
    /// the time from TERM to KILL when the command is stopped (default: 5s)
    #[argh(option, arg_name = "DURATION", from_str_fn(parse_duration))]
    grace: Option<Duration>,
    /// say how long getting the lock took, and its token
    #[argh(switch)]
    verbose: bool,
    /// show who holds the lock, who waits, and which names are out of service
    #[argh(switch)]
    status: bool,
    /// with --status: print JSON
    #[argh(switch)]
    json: bool,
    /// the lock's path; its state is kept in LOCK.lease/
    #[argh(positional, arg_name = "LOCK")]
    lock: String,

    // flock(1)'s other spellings.
    /// as --exclusive
    #[argh(switch, short = 'e', hidden_help)]
    write: bool,
    /// as --nonblock
    #[argh(switch, hidden_help)]
    nb: bool,
    /// as --nonblock
    #[argh(switch, hidden_help)]
    nonblocking: bool,
    /// as --wait
    #[argh(option, hidden_help, from_str_fn(parse_duration))]
    timeout: Option<Duration>,
    /// nothing: the command never inherits the lock
    #[argh(switch, short = 'o', long = "close", hidden_help)]
    _close: bool,
}

pub enum Task {
    Run(Request),
    Status { lock: PathBuf, json: bool },
    Disable { lock: PathBuf, names: Vec<String>, reason: Option<String> },
    Enable { lock: PathBuf, names: Vec<String> },
}

pub enum Command {
    /// A program and its arguments.
    Words(Tail),
    Shell(String),
}

pub struct Request {
    pub lock: PathBuf,
    pub mode: Mode,
    pub rotates: bool,
    /// The command's exit codes that take its name out of service.
    pub disable_on: Vec<u8>,
    pub reason: Option<String>,
    pub wait: Wait,
    pub conflict: Option<u8>,
    pub lease: Option<Duration>,
    pub grace: Duration,
    pub verbose: bool,
    pub command: Command,
}

impl Args {
    pub fn task(self, tail: Tail) -> Result<Task> {
        let lock = PathBuf::from(&self.lock);
        if lock.file_name().is_none() {
            return Err(
                Error::usage(format!("{lock:?} names no lock")).hint("end the path with a name, as in locks/deploy")
            );
        }
        let mode = self.mode()?;
        self.check_service_options(!tail.is_empty())?;
        if let Some(list) = &self.disable {
            return Ok(Task::Disable { lock, names: names("--disable", list)?, reason: self.reason });
        }
        if let Some(list) = &self.enable {
            return Ok(Task::Enable { lock, names: names("--enable", list)? });
        }
        let wait = match self.wait.or(self.timeout) {
            _ if self.nonblock || self.nb || self.nonblocking => Wait::No,
            Some(Duration::ZERO) => Wait::No,
            Some(time) => Wait::For(time),
            None => Wait::Forever,
        };
        let command = match (self.command, tail.is_empty()) {
            (None, true) if self.status => return Ok(Task::Status { lock, json: self.json }),
            _ if self.status => return Err(Error::usage("--status runs no command")),
            _ if self.json => return Err(Error::usage("--json goes with --status")),
            (None, true) => {
                let hint = match self.lock.parse::<u32>() {
                    Ok(_) => "a lease needs a process to renew it, so flock's form with a descriptor does not exist",
                    Err(_) => "write nfs-lock LOCK COMMAND..., or nfs-lock LOCK -c STRING",
                };
                return Err(Error::usage("no command to run").hint(hint));
            }
            (Some(_), false) => return Err(Error::usage("-c takes one argument").hint("put the command in quotes")),
            (Some(text), true) => Command::Shell(text),
            (None, false) => Command::Words(tail),
        };
        let (conflict, grace) = (self.conflict_exit_code, self.grace.unwrap_or(sys::child::GRACE));
        Ok(Task::Run(Request {
            lock,
            mode,
            rotates: self.rotate,
            disable_on: self.disable_on,
            reason: self.reason,
            wait,
            conflict,
            lease: self.lease,
            grace,
            verbose: self.verbose,
            command,
        }))
    }

    fn check_service_options(&self, has_tail: bool) -> Result<()> {
        let changes = [&self.disable, &self.enable].into_iter().flatten().count();
        let does_more = has_tail || self.command.is_some() || self.status || self.json || self.pick.is_some();
        let mistake = if changes + usize::from(does_more) > 1 {
            "--disable and --enable go with nothing but a name and the lock"
        } else if self.pick.is_none() && (self.rotate || !self.disable_on.is_empty()) {
            "--rotate and --disable-on go with --pick"
        } else if self.disable_on.contains(&0) {
            "--disable-on 0 would take a name out of service whenever it works"
        } else if self.reason.is_some() && self.disable.is_none() && self.disable_on.is_empty() {
            "--reason goes with --disable or --disable-on"
        } else if self.reason.as_ref().is_some_and(|reason| reason.len() > LONGEST_REASON) {
            &format!("--reason takes up to {LONGEST_REASON} bytes")
        } else {
            return Ok(());
        };
        Err(Error::usage(mistake))
    }

    fn mode(&self) -> Result<Mode> {
        match (self.shared, self.exclusive || self.write, self.slots, &self.pick) {
            (false, _, None, None) => Ok(Mode::Exclusive),
            (true, false, None, None) => Ok(Mode::Shared),
            (false, _, Some(0), None) => Err(Error::usage("--slots 0 would admit nobody")),
            (false, _, Some(count), None) => Ok(Mode::Slots(count)),
            (false, _, None, Some(list)) => names("--pick", list).map(Mode::Pick),
            (true, true, ..) => Err(Error::usage("give only one of --shared and --exclusive")),
            _ => Err(Error::usage("give only one of --shared, --slots and --pick")),
        }
    }
}

fn names(flag: &str, list: &str) -> Result<Vec<String>> {
    let names: Vec<String> = list.split(',').map(|name| name.trim().to_owned()).collect();
    if names.len() > MOST_NAMES || names.iter().any(|name| name.len() > LONGEST_NAME) {
        return Err(Error::usage(format!("{flag} takes up to {MOST_NAMES} names of up to {LONGEST_NAME} bytes")));
    }
    for (at, name) in names.iter().enumerate() {
        if name.is_empty() {
            return Err(
                Error::usage(format!("{flag} {list:?} has an empty name")).hint(format!("write it like {flag} a,b,c"))
            );
        }
        if names[..at].contains(name) {
            return Err(Error::usage(format!("{flag} names {name:?} twice")));
        }
    }
    Ok(names)
}
