//! Says which builds made the files that are put back, for the packages that they go into.

use common::Result;
use store::planned::makers::Makers;

use super::keeper::Keeper;
use crate::records::{Left, LeftPath, Trial};

impl Keeper {
    /// Of those among `paths` that this run has not made, but has put back.
    pub(super) fn earlier_makers(&self, paths: &[LeftPath]) -> Result<Makers> {
        let (Some(run_dir), mut makers) = (&self.run_dir, Makers::default()) else { return Ok(Makers::default()) };
        let known = Makers::of_run(run_dir)?;
        for LeftPath { left, .. } in paths {
            known.get(left).into_iter().for_each(|made_by| makers.add(left, made_by));
        }
        Ok(makers)
    }

    pub(super) fn note_makers(&self, pass: &Trial, left: &Left) -> Result<()> {
        let (Some(run_dir), mut makers) = (&self.run_dir, Makers::default()) else { return Ok(()) };
        for path in &left.paths {
            makers.add(&path.left, left.earlier_makers.get(&path.left).unwrap_or(&pass.build));
        }
        makers.note_in(run_dir)
    }
}
