//! What a test's job does on its host counts for that test.

use common::Exit;

use crate::cluster::{Cluster, on_each_scheduler};

/// Makes `first` a checkout with the tests `a` and `b`, each of which runs the shell text `test`.
fn project(farm: &dyn Cluster, test: &str) {
    let top = "name = 'soc'\nrunner = 'each'\ncollect = 'echo a; echo b'\ncommand = './one-test'";
    farm.write("first/shardyard.toml", format!("{top}\n[[stage]]\nname = 'sim'\nworkers = 2\nreuse = true\naudit = 0"));
    farm.script("first/one-test", &format!("set -e; t=$SHARDYARD_TEST; echo $t >>\"$NOTES\"\n{test}"));
    farm.sh("cd first; echo good | tee a.v >b.v").succeeds();
}

/// A new build after the shell text `before`, which enters a checkout. It must run `tests`, and have the verdict `exit`.
/// Gives all that it printed.
#[track_caller]
fn builds(farm: &dyn Cluster, before: &str, tests: &str, exit: Exit) -> String {
    let ran = farm.sh(&format!(
        r#"exec 2>&1; : >notes; echo >>builds
        export NOTES="$PWD/notes" SHARDYARD_JOB=soc SHARDYARD_BUILD=$(wc -l <builds); {before}
        shard-plan make; shard-plan run --all || :; timing-merge update; timing-merge report"#
    ));
    let mut noted = farm.lines("notes");
    noted.sort();
    assert_eq!((&*noted.join(" "), ran.code()), (tests, exit.code().into()), "{}", ran.stdout);
    ran.stdout
}

fn a_file_that_only_the_job_reads_is_an_input(farm: &dyn Cluster) {
    project(farm, &format!("lsf-submit run --scratch {:?} -- ./simulate $t; grep good $t.log", farm.dir()));
    farm.script("first/simulate", r#"set -e; cp $1.v "$TMPDIR/copy"; cat "$TMPDIR/copy" >$1.log"#);
    builds(farm, "cd first; echo one >README.md", "a b", Exit::Done);
    builds(farm, "cd first; echo two >README.md", "", Exit::Done);
    builds(farm, "cp -r first second; cd second; rm ?.log", "", Exit::Done);
    assert_eq!(farm.jobs().len(), 2);
    builds(farm, "cd first; echo '// More.' >>a.v", "a", Exit::Done);
    builds(farm, "cd first; echo bad >b.v", "b", Exit::No);
}

fn so_are_the_tool_behind_a_shim_and_the_places_where_it_was_not(farm: &dyn Cluster) {
    project(farm, "check good $t.v");
    farm.script("tools/old/check", r#"grep "$@""#);
    farm.sh("lsf-submit shim shims check; mkdir tools/new").succeeds();
    let enter = "PATH=$PWD/shims:$PWD/tools/new:$PWD/tools/old:$PATH; cd first";
    builds(farm, enter, "a b", Exit::Done);
    builds(farm, enter, "", Exit::Done);
    farm.script("tools/new/check", "exit 1");
    builds(farm, enter, "a b", Exit::No);
}

/// Its `TMPDIR` holds the checkouts, and is named as a job's own would be.
fn so_is_a_file_beside_the_checkout(farm: &dyn Cluster) {
    project(farm, "[ $t = a ] || lsf-submit run -- grep good ../models/b.v");
    farm.write("models/b.v", "good");
    builds(farm, "export TMPDIR=$PWD; cd first", "a b", Exit::Done);
    builds(farm, "export TMPDIR=$PWD; mkdir far; cp -r first far; cd far/first", "b", Exit::No);
}

fn a_job_that_traces_runs_again_unwatched(farm: &dyn Cluster) {
    if crate::harness::have("strace") {
        project(farm, "[ $t = a ] || lsf-submit run -- strace -o /dev/null true");
        builds(farm, "cd first", "a b b", Exit::Done);
        let said = builds(farm, "cd first", "b", Exit::Done);
        assert!(said.contains("so it runs unwatched"), "{said}");
    }
}

fn a_job_on_a_host_with_no_watcher_runs_every_time(farm: &dyn Cluster) {
    project(farm, "[ $t = a ] || lsf-submit run -- grep good b.v");
    farm.sh(r#"mkdir alone; cp "$(command -v lsf-submit)" alone"#).succeeds();
    let enter = "export SHARDYARD_LSF_PROGRAM=$PWD/alone/lsf-submit; cd first";
    let said = builds(farm, enter, "a b", Exit::Done);
    assert!(said.contains("has a job that was not watched"), "{said}");
    builds(farm, &format!("{enter}; echo bad >b.v"), "b", Exit::No);
}

on_each_scheduler!(
    a_file_that_only_the_job_reads_is_an_input,
    so_are_the_tool_behind_a_shim_and_the_places_where_it_was_not,
    so_is_a_file_beside_the_checkout,
    a_job_that_traces_runs_again_unwatched,
    a_job_on_a_host_with_no_watcher_runs_every_time,
);
