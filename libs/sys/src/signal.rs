//! Signals to this process.

/// Ends this process by `signal`, as its command ended, so that Ctrl-C also ends a shell's loop around it. Returns
/// only if that signal does not end a process.
pub fn die_of(signal: i32) {
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}
