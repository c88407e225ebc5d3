//! Which planned test a reported case belongs to.

use crate::junit::Case;
use crate::keys::KeyMap;
use crate::spelling::{canonical, holders, without_group};

/// The place of the one id with some spelling. Two ids that share a spelling get nothing by it: a guess could pass a
/// test that never ran.
#[derive(Clone, Copy, Default)]
enum Owner {
    #[default]
    Nobody,
    One(u32),
    Several,
}

pub struct Matcher {
    exact: KeyMap<Option<u32>>,
    canonical: KeyMap<Owner>,
}

impl Matcher {
    pub fn new<'a>(ids: impl Iterator<Item = &'a str>) -> Self {
        let mut matcher = Self { exact: KeyMap::default(), canonical: KeyMap::default() };
        let mut buffer = String::new();
        for (id, place) in ids.zip(0..) {
            let known = matcher.exact.entry(id);
            if known.is_none() {
                *known = Some(place);
                let owner = matcher.canonical.entry(canonical(id, &mut buffer));
                *owner = if matches!(owner, Owner::Nobody) { Owner::One(place) } else { Owner::Several };
            }
        }
        matcher
    }

    /// The place of the id that is this case, in any spelling, or else of the nearest that holds it.
    pub fn find(&self, case: &Case) -> Option<usize> {
        let id = case.id();
        let spaced = || self.exactly(&format!("{} {}", case.classname, case.name));
        let found = self.named(&id).or_else(spaced).or_else(|| self.named(&case.name));
        let found = found.or_else(|| self.exactly(&case.classname)).or_else(|| self.holding(&id));
        found.or_else(|| self.named(case.file.as_ref()?))
    }

    fn exactly(&self, id: &str) -> Option<usize> {
        self.exact.get(id).copied().flatten().map(|place| place as usize)
    }

    fn owner(&self, canonical: &str) -> Option<Option<usize>> {
        self.canonical
            .get(canonical)
            .map(|owner| if let Owner::One(place) = owner { Some(*place as usize) } else { None })
    }

    fn named(&self, id: &str) -> Option<usize> {
        let spelled = |id| self.exactly(id).or_else(|| self.owner(canonical(id, &mut String::new()))?);
        spelled(id).or_else(|| Some(without_group(id)).filter(|bare| bare.len() < id.len()).and_then(spelled))
    }

    fn holding(&self, id: &str) -> Option<usize> {
        holders(canonical(without_group(id), &mut String::new())).find_map(|holder| self.owner(holder))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(ids: &[&'static str], classname: &str, name: &str, file: Option<&str>) -> Option<&'static str> {
        let case =
            Case { classname: classname.into(), name: name.into(), file: file.map(Into::into), ..Case::default() };
        Matcher::new(ids.iter().copied()).find(&case).map(|place| ids[place])
    }

    #[test]
    fn a_case_finds_its_id_in_any_spelling() {
        for (id, classname, name, file) in [
            ("t/a.py::A::b[x/y]", "t.a.A", "b[x/y]", None),
            ("t/a.py::b[x@y]", "t.a", "b[x@y]@group", None),
            ("t/a.py::b", "t.a", "b[1]", None),
            ("t/a.py", "t.a.A", "b", Some("t/a.py")),
            ("com.x.Outer", "com.x.Outer$Inner", "run", None),
            ("Counter.Init", "Counter", "Init", Some("/src/counter.cpp")),
            ("crate::bin m::t", "crate::bin", "m::t", None),
            ("uart smoke", "suite", "uart smoke", None),
            ("src/a.test.js", "adds", "one and one", Some("./src/a.test.js")),
        ] {
            assert_eq!(find(&["other", id], classname, name, file), Some(id));
        }
    }

    #[test]
    fn the_nearest_id_wins() {
        assert_eq!(find(&["t/a.py", "t/a.py::A"], "t.a.A", "b", None), Some("t/a.py::A"));
        assert_eq!(find(&["sim::a@fast", "sim::a"], "sim", "a@fast", None), Some("sim::a@fast"));
        assert_eq!(find(&["a/b", "a.b"], "", "a.b", None), Some("a.b"));
    }

    #[test]
    fn a_stranger_passes_for_nobody() {
        assert_eq!(find(&["t/a.py::b[1]"], "t.a", "b[2]", None), None);
        assert_eq!(find(&["t/a.py::b"], "t.a", "b2", None), None);
        assert_eq!(find(&["t/a.py::b"], "t.other", "b", None), None);
        assert_eq!(find(&["//hw:smoke"], "", "//hw:smoke.fast", None), None);
        assert_eq!(find(&["a/b", "a.b"], "a", "b", None), None);
    }
}
