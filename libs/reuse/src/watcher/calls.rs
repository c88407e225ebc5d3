//! What each call of a watched process means for its scope.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use sys::watch::{self, Address, Call, Opening, Spelled, Tracee};

use super::network::Socket;
use super::resolve::Resolved;
use super::scope::Access;
use super::session::{Member, Mode, Pending, Seat, Session};
use super::{bytecode, interpreter};
use crate::machine::{Found, HarmlessHosts, Zone};
use crate::trace::{Need, Unseen};

/// As Linux has it.
const MOST_INTERPRETERS: usize = 6;
/// A scope holds no more.
const MOST_MOVED: usize = 200_000;

/// The process that makes a call.
struct Caller {
    tracee: Tracee,
    member: Member,
}

impl Session {
    /// Says whether the call's result matters.
    pub fn asks(&mut self, tracee: Tracee, call: &Call) -> bool {
        let Some(member) = self.members.get(&tracee.process).cloned() else { return false };
        let (seat, mut pending, mut by) = (member.seat, Pending::default(), Caller { tracee, member });
        match call {
            Call::Forbidden(what) => self.hinder(seat, what),
            Call::Execute(program, words) => self.execute(&mut by, program, *words),
            // A submitter only offers its input. Its job's trace says whether that was read.
            Call::Use(_) if by.member.mode == Mode::Submitting => {}
            Call::Use(descriptor) if !by.member.is_aside => self.use_descriptor(seat, tracee, *descriptor),
            _ if by.is_muted() => {}
            Call::Look(path) => _ = self.look(&by, path, Need::Looked),
            Call::List(dir) if by.is_abc_seeking_plugins(dir) => {}
            Call::List(dir) => self.list(&by, dir),
            Call::Open(path, opening) => self.open(&by, path, *opening, &mut pending),
            Call::Create(path) => self.create(&by, path, &mut pending),
            Call::Remove(path) => self.remove(&by, path, &mut pending),
            Call::Alter(path) => {
                if let Some(it) = self.look(&by, path, Need::Type) {
                    self.refuse_other_names(&by, &it);
                    self.change(&by, it, false, &mut pending);
                }
            }
            Call::Link { from, to } => {
                // The link changes its inode, and may serve to change its content.
                self.look_and_change(&by, from, Need::Read, false, &mut pending);
                self.look_and_change(&by, to, Need::Room, true, &mut pending);
            }
            Call::Rename { from, to, exchanges } => {
                self.rename(&by, from, to, &mut pending);
                if *exchanges {
                    self.rename(&by, to, from, &mut pending);
                }
            }
            Call::Contact(addresses) => addresses.iter().for_each(|address| self.contact(&by, address)),
            Call::Offer(inode, address) => self.offer(&by, *inode, address.as_ref(), &mut pending),
            Call::Accept => return true,
            Call::Ring if by.is_of_cmake() => {}
            Call::Ring => self.cannot_see(seat, Unseen::Other("uses io_uring".to_owned())),
            Call::Unknown(what) => self.cannot_see(seat, Unseen::Other(what.clone())),
            Call::Mark(..) | Call::Use(_) => {}
        }
        let has_effect = !pending.changes.is_empty() || pending.absent.is_some();
        if has_effect {
            self.pending.insert(tracee.thread, pending);
        }
        has_effect
    }

    pub fn returned(&mut self, tracee: Tracee, call: &Call, has_succeeded: bool) {
        let Some(member) = self.members.get(&tracee.process).cloned() else { return };
        let (seat, by) = (member.seat, Caller { tracee, member });
        if matches!(call, Call::Accept) && has_succeeded && !by.is_muted() && !self.network.accept() {
            self.cannot_see(seat, Unseen::Other("takes a connection from outside".to_owned()));
        }
        let Some(Pending { changes, absent }) = self.pending.remove(&tracee.thread) else { return };
        absent.filter(|_| has_succeeded).into_iter().for_each(|path| self.scope(seat).0.has_missed(&path));
        for (it, is_whole) in changes {
            if !has_succeeded {
                self.see(&by, &it.path, &it.found, Need::Type, it.has_climbed);
                continue;
            }
            self.scope(seat).0.changed(&it.path, is_whole);
            if matches!(it.found, Found::Directory | Found::Link(_)) {
                self.resolver.forget();
            }
        }
    }

    pub fn executed(&mut self, tracee: Tracee) {
        let Some(member) = self.members.get(&tracee.process).cloned() else { return };
        let Ok(program) = std::fs::read_link(tracee.dir().join("exe")) else { return };
        let by = Caller { tracee, member };
        // The kernel may have chosen an emulator for it.
        if let found @ Found::File(_) = Found::at(&program)
            && !by.is_muted()
        {
            self.see(&by, &program, &found, Need::Read, false);
        }
        let is_ctest = !self.commands.is_empty() && by.member.seat == Seat::All && program.ends_with("ctest");
        if let Some(member) = self.members.get_mut(&tracee.process).filter(|_| is_ctest) {
            member.mode = Mode::Launcher;
        }
    }

    /// Follows a path, and notes the way. `None` if the call is of no account.
    fn resolve(&mut self, by: &Caller, spelled: &Spelled, need: Need) -> Option<Resolved> {
        // What is harmless or ignored under one name may be reached through a link.
        let as_spelled: PathBuf = spelled.base.join(&spelled.path).components().collect();
        let may_lead_anywhere = ["/proc", "/dev/fd"].iter().any(|dir| as_spelled.starts_with(dir))
            || as_spelled.components().any(|part| part == Component::ParentDir)
            || bytecode::source_of(&as_spelled).is_some();
        if !may_lead_anywhere && self.around.places.zone_of(&as_spelled) == Zone::Harmless {
            return None;
        }
        let mut resolved = self.resolver.resolve(by.tracee, spelled)?;
        // A compiler's `/usr/lib/gcc/../x` has nothing to do with the checkout's place.
        resolved.has_climbed &= (resolved.passed.iter())
            .any(|(left, found)| *found == Found::Directory && self.around.places.zone_of(left) == Zone::Checkout);
        for (path, found) in &resolved.passed {
            self.see(by, path, found, need.max(Need::Type), false);
        }
        Some(resolved)
    }

    fn look(&mut self, by: &Caller, spelled: &Spelled, need: Need) -> Option<Resolved> {
        let it = self.resolve(by, spelled, need)?;
        self.see(by, &it.path, &it.found, need, it.has_climbed);
        Some(it)
    }

    fn see(&mut self, by: &Caller, path: &Path, found: &Found, need: Need, has_climbed: bool) {
        let (seat, mode) = (by.member.seat, &by.member.mode);
        if let Some(source) =
            bytecode::source_of(path).filter(|_| need == Need::Read && matches!(found, Found::File(_)))
        {
            let source = self.look(by, &Spelled { base: "/".into(), path: source, follows: true }, Need::Read);
            let is_stale = source.is_some_and(|it| bytecode::may_be_stale(path, found, &it.found));
            if is_stale && !self.is_own(seat, path) {
                let (scope, around) = self.scope(seat);
                scope.see(path, found, Need::Read.into(), around);
            }
            return;
        }
        let is_searching =
            matches!(mode, Mode::Search | Mode::Launcher) && need < Need::Read && *found != Found::Absent;
        if is_searching || need == Need::Nothing || by.is_ctests_own(path) {
            return;
        }
        let is_separable = match mode {
            Mode::Bulk => true,
            Mode::Strict => false,
            _ => seat == Seat::All && (need < Need::Read || matches!(mode, Mode::Loading(own) if own == path)),
        };
        let counts = self.see_for(seat, path, found, Access { need, is_separable, has_climbed });
        // A worker may keep what it has read, or that a file is there. Its date is asked for anew.
        if let Some(worker) = by.own_worker(self).filter(|_| counts && !self.apart.contains(path)) {
            let need = if need == Need::Read { need } else { Need::Type };
            self.see_for(Seat::Worker(worker), path, found, Access { need, is_separable, has_climbed });
        }
    }

    /// Says whether it counts.
    pub fn see_for(&mut self, seat: Seat, path: &Path, found: &Found, access: Access) -> bool {
        let places = &self.around.places;
        let counts = match (places.zone_of(path), found) {
            (Zone::Harmless, _) => false,
            (Zone::Scratch, _) => access.need == Need::Read && matches!(found, Found::File(_)),
            (_, Found::Directory | Found::Absent) if places.is_on_the_way(path) => false,
            (Zone::Temporary, Found::Absent) => !path.ancestors().any(|above| self.is_own(seat, above)),
            _ => true,
        } && !self.is_own(seat, path);
        if counts {
            let (scope, around) = self.scope(seat);
            scope.see(path, found, access, around);
        }
        counts
    }

    fn list(&mut self, by: &Caller, dir: &Path) {
        let seat = by.member.seat;
        let counts = match self.around.places.zone_of(dir) {
            Zone::Harmless | Zone::Scratch => false,
            Zone::Temporary => !self.is_own(seat, dir),
            _ => true,
        };
        if counts && dir.is_absolute() && !matches!(by.member.mode, Mode::Search | Mode::Launcher) {
            for seat in [Some(seat), by.own_worker(self).map(Seat::Worker)].into_iter().flatten() {
                let (scope, around) = self.scope(seat);
                scope.list(dir, &around.places);
            }
        }
    }

    fn open(&mut self, by: &Caller, path: &Spelled, opening: Opening, pending: &mut Pending) {
        let Opening { reads, writes, creates, empties, is_exclusive } = opening;
        let need = match () {
            () if is_exclusive => Need::Room,
            () if reads && !empties => Need::Read,
            () if creates => Need::Nothing,
            () => Need::Type,
        };
        self.use_descriptor_at(by.member.seat, by.tracee, path);
        let Some(it) = self.look(by, path, need) else { return };
        let is_device =
            it.found == Found::Special || (it.path.starts_with("/sys") && matches!(it.found, Found::File(_)));
        if is_device {
            if self.around.places.zone_of(&it.path) != Zone::Harmless && !self.is_own(by.member.seat, &it.path) {
                self.cannot_see(by.member.seat, Unseen::Device(it.path.to_string_lossy().into_owned()));
            }
        } else if writes || empties || (creates && it.found == Found::Absent) {
            self.refuse_other_names(by, &it);
            self.change(by, it, empties, pending);
        } else if it.found == Found::Absent {
            pending.absent = Some(it.path);
        }
    }

    /// To write a file that has another name changes that too, and we may not know it.
    fn refuse_other_names(&mut self, by: &Caller, it: &Resolved) {
        let is_linked = || it.path.metadata().is_ok_and(|found| found.is_file() && found.nlink() > 1);
        let is_remembered = self.around.orders.is_some() && self.around.may_put_back(&it.path);
        if is_remembered && !self.scope(by.member.seat).0.has_changed(&it.path) && is_linked() {
            let name = self.around.places.name_of(&it.path).unwrap_or_default();
            self.cannot_see(by.member.seat, Unseen::Other(format!("writes {name}, which has another name too")));
        }
    }

    fn create(&mut self, by: &Caller, path: &Spelled, pending: &mut Pending) {
        let Some(it) = self.look(by, path, Need::Room) else { return };
        let made = it.path.clone();
        self.change(by, it, true, pending);
        for seat in [Some(by.member.seat), by.own_worker(self).map(Seat::Worker)].into_iter().flatten() {
            self.scope(seat).0.would_make(&made);
        }
    }

    fn remove(&mut self, by: &Caller, path: &Spelled, pending: &mut Pending) {
        let Some(it) = self.look(by, path, Need::Type) else { return };
        if it.found == Found::Directory {
            self.list(by, &it.path);
        }
        self.change(by, it, true, pending);
    }

    fn look_and_change(&mut self, by: &Caller, path: &Spelled, need: Need, is_whole: bool, pending: &mut Pending) {
        if let Some(it) = self.look(by, path, need) {
            self.change(by, it, is_whole, pending);
        }
    }

    fn change(&mut self, by: &Caller, it: Resolved, is_whole: bool, pending: &mut Pending) {
        let seat = by.member.seat;
        let counts = match self.around.places.zone_of(&it.path) {
            Zone::Harmless => false,
            // pytest clears away what earlier runs have left.
            Zone::Scratch => {
                !is_whole || it.found == Found::Absent || self.is_own(seat, &it.path) || by.member.seat != Seat::All
            }
            _ => !by.is_ctests_own(&it.path),
        };
        if !counts {
            return;
        }
        if let Some(dir) = it.path.parent().filter(|_| is_whole || it.found == Found::Absent) {
            self.see(by, dir, &Found::at(dir), Need::Type, it.has_climbed);
        }
        let worker = self.worker_of(seat).filter(|&worker| seat != Seat::Worker(worker));
        for serving in [(seat != Seat::All).then_some(Seat::All), worker.map(Seat::Worker)].into_iter().flatten() {
            let (scope, around) = self.scope(serving);
            scope.give_way(&it.path, &it.found, around);
        }
        worker.and_then(|worker| self.workers.get_mut(&worker)).map(|worker| worker.made.remove(&it.path));
        let (scope, around) = self.scope(seat);
        scope.prepare_change(&it.path, &it.found, !is_whole, around);
        pending.changes.push((it, is_whole));
    }

    /// To move a file is to read it, and to make another. So it is with all that a directory holds.
    fn rename(&mut self, by: &Caller, from: &Spelled, to: &Spelled, pending: &mut Pending) {
        let Some(to) = self.resolve(by, to, Need::Type) else {
            return self.look_and_change(by, from, Need::Type, true, pending);
        };
        let Some(from) = self.resolver.resolve(by.tracee, from) else { return };
        from.passed.iter().for_each(|(path, found)| self.see(by, path, found, Need::Type, false));
        let zones = [&from, &to].map(|it| self.around.places.zone_of(&it.path));
        if zones == [Zone::Scratch; 2] && from.found == Found::Directory && !self.is_own(by.member.seat, &from.path) {
            return;
        }
        let mut waiting = vec![(from, to)];
        while let Some((from, to)) = waiting.pop() {
            self.see(by, &from.path, &from.found, Need::Read, from.has_climbed);
            if from.found == Found::Directory {
                self.list(by, &from.path);
                let below = |dir: &Resolved, name| {
                    let path = dir.path.join(name);
                    Resolved { found: Found::at(&path), path, passed: Vec::new(), has_climbed: dir.has_climbed }
                };
                let names = sys::dir::list(&from.path).unwrap_or_default();
                waiting.extend(names.iter().map(|name| (below(&from, name), below(&to, name))));
            }
            if waiting.len() + pending.changes.len() > MOST_MOVED {
                return self.cannot_see(by.member.seat, Unseen::Other(format!("moves more than {MOST_MOVED} paths")));
            }
            self.change(by, from, true, pending);
            self.change(by, to, true, pending);
        }
    }

    fn execute(&mut self, by: &mut Caller, program: &Spelled, words: u64) {
        if by.member.is_launched && by.member.seat == Seat::All {
            let words = by.tracee.words(words).unwrap_or_default();
            let words: Vec<String> = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
            if let Some(&number) = self.commands.get(&words) {
                self.begin_task(by.tracee.process, number);
                by.member.seat = Seat::Task(by.tracee.process);
            }
        }
        let mut next = program.clone();
        for _ in 0..MOST_INTERPRETERS {
            let it = if by.is_muted() { None } else { self.look(by, &next, Need::Read) };
            let it = it.or_else(|| self.resolver.resolve(by.tracee, &next));
            let Some(it) = it.filter(|it| matches!(it.found, Found::File(_))) else { return };
            if it.path.metadata().is_ok_and(|found| watch::gains_privilege(&it.path, &found)) {
                self.hinder(by.member.seat, &format!("runs {}, which raises its privileges", it.path.display()));
            }
            let Some(path) = interpreter::of(&it.path) else { return };
            let base =
                if path.is_absolute() { Ok("/".into()) } else { std::fs::read_link(by.tracee.dir().join("cwd")) };
            next = Spelled { base: base.unwrap_or_default(), path, follows: true };
        }
    }

    fn contact(&mut self, by: &Caller, address: &Address) {
        let (seat, worker) = (by.member.seat, self.worker_of(by.member.seat));
        let stranger = match address {
            Address::Internet(address) if HarmlessHosts::is_name_lookup(*address) => None,
            Address::Internet(address) => {
                (!self.network.contact_host(by.tracee, *address, worker)).then_some(Unseen::Host(*address))
            }
            Address::Abstract(name) => (!self.network.contact(&Socket::Abstract(name.clone()), worker))
                .then(|| Unseen::Socket(format!("@{}", String::from_utf8_lossy(name).trim_end_matches('\0')))),
            Address::File(path) => {
                let it = self.look(by, path, Need::Type).or_else(|| self.resolver.resolve(by.tracee, path));
                it.filter(|it| {
                    it.found == Found::Special && !self.network.contact(&Socket::File(it.path.clone()), worker)
                })
                .filter(|it| self.around.places.zone_of(&it.path) != Zone::Harmless)
                .map(|it| Unseen::Socket(it.path.to_string_lossy().into_owned()))
            }
        };
        stranger.into_iter().for_each(|unseen| self.cannot_see(seat, unseen));
    }

    fn offer(&mut self, by: &Caller, inode: u64, address: Option<&Address>, pending: &mut Pending) {
        let worker = self.worker_of(by.member.seat);
        self.network.add(Socket::Inode(inode), worker);
        match address {
            Some(Address::Abstract(name)) => self.network.add(Socket::Abstract(name.clone()), worker),
            Some(Address::File(path)) => {
                // If the name is taken, the call fails.
                let it = self.resolver.resolve(by.tracee, path).filter(|it| it.found == Found::Absent);
                it.into_iter().for_each(|it| self.network.add(Socket::File(it.path), worker));
                self.look_and_change(by, path, Need::Room, true, pending);
            }
            Some(Address::Internet(_)) | None => {}
        }
    }
}

impl Caller {
    fn is_muted(&self) -> bool {
        self.member.is_muted()
    }

    /// Its libuv sets up io_uring, but only to wait for pipes and processes.
    fn is_of_cmake(&self) -> bool {
        std::fs::read_link(self.tracee.dir().join("exe")).is_ok_and(|it| it.ends_with("cmake") || it.ends_with("ctest"))
    }

    /// Itself, if it is a worker that runs a task.
    fn own_worker(&self, session: &Session) -> Option<u32> {
        session.worker_of(self.member.seat).filter(|_| self.member.seat == Seat::Task(self.tracee.process))
    }

    /// ABC, which Yosys calls, starts by searching its working directory for `libabc_*.so`. Where there is none, no other
    /// name there matters.
    fn is_abc_seeking_plugins(&self, dir: &Path) -> bool {
        let link = |name| std::fs::read_link(self.tracee.dir().join(name)).unwrap_or_default();
        let is_a_plugin = |name: &std::ffi::OsString| name.as_encoded_bytes().starts_with(b"libabc_");
        ["yosys-abc", "berkeley-abc"].map(std::ffi::OsStr::new).contains(&link("exe").file_name().unwrap_or_default())
            && link("cwd") == dir
            && sys::dir::list(dir).is_ok_and(|names| !names.iter().any(is_a_plugin))
    }

    /// They define all tests, and each test's own definition is an input in their place.
    fn is_ctests_own(&self, path: &Path) -> bool {
        let is_a_definition = path.extension().is_some_and(|it| it == "cmake") && !path.ends_with("CTestCustom.cmake");
        self.member.mode == Mode::Launcher
            && (is_a_definition || path.ends_with("DartConfiguration.tcl") || path.iter().any(|name| name == "Testing"))
    }
}
