//! The lines in which two texts differ, as the hunks of a unified diff.

use similar::DiffOp;
use similar::algorithms::{Capture, Replace, myers};

const CONTEXT: usize = 2;

/// `first` is the number of both texts' first line. The `---` and `+++` lines are left out, since Buildkite obeys them.
pub fn hunks(old: &[&str], new: &[&str], first: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for hunk in similar::group_diff_ops(edits(old, new), CONTEXT) {
        let range = |side: fn(&DiffOp) -> std::ops::Range<usize>| {
            format!("{},{}", first + side(&hunk[0]).start, hunk.iter().map(|edit| side(edit).len()).sum::<usize>())
        };
        lines.push(format!("@@ -{} +{} @@", range(DiffOp::old_range), range(DiffOp::new_range)));
        for change in hunk.iter().flat_map(|edit| edit.iter_changes(old, new)) {
            lines.push(format!("{}{}", change.tag(), change.value()));
        }
    }
    lines
}

/// Myers's algorithm is called by name, so that the program does not carry the others.
fn edits(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    let mut edits = Replace::new(Capture::new());
    let Ok(()) = myers::diff(&mut edits, old, 0..old.len(), new, 0..new.len());
    edits.into_inner().into_ops()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_far_apart_get_a_hunk_each() {
        let [old, new] = ["a b c d e f g h i j", "a B c d e f g h i x j"].map(|it| it.split(' ').collect::<Vec<_>>());
        assert_eq!(hunks(&old, &new, 11).join("|"), "@@ -11,4 +11,4 @@| a|-b|+B| c| d|@@ -18,3 +18,4 @@| h| i|+x| j");
        assert_eq!(hunks(&old, &old, 1), [] as [String; 0]);
    }

    proptest::proptest! {
        #[test]
        fn the_hunks_turn_the_old_text_into_the_new(old in "[abc]{0,20}", new in "[abc]{0,20}") {
            let [a, b] = [&old, &new].map(|text| text.split_inclusive(|_| true).collect::<Vec<_>>());
            let (mut patched, mut taken) = (String::new(), 0);
            for line in hunks(&a, &b, 0) {
                if let Some(header) = line.strip_prefix("@@ -") {
                    let start = header.split(',').next().unwrap().parse().unwrap();
                    patched.push_str(&old[taken..start]);
                    taken = start;
                    assert!(header.contains(&format!("+{},", patched.len())), "{line}");
                    continue;
                }
                if !line.starts_with('+') {
                    assert_eq!(a[taken], &line[1..]);
                    taken += 1;
                }
                if !line.starts_with('-') {
                    patched.push_str(&line[1..]);
                }
            }
            assert_eq!(patched + &old[taken..], new);
        }
    }

    #[test]
    fn a_large_block_may_change_in_every_line() {
        let [old, new] = ["old", "new"].map(|word| (0..50_000).map(|at| format!("{word} {at}")).collect::<Vec<_>>());
        let [old, new] = [&old, &new].map(|lines| lines.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(hunks(&old, &new, 1).len(), 100_001);
    }
}
