//! Running a report's `reproduce` lines as someone at a desk does.

use serde_json::Value;

use super::{Ran, Sandbox};

/// Runs `line` in a clone of the checkout `dir`, with none of what builds have left there, no root and no CI system.
/// The shell text `before` comes first.
#[track_caller]
pub fn in_fresh_clone(ci: &Sandbox, dir: &str, before: &str, line: &str) -> Ran {
    let left =
        "/root /home /bin /tmp /clone* shardyard-build .shardyard* sim_build vunit_out __pycache__ .pytest_cache";
    ci.write("clone.ignore", left.replace(' ', "\n"));
    ci.write("clone.line", format!("{before}\n{line}"));
    ci.sh(&format!(
        r#"top=$PWD; clone=$(mktemp -d "$top/clone.XXXXXX"); git init -q "$clone"
        git() {{ command git --git-dir "$clone/.git" -c core.excludesFile="$top/clone.ignore" "$@"; }}
        (cd {dir}; git --work-tree . add -A); cd "$clone"; git --work-tree . checkout-index -a; unset -f git
        unset SHARDYARD_ROOT SHARDYARD_JOB SHARDYARD_BUILD CI GITLAB_CI GITHUB_ACTIONS
        exec sh "$top/clone.line" 2>&1"#
    ))
}

/// Each failure of `report`, which is of a build in `dir`, must fail again by its line, and with the same error.
#[track_caller]
pub fn all_fail_again(ci: &Sandbox, dir: &str, before: &str, report: &Value) {
    let failures = report["failures"].as_array().unwrap();
    assert!(!failures.is_empty(), "{report:#}");
    for failure in failures {
        let line = failure["reproduce"].as_str().unwrap();
        let error = failure["cause_lines"].as_array().unwrap().last().unwrap_or(&failure["message"]).as_str().unwrap();
        println!("== {line}");
        let again = in_fresh_clone(ci, dir, before, line);
        assert!(again.code() != 0 && again.stdout.contains(error), "{line} does not give {error:?}:\n{}", again.stdout);
    }
}
