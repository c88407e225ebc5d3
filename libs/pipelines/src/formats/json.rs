//! The jobs as one line of JSON, for scripts.

use common::output;
use serde_json::json;

use crate::format::{Body, Content, Format};
use crate::pipeline::Pipeline;

pub const FORMATS: &[Format] =
    &[Format::new("json", Content::Description, |pipeline| Ok(Body::Lines(vec![line(pipeline)])))];

fn line(pipeline: &Pipeline) -> String {
    let jobs = pipeline.jobs().map(|(group, job)| {
        let mut fields = json!({
            "name": job.name,
            "shard": job.shard,
            "stages": group.stages.iter().map(|stage| &stage.name).collect::<Vec<_>>(),
            "platform": group.platform(),
            "agent": pipeline.label(group),
            "needs": pipeline.jobs_at(&group.needs).map(|need| &need.name).collect::<Vec<_>>(),
            "command": job.command,
            "workers": group.stages.iter().map(|stage| stage.workers).max(),
            "tests": job.load.map(|load| load.tests),
            "seconds": job.load.map(|load| load.seconds),
        });
        if group.is_always() {
            fields["always"] = true.into();
        }
        fields
    });
    let platforms: Vec<_> = pipeline.reports.iter().map(|report| report.platform).collect();
    output::json_line(&json!({ "jobs": jobs.collect::<Vec<_>>(), "platforms": platforms }))
}
