//! The entries of `quarantine`. Each is an id, or a pattern of ids in which brackets are text.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};

use plan::glob::Globs;

const SPECIAL: [char; 5] = ['*', '?', '{', '}', '\\'];

/// Entries are found by their text, so that a thousand cost a test little more than one. One set of all the
/// globs would be compiled whole for each stage, and its automaton outgrows its cache as patterns are added.
#[derive(Default)]
pub struct Quarantine<'a> {
    ids: HashMap<&'a str, &'a str>,
    /// Each pattern is filed under the longer of its plain start and its plain end.
    by_start: Patterns<'a>,
    by_end: Patterns<'a>,
}

#[derive(Default)]
struct Patterns<'a> {
    by_text: HashMap<&'a str, Vec<Pattern<'a>>>,
    lengths: BTreeSet<usize>,
}

struct Pattern<'a> {
    entry: &'a str,
    /// Compiled when an id first comes near. What is no pattern, such as `test[{]`, may still be an id.
    glob: OnceCell<Option<Globs>>,
}

impl Pattern<'_> {
    fn is_match(&self, id: &str) -> bool {
        let glob = self.glob.get_or_init(|| Globs::for_names(&[with_brackets_escaped(self.entry)]).ok());
        glob.as_ref().is_some_and(|glob| glob.is_match(id))
    }
}

impl<'a> Quarantine<'a> {
    pub fn new(entries: &'a [String]) -> Self {
        let mut all = Self::default();
        for entry in entries {
            all.ids.insert(entry, entry);
            let Some((first, last)) = entry.find(SPECIAL).zip(entry.rfind(SPECIAL)) else { continue };
            // `**/` may match nothing at all.
            let (start, end) = (&entry[..first], entry[last + 1..].trim_start_matches('/'));
            let (patterns, text) =
                if start.len() >= end.len() { (&mut all.by_start, start) } else { (&mut all.by_end, end) };
            patterns.by_text.entry(text).or_default().push(Pattern { entry, glob: OnceCell::new() });
            patterns.lengths.insert(text.len());
        }
        all
    }

    /// The entries that match `id`.
    pub fn matching(&self, id: &str) -> impl Iterator<Item = &'a str> {
        let Self { ids, by_start, by_end } = self;
        let starting = by_start.lengths.iter().filter_map(|&length| by_start.by_text.get(id.get(..length)?));
        let ending =
            by_end.lengths.iter().filter_map(|&length| by_end.by_text.get(id.get(id.len().checked_sub(length)?..)?));
        let patterns = starting.chain(ending).flatten().filter(move |pattern| pattern.is_match(id));
        ids.get(id).copied().into_iter().chain(patterns.map(|pattern| pattern.entry))
    }

    /// The entries that match none of `ids`. An inventory has no seeds yet, so `T#3` counts as `T` too.
    pub fn unmatched<'i>(&self, ids: impl Iterator<Item = &'i str>) -> BTreeSet<&'a str> {
        let mut unmatched: BTreeSet<&str> = self.ids.values().copied().collect();
        let test_of = |entry: &'a str| entry.rsplit_once('#').map(|(test, _)| test);
        let of_seeds: Vec<String> = unmatched.iter().filter_map(|entry| test_of(entry)).map(str::to_owned).collect();
        let of_seeds = Quarantine::new(&of_seeds);
        let mut seeded = BTreeSet::new();
        for id in ids {
            self.matching(id).for_each(|entry| _ = unmatched.remove(entry));
            seeded.extend(of_seeds.matching(id));
        }
        unmatched.retain(|entry| !test_of(entry).is_some_and(|test| seeded.contains(test)));
        unmatched
    }
}

fn with_brackets_escaped(entry: &str) -> String {
    let (mut escaped, mut is_escaped) = (String::new(), false);
    for c in entry.chars() {
        if c == '[' && !is_escaped {
            escaped.push('\\');
        }
        escaped.push(c);
        is_escaped = c == '\\' && !is_escaped;
    }
    escaped
}

#[test]
fn an_entry_matches_itself_and_its_brackets_are_text() {
    let ids = ["lane1", "lane[12]", "lane[fast-sim]", "t[{]", "a/b::c[x]", "x.v"];
    for (entry, matched) in [
        ("lane[12]", &["lane[12]"][..]),
        ("lane\\[12\\]", &["lane[12]"]),
        ("lane[*]", &["lane[12]", "lane[fast-sim]"]),
        ("lane?", &["lane1"]),
        ("t[{]", &["t[{]"]),
        ("*::c[x]", &["a/b::c[x]"]),
        ("**/x.v", &["x.v"]),
        ("{lane1,x.v}", &["lane1", "x.v"]),
        ("lane", &[]),
    ] {
        let entries = [entry.to_owned()];
        let quarantine = Quarantine::new(&entries);
        let found: Vec<&str> = ids.into_iter().filter(|id| quarantine.matching(id).next().is_some()).collect();
        assert_eq!(found, matched, "{entry}");
        assert_eq!(quarantine.unmatched(ids.into_iter()).is_empty(), !matched.is_empty(), "{entry}");
    }
    let entries = ["lane1#3", "lane2#3"].map(str::to_owned);
    assert_eq!(Quarantine::new(&entries).unmatched(ids.into_iter()), ["lane2#3"].into());
}
