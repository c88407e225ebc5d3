//! Who and where we are.

use std::fs::File;
use std::io::Read;
use std::sync::OnceLock;

use nix::libc;

/// What "the same machine" means, everywhere: the same boot of a kernel, under the same host name. Clones of a running
/// machine share the boot id, and machines of one name do not. Clones that share both cannot be told apart.
#[derive(Debug)]
pub struct Machine {
    pub name: String,
    /// The kernel's boot id; empty if /proc could not tell, and then no record is known to be of this machine.
    pub boot: String,
}

impl Machine {
    pub fn current() -> &'static Self {
        static CURRENT: OnceLock<Machine> = OnceLock::new();
        CURRENT.get_or_init(|| {
            let boot = read_small("/proc/sys/kernel/random/boot_id").unwrap_or_default();
            Self { name: name(), boot: boot.trim().to_owned() }
        })
    }

    /// Whether a record with this host name and boot id is known to be of this machine.
    pub fn is(&self, name: &str, boot: &str) -> bool {
        !self.boot.is_empty() && self.name == name && self.boot == boot
    }

    /// 16 hexadecimal digits that stand for this machine in a file's name; `None` if its boot is unknown.
    pub fn key(&self) -> Option<String> {
        // FNV-1a, which every release computes alike.
        let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = self.boot.bytes().chain(self.name.bytes()).fold(0xcbf2_9ce4_8422_2325, mix);
        (!self.boot.is_empty()).then(|| format!("{hash:016x}"))
    }
}

/// A small file of /proc, in fewer calls than `fs::read` takes.
pub(crate) fn read_small(path: &str) -> Option<String> {
    let mut bytes = [0; 2048];
    let length = File::open(path).ok()?.read(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes[..length]).into_owned())
}

pub fn name() -> String {
    nix::unistd::gethostname().map_or_else(|_| "unknown".to_owned(), |name| name.to_string_lossy().into_owned())
}

pub fn uid() -> u32 {
    nix::unistd::geteuid().as_raw()
}

/// 128 random bits.
pub fn random() -> u128 {
    let mut bytes = [0u8; 16];
    // SAFETY: the kernel writes at most `bytes.len()` bytes into `bytes`.
    let got = unsafe { libc::syscall(libc::SYS_getrandom, bytes.as_mut_ptr(), bytes.len(), 0) };
    if usize::try_from(got) != Ok(bytes.len()) {
        // Kernels before 3.17 have no such call.
        File::open("/dev/urandom").and_then(|mut file| file.read_exact(&mut bytes)).expect("/dev/urandom is readable");
    }
    u128::from_ne_bytes(bytes)
}

/// A name that is never used twice: 32 hexadecimal digits.
pub fn random_id() -> String {
    format!("{:032x}", random())
}

pub fn is_random_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Changes this process's own environment, and so that of all its commands.
///
/// # Panics
/// If a second thread has been started, which might be reading it.
pub fn set_variables<'a>(variables: impl IntoIterator<Item = (&'a str, &'a std::ffi::OsStr)>) {
    assert!(!std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() > 1), "a thread is running");
    for (name, value) in variables {
        // SAFETY: this is the only thread.
        unsafe { std::env::set_var(name, value) };
    }
}

/// Another of our programs: the one beside this, since cron's `PATH` may lack it or another release may come first; else
/// the one on `PATH`.
pub fn sibling(program: &str) -> std::path::PathBuf {
    let beside = std::env::current_exe().ok().map(|us| us.with_file_name(program));
    beside.filter(|path| path.exists()).unwrap_or_else(|| program.into())
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
