//! Generated blocks: `check` finds them out of date, and `--fix` rewrites them and nothing else.

use std::fs;

use common::Exit;

use super::{alone, configure};
use crate::harness::Sandbox;

const README: &str = "# Soc é\n\n<!-- shardyard:begin markdown -->\n<!-- shardyard:end -->\n\nThe end.";

fn edit_configuration(ci: &Sandbox, from: &str, to: &str) {
    assert!(ci.read("shardyard.toml").contains(from));
    ci.write("shardyard.toml", ci.read("shardyard.toml").replacen(from, to, 1));
}

#[test]
fn changing_a_stage_without_regenerating_fails_with_a_diff() {
    let ci = alone();
    configure(&ci, "generated = ['Jenkinsfile', 'README.md']");
    ci.write("Jenkinsfile", "node {\n    // shardyard:begin jenkins\n    // shardyard:end\n}\n");
    ci.write("README.md", README);
    ci.sh("shard-plan check").fails_with(Exit::No).stderr_has("check --fix");
    assert_eq!(ci.read("README.md"), README);
    ci.sh("shard-plan check --fix").succeeds().stdout_has("rewrote README.md");
    ci.sh("shard-plan make --set quick; shard-plan check; shard-plan check --fix").succeeds().never_says("rewrote");

    edit_configuration(&ci, "shards = 3", "shards = 4");
    let drifted = ci.sh("shard-plan check").fails_with(Exit::No).stderr_has("Jenkinsfile").stderr_has("README.md");
    drifted.stdout_has("\n+            unit-4 | ").stdout_has("\n-| unit |").never_says("+        job('unit-1'");
    ci.sh("shard-plan check --fix; shard-plan check").succeeds();
    assert!(ci.read("README.md").starts_with("# Soc é\n\n<!--") && ci.read("README.md").ends_with("-->\n\nThe end."));
}

#[test]
fn every_format_drifts_with_a_key_that_it_does_not_show_and_none_with_a_comment() {
    let ci = alone();
    let formats = "json github github-jobs gitlab jenkins azure azure-jobs buildkite markdown sets".split(' ');
    configure(&ci, &format!("generated = {:?}", formats.clone().collect::<Vec<_>>()));
    let block = |format| format!("# shardyard:begin {format} --stage unit\n# shardyard:end\n");
    formats.clone().for_each(|format| ci.write(format, block(format)));
    ci.sh("shard-plan check --fix").succeeds();
    edit_configuration(&ci, "[[stage]]", "# A remark.\n\n[[stage]]");
    ci.sh("shard-plan check").succeeds();
    edit_configuration(&ci, "shards = 3", "shards = 3\ncleanup = 'true'");
    ci.sh("shard-plan check").fails_with(Exit::No).stderr_has(&format!("{} problems", formats.count()));
}

#[test]
fn a_file_keeps_its_encoding_line_ends_mode_and_link() {
    let ci = alone();
    configure(&ci, "generated = ['link']");
    ci.write("real", README);
    ci.sh("ln -s real link; chmod 751 real; shard-plan check --fix").succeeds();
    let fixed = ci.read("real");
    let ways: [fn(&str) -> Vec<u8>; 3] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for save in ways {
        ci.write("real", save(README));
        ci.sh("shard-plan check --fix; shard-plan check").succeeds();
        assert!(fs::read(ci.path("real")).unwrap() == save(&fixed));
    }
    ci.sh("stat -c %a real; readlink link").stdout_is("751\nreal\n");
}

#[test]
fn a_file_with_a_bad_marker_is_never_rewritten() {
    let ci = alone();
    configure(&ci, "generated = ['f']");
    for (bad, said) in [
        ("# shardyard:begin sets\nmine\n", "f:1: this block has no end"),
        ("mine\n# shardyard:end\n", "f:2: there is no shardyard:begin"),
        ("# shardyard:begin\n# shardyard:end\n", "f:1: this block names no format"),
        ("# shardyard:begin gitlub\n# shardyard:end\n", "gitlab"),
        ("# shardyard:begin gitlab --platform=fgpa\n# shardyard:end\n", "did you mean fpga"),
    ] {
        let text = format!("{bad}# shardyard:begin sets\n# shardyard:end\n");
        ci.write("f", &text);
        ci.sh("shard-plan check --fix").fails_with(Exit::BadInput).stderr_has(said);
        assert_eq!(ci.read("f"), text);
    }
    ci.write("f", "It mentions shardyard:begin sets\n");
    ci.sh("shard-plan check --fix").fails_with(Exit::BadInput).stderr_has("no generated block");
}

#[test]
fn a_configuration_with_errors_rewrites_nothing() {
    let ci = alone();
    configure(&ci, "generated = ['README.md']");
    ci.write("README.md", README);
    edit_configuration(&ci, "shards = 3", "shrads = 3");
    ci.sh("shard-plan check --fix").fails_with(Exit::BadInput);
    assert_eq!(ci.read("README.md"), README);
}

#[test]
fn generated_files_lie_beside_their_configuration() {
    let ci = alone();
    ci.write("ci/other.toml", "generated = ['README.md']");
    ci.write("ci/README.md", README);
    ci.sh("shard-plan check --config ci/other.toml --fix").succeeds().stdout_has("rewrote ci/README.md");
}

#[test]
fn a_block_in_an_earlier_releases_words_is_drift_that_fix_mends() {
    let ci = alone();
    ci.write("shardyard.toml", "generated = ['ci.yml']\n[[stage]]\nname = 's'\nstep = 'true'");
    ci.write("ci.yml", "# shardyard:begin buildkite\n# shardyard:end\n");
    ci.sh("shard-plan check --fix").succeeds();
    let current = ci.read("ci.yml");
    ci.sh("sed -i '/rm -rf\\|artifact_paths/d; s/ --save [^ ]*//' ci.yml; shard-plan check").fails_with(Exit::No);
    ci.sh("shard-plan check --fix").succeeds();
    assert_eq!(ci.read("ci.yml"), current);
}

#[test]
fn a_block_that_a_merge_requests_pipeline_would_leave_out_is_refused() {
    let ci = alone();
    configure(&ci, "generated = ['ci.yml']");
    let rules = "  rules:\n    - if: $CI_PIPELINE_SOURCE == 'merge_request_event'\n";
    let file = format!("plan:\n  script: shard-plan make\n{rules}# shardyard:begin gitlab\n# shardyard:end\n");
    ci.write("ci.yml", &file);
    ci.sh("shard-plan check --fix").fails_with(Exit::BadInput).stderr_has("ci.yml:5").stderr_has("workflow: rules");
    ci.write("ci.yml", format!("workflow:\n{rules}{file}"));
    ci.sh("shard-plan check --fix").succeeds();
}
