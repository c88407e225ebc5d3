use super::dir::BuildDir;
use common::Result;
use results::verdict::Facts;
impl BuildDir {
    /// All that the verdict needs. With no plan the error is 66.
    pub fn facts(&self) -> Result<Facts> {
        self.facts_of(self.required_plans()?, |_| true)
    }

    /// As [`BuildDir::facts`], with the results of some stages only.
    pub fn facts_of(&self, plans: Vec<plan::Plan>, is_wanted: impl Fn(&str) -> bool) -> Result<Facts> {
        // A session's journal is complete before its closing event, so the log is read first.
        let (reruns, queues) = (self.reruns()?, self.queue_logs(&is_wanted)?);
        Ok(Facts {
            plans,
            reruns,
            queues,
            runs: self.runs(&is_wanted)?,
            cancellations: self.cancellations()?,
            ..Facts::default()
        })
    }
}
