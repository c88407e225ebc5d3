//! The lines in which two texts differ, as the hunks of a unified diff. Pure.

const CONTEXT: usize = 2;
/// Past this many pairs of lines, all that lies between the first and the last difference counts as changed.
const MOST_PAIRS: usize = 4_000_000;

/// `first` is the number of both texts' first line. The `---` and `+++` lines are left out, since Buildkite obeys them.
pub fn hunks(old: &[&str], new: &[&str], first: usize) -> Vec<String> {
    let edits = edits(old, new);
    let is_near_a_change = |&at: &usize| {
        edits[at.saturating_sub(CONTEXT)..edits.len().min(at + CONTEXT + 1)].iter().any(|(sign, _)| *sign != ' ')
    };
    let shown: Vec<usize> = (0..edits.len()).filter(is_near_a_change).collect();
    let mut lines = Vec::new();
    for run in shown.chunk_by(|a, b| a + 1 == *b) {
        let (before, own) = (&edits[..run[0]], &edits[run[0]..][..run.len()]);
        let range = |other: char| {
            let count = |edits: &[(char, &str)]| edits.iter().filter(|(sign, _)| *sign != other).count();
            format!("{},{}", first + count(before), count(own))
        };
        lines.push(format!("@@ -{} +{} @@", range('+'), range('-')));
        lines.extend(own.iter().map(|(sign, line)| format!("{sign}{line}")));
    }
    lines
}

/// Every line of both, marked ` `, `-` or `+`, with as many kept as can be.
fn edits<'a>(old: &[&'a str], new: &[&'a str]) -> Vec<(char, &'a str)> {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let (gone, come) = (&old[start..old.len() - end], &new[start..new.len() - end]);

    // How many lines `gone[i..]` and `come[j..]` can keep.
    let mut keeps = Vec::new();
    if gone.len() * come.len() <= MOST_PAIRS {
        keeps = vec![vec![0u32; come.len() + 1]; gone.len() + 1];
        for i in (0..gone.len()).rev() {
            for j in (0..come.len()).rev() {
                keeps[i][j] =
                    if gone[i] == come[j] { keeps[i + 1][j + 1] + 1 } else { keeps[i + 1][j].max(keeps[i][j + 1]) };
            }
        }
    }
    let mut edits: Vec<(char, &str)> = old[..start].iter().map(|&line| (' ', line)).collect();
    let (mut i, mut j) = (0, 0);
    while i < gone.len() || j < come.len() {
        let edit = match (gone.get(i), come.get(j)) {
            (Some(a), Some(b)) if a == b => (' ', *a),
            (Some(_), Some(b)) if !keeps.is_empty() && keeps[i][j + 1] > keeps[i + 1][j] => ('+', *b),
            (Some(a), _) => ('-', *a),
            (None, _) => ('+', come[j]),
        };
        (i, j) = (i + usize::from(edit.0 != '+'), j + usize::from(edit.0 != '-'));
        edits.push(edit);
    }
    edits.extend(old[old.len() - end..].iter().map(|&line| (' ', line)));
    edits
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
        fn the_edits_hold_both_texts(old in "[abc]{0,12}", new in "[abc]{0,12}") {
            let [a, b] = [&old, &new].map(|text| text.split_inclusive(|_| true).collect::<Vec<_>>());
            let side = |other| edits(&a, &b).iter().filter(|it| it.0 != other).map(|it| it.1).collect::<String>();
            assert_eq!((side('+'), side('-')), (old.clone(), new.clone()));
        }
    }
}
