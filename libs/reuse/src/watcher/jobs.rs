//! What a job of `lsf-submit` did on its host counts as if its submitter had done it.

use std::path::Path;

use sys::watch::Tracee;

use super::bytecode;
use super::session::{Mode, Seat, Session};
use crate::input::Kind;
use crate::machine::{Found, Zone};
use crate::trace::{Item, Line, Need, Owner, Unseen};

impl Session {
    pub fn adopt_job(&mut self, seat: Seat, submitter: Tracee, trace: &Path) {
        let bytes = sys::dir::read_fresh(trace).ok().flatten().unwrap_or_default();
        let lines = bytes.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        let (lines, mut is_whole) = (lines.map(serde_json::from_slice).collect::<Result<Vec<_>, _>>(), false);
        for line in lines.unwrap_or_default() {
            match line {
                Line::Hindered { what, .. } => self.hinder(seat, &what),
                Line::Climbed(names) => self.scope(seat).0.climbed.extend(names),
                Line::Part { owner, mut items } => {
                    is_whole |= owner == Owner::All;
                    // What it found was there before its changes.
                    items.sort_by_key(|item| matches!(item, Item::Changed { .. }));
                    for item in items {
                        match item {
                            Item::Found { input, .. } if input.kind == Kind::Stream => {
                                self.use_descriptor(seat, submitter, 0)
                            }
                            item => self.adopt_item(seat, item),
                        }
                    }
                }
                Line::Inside { .. } => {}
            }
        }
        if !is_whole {
            let what = "has a job that was not watched, as where shard-plan is not beside lsf-submit on its host";
            self.cannot_see(seat, Unseen::Other(what.to_owned()));
        }
        self.resolver.forget();
    }

    fn adopt_item(&mut self, seat: Seat, item: Item) {
        let name = match &item {
            Item::Found { input, .. } => Some(&*input.name),
            Item::Listed { name, .. } | Item::Changed { name, .. } => Some(&**name),
            Item::Unseen(unseen) => unseen.path(),
        };
        let Some(path) = name.map(Path::new) else { return self.scope(seat).0.add(item) };
        if self.around.places.zone_of(path) == Zone::Harmless && bytecode::source_of(path).is_none() {
            return;
        }
        match item {
            Item::Changed { before, is_whole, ref found, mode, .. } => {
                self.scope(seat).0.changed_by_job(path, before, (found.clone(), mode), is_whole)
            }
            Item::Found { .. } if self.is_own(seat, path) => {}
            Item::Found { .. } if self.scope(seat).0.has_changed(path) => {
                self.see_for(seat, path, &Found::at(path), Need::Read.into());
            }
            _ => self.scope(seat).0.add(item),
        }
    }

    pub fn give_up_job_of(&mut self, process: u32) {
        if let Some(member) = self.members.get_mut(&process).filter(|member| member.mode == Mode::Submitting) {
            member.mode = Mode::Muted;
            let seat = member.seat;
            self.cannot_see(seat, Unseen::Other("has a job that did not run to its end at the first try".to_owned()));
        }
    }
}
