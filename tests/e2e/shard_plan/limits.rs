//! Input past a stated limit is refused in little memory, however it arrives, and leaves nothing behind.

use common::Exit;

use super::project;

const FLOOD: &str = "yes 0123456789012345678901234567890123456789";

#[test]
fn an_endless_listing_or_input_is_refused_in_little_memory() {
    for (stage, make) in [
        (format!("collect = '{FLOOD}'"), "shard-plan make".to_owned()),
        (format!("collect = '{FLOOD} >$SHARDYARD_OUT'"), "shard-plan make".to_owned()),
        (String::new(), format!("{FLOOD} | shard-plan make --tests -")),
    ] {
        let ci = project("a", &format!("[[stage]]\nname = 's'\n{stage}"));
        ci.sh(&format!("mkdir tmp; export TMPDIR=$PWD/tmp; ulimit -d 300000; {make}"))
            .fails_with(Exit::BadInput)
            .stderr_has("the limit of 1");
        ci.sh("find . -size +1M -o -name .shardyard-run -o -path './tmp/*'").stdout_is("");
    }
}

#[test]
fn a_listing_that_fails_after_much_output_shows_its_end() {
    let collect = format!("{FLOOD} | head -c 400000000 || :; echo; echo last words; exit 3");
    let ci = project("a", &format!("[[stage]]\nname = 's'\ncollect = '{collect}'"));
    ci.sh("ulimit -d 300000; shard-plan make").fails_with(Exit::BadInput).stderr_has("last words");
}
