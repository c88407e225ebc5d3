//! Globs: `*`, `?`, `[a-z]`, `{a,b}`, `**` and `\`. They match bytes, so a path need not be UTF-8.

mod matcher;
mod outline;
mod syntax;
#[cfg(test)]
mod tests;

pub use matcher::Globs;
