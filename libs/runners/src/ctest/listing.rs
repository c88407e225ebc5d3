//! What ctest says of a build directory's tests. Pure.

use std::collections::HashMap;

use common::{Error, Result};
use plan::inventory::{Test, Traits};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Deserialize)]
struct Description {
    tests: Vec<Described>,
}

#[derive(Deserialize)]
pub struct Described {
    pub name: String,
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    pub properties: Vec<Property>,
}

#[derive(Deserialize, Serialize)]
pub struct Property {
    pub name: String,
    pub value: Value,
}

impl Described {
    pub fn list(&self, property: &'static str) -> impl Iterator<Item = &str> {
        let lists = self.properties.iter().filter(move |it| it.name == property).filter_map(|it| it.value.as_array());
        lists.flatten().filter_map(Value::as_str)
    }

    /// Whether ctest may add it for the sake of another test.
    pub fn is_of_a_fixture(&self) -> bool {
        self.list("FIXTURES_SETUP").chain(self.list("FIXTURES_CLEANUP")).next().is_some()
    }

    /// The types of resource in its `RESOURCE_GROUPS`.
    pub fn resource_types(&self) -> impl Iterator<Item = &str> {
        let groups = self.properties.iter().filter(|it| it.name == "RESOURCE_GROUPS");
        let groups = groups.filter_map(|it| it.value.as_array()).flatten();
        let requirements = groups.filter_map(|group| group["requirements"].as_array()).flatten();
        requirements.map(|it| it[".type"].as_str().unwrap_or("unknown"))
    }
}

/// The names that `ctest -N` has printed. Unless `-I` has left some out, a name's place, from 1, is its number for `-I`.
pub fn names(printed: &str) -> Vec<&str> {
    fn name(line: &str) -> Option<&str> {
        let (number, name) = line.strip_prefix("  Test ")?.trim_start().strip_prefix('#')?.split_once(": ")?;
        number.parse::<usize>().ok().map(|_| name.strip_suffix(" (Disabled)").unwrap_or(name))
    }
    printed.lines().filter_map(name).collect()
}

/// The tests in the output of `--show-only=json-v1`.
pub fn described(json: &str) -> Result<Vec<Described>> {
    // A wrapper may print before and after it.
    let start = if json.starts_with('{') { 0 } else { json.find("\n{").unwrap_or(0) };
    match serde_json::Deserializer::from_str(&json[start..]).into_iter().next() {
        Some(Ok(Description { tests })) => Ok(tests),
        _ => Err(Error::bad_input("ctest printed no list of tests")),
    }
}

/// A test for each of `names`, with what `--show-only=json-v1` says of it. That alone would not do: it
/// leaves out a test that needs another `-C`.
pub fn tests(names: &[&str], tests: &[Described]) -> Result<Vec<Test>> {
    let places: HashMap<&str, usize> = names.iter().enumerate().rev().map(|(at, name)| (*name, at)).collect();
    let mut tags = vec![Vec::new(); names.len()];
    let mut groups = Groups::of(names.len());
    let mut first_users = HashMap::new();
    for test in tests {
        let Some(&at) = places.get(&*test.name) else {
            return Err(Error::bad_input(format!("ctest's two listings disagree about the test {:?}", test.name))
                .hint("if its name has a line break, rename it"));
        };
        tags[at].extend(test.list("LABELS").map(str::to_owned));
        test.list("DEPENDS").filter_map(|name| places.get(name)).for_each(|&other| groups.join(at, other));
        for property in ["FIXTURES_SETUP", "FIXTURES_REQUIRED", "FIXTURES_CLEANUP", "RESOURCE_LOCK"] {
            for name in test.list(property) {
                groups.join(at, *first_users.entry((property == "RESOURCE_LOCK", name)).or_insert(at));
            }
        }
    }
    let test = |(at, tags)| {
        let first = groups.first_of(at);
        Test::new(
            names[at],
            Traits { tags, group: groups.is_joined[at].then(|| names[first].into()), ..Traits::default() },
        )
    };
    Ok(tags.into_iter().enumerate().filter(|(at, _)| places[names[*at]] == *at).map(test).collect())
}

/// Disjoint sets of tests, by their places.
struct Groups {
    /// An earlier member of the same set, or else itself.
    earlier: Vec<usize>,
    is_joined: Vec<bool>,
}

impl Groups {
    fn of(count: usize) -> Self {
        Self { earlier: (0..count).collect(), is_joined: vec![false; count] }
    }

    fn first_of(&mut self, mut at: usize) -> usize {
        while self.earlier[at] != at {
            self.earlier[at] = self.earlier[self.earlier[at]];
            at = self.earlier[at];
        }
        at
    }

    fn join(&mut self, one: usize, other: usize) {
        if one != other {
            (self.is_joined[one], self.is_joined[other]) = (true, true);
            let (one, other) = (self.first_of(one), self.first_of(other));
            self.earlier[one.max(other)] = one.min(other);
        }
    }
}
