//! The 16 ways in which a suite is run through shardyard.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub shards: usize,
    pub workers: usize,
    /// `work`, with an agent for each shard, in place of `run`.
    pub has_agents: bool,
    pub has_retries: bool,
}

/// The bits of each are the four choices. Each differs from its neighbour in a pair in all four.
const ORDER: [usize; 16] = [15, 0, 9, 6, 3, 12, 5, 10, 14, 1, 8, 7, 2, 13, 4, 11];

impl Shape {
    fn at(place: usize) -> Self {
        let bits = ORDER[place % ORDER.len()];
        Self {
            shards: 1 + (bits & 1),
            workers: 1 + (bits >> 1 & 1),
            has_agents: bits & 4 != 0,
            has_retries: bits & 8 != 0,
        }
    }

    /// The `count` shapes of the suite at `place`; one more if it `needs_retries` and those have none.
    pub fn sample(place: usize, count: usize, needs_retries: bool) -> Vec<Self> {
        let count = if std::env::var_os("SHARDYARD_ALL_SHAPES").is_some() { ORDER.len() } else { count };
        let mut shapes: Vec<Self> = (place * count..).take(count).map(Self::at).collect();
        if needs_retries && !shapes.iter().any(|shape| shape.has_retries) {
            shapes.push(Self { has_retries: true, ..shapes[0] });
        }
        shapes
    }

    pub fn stage(self) -> String {
        let Self { shards, workers, has_retries, .. } = self;
        format!(
            "[[stage]]\nname = 'tests'\nshards = {shards}\nworkers = {workers}\nretries = {}",
            u8::from(has_retries)
        )
    }

    /// Shell text that runs the plan, and fails if any part does.
    pub fn command(self) -> String {
        match (self.has_agents, self.shards) {
            (false, _) => "shard-plan run --all".to_owned(),
            (true, 1) => "shard-plan work".to_owned(),
            (true, _) => "shard-plan work & status=0; shard-plan work || status=$?; wait $!; exit $status".to_owned(),
        }
    }
}

#[test]
fn eight_suites_of_two_samples_cover_every_shape() {
    let shapes: Vec<Shape> = (0..8).flat_map(|place| Shape::sample(place, 2, false)).collect();
    let distinct: std::collections::HashSet<String> = shapes.iter().map(|shape| format!("{shape:?}")).collect();
    assert_eq!(distinct.len(), 16);
}
