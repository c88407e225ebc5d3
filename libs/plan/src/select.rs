//! Which stage takes which test, and why the others are left out.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use common::names::{self, Name};
use common::{Error, Result, output};

use crate::census::{self, Census, Rival};
use crate::config::{self, Config, Narrowing, Recipe, StageConfig, suggest};
use crate::glob::Globs;
use crate::inventory::{self, Inclusion, Test};
use crate::{boards, variants};

/// Which of a configuration's stages a command line asks for.
#[derive(Clone, Debug)]
pub struct Choice {
    /// In the selected sets.
    pub selected: Vec<bool>,
    /// Selected, and left by `--platform` and `--stage`.
    pub planned: Vec<bool>,
    /// The platforms that this build must have a plan for, even if another `make` is to write it.
    pub platforms: Vec<Name>,
}

pub fn choose(config: &Config, sets: &[Name], narrowing: &Narrowing) -> Result<Choice> {
    let known = config.sets();
    let in_file = |error: Error| match config.file.as_str() {
        "" => error,
        file => Error { message: format!("{file}: {}", error.message), ..error },
    };
    if let Some(unknown) = sets.iter().find(|set| !known.contains(&&***set)) {
        return Err(in_file(Error::usage(format!("no stage is in the set {unknown}")).hint(suggest(unknown, &known))));
    }
    // A stage that names no set, such as lint, is part of every build.
    let in_sets = |stage: &StageConfig| {
        sets.is_empty() || stage.sets.is_empty() || stage.sets.iter().any(|set| sets.contains(set))
    };
    let selected: Vec<bool> = config.stages.iter().map(in_sets).collect();
    let recipes: Vec<_> = config.stages.iter().filter(|stage| in_sets(stage)).map(|stage| &stage.recipe).collect();
    let mut left = narrowing.apply(&recipes).map_err(in_file)?.into_iter();
    let planned = selected.iter().map(|&selected| selected && left.next() == Some(true)).collect();
    let on_any_platform = Narrowing { platforms: Vec::new(), stages: narrowing.stages.clone() }.apply(&recipes)?;
    let platforms =
        recipes.iter().zip(on_any_platform).filter(|(_, left)| *left).map(|(recipe, _)| recipe.platform.clone());
    Ok(Choice { selected, planned, platforms: config::distinct(platforms) })
}

impl Choice {
    /// Plans just `stages`, and the selected stages that they need. Gives which are needed.
    pub fn narrow_with_needs(&mut self, config: &Config, stages: &[bool]) -> Vec<bool> {
        let recipes = || config.stages.iter().map(|stage| &stage.recipe);
        let needs = recipes().zip(stages).filter(|it| *it.1).flat_map(|(it, _)| config::all_needs(it, recipes()));
        let needs: BTreeSet<String> = needs.collect();
        let is_needed = Vec::from_iter(recipes().zip(&self.selected).map(|(it, is)| *is && needs.contains(&*it.name)));
        self.planned = stages.iter().zip(&is_needed).map(|(is_named, is_needed)| *is_named || *is_needed).collect();
        self.platforms =
            config::distinct(recipes().zip(&self.planned).filter(|it| *it.1).map(|it| it.0.platform.clone()));
        is_needed
    }
}

/// Every test that was listed, and which of them each stage can see.
pub struct Pool {
    pub tests: Vec<Test>,
    /// For each collection, whether it has each test.
    collections: Vec<Vec<bool>>,
    /// For each stage, its collection; `None` for a step, and where collecting was not needed.
    of_stage: Vec<Option<usize>>,
    /// The collections of which [`inventory::Inventory::is_whole`] holds.
    pub whole: BTreeSet<usize>,
}

impl Pool {
    pub fn new(mut lists: Vec<Vec<Test>>, of_stage: Vec<Option<usize>>) -> Result<Self> {
        if let [only] = &mut lists[..] {
            let collections = vec![vec![true; only.len()]];
            return Ok(Self { collections, tests: std::mem::take(only), of_stage, whole: BTreeSet::new() });
        }
        let (tests, places) = inventory::without_repeats(lists.concat()).map_err(|(_, error)| error)?;
        let mut places = places.into_iter();
        let is_named = |test: &Test| test.traits().inclusion == Inclusion::Named;
        let members = |list: &Vec<Test>| {
            let mut has = vec![false; tests.len()];
            for (own, place) in list.iter().zip(places.by_ref()) {
                // A test that runs only if some targets name it belongs to those, and not to another stage's wildcard.
                has[place as usize] = is_named(own) == is_named(&tests[place as usize]);
            }
            has
        };
        Ok(Self { collections: lists.iter().map(members).collect(), tests, of_stage, whole: BTreeSet::new() })
    }
}

#[derive(Default)]
pub struct Selection {
    /// For each stage, its tests' places in the pool, in order.
    pub taken: Vec<Vec<u32>>,
    /// Tests that no planned stage has, each with the end of a sentence that says why.
    pub left_out: Vec<(u32, String)>,
    pub warnings: Vec<String>,
    /// One for each stage.
    pub censuses: Vec<Option<Census>>,
}

struct Matcher<'a> {
    stage: &'a StageConfig,
    paths: Globs,
    sees: Option<&'a [bool]>,
}

impl Matcher<'_> {
    fn fits_by_path(&self, test: &Test) -> bool {
        self.stage.recipe.step.is_none() && (self.stage.paths.is_empty() || census::is_among(&self.paths, &test.id))
    }

    fn fits(&self, test: &Test) -> bool {
        self.stage.tags.as_ref().is_none_or(|(filter, _)| filter.matches(&test.traits().tags))
            && self.fits_by_path(test)
    }

    /// Where the stage's tests were not collected, its filters alone must tell.
    fn matches(&self, at: usize, test: &Test) -> bool {
        self.sees.is_none_or(|sees| sees[at]) && self.fits(test)
    }
}

/// Applies exclusion, then `one_of`, then gives each test to the first stage on each platform that matches it.
pub fn select(config: &Config, choice: &Choice, pool: &Pool) -> Result<Selection, Vec<Error>> {
    let tests = &pool.tests;
    let matcher = |(stage, collection): (_, &Option<usize>)| {
        let (stage, sees): (&StageConfig, _) = (stage, collection.map(|at| &pool.collections[at][..]));
        Ok(Matcher {
            stage,
            sees,
            paths: Globs::for_names(&stage.paths).map_err(|why| vec![config.error_in(stage, why)])?,
        })
    };
    let matchers: Vec<Matcher> =
        config.stages.iter().zip(&pool.of_stage).map(matcher).collect::<Result<_, Vec<_>>>()?;
    let selected: Vec<usize> = (0..matchers.len()).filter(|&stage| choice.selected[stage]).collect();
    let excluded_by = |at: usize| {
        let is_excluded = |tag: &&String| {
            config.exclude.contains(tag)
                || matches!(tests[at].traits().inclusion, Inclusion::OnlyIfNamed(own) if own == *tag)
        };
        tests[at].traits().tags.iter().filter(is_excluded).min()
    };
    let is_candidate = |&at: &usize| {
        !config.one_of.is_empty()
            && excluded_by(at).is_none()
            && selected.iter().any(|&stage| matchers[stage].matches(at, &tests[at]))
    };
    let passed_over = variants::passed_over(tests, (0..tests.len()).filter(is_candidate), &config.one_of);

    let mut selection = Selection { taken: vec![Vec::new(); matchers.len()], ..Selection::default() };
    // Whether each stage matched anything, and whether it would have had anything but for exclusion and `one_of`.
    let (mut matched, mut had_a_turn) = (vec![false; matchers.len()], vec![false; matchers.len()]);
    let (mut orphans, mut takers) = (Vec::new(), Vec::new());
    for (at, test) in tests.iter().enumerate() {
        if test.traits().is_stand_in {
            let takers = takers_of_stand_in(&matchers, choice, at, test);
            for &stage in &takers {
                selection.taken[stage].push(at as u32);
                had_a_turn[stage] |= matchers[stage].fits(test);
            }
            selection
                .left_out
                .extend(takers.is_empty().then(|| (at as u32, "no planned stage has its path".to_owned())));
            continue;
        }
        takers.clear();
        for &stage in selected.iter().filter(|&&stage| matchers[stage].matches(at, test)) {
            let recipe = &config.stages[stage].recipe;
            let holds = |&other: &usize| {
                let earlier = &config.stages[other].recipe;
                !earlier.repeat && earlier.platform == recipe.platform && matchers[other].sees.is_some()
            };
            matched[stage] = true;
            if recipe.repeat || !takers.iter().any(holds) {
                had_a_turn[stage] = true;
                takers.push(stage);
            }
        }
        let stage_name = |stage: usize| &config.stages[stage].recipe.name;
        let reason = if let Some(tag) = excluded_by(at) {
            format!("it has the tag {tag}, which is excluded")
        } else if let Some(&winner) = passed_over.get(&at) {
            format!("one_of chose its variant {} instead", tests[winner].id)
        } else if takers.iter().any(|&stage| choice.planned[stage]) {
            takers
                .iter()
                .filter(|&&stage| choice.planned[stage])
                .for_each(|&stage| selection.taken[stage].push(at as u32));
            continue;
        } else if let Some(&stage) = takers.first() {
            format!("its stage {} was left out by --platform or --stage", stage_name(stage))
        } else if let Some(stage) = matchers.iter().position(|matcher| matcher.matches(at, test)) {
            format!("its stage {} is in none of the selected sets", stage_name(stage))
        } else if config.unstaged.as_ref().is_some_and(|filter| filter.matches(&test.traits().tags)) {
            "no stage takes it, which `unstaged` allows".to_owned()
        } else {
            orphans.push(&*test.id);
            continue;
        };
        selection.left_out.push((at as u32, reason));
    }

    let known_tags: BTreeSet<&str> = tests.iter().flat_map(|test| &test.traits().tags).map(String::as_str).collect();
    // A test that the stage would take if it had a tag that no test has, and that no other stage runs in its place.
    let lost_to_unknown_tag = |stage: usize| {
        let own = &matchers[stage];
        let (filter, recipe) = (&own.stage.tags.as_ref()?.0, &own.stage.recipe);
        let stands_in = |other: usize| {
            other == stage || (!recipe.repeat && matchers[other].stage.recipe.platform == recipe.platform)
        };
        let is_lost = |at: usize, test: &Test, tag: &str| {
            own.sees.is_some_and(|sees| sees[at])
                && own.fits_by_path(test)
                && !test.traits().is_stand_in
                && excluded_by(at).is_none()
                && !selected.iter().any(|&other| stands_in(other) && matchers[other].matches(at, test))
                && filter.matches(&[&test.traits().tags[..], &[tag.to_owned()]].concat())
        };
        let mut unknown = filter.tags().into_iter().filter(|tag| !known_tags.contains(tag));
        unknown.find_map(|tag| Some((tag, &tests.iter().enumerate().find(|(at, test)| is_lost(*at, test, tag))?.1.id)))
    };
    let mut errors = Vec::new();
    for (at, Matcher { stage, sees, .. }) in matchers.iter().enumerate().filter(|&(at, _)| choice.planned[at]) {
        let own = selection.taken[at].iter().map(|&at| &tests[at as usize]);
        errors.extend(boards::untagged(config, stage, own.filter(|test| !test.traits().is_stand_in)));
        // An empty collection was refused already, unless --allow-empty was given.
        let may_be_empty = stage.allow_empty || sees.is_none_or(|sees| !sees.contains(&true));
        let typo = unknown_tag(stage, &known_tags);
        if !may_be_empty && !had_a_turn[at] {
            let (message, remedy) = match matched[at] {
                true => ("matches only tests that earlier stages took", "move it up, or set repeat = true"),
                false => ("matches no test", typo.as_deref().unwrap_or("mend its tags or paths")),
            };
            errors.push(
                config.error_in(stage, message).hint(format!("{remedy}; allow_empty = true accepts an empty stage")),
            );
        } else if let Some((tag, lost)) = (!may_be_empty).then(|| lost_to_unknown_tag(at)).flatten() {
            let message = format!("has a filter in which {}, and it leaves out {lost}", no_test_has(tag, &known_tags));
            errors.push(config.error_in(stage, message).hint("mend or remove the tag; allow_empty = true accepts it"));
        } else if let Some(typo) = typo.filter(|_| !may_be_empty) {
            selection.warnings.push(config.error_in(stage, format_args!("has a filter in which {typo}")).message);
        }
    }
    errors.extend(orphan_error(config, orphans));
    let named_after_tests: BTreeSet<&str> = tests.iter().filter_map(group_named_after).collect();
    for (group, [first, second]) in split_groups(config, tests, &selection.taken) {
        let message = format!("the group {group} is split between the stages {} and {}", first.name, second.name);
        // A test that misses what an earlier one of its chain leaves may skip itself. Groups that a runner has inferred
        // are often no chains, and it minds the dependencies that it knows.
        if second.source.runner.as_deref() != Some("each") && named_after_tests.contains(group) {
            selection.warnings.push(message);
        } else {
            let hint = "give its tests one stage, or each part a group of its own if neither needs the other";
            errors.push(Error::bad_input(format!("{}: {message}", config.file)).hint(hint));
        }
    }
    selection.censuses = (0..matchers.len()).map(|at| census_of(config, choice, pool, &selection.taken, at)).collect();
    if errors.is_empty() { Ok(selection) } else { Err(errors) }
}

/// One stage on each platform, so that its runner is sure to look there. The tags of what it may find are not known.
fn takers_of_stand_in(matchers: &[Matcher], choice: &Choice, at: usize, test: &Test) -> Vec<usize> {
    let could_take = |&stage: &usize| {
        choice.planned[stage] && matchers[stage].sees.is_some_and(|sees| sees[at]) && matchers[stage].fits_by_path(test)
    };
    let mut takers: Vec<usize> = (0..matchers.len()).filter(could_take).collect();
    takers.sort_by_key(|&stage| !matchers[stage].fits(test));
    let mut platforms = BTreeSet::new();
    takers.retain(|&stage| platforms.insert(&matchers[stage].stage.recipe.platform));
    takers
}

fn census_of(config: &Config, choice: &Choice, pool: &Pool, taken: &[Vec<u32>], at: usize) -> Option<Census> {
    let collection = pool.of_stage[at].filter(|it| choice.planned[at] && pool.whole.contains(it))?;
    let stage = &config.stages[at];
    let rival = |other: usize| {
        let recipe = &config.stages[other].recipe;
        let is_beside =
            choice.selected[other] && recipe.platform == stage.recipe.platform && pool.of_stage[other].is_some();
        let could_see = other != at && recipe.step.is_none() && pool.of_stage[other].is_none_or(|it| it == collection);
        could_see.then(|| Rival {
            stage: &config.stages[other],
            goes_first: is_beside && other < at && !recipe.repeat && !stage.recipe.repeat,
            may_be_idle: is_beside && choice.planned[other] && (taken[other].is_empty() || recipe.reuse.is_some()),
        })
    };
    let rivals: Vec<Rival> = (0..config.stages.len()).filter_map(rival).collect();
    let is_other = |test: &&u32| taken[at].binary_search(test).is_err();
    let test = |&at: &u32| &pool.tests[at as usize];
    let listed: Vec<u32> =
        (0..).zip(&pool.collections[collection]).filter(|(_, has)| **has).map(|(at, _)| at).collect();
    let (own, others): (Vec<_>, Vec<_>) =
        (taken[at].iter().map(test).collect(), listed.iter().filter(is_other).map(test).collect());
    let mut census = Census::new(config, stage, &rivals, &own, &others);
    let elsewhere = taken.iter().flatten().filter(is_other).map(test);
    census.parted_groups = elsewhere.filter_map(|test| test.traits().group.clone()).collect();
    Some(census)
}

fn unknown_tag(stage: &StageConfig, known: &BTreeSet<&str>) -> Option<String> {
    let tag = stage.tags.as_ref()?.0.tags().into_iter().find(|tag| !known.contains(tag))?;
    Some(no_test_has(tag, known))
}

fn no_test_has(tag: &str, known: &BTreeSet<&str>) -> String {
    let meant = names::nearest(tag, known.iter().copied()).map(|meant| format!(" (did you mean {meant}?)"));
    format!("no test has the tag {tag}{}", meant.unwrap_or_default())
}

fn orphan_error(config: &Config, mut orphans: Vec<&str>) -> Option<Error> {
    orphans.sort_unstable();
    let message = format!(
        "{}: no stage takes {}:{}",
        config.file,
        output::count(orphans.len(), "test"),
        output::some(&orphans, 20)
    );
    (!orphans.is_empty())
        .then(|| Error::bad_input(message).hint("widen a stage, or name their tag in `exclude` or `unstaged`"))
}

/// A runner calls a group that it infers after a member, or after that one's file, class or testbench.
fn group_named_after(test: &Test) -> Option<&str> {
    let group = test.traits().group.as_deref()?;
    let rest = test.id.strip_prefix(group)?;
    (rest.is_empty() || rest.starts_with("::") || rest.starts_with('.')).then_some(group)
}

/// The groups that cannot stay on one worker, each with two stages that share it.
fn split_groups<'a>(config: &'a Config, tests: &'a [Test], taken: &[Vec<u32>]) -> BTreeMap<&'a str, [&'a Recipe; 2]> {
    let (mut first_stage, mut split) = (HashMap::new(), BTreeMap::new());
    for (stage, taken) in config.stages.iter().zip(taken).filter(|(stage, _)| !stage.recipe.repeat) {
        let recipe = &stage.recipe;
        for group in taken.iter().filter_map(|&at| tests[at as usize].traits().group.as_deref()) {
            let first = *first_stage.entry((&recipe.platform, group)).or_insert(recipe);
            if first.name != recipe.name {
                split.entry(group).or_insert([first, recipe]);
            }
        }
    }
    split
}
