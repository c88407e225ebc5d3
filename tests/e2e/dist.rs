//! The archive and the wheel that `scripts/dist` makes. It packs the programs under test here; `scripts/test-install`
//! builds real ones.

use std::process::Command;

use crate::harness::{Running, Sandbox, have, programs, project, python};

/// pip does not check RECORD, though other installers do.
const RECORD_IS_TRUE: &str = "import base64, csv, glob, hashlib, zipfile
wheel = zipfile.ZipFile(*glob.glob('*.whl'))
record = next(it for it in wheel.namelist() if it.endswith('/RECORD'))
def row(name):
    content = wheel.read(name)
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip('=')
    return [name, '', ''] if name == record else [name, 'sha256=' + digest, str(len(content))]
assert list(csv.reader(wheel.read(record).decode().splitlines())) == list(map(row, wheel.namelist()))";

fn the_wheel_installs_and_uninstalls(ci: &Sandbox) {
    let Some(python) = python("SHARDYARD_TEST_PYTHON") else { return };
    ci.run(&[&python, "-c", RECORD_IS_TRUE]).succeeds();
    let pip = format!("'{python}' -m pip --python venv/bin/python --disable-pip-version-check");
    ci.sh(&format!("'{python}' -m venv --without-pip venv; find venv | sort >empty; {pip} install --no-index *.whl"))
        .succeeds();
    let ran = ci.sh("for it in $(ls usr/bin); do cmp usr/bin/$it venv/bin/$it; venv/bin/$it --version; done");
    assert_eq!(ran.succeeds().stdout.matches(env!("CARGO_PKG_VERSION")).count(), 8);
    ci.sh("cd venv/lib/*/site-packages/shardyard-*/licenses; cat LICENSE-MIT LICENSE-APACHE THIRD-PARTY-LICENSES")
        .succeeds();
    ci.sh(&format!("{pip} uninstall --yes shardyard; find venv | sort | diff empty -")).succeeds();
}

#[test]
fn the_wheel_installs_and_an_unpacked_archive_runs_a_build_and_has_a_whole_manual() {
    if !have("python3") || !have("groff") || !have("strip") {
        return;
    }
    let ci = Sandbox::new();
    // Compressing their debugging information would take most of this test's time.
    let strip = r#"mkdir stripped; find "$0" -maxdepth 1 -type f -executable -printf '%f\n' | xargs -I@ strip -o stripped/@ "$0/@""#;
    ci.run(&["sh", "-ec", strip, programs().to_str().unwrap()]).succeeds();
    // Cargo needs the developer's own environment.
    let mut dist = Command::new(project().join("scripts/dist"));
    dist.arg("--programs").arg(ci.path("stripped")).arg("--out").arg(ci.dir());
    Running::start(dist).wait().succeeds().stdout_has(".tar.gz\n").stdout_has(".whl\n");
    ci.sh("sha256sum -c *.sha256; mkdir usr; tar -xzf *.tar.gz --strip-components 1 -C usr").succeeds();
    ci.run(&[project().join("scripts/test-install").to_str().unwrap(), "usr/bin"]).succeeds();
    the_wheel_installs_and_uninstalls(&ci);

    let names = ci.sh("ls usr/bin").stdout;
    assert_eq!(names.lines().count(), 8);
    for name in names.lines() {
        let page = ci.sh(&format!("groff -man -Tutf8 -P-cbou usr/share/man/man1/{name}.1")).succeeds();
        page.stdout_has(&format!("{name} - ")).stdout_has("EXIT STATUS");
    }
    let words = |text: &str| -> std::collections::BTreeSet<String> {
        text.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase).collect()
    };
    for page in ci.sh("ls usr/share/man/*/*").stdout.lines() {
        let shown = ci.run(&["groff", "-man", "-ww", "-rLL=2000n", "-Tutf8", "-P-cbou", page]).succeeds();
        assert_eq!(shown.stderr, "", "{page}");
        let name = page.rsplit('/').next().unwrap().rsplit_once('.').unwrap().0.trim_start_matches("shardyard-");
        let source = ci.read(&format!("usr/share/doc/shardyard/docs/{name}.md"));
        // Fences, tables' headings and links' targets are not shown.
        let lines: Vec<&str> = source.lines().chain([""]).collect();
        let is_text = |pair: &&[&str]| {
            !pair[0].trim().starts_with("```")
                && !pair[0].contains("](")
                && !pair[0].contains("<!--")
                && !pair[1].contains("|--")
        };
        let text: Vec<&str> = lines.windows(2).filter(is_text).map(|pair| pair[0]).collect();
        assert_eq!(&words(&text.join("\n")) - &words(&shown.stdout), [].into(), "{page} has lost these words");
    }
    ci.sh("cd usr/share/doc/shardyard; cat LICENSE-MIT LICENSE-APACHE THIRD-PARTY-LICENSES")
        .succeeds()
        .stdout_has("zstd");
}
