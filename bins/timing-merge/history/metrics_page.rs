//! The part of the history's page that has the metrics.

use common::output::count;

use super::metric_chart;
use super::metric_story::Story;
use super::page::Limits;
use crate::report::view::page::{Block, numbered};

/// "12 metrics: 2 stepped, 1 drifted, 9 steady".
pub fn tally(stories: &[Story]) -> String {
    let number = |is: fn(&Story) -> bool| stories.iter().filter(|it| is(it)).count();
    let parts = [
        (number(|it| it.is_outside()), "outside the limits"),
        (number(|it| !it.trend.steps.is_empty()), "stepped"),
        (number(|it| !it.trend.drifts.is_empty()), "drifted"),
        (number(|it| it.is_steady()), "steady"),
    ];
    format!("{}: {}", count(stories.len(), "metric"), numbered(&parts))
}

/// Text has the steady ones, and the newest values, only if the user has chosen tasks.
pub fn blocks(stories: &[Story], unread: Option<&str>, limits: Limits, has_chosen: bool) -> Vec<Block> {
    if stories.is_empty() && unread.is_none() {
        return Vec::new();
    }
    let mut blocks = vec![Block::Heading("The trunk's metrics".to_owned())];
    blocks.extend(unread.map(|it| Block::Sentence(format!("{it}."))));
    let has_platforms = stories.iter().any(|it| it.metric.series.platform != stories[0].metric.series.platform);
    let wanted = stories.iter().filter(|it| limits.has_pictures || has_chosen || !it.is_steady());
    let listed = wanted.count().min(limits.metrics);
    for story in &stories[..listed] {
        let title = story.title(has_platforms);
        let svg = if limits.has_pictures { metric_chart::chart(story, &title) } else { String::new() };
        blocks.push(Block::Chart { title, svg, lines: story.lines() });
        blocks.extend((has_chosen && !limits.has_pictures).then(|| story.newest_values(limits.builds)));
    }
    if listed < stories.len() {
        let rest = tally(&stories[listed..]);
        blocks.push(Block::Sentence(format!("Not shown: {rest}. A GLOB chooses which tasks are shown.")));
    }
    blocks
}
