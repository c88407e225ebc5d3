//! Our own program beside a worker, where it sees what the worker starts. It measures each task's peak, stops a task that
//! passes a limit, and stops the worker if the run is over. Its standard input is a socket to that worker.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sys::child::{GRACE, PeakMeter};
use sys::process::Neighbour;
use sys::signal;

use super::messages::{self, BELL, EVENTS, Reply, Request, STOP};
use crate::limits::Timer;

pub const NAME: &str = "deputy";
const PAUSE: Duration = Duration::from_millis(50);
/// From TERM to KILL, once the run is over.
const LAST_GRACE: Duration = Duration::from_secs(1);
const TO_OBEY: Duration = Duration::from_secs(3);
const TO_CLEAR_UP: Duration = Duration::from_secs(60);
/// As in `protocol.py`. They are real-time signals, since tests use the others. A container's first process cannot be
/// killed from within, so it is also asked to exit.
const INTERRUPT: i32 = 61;
const EXIT: i32 = 60;
/// Of what a worker that is ended has captured and not yet read.
const LAST_BYTES: u64 = 2500;

/// `None` unless this process was started as a deputy.
pub fn main() -> Option<ExitCode> {
    let mut words = std::env::args_os();
    let program = PathBuf::from(words.next()?);
    program.ends_with(NAME).then_some(())?;
    sys::watch::mark("deputy", "");
    let pid = words.next()?;
    let worker = pid.to_str().and_then(|pid| Neighbour::of(pid.parse().ok()?));
    let served = worker.ok_or(io::ErrorKind::NotFound.into()).and_then(|worker| match words.next() {
        // Tests would notice one more child of the worker's.
        None => Command::new(&program).arg(pid).arg("detached").spawn().map(drop),
        Some(_) => {
            let dir = sys::dir::parent(&program);
            let mut deputy = Deputy { dir, worker, socket: PathBuf::new(), task: None, has_reached_executor: false };
            let served = deputy.serve();
            deputy.clear_up_after_crash();
            served
        }
    });
    Some(if served.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct Deputy<'d> {
    dir: &'d Path,
    worker: Neighbour,
    socket: PathBuf,
    task: Option<Watched>,
    has_reached_executor: bool,
}

struct Watched {
    id: String,
    output: PathBuf,
    mark: String,
    /// The worker's children that are not this task's.
    spared: Vec<Neighbour>,
    /// Its children when it began to start what is shared.
    before_sharing: Vec<Neighbour>,
    meter: PeakMeter,
    timer: Timer,
    is_waiting: bool,
    printed: [u64; 3],
    /// The limit that it has passed, and when to stop waiting for it to end.
    overrun: Option<(String, Instant)>,
}

impl Deputy<'_> {
    fn serve(&mut self) -> io::Result<()> {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        socket.set_read_timeout(Some(PAUSE))?;
        let (mut requests, mut line, mut looked) = (BufReader::new(&socket), Vec::new(), Instant::now());
        loop {
            match requests.read_until(b'\n', &mut line) {
                Ok(0) => return Ok(()),
                Ok(_) => {
                    let request = line.strip_prefix(b"?");
                    let reply = self.take(serde_json::from_slice(request.unwrap_or(&line))?);
                    if request.is_some() {
                        (&socket).write_all(format!("{}\n", json!(reply)).as_bytes())?;
                    }
                    line.clear();
                }
                Err(why) if why.kind() == io::ErrorKind::WouldBlock => {}
                Err(why) => return Err(why),
            }
            if looked.elapsed() >= PAUSE {
                looked = Instant::now();
                if !self.worker.is_alive() {
                    return Ok(());
                }
                if self.is_run_over() {
                    self.end_everything();
                    return Ok(());
                }
                self.look();
            }
        }
    }

    fn take(&mut self, request: Request) -> Reply {
        let worker = self.worker;
        match (request, &mut self.task) {
            (Request::Begin { id, number, limits, mark }, task) => {
                *task = Some(Watched {
                    id,
                    output: self.dir.join(messages::output_of(number)),
                    mark,
                    spared: if limits.is_some() { worker.children() } else { Vec::new() },
                    before_sharing: Vec::new(),
                    meter: PeakMeter::default(),
                    timer: Timer::start(limits.unwrap_or_default()),
                    is_waiting: false,
                    printed: [0; 3],
                    overrun: None,
                });
            }
            (Request::Socket(name), _) => self.socket = name.into(),
            (Request::Held(()), _) => return Reply { held: PeakMeter::held_below(&worker), overrun: None },
            (Request::Waiting(is_waiting), Some(task)) => {
                if task.is_waiting {
                    task.timer.pass_over();
                }
                task.is_waiting = is_waiting;
            }
            (Request::Sharing(true), Some(task)) => task.before_sharing = worker.children(),
            (Request::Sharing(false), Some(task)) if task.overrun.is_none() => {
                let new = worker.children().into_iter().filter(|child| !task.before_sharing.contains(child));
                task.spared.extend(new);
            }
            (Request::ClearingUp(()), Some(Watched { overrun: Some((_, patience)), .. })) => {
                *patience = Instant::now() + TO_CLEAR_UP;
            }
            (Request::End(sweeps), Some(task)) => {
                if sweeps || task.overrun.is_some() {
                    task.stop_processes(&worker);
                }
                return Reply { overrun: self.task.take().and_then(|it| it.overrun).map(|(why, _)| why), held: 0 };
            }
            _ => {}
        }
        Reply::default()
    }

    /// Storage that does not answer proves nothing. A bell that we could once reach, and now cannot, does.
    fn is_run_over(&mut self) -> bool {
        let can_reach = sys::bell::reach(&self.dir.join(BELL)).is_some();
        let has_lost_executor = !can_reach && self.has_reached_executor && self.is_there(BELL).is_ok();
        self.has_reached_executor |= can_reach;
        has_lost_executor || self.is_there(STOP).is_ok_and(|is| is) || self.is_there(NAME).is_ok_and(|is| !is)
    }

    fn is_there(&self, name: &str) -> io::Result<bool> {
        fs::exists(self.dir.join(name))
    }

    /// Where the executor's own signals reach the worker, they have ended us by now.
    fn end_everything(&self) {
        std::thread::sleep(5 * PAUSE);
        let mut all = self.worker.children();
        all.extend(self.task.iter().flat_map(|task| Neighbour::with_variable(&task.mark)));
        let all = Neighbour::with_descendants(&all);
        self.end_worker();
        stop(|| all.clone(), LAST_GRACE);
    }

    /// The launcher sees that a worker has died only when the children that share its pipes have ended too.
    fn clear_up_after_crash(&self) {
        if let Some(task) = self.task.as_ref().filter(|_| !self.worker.is_alive()) {
            stop(|| [Neighbour::with_open_file(&self.socket), Neighbour::with_variable(&task.mark)].concat(), GRACE);
        }
    }

    fn end_worker(&self) {
        self.worker.signal(signal::KILL);
        self.worker.signal(EXIT);
    }

    fn look(&mut self) {
        let (worker, dir) = (self.worker, self.dir);
        let Some(task) = &mut self.task else { return };
        if let Some(bytes) = task.meter.look_at(&worker) {
            tell(dir, json!({ "peak": [task.id, bytes] }));
        }
        let length = |path: &Path| fs::metadata(path).map_or(0, |found| found.len());
        let printed = [&task.output, &worker.file(1), &worker.file(2)].map(|path| length(path));
        let has_printed = std::mem::replace(&mut task.printed, printed) != printed;
        match &task.overrun {
            _ if task.is_waiting => {}
            None => {
                let Some(why) = task.timer.overrun(has_printed) else { return };
                task.stop_processes(&worker);
                worker.signal(INTERRUPT);
                task.overrun = Some((why, Instant::now() + TO_OBEY));
            }
            Some((why, patience)) if Instant::now() >= *patience => {
                task.stop_processes(&worker);
                let has_output = task.keep_captured(&worker).is_ok();
                let told = json!({
                    "id": task.id, "outcome": "failed", "message": why,
                    "overrun": why, "is_abandoned": true, "has_output": has_output,
                });
                tell(dir, json!({ "result": told }));
                self.end_worker();
                self.task = None;
            }
            Some(_) => {}
        }
    }
}

impl Watched {
    fn stop_processes(&self, worker: &Neighbour) {
        let roots = || {
            let children = worker.children().into_iter().filter(|child| !self.spared.contains(child));
            children.chain(Neighbour::with_variable(&self.mark)).collect()
        };
        stop(roots, GRACE);
    }

    /// Adds the end of the files that the worker has as its standard streams.
    fn keep_captured(&self, worker: &Neighbour) -> io::Result<()> {
        let mut output = OpenOptions::new().create(true).append(true).open(&self.output)?;
        for path in [worker.file(1), worker.file(2)].iter().filter(|path| path.is_file()) {
            let mut stream = File::open(path)?;
            stream.seek(SeekFrom::Start(stream.metadata()?.len().saturating_sub(LAST_BYTES)))?;
            io::copy(&mut stream.take(LAST_BYTES), &mut output)?;
        }
        Ok(())
    }
}

/// TERM, and KILL after `grace`, for `roots` and all below them. TERM lets a simulator return its licence.
fn stop(roots: impl Fn() -> Vec<Neighbour>, grace: Duration) {
    let (mut living, began) = (Neighbour::with_descendants(&roots()), Instant::now());
    living.iter().for_each(|process| process.signal(signal::TERM));
    while !living.is_empty() && began.elapsed() < grace {
        std::thread::sleep(PAUSE / 5);
        living = Neighbour::with_descendants(&[living, roots()].concat());
    }
    living.iter().for_each(|process| process.signal(signal::KILL));
}

/// One write to a file that is closed at once, as a worker's.
fn tell(dir: &Path, event: Value) {
    let events = OpenOptions::new().append(true).open(dir.join(EVENTS));
    let _ = events.and_then(|mut file| file.write_all(format!("{event}\n").as_bytes()));
}
