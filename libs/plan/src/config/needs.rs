//! What the stages of a configuration have to do with each other.

use std::collections::{BTreeSet, HashMap};

use common::names::{Name, suggest};
use common::toml_reader::Problems;

use super::{Recipe, StageConfig, in_order_of_needs};

/// Checks the stages' names and needs, and fills in [`Recipe::gathers_from`].
pub fn link(stages: &mut [StageConfig], problems: &Problems) {
    check(stages, problems);
    let with_outputs = stages.iter().filter(|stage| !stage.recipe.outputs.is_empty());
    let with_outputs: Vec<Name> = with_outputs.map(|stage| stage.recipe.name.clone()).collect();
    for stage in stages {
        let recipe = &mut stage.recipe;
        recipe.gathers_from = recipe.needs.iter().filter(|need| with_outputs.contains(need)).cloned().collect();
        if stage.recipe.always && stage.recipe.needs.is_empty() {
            let hint = "name the stages that it follows in needs, or remove always";
            problems.add(stage.line_of("always"), "always: this stage has no needs", Some(hint.to_owned()));
        }
    }
}

fn check(stages: &[StageConfig], problems: &Problems) {
    let recipes: Vec<&Recipe> = stages.iter().map(|stage| &stage.recipe).collect();
    let names: Vec<&str> = recipes.iter().map(|recipe| &*recipe.name).collect();
    let places = super::places_by_name(recipes.iter().copied());
    for (at, stage) in stages.iter().enumerate() {
        if let Some(&first) = places.get(names[at]).filter(|&&first| first < at) {
            let message = format!("the stage {} is repeated; the first is on line {}", names[at], stages[first].line);
            problems.add(stage.line, message, Some("rename one of them".to_owned()));
        }
        for need in stage.recipe.needs.iter().filter(|need| !places.contains_key(&***need)) {
            problems.add(
                stage.line_of("needs"),
                format_args!("needs: there is no stage {need}"),
                Some(suggest(need, &names)),
            );
        }
    }
    let mut is_stuck = vec![true; recipes.len()];
    in_order_of_needs(&recipes).into_iter().for_each(|at| is_stuck[at] = false);
    let stuck = |at: &usize| is_stuck[*at];
    // Every stage that is stuck needs another that is, so following them must come round.
    let mut path: Vec<usize> = (0..recipes.len()).find(stuck).into_iter().collect();
    while let Some(&last) = path.last() {
        let needed = |need: &Name| places.get(&**need).copied().filter(stuck);
        let Some(next) = recipes[last].needs.iter().find_map(needed) else { return };
        if let Some(start) = path.iter().position(|&at| at == next) {
            let cycle: Vec<&str> = path[start..].iter().chain([&next]).map(|&at| names[at]).collect();
            let message = format!("needs: these form a cycle: {}", cycle.join(" -> "));
            return problems.add(stages[next].line_of("needs"), message, Some("remove one of those needs".to_owned()));
        }
        path.push(next);
    }
}

/// The stages that `recipe` comes after: its needs, and theirs among `all`.
pub fn all_needs<'a>(recipe: &'a Recipe, all: impl Iterator<Item = &'a Recipe>) -> BTreeSet<String> {
    let by_name: HashMap<&str, &Recipe> = all.map(|it| (&*it.name, it)).collect();
    let (mut needs, mut waiting) = (BTreeSet::new(), vec![recipe]);
    while let Some(next) = waiting.pop() {
        let new = next.needs.iter().filter(|need| needs.insert(need.to_string()));
        waiting.extend(new.filter_map(|need| by_name.get(&**need)));
    }
    needs
}
