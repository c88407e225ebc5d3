//! Which of two builds is the newer. Pure.

use std::cmp::Ordering;
use std::time::SystemTime;

use common::settings::compare_numbered;

/// A build's place in its job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rank {
    /// Its directory's name.
    pub name: String,
    pub created: SystemTime,
}

impl Rank {
    pub fn is_numbered(&self) -> bool {
        compare_numbered(&self.name, &self.name).is_some()
    }

    /// By number where both are numbers, else by creation.
    pub fn is_newer_than(&self, other: &Self) -> bool {
        self.compare(other).is_gt()
    }

    fn compare(&self, other: &Self) -> Ordering {
        let by_creation = (self.created, &self.name).cmp(&(other.created, &other.name));
        compare_numbered(&self.name, &other.name).map_or(by_creation, |by_number| by_number.then(by_creation))
    }
}

/// Among numbers and names together the rule can run in a circle, which no sort accepts. So each sort of build is put
/// in order by itself, and the two lists are merged.
pub fn newest_first<T>(builds: Vec<T>, rank: impl Fn(&T) -> &Rank) -> Vec<T> {
    let (mut numbered, mut named): (Vec<T>, Vec<T>) = builds.into_iter().partition(|build| rank(build).is_numbered());
    numbered.sort_by(|a, b| rank(a).compare(rank(b)));
    named.sort_by(|a, b| rank(a).compare(rank(b)));
    let next = || match (numbered.last(), named.last()) {
        (Some(a), Some(b)) if rank(b).is_newer_than(rank(a)) => named.pop(),
        _ => numbered.pop().or_else(|| named.pop()),
    };
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn numbers_order_by_value_and_names_by_creation() {
        let created = ["10", "old", "9", "123456789012345678901234567890", "011", "new"];
        let rank = |(at, name): (u64, &str)| Rank { name: name.into(), created: UNIX_EPOCH + Duration::from_secs(at) };
        let ranks = newest_first((0..).zip(created).map(rank).collect(), |rank| rank);
        let names: Vec<&str> = ranks.iter().map(|rank| &*rank.name).collect();
        assert_eq!(names, ["new", "123456789012345678901234567890", "011", "old", "10", "9"]);
    }
}
