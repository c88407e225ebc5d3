//! Finding and reading `shardyard.toml`.

use std::path::{Path, PathBuf};

use common::{Error, Exit, Result, output, text};
use plan::config::{self, Config};

/// The file that `flag` names, else the one in the working directory, as far as it can be read, and its problems. With
/// neither the configuration is empty.
pub fn read(flag: Option<&Path>) -> Result<(Config, Vec<Error>)> {
    let path = flag.unwrap_or(Path::new(config::FILE_NAME));
    if flag.is_none() && path.symlink_metadata().is_err_and(|why| sys::dir::is_absent(&why)) {
        return Ok(Default::default());
    }
    Ok(config::parse(
        &text::read("the configuration", path, config::LARGEST_FILE)?,
        &path.display().to_string(),
        &runners::table::known(),
    ))
}

/// As [`read`], but any problem is an error.
pub fn load(flag: Option<&Path>) -> Result<Config> {
    let (config, problems) = read(flag)?;
    if problems.is_empty() { Ok(config) } else { Err(all_of(problems)) }
}

/// A path that the configuration names.
pub fn beside(config: &Config, name: &str) -> PathBuf {
    Path::new(&config.file).parent().unwrap_or(Path::new("")).join(name)
}

/// Prints several errors, and gives one that stands for them.
pub fn all_of(mut errors: Vec<Error>) -> Error {
    if errors.len() == 1 {
        return errors.remove(0);
    }
    errors.iter().for_each(Error::log);
    Error::new(Exit::BadInput, format!("found {}", output::count(errors.len(), "problem")))
}
