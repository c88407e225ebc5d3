//! Who and where we are.

use std::fs::File;
use std::io::Read;

use nix::libc;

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
