//! The chart of the builds, and a test's strip of outcomes.

use common::output::count;
use common::units::show_seconds;

use super::overview::{Build, Mark, Section};
use crate::report::view::canvas::{Canvas, DIM, GRID, INK, WIDTH};
use crate::report::view::clip::clipped;

pub const MOST_BARS: usize = 300;
/// The bars lie between these.
const LEFT: f64 = 64.0;
const RIGHT: f64 = WIDTH - 8.0;
const TOP: f64 = 24.0;
const BOTTOM: f64 = 174.0;

fn fill(mark: Mark) -> &'static str {
    match mark {
        Mark::Absent => "class=\"track\" fill=\"#e4e9ee\"",
        Mark::Skipped => "fill=\"#9aa4af\"",
        Mark::Passed => "fill=\"#5cbb90\"",
        Mark::Flaked => "fill=\"#e3a008\"",
        Mark::Failed => "fill=\"#d92d3a\"",
    }
}

/// A bar for each of the newest builds: its height is the build's length, and its colour the verdict.
pub fn chart(section: &Section) -> String {
    let first = section.builds.len().saturating_sub(MOST_BARS);
    let builds = &section.builds[first..];
    let mut lengths: Vec<f64> = builds.iter().map(|build| build.recorded.seconds).collect();
    lengths.sort_by(f64::total_cmp);
    // One build that hung must not flatten the others, so its bar is cut off.
    let usual = lengths.get(lengths.len() * 9 / 10).map_or(0.0, |it| it * 2.0);
    let highest = lengths.last().map_or(0.0, |it| it.min(usual)).max(0.01);
    let step = ((RIGHT - LEFT) / builds.len() as f64).min(40.0);
    let mut canvas = Canvas::default();
    for share in [0.0, 0.5, 1.0] {
        let y = BOTTOM - share * (BOTTOM - TOP);
        canvas.out += &format!("<path d=\"M{LEFT} {y}H{RIGHT}\" {GRID}/>\n");
        let or_more = if share == 1.0 && lengths.last() > Some(&highest) { "+" } else { "" };
        let label = if share == 0.0 { "0".to_owned() } else { show_seconds(highest * share) + or_more };
        canvas.text(LEFT - 8.0, y + 4.0, &format!("{DIM} text-anchor=\"end\""), &label);
    }
    let label_every = (140.0 / step).ceil() as usize;
    for (place, build) in builds.iter().enumerate() {
        let x = LEFT + place as f64 * step;
        let height = ((build.recorded.seconds / highest).min(1.0) * (BOTTOM - TOP)).max(3.0);
        let (length, tests) = (show_seconds(build.recorded.seconds), count(build.tests, "test"));
        let title = format!("{}: {} in {length}; {tests}, {} failed", build.label(), build.status(), build.failures);
        let mark =
            build.recorded.passed.map_or(Mark::Skipped, |passed| if passed { Mark::Passed } else { Mark::Failed });
        canvas.rect([x, BOTTOM - height, step * 0.8, height], fill(mark), &title);
        if place % label_every == 0 && x < RIGHT - 100.0 {
            canvas.text(x, BOTTOM + 15.0, INK, &clipped(&build.recorded.id.build, 14));
            canvas.text(x, BOTTOM + 29.0, DIM, &build.date());
        }
    }
    for rise in section.slowdowns.iter().map(|it| &it.rise).filter(|it| !it.is_gradual() && it.after.start >= first) {
        let x = LEFT + ((rise.after.start - first) as f64 - 0.1) * step;
        canvas.upright(x, TOP - 8.0, BOTTOM, "class=\"mark\" stroke=\"#1f2328\" stroke-dasharray=\"3 2\"");
        canvas.text(x.min(RIGHT - 16.0), TOP - 12.0, &format!("{INK} text-anchor=\"middle\""), "slower");
    }
    canvas.finish([WIDTH, BOTTOM + 36.0], "The length and verdict of each build")
}

/// A cell for each of `marks`, which end with the last of `builds`.
pub fn strip(marks: &[Mark], builds: &[Build]) -> String {
    const CELL: f64 = 6.0;
    let mut canvas = Canvas::default();
    for (place, (&mark, build)) in marks.iter().zip(&builds[builds.len() - marks.len()..]).enumerate() {
        // A pass is lower, so that the strip can be read without its colours.
        let top = if matches!(mark, Mark::Failed | Mark::Flaked) { 0.0 } else { 6.0 };
        let title = format!("{}: {}", build.label(), mark.words().1);
        canvas.rect([place as f64 * CELL, top, CELL - 1.0, 16.0 - top], fill(mark), &title);
    }
    format!(
        "<svg width=\"{}\" height=\"16\" role=\"img\" aria-label=\"Outcomes\">{}</svg>",
        marks.len() as f64 * CELL,
        canvas.out
    )
}
