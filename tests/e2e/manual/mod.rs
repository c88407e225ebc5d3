//! The manual is true: its commands run, and no flag or configuration key is missing from it.
//!
//! In the README, the recipes and the guides, the `sh` blocks of a page run in order, in one shell. An HTML comment
//! before a block changes that:
//!
//! ```text
//! not run: REASON    it cannot run here
//! exits N            it ends with that status
//! save as NAME       it is written to that file
//! file: PATH         it quotes that file of the checkout, or a run of its lines
//! ```
//!
//! Once in a page, `in: DIR` names the project that the commands run in, and `needs:` pytest, cocotb or bazel.

mod page;
mod reference;

use page::{Block, Page};

use crate::harness::{Sandbox, project};

/// The shell text that carries a block out.
fn script_of(block: &Block) -> Option<String> {
    let Block { place, text, note, .. } = block;
    let text = if let Some(name) = note.strip_prefix("save as ") {
        format!("mkdir -p \"$(dirname {name})\"; cat > {name} <<'END-OF-BLOCK'\n{text}END-OF-BLOCK\n")
    } else if block.language != "sh" || note.starts_with("not run: ") || note.starts_with("file: ") {
        return None;
    } else if let Some(status) = note.strip_prefix("exits ") {
        format!("set +e; (set -e\n{text}); ended=$?; set -e; echo \"exit $ended\" >&2; [ $ended = {status} ]\n")
    } else {
        text.clone()
    };
    Some(format!("echo '== {place}' >&2\n{text}"))
}

fn run(page: &Page) {
    let ci = match page.setting("needs:") {
        None => Some(Sandbox::new()),
        Some("pytest") => Sandbox::new().with_pytest("SHARDYARD_TEST_PYTHON"),
        Some("cocotb") => crate::examples::with_cocotb(),
        Some("bazel") => crate::examples::with_bazel(),
        Some(other) => panic!("{} needs {other}, which no test sets up", page.name),
    };
    let Some(ci) = ci else { return };
    let script: String = page.blocks().iter().filter_map(script_of).collect();
    assert!(!script.is_empty(), "{} shows no command that runs", page.name);
    ci.write("page.sh", script);
    ci.sh("mkdir work").succeeds();
    if let Some(dir) = page.setting("in:") {
        ci.run(&["cp", "-R", project().join(dir).join(".").to_str().unwrap(), "work"]).succeeds();
    }
    ci.sh("cd work; exec sh -e ../page.sh").succeeds();
}

/// It has a test of its own, so that `scripts/test-versions` can run it on each cocotb.
const COCOTB_RECIPE: &str = "docs/recipes/cocotb.md";

fn run_all_in(dir: &str) {
    let pages = Page::below(dir);
    assert!(!pages.is_empty(), "{dir} has no pages");
    pages.iter().filter(|page| page.name != COCOTB_RECIPE).for_each(run);
}

#[test]
fn the_commands_of_the_readme_run() {
    run(&Page::read("README.md"));
}

#[test]
fn the_commands_of_the_recipes_run() {
    run_all_in("docs/recipes");
}

#[test]
fn the_commands_of_the_cocotb_recipe_run() {
    run(&Page::read(COCOTB_RECIPE));
}

#[test]
fn the_commands_of_the_guides_run() {
    run_all_in("docs/guides");
}

#[test]
fn a_block_that_quotes_a_file_is_that_file() {
    for block in Page::all().iter().flat_map(Page::blocks) {
        let Some(name) = block.note.strip_prefix("file: ") else { continue };
        let file = format!("\n{}", Page::read(name).text);
        assert!(file.contains(&format!("\n{}", block.text)), "{} differs from {name}", block.place);
    }
}

#[test]
fn every_link_leads_to_a_file() {
    for page in Page::all() {
        for link in page.links() {
            assert!(project().join(page.dir()).join(link).exists(), "{} links to {link}", page.name);
        }
    }
}
