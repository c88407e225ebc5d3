//! Tables for people: the stages of a configuration, or the jobs of a plan.

use common::{escape, units};
use plan::config::{Shards, StageConfig};

use crate::format::{Body, Content, Format, HTML_COMMENT};
use crate::pipeline::Pipeline;

pub const FORMATS: &[Format] = &[Format {
    describe_stages: Some(stages),
    comment: HTML_COMMENT,
    in_block: |table| [vec![String::new()], table, vec![String::new()]].concat(),
    ..Format::new("markdown", Content::Description, |pipeline| Ok(Body::Lines(jobs(pipeline))))
}];

fn stages(stages: &[&StageConfig]) -> Vec<String> {
    let row = |stage: &&StageConfig| {
        let recipe = &stage.recipe;
        let tags = stage.tags.as_ref().map(|(_, text)| format!("tags: {text}"));
        let paths = (!stage.paths.is_empty()).then(|| format!("paths: {}", stage.paths.join(", ")));
        let runs: Vec<String> = recipe.step.clone().into_iter().chain(tags).chain(paths).collect();
        vec![
            recipe.name.to_string(),
            if stage.sets.is_empty() { "all".to_owned() } else { joined(&stage.sets) },
            recipe.platform.to_string(),
            recipe.agent.clone().unwrap_or_default(),
            joined(&recipe.needs),
            if runs.is_empty() { "every test that is left".to_owned() } else { runs.join("; ") },
            match stage.shards {
                Some(Shards::Auto) => "auto".to_owned(),
                Some(Shards::Fixed(count)) => count.to_string(),
                None => "1".to_owned(),
            },
            recipe.workers.to_string(),
        ]
    };
    table(&["StageConfig", "Sets", "Platform", "Agent", "Needs", "Runs", "Shards", "Workers"], stages.iter().map(row))
}

fn jobs(pipeline: &Pipeline) -> Vec<String> {
    let rows = pipeline.jobs().map(|(group, job)| {
        vec![
            job.name.clone(),
            group.platform().to_string(),
            pipeline.label(group).unwrap_or_default().to_owned(),
            joined(pipeline.groups_at(&group.needs).map(|need| &need.name)),
            joined(group.stages.iter().map(|stage| stage.workers)),
            joined(job.load.filter(|load| load.tests > 0).map(|load| load.tests)),
            joined(job.load.map(|load| units::show_seconds(load.seconds))),
        ]
    });
    table(&["Job", "Platform", "Agent", "Needs", "Workers", "Tests", "Estimate"], rows)
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn table(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let rows = rows.map(|row| line(row.iter().map(|cell| escape::markdown(cell)).collect()));
    [format!("| {} |", heading.join(" | ")), "|---".repeat(heading.len()) + "|"].into_iter().chain(rows).collect()
}
