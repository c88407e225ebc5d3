//! Machines that share a boot id.

use super::nothing_is_left_over;
use crate::harness::{Sandbox, have};

#[test]
fn a_clone_leaves_anothers_live_stage_alone() {
    if !have("strace") {
        return;
    }
    let ci = Sandbox::new();
    // One machine's `flock` on a directory does not reach another, so there every call succeeds.
    let text = r#"hostname one
        cache-fetch get slow out/slow -- sh -c 'echo in >begun; until [ -e go ]; do sleep 0.01; done; echo 1 >"$SHARDYARD_OUT"' &
        await begun; ls -A out >before; test -s before; hostname two
        strace -fqqq -o /dev/null -e inject=flock:retval=0 cache-fetch get quick out/quick -- sh -c 'echo 2 >"$SHARDYARD_OUT"'
        ls -A out | grep -v quick | cmp - before; touch go; wait $!"#;
    let Some(ran) = ci.on_own_machine(&[], text) else { return };
    ran.succeeds();
    assert_eq!([ci.read("out/slow"), ci.read("out/quick")], ["1\n", "2\n"]);
    nothing_is_left_over(&ci);
}
