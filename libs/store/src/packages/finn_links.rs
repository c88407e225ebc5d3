//! FINN's hardware job looks for the job `a/b` in `a_b/`, which is not its directory here. So a link there leads to each
//! of our builds. Our own programs pass over these links, since `a_b` may be another job.

use std::fs;
use std::path::{Path, PathBuf};

use common::names;

/// FINN's directory for a job: each run of unusual characters becomes `_`, and dots at the ends go.
pub(super) fn finn_name(job: &str) -> String {
    let is_usual = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let chars: Vec<char> = job.chars().collect();
    let runs = chars.chunk_by(|a, b| !is_usual(*a) && !is_usual(*b));
    runs.map(|run| if is_usual(run[0]) { run[0] } else { '_' }).collect::<String>().trim_matches('.').to_owned()
}

/// What a link to the build in `dir` holds.
pub(super) fn target_for(dir: &Path) -> PathBuf {
    let job = sys::dir::parent(dir).file_name().unwrap_or_default();
    Path::new("..").join(job).join(dir.file_name().unwrap_or_default())
}

/// If `path` is such a link, the name of the job's directory that it leads into.
pub fn linked_job(path: &Path) -> Option<String> {
    let target = fs::read_link(path).ok()?;
    let job = target.iter().nth(1)?.to_str().filter(|job| names::is_component(job) && !names::is_plain(job))?;
    (target == Path::new("..").join(job).join(path.file_name()?)).then(|| job.to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn finn_names_a_job_after_its_usual_characters() {
        assert_eq!(
            ["fpga/finn dev", "a / b_", "..", "../x"].map(super::finn_name),
            ["fpga_finn_dev", "a_b_", "", "_x"]
        );
    }
}
