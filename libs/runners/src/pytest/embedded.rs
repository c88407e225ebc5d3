//! The plug-in, whose modules are in `plugin/`.

use std::collections::{BTreeMap, BTreeSet};

/// The plug-in's modules, each after those that it imports.
const MODULES: [&str; 16] = [
    crate::PROTOCOL,
    include_str!("plugin/job.py"),
    include_str!("plugin/seeds.py"),
    include_str!("plugin/groups.py"),
    include_str!("plugin/cases.py"),
    include_str!("plugin/seeded.py"),
    include_str!("plugin/inputs.py"),
    include_str!("plugin/listing.py"),
    include_str!("plugin/collector.py"),
    include_str!("plugin/units.py"),
    include_str!("plugin/problems.py"),
    include_str!("plugin/output.py"),
    include_str!("plugin/worker.py"),
    include_str!("plugin/controller.py"),
    include_str!("plugin/unmeasured.py"),
    include_str!("plugin/hooks.py"),
];

pub fn plugin() -> String {
    format!("{}\n{}", include_str!("plugin/__init__.py"), joined(&MODULES))
}

/// One file: the modules in a row, below all that they import from elsewhere. An import is one line.
fn joined(modules: &[&str]) -> String {
    let (mut plain, mut named, mut code) = (BTreeSet::new(), BTreeMap::<_, BTreeSet<_>>::new(), String::new());
    for module in modules {
        let mut body = String::new();
        for line in module.lines().skip(1) {
            match line.strip_prefix("from ").and_then(|rest| rest.split_once(" import ")) {
                Some((origin, _)) if origin.starts_with('.') => {}
                Some((origin, names)) => named.entry(origin).or_default().extend(names.split(", ")),
                None if line.starts_with("import ") => drop(plain.insert(format!("{line}\n"))),
                None => body.extend([line, "\n"]),
            }
        }
        code.extend(["\n\n", body.trim_start()]);
    }
    let named =
        named.into_iter().map(|(origin, names)| format!("from {origin} import {}\n", Vec::from_iter(names).join(", ")));
    plain.into_iter().chain(named).chain([code]).collect()
}
