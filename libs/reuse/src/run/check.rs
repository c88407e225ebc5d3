//! The machine that would run a test has the last word on whether it is reused.

use plan::Planned;
use results::Outcome;
use results::journal::Finished;

use super::{Fate, RunReuse};
use crate::records::{self, Copied, Question, Record, Standing, Trial};

impl<'a> RunReuse<'a> {
    /// What its runner finds to decide the test here takes the place of the plan's word. With none, it is not reused.
    pub fn define(&mut self, id: &str, definition: Option<String>) {
        if let Some(subject) = self.subjects.get_mut(id).filter(|_| !self.fates.contains_key(id)) {
            subject.definition = definition.or_else(|| Some(sys::host::random_id()));
        }
    }

    /// Whether [`RunReuse::sort_out`] can be called yet.
    pub fn can_check(&self) -> bool {
        self.settings.is_some() || self.standings_inside.is_some()
    }

    pub(super) fn question(&mut self, id: &str) -> Result<Question, String> {
        let subject = self.subjects.get(id).ok_or("the plan lacks it")?;
        let declared = self.declared.sets_of(subject, &self.machine, &mut self.record.table)?;
        Ok(Question { id: id.to_owned(), declared })
    }

    /// Gives the results of those of `tests` that are reused. Their groups must be whole. A test is checked only once.
    /// One fails if only some of its files could be put back.
    pub fn sort_out(&mut self, tests: &[&'a Planned]) -> Vec<Finished> {
        let tests: Vec<&Planned> = tests.iter().copied().filter(|test| !self.fates.contains_key(&*test.id)).collect();
        self.find_standings(&tests);
        let units = plan::units_of(tests, |test| test.group.as_deref());
        let to_audit = &self.stage.reuse.to_audit;
        let is_audit = |unit: &[&Planned]| unit.iter().any(|test| to_audit.contains(&test.id));
        let holds = |unit: &&Vec<&Planned>| unit.iter().all(|test| self.build_of_pass(test).is_ok());
        let with_passes = Vec::from_iter(units.iter().filter(holds).map(|unit| (unit, is_audit(unit))));
        let tests = with_passes.iter().flat_map(|(unit, is_audit)| unit.iter().map(|test| (&*test.id, *is_audit)));
        let (mut reused, mut doubted) = (self.put_back_files(&Vec::from_iter(tests)), Vec::new());
        let has_failed = std::collections::HashSet::<String>::from_iter(reused.iter().map(|it| it.id.clone()));
        for unit in units.iter().filter(|unit| !unit.iter().all(|test| has_failed.contains(&*test.id))) {
            let builds: Result<Vec<String>, String> = unit.iter().map(|test| self.build_of_pass(test)).collect();
            let is_audit = is_audit(unit);
            for (place, test) in unit.iter().enumerate() {
                let build = builds.as_ref().map(|builds| builds[place].clone());
                if let (Ok(build), false) = (&build, is_audit) {
                    reused.push(Finished {
                        reused: Some(build.clone()),
                        metrics: self.pass_of(test).map(|pass| pass.metrics.clone()).unwrap_or_default(),
                        ..Finished::new(&test.id, Outcome::Passed, None)
                    });
                    continue;
                }
                let own_reason = self.build_of_pass(test).err();
                let fate = self.fates.get_mut(&*test.id).expect("each has a standing");
                if let Standing::Holds(places) = &fate.standing {
                    fate.doubted =
                        places.iter().filter_map(|&at| self.record.trials(&test.id).get(at)).cloned().collect();
                    doubted.push(&*test.id);
                    match build {
                        Ok(build) => fate.audit = Some(build),
                        Err(_) => {
                            fate.standing =
                                Standing::missed(own_reason.unwrap_or("another of its group must run".to_owned()))
                        }
                    }
                }
            }
        }
        self.doubt(&doubted);
        if !reused.is_empty() {
            self.record_dir.iter().for_each(|dir| dir.touch());
        }
        reused
    }

    fn find_standings(&mut self, tests: &[&'a Planned]) {
        let asked: Vec<Result<Question, String>> = tests.iter().map(|test| self.question(&test.id)).collect();
        let questions: Vec<Question> = asked.iter().flatten().cloned().collect();
        let mut standings = match (&self.settings, &self.standings_inside) {
            (Some(settings), _) => {
                let now = self.machine.now(Some(&settings.digest));
                records::standings(&self.record, Some(settings.set), &questions, &|inputs| now.differences(inputs))
            }
            (None, inside) => {
                let answer = |it: &Question| inside.as_ref().and_then(|all| all.get(&*it.id)).cloned();
                questions
                    .iter()
                    .map(|it| answer(it).unwrap_or_else(|| Standing::missed("it was not checked")))
                    .collect()
            }
        }
        .into_iter();
        for (test, asked) in tests.iter().zip(asked) {
            let standing = match &asked {
                Ok(_) => standings.next().expect("each question has an answer"),
                Err(why) => Standing::missed(why),
            };
            let fate = Fate {
                declared: asked.map(|it| it.declared),
                standing,
                audit: None,
                doubted: Vec::new(),
                refusal: None,
            };
            self.fates.insert(&test.id, fate);
        }
    }

    /// The one that it is reused from, if any holds.
    fn pass_of(&self, test: &Planned) -> Option<&Trial> {
        let Standing::Holds(places) = &self.fates[&*test.id].standing else { return None };
        self.record.trials(&test.id).get(*places.first()?)
    }

    /// The build that the test could be reused from, or else a clause that says why not.
    fn build_of_pass(&self, test: &Planned) -> Result<String, String> {
        let (standing, planned) = (&self.fates[&*test.id].standing, &self.stage.reuse);
        standing.why_missed().map_or(Ok(()), Err)?;
        self.fates[&*test.id].refusal.clone().map_or(Ok(()), Err)?;
        let refusal = match planned.off {
            Some(off) => off.reason(),
            None if self.asked_again.contains(&*test.id) => "`rerun` has asked for it",
            None if planned.failed_last.contains(&test.id) => plan::reuse::FAILED_LAST,
            None if !self.is_watched(test) => "it is not watched",
            None => return self.pass_of(test).map(Trial::name_of_build).ok_or_else(|| "it was not checked".to_owned()),
        };
        Err(refusal.to_owned())
    }

    /// Withdraws the passes of tests that are about to run on the same inputs. If one fails, that may never be recorded.
    fn doubt(&mut self, ids: &[&'a str]) {
        let Some(record_dir) = self.record_dir.as_ref().filter(|_| !ids.is_empty()) else { return };
        let (now, mut doubts, mut copied) =
            (record_dir.now().unwrap_or(self.record.read_at), Record::default(), Copied::default());
        for id in ids {
            for pass in self.fates.get_mut(id).into_iter().flat_map(|fate| &mut fate.doubted) {
                pass.doubted = now.max(pass.at.max(pass.cleared) + 1);
                let pass = pass.copied(&self.record.table, &mut doubts.table, &mut copied);
                doubts.add(id, pass);
            }
        }
        record_dir.append(&doubts).unwrap_or_else(|why| log::warn!("{why}"));
    }
}
