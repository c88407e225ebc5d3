//! The trunk's metrics over its builds. A build's values are a row, with a place for each series, and are kept apart, so
//! that a reader unpacks only the rows that it needs.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

use common::revision::names_one_commit;
use common::settings::BuildId;
use common::versioned::Format;
use plan::metrics::{Accept, Baseline, Baselines, Origin, Rule, Rules};
use results::metrics::Measured;
use serde::{Deserialize, Serialize};

pub const MOST_BUILDS: usize = 1000;

/// By the places of the series. It may end early.
pub type Row = Vec<Option<f64>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Series {
    pub platform: String,
    pub id: String,
    pub name: String,
    /// The lowest and the highest [`Build::serial`] that has a value of it, or ends it.
    pub first: u64,
    pub last: u64,
}

impl Series {
    fn is_meant_by(&self, accept: &Accept) -> bool {
        (&accept.platform, &accept.task, &accept.metric) == (&self.platform, &self.id, &self.name)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    pub id: BuildId,
    pub commit: Option<String>,
    /// Counts the builds in the order in which they were first recorded.
    pub serial: u64,
    /// The digests of the configuration's `[[accept]]` tables.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accepts: Vec<String>,
    /// The places of the series whose end it was the first to accept.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ends: Vec<usize>,
    /// Of its row, as it is stored.
    pub bytes: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Index {
    /// A place whose series has no build left is given to the next new one.
    pub series: Vec<Series>,
    /// The oldest first.
    pub builds: Vec<Build>,
    /// As the newest build had them.
    pub rules: BTreeMap<String, Rule>,
}

impl Format for Index {
    const NAME: &'static str = "record of metrics";
    const VERSION: u32 = 1;
}

/// The commits that a build descends from, its own among them.
pub struct Ancestry {
    /// Each with how far back it is.
    pub commits: BTreeMap<String, usize>,
    /// Otherwise there may be older ones, as in a shallow clone.
    pub is_whole: bool,
}

impl Ancestry {
    /// `commit` may be abbreviated.
    fn distance_to(&self, commit: &str) -> Option<usize> {
        let next = self.commits.range::<str, _>((Bound::Included(commit), Bound::Unbounded)).next();
        next.filter(|(whole, _)| names_one_commit(commit, whole)).map(|(_, distance)| *distance)
    }
}

impl Index {
    /// The place of a build, and whether it is new there. Numbered builds of one job stand in the order of their numbers.
    pub fn place_of(&mut self, id: &BuildId, commit: Option<&str>, rules: &Rules) -> (usize, bool) {
        if let Some(place) = self.builds.iter().position(|it| it.id == *id && it.commit.as_deref() == commit) {
            return (place, false);
        }
        let number = |it: &BuildId| it.build.parse::<u64>().ok().filter(|_| it.job == id.job);
        let is_later = |it: &&Build| number(&it.id).zip(number(id)).is_some_and(|(other, own)| other > own);
        let place = self.builds.len() - self.builds.iter().rev().take_while(is_later).count();
        if place == self.builds.len() {
            self.rules.clone_from(&rules.of_names);
        }
        let serial = self.builds.iter().map(|it| it.serial + 1).max().unwrap_or(0);
        let accepts = rules.accepts.iter().map(|it| it.digest.clone()).collect();
        let ends = self.ended_by(place, rules);
        // So no other series is given the place while this build is kept.
        ends.iter().for_each(|&at| self.series[at].last = serial);
        let commit = commit.map(str::to_owned);
        self.builds.insert(place, Build { id: id.clone(), commit, serial, accepts, ends, bytes: 0 });
        (place, true)
    }

    /// [`Build::ends`], of a new build at `place`.
    fn ended_by(&self, place: usize, rules: &Rules) -> Vec<usize> {
        let is_new = |it: &&Accept| !self.builds[..place].iter().any(|build| build.accepts.contains(&it.digest));
        let ends = Vec::from_iter(rules.accepts.iter().filter(|it| it.value.is_none()).filter(is_new));
        (0..self.series.len()).filter(|&at| ends.iter().any(|it| self.series[at].is_meant_by(it))).collect()
    }

    /// Puts the values of `tasks` into the `row` of the build at `place`.
    pub fn fill(&mut self, place: usize, tasks: &[&Measured], row: &mut Row) {
        let (serial, oldest) = (self.builds[place].serial, self.builds.iter().map(|it| it.serial).min().unwrap_or(0));
        let mut free = Vec::from_iter((0..self.series.len()).rev().filter(|&at| self.series[at].last < oldest));
        let living = self.series.iter().zip(0..).filter(|(it, _)| it.last >= oldest);
        let mut places: HashMap<_, usize> =
            living.map(|(it, at)| ((it.platform.clone(), it.id.clone(), it.name.clone()), at)).collect();
        for (task, (name, value)) in tasks.iter().flat_map(|task| task.values.iter().map(move |it| (task, it))) {
            let at = *places.entry((task.platform.clone(), task.id.clone(), name.clone())).or_insert_with_key(|key| {
                let (platform, id, name) = key.clone();
                let (new, at) = (Series { platform, id, name, first: serial, last: serial }, free.pop());
                match at {
                    Some(at) => self.series[at] = new,
                    None => self.series.push(new),
                }
                at.unwrap_or(self.series.len() - 1)
            });
            let series = &mut self.series[at];
            (series.first, series.last) = (series.first.min(serial), series.last.max(serial));
            row.resize(row.len().max(at + 1), None);
            row[at] = Some(*value);
        }
    }

    /// Whether there are builds besides `own`, and it is known to descend from none of them.
    pub fn is_unrelated_to(&self, own: Option<&BuildId>, ancestry: &Ancestry) -> bool {
        let mut others = self.builds.iter().filter(|build| Some(&build.id) != own).peekable();
        let is_ancestor = |build: &Build| build.commit.as_ref().and_then(|it| ancestry.distance_to(it)).is_some();
        ancestry.is_whole && others.peek().is_some() && !others.any(is_ancestor)
    }

    /// For the series that `is_wanted`, in the build `own`. `row_of` is given a build's place.
    pub fn baselines<E>(
        &self,
        is_wanted: impl Fn(&Series) -> bool,
        (own, ancestry, rules): (Option<&BuildId>, &Ancestry, &Rules),
        row_of: impl Fn(usize) -> Result<Row, E>,
    ) -> Result<Baselines, E> {
        let distance = |build: &Build| ancestry.distance_to(build.commit.as_ref()?);
        let others = self.builds.iter().enumerate().rev().filter(|(_, build)| Some(&build.id) != own);
        let mut builds = Vec::from_iter(others.filter(|(_, build)| !ancestry.is_whole || distance(build).is_some()));
        builds.sort_by_key(|(_, build)| distance(build).unwrap_or(usize::MAX));
        let mut open = Vec::from_iter(self.series.iter().enumerate().filter(|(_, series)| is_wanted(series)));
        let mut baselines = Baselines::new();
        for (place, build) in builds {
            if !open.iter().any(|(_, series)| (series.first..=series.last).contains(&build.serial)) {
                continue;
            }
            let row = row_of(place)?;
            open.retain(|&(at, series)| {
                let Some(&Some(value)) = row.get(at) else { return !build.ends.contains(&at) };
                let origin =
                    build.commit.clone().filter(|_| distance(build).is_some()).map_or(Origin::Newest, Origin::Ancestor);
                let baseline = after_accepts(Baseline { value, origin }, series, build, rules);
                baseline.map(|it| baselines.entry(series.id.clone()).or_default().insert(series.name.clone(), it));
                false
            });
        }
        Ok(baselines)
    }
}

/// What becomes of the value that `build` has of `series`, by the tables that the configuration has gained since. A table
/// says nothing once the baseline is better than the one that it names: nobody has accepted that larger loss.
fn after_accepts(recorded: Baseline, series: &Series, build: &Build, rules: &Rules) -> Option<Baseline> {
    let own = rules.accepts.iter().filter(|it| series.is_meant_by(it) && !build.accepts.contains(&it.digest));
    let (rule, mut baseline) = (rules.of(&series.name), Some(recorded));
    for accept in own {
        let has_gained =
            baseline.as_ref().zip(accept.was).is_some_and(|(now, was)| rule.compare(now.value, was).is_gt());
        if accept.value.is_none() || !has_gained {
            baseline = accept.value.map(|value| Baseline { value, origin: Origin::Accepted });
        }
    }
    baseline
}

#[test]
fn the_place_of_a_series_that_has_no_build_left_is_used_again() {
    let (mut index, mut rows) = (Index::default(), Vec::new());
    for number in 0..5 {
        let (id, mut row) = (BuildId { job: "soc".to_owned(), build: number.to_string() }, Row::new());
        let task = Measured {
            id: format!("t{number}"),
            values: [("luts".to_owned(), f64::from(number))].into(),
            ..Measured::default()
        };
        let (place, _) = index.place_of(&id, None, &Rules::default());
        index.fill(place, &[&task], &mut row);
        rows.push(row);
        if rows.len() > 2 {
            drop((index.builds.remove(0), rows.remove(0)));
        }
    }
    let unknown = Ancestry { commits: BTreeMap::new(), is_whole: false };
    let found =
        index.baselines(|_| true, (None, &unknown, &Rules::default()), |at| Ok::<_, ()>(rows[at].clone())).unwrap();
    let values = Vec::from_iter(found.iter().map(|(id, it)| (&**id, it["luts"].value)));
    assert_eq!((index.series.len(), values), (3, vec![("t3", 3.0), ("t4", 4.0)]));
}
