//! What a suite's totals add to its cases. They are often wrong, so they can only accuse: they never clear a failure.

use std::ops::AddAssign;

/// What a suite's attributes count, or what its cases show. A failed try of a case that later passed counts too.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub failures: u64,
    pub errors: u64,
}

impl Totals {
    pub fn of_one(is_error: bool) -> Self {
        Self { failures: (!is_error).into(), errors: is_error.into() }
    }

    fn sum(self) -> u64 {
        self.failures.saturating_add(self.errors)
    }

    /// What these totals count that the cases do not show. Runners disagree on what is an error and what a failure, and
    /// some count each failed assertion, so numbers that merely differ say nothing.
    pub fn unexplained_by(self, shown: Self) -> Option<String> {
        let lacks_an_error = self.errors > 0 && shown.errors == 0;
        (self.sum() > shown.sum() && (shown.sum() == 0 || lacks_an_error)).then(|| {
            let (name, number) = if self.errors > 0 { ("errors", self.errors) } else { ("failures", self.failures) };
            format!("the suite has {name}=\"{number}\", which none of its cases explains")
        })
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        (self.failures, self.errors) = (self.failures + other.failures, self.errors + other.errors);
    }
}
