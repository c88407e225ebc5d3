//! The ways in which a suite is run through shardyard: 16 of four choices, and some with a twist.

use plan::rules::Feature;

use super::suite::Suite;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub shards: usize,
    pub workers: usize,
    /// `work`, with an agent for each shard, in place of `run`.
    pub has_agents: bool,
    pub has_retries: bool,
    pub twist: Option<Twist>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Twist {
    /// The stage's `command` ends in a pipe.
    Pipe,
    /// This leg of GitLab's `parallel:matrix` runs `make` and `run`. It has a shard's variables, but is to run everything.
    MatrixLeg(usize),
    /// `make` runs without `$ON_AGENT`, and with another time zone, locale and hash seed.
    OtherEnvironment,
    /// The stage has `reuse`, so its tests are watched. A second build follows.
    Reuse,
}

/// Each with its place in [`ORDER`].
const TWISTS: [(Twist, usize); 4] =
    [(Twist::Pipe, 2), (Twist::MatrixLeg(1), 1), (Twist::OtherEnvironment, 4), (Twist::MatrixLeg(2), 1)];
/// One suite in so many gets a twist, unless all shapes are run.
const SUITES_PER_TWIST: usize = 3;
/// The same of [`Twist::Reuse`], which goes with any shape.
const SUITES_PER_REUSE: usize = 6;

/// The bits of each are the four choices. Each differs from its neighbour in a pair in all four.
const ORDER: [usize; 16] = [15, 0, 9, 6, 3, 12, 5, 10, 14, 1, 8, 7, 2, 13, 4, 11];

impl Shape {
    pub fn at(place: usize) -> Self {
        let bits = ORDER[place % ORDER.len()];
        Self {
            shards: 1 + (bits & 1),
            workers: 1 + (bits >> 1 & 1),
            has_agents: bits & 4 != 0,
            has_retries: bits & 8 != 0,
            twist: None,
        }
    }

    pub fn with_reuse(place: usize) -> Self {
        Self { twist: Some(Twist::Reuse), ..Self::at(place) }
    }

    /// The `count` shapes of the `suite` at `place`, and those that it needs besides.
    pub fn sample(suite: &Suite, place: usize, count: usize) -> Vec<Self> {
        let count = if std::env::var_os("SHARDYARD_ALL_SHAPES").is_some() { ORDER.len() } else { count };
        let mut shapes: Vec<Self> = (place * count..).take(count).map(Self::at).collect();
        if suite.flakes && !shapes.iter().any(|shape| shape.has_retries) {
            shapes.push(Self { has_retries: true, ..shapes[0] });
        }
        for (turn, (twist, base)) in TWISTS.into_iter().enumerate() {
            let is_needed = twist == Twist::OtherEnvironment && !suite.only_on_agent.is_empty();
            if is_needed || count == ORDER.len() || place % (SUITES_PER_TWIST * TWISTS.len()) == SUITES_PER_TWIST * turn
            {
                shapes.push(Self { twist: Some(twist), ..Self::at(base) });
            }
        }
        let can_reuse = runners::table::of(&source_of(suite)).unwrap().honours().contains(&Feature::Reuse);
        if can_reuse && (count == ORDER.len() || place % SUITES_PER_REUSE == 1) {
            shapes.push(Self::with_reuse(place));
        }
        shapes
    }

    /// The whole of `shardyard.toml`.
    pub fn config(self, suite: &Suite) -> String {
        let stage = match self.twist {
            // Only with no stages does the number of shards come from CI.
            Some(Twist::MatrixLeg(_)) if suite.stage.is_empty() => String::new(),
            Some(Twist::Pipe) => format!("{}\ncommand = '''{}'''", self.stage(), piped_command(suite)),
            Some(Twist::Reuse) => format!("{}\nreuse = true\naudit = 0", self.stage()),
            _ => self.stage(),
        };
        format!("{}\n{stage}\n{}\n", suite.config, suite.stage)
    }

    /// Shell text that comes before each of the build's commands.
    pub fn prelude(self) -> String {
        let Some(Twist::MatrixLeg(leg)) = self.twist else { return String::new() };
        format!("export GITLAB_CI=true CI_JOB_NAME='test: [icarus, {leg}]' CI_NODE_INDEX={leg} CI_NODE_TOTAL=2; ")
    }

    /// Shell text that makes the plan.
    pub fn make(self) -> String {
        let elsewhere = "env -u ON_AGENT TZ=Asia/Tokyo LC_ALL=C PYTHONHASHSEED=7 ";
        let before = if self.twist == Some(Twist::OtherEnvironment) { elsewhere } else { "" };
        format!(r#"{before}shard-plan make --config "$CONFIG""#)
    }

    fn stage(self) -> String {
        let Self { shards, workers, has_retries, .. } = self;
        format!(
            "[[stage]]\nname = 'tests'\nshards = {shards}\nworkers = {workers}\nretries = {}",
            u8::from(has_retries)
        )
    }

    /// Shell text that runs the plan, and fails if any part does.
    pub fn command(self) -> String {
        match (self.has_agents, self.shards) {
            _ if matches!(self.twist, Some(Twist::MatrixLeg(_))) => "shard-plan run".to_owned(),
            (false, _) => "shard-plan run --all".to_owned(),
            (true, 1) => "shard-plan work".to_owned(),
            (true, _) => "shard-plan work & status=0; shard-plan work || status=$?; wait $!; exit $status".to_owned(),
        }
    }
}

fn source_of(suite: &Suite) -> plan::config::Source {
    plan::config::parse(suite.config, suite.name, &runners::table::known()).0.source
}

/// A runner's arguments are appended to its `command`, so a function has the pipe.
fn piped_command(suite: &Suite) -> String {
    let source = source_of(suite);
    let usual = runners::table::of(&source).unwrap().usual_program().join(" ");
    format!(r#"piped() {{ {{ {} "$@"; }} | cat; }}; piped"#, source.command.unwrap_or(usual))
}

#[test]
fn twelve_suites_of_two_samples_cover_every_shape() {
    let suite = Suite { config: "runner = 'pytest'", ..Suite::default() };
    let shapes = (0..12).flat_map(|place| Shape::sample(&suite, place, 2));
    let (reusing, shapes): (Vec<_>, Vec<_>) = shapes.partition(|shape| shape.twist == Some(Twist::Reuse));
    assert!(!reusing.is_empty());
    let distinct: std::collections::HashSet<String> = shapes.iter().map(|shape| format!("{shape:?}")).collect();
    assert_eq!(distinct.len(), ORDER.len() + TWISTS.len());
}
