//! An interactive shell on a real pseudo-terminal.

use std::fs::{self, File};
use std::io::Write;

use super::{Running, Sandbox, have, wait_until};

pub const CTRL_C: &str = "\x03";
pub const CTRL_Z: &str = "\x1a";

pub struct Terminal<'a> {
    ci: &'a Sandbox,
    keys: File,
    pub program: Running,
}

impl<'a> Terminal<'a> {
    pub fn open(ci: &'a Sandbox) -> Option<Self> {
        if !have("script") {
            return None;
        }
        ci.sh("mkfifo keys").succeeds();
        let shell = "env PS1=prompt: bash --norc --noediting -i";
        let program = ci.start_sh(&format!("exec script -qfc 'exec {shell}' screen <keys"));
        let terminal = Self { ci, keys: File::options().write(true).open(ci.path("keys")).unwrap(), program };
        terminal.await_prompt(1);
        Some(terminal)
    }

    pub fn press(&self, keys: &str) {
        (&self.keys).write_all(keys.as_bytes()).unwrap();
    }

    pub fn screen(&self) -> String {
        fs::read_to_string(self.ci.path("screen")).unwrap_or_default()
    }

    pub fn await_prompt(&self, nth: usize) {
        wait_until("the shell prompts", || self.screen().matches("\nprompt:").count() >= nth);
    }

    /// Waits for the `nth` prompt, and gives the last command's status.
    pub fn status_at(&self, nth: usize) -> String {
        self.await_prompt(nth);
        self.press("echo $? >status.new; mv status.new status\n");
        self.ci.wait_for("status");
        self.ci.read("status").trim().to_owned()
    }
}
