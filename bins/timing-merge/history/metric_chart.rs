//! The chart of one metric. It is narrow, so that a phone shows it whole.

use common::escape::xml;
use plan::metrics::shown;

use super::metric_story::Story;
use crate::report::view::canvas::{Canvas, DIM, GRID, INK};
use crate::report::view::clip::clipped;

const SIZE: [f64; 2] = [400.0, 150.0];
/// The line lies between these.
const LEFT: f64 = 64.0;
const RIGHT: f64 = 392.0;
const TOP: f64 = 16.0;
const BOTTOM: f64 = 116.0;
/// With more values, only the steps and the newest have a dot.
const MOST_DOTS: usize = 40;
/// Each shows on light and on dark paper.
const BLUE: &str = "#3b82f6";
const RED: &str = "#e5484d";
const GREEN: &str = "#2da44e";
const AMBER: &str = "#c98a06";

pub fn chart(story: &Story, title: &str) -> String {
    let (values, rule) = (&story.metric.values, story.metric.rule);
    let all = || values.iter().copied().chain(rule.min).chain(rule.max);
    let (low, high, last) = (all().fold(f64::MAX, f64::min), all().fold(f64::MIN, f64::max), values.len() - 1);
    let x = |place: usize| LEFT + (RIGHT - LEFT) * if last == 0 { 0.5 } else { place as f64 / last as f64 };
    // In halves, which cannot overflow.
    let range = high / 2.0 - low / 2.0;
    let y = |value: f64| BOTTOM - (BOTTOM - TOP) * if range > 0.0 { (value / 2.0 - low / 2.0) / range } else { 0.5 };
    let colour = |it| story.is_worse(it).map_or(AMBER, |is_worse| if is_worse { RED } else { GREEN });
    let mut canvas = Canvas::default();

    for &drift in &story.trend.drifts {
        let style = format!("fill=\"{}\" fill-opacity=\".14\"", colour(drift));
        canvas.rect([x(drift.from), TOP, x(drift.to) - x(drift.from), BOTTOM - TOP], &style, "drift");
    }
    for (value, other) in [(low, high), (high, low)].into_iter().take(if range > 0.0 { 2 } else { 1 }) {
        canvas.out += &format!("<path d=\"M{LEFT} {:.1}H{RIGHT}\" {GRID}/>\n", y(value));
        let label = Some(shown(value, Some(other))).filter(|it| it.len() <= 8).unwrap_or(format!("{value:.2e}"));
        canvas.text(LEFT - 7.0, y(value) + 4.0, &format!("{DIM} text-anchor=\"end\""), &label);
    }
    for (word, limit, offset) in [("min", rule.min, 12.0), ("max", rule.max, -4.0)] {
        let Some(limit) = limit else { continue };
        canvas.out +=
            &format!("<path d=\"M{LEFT} {:.1}H{RIGHT}\" stroke=\"{RED}\" stroke-dasharray=\"4 3\"/>\n", y(limit));
        canvas.text(LEFT, y(limit) + offset, &format!("fill=\"{RED}\""), &format!("{word} {limit}"));
    }
    let points = String::from_iter((0..=last).map(|place| format!("{:.1},{:.1} ", x(place), y(values[place]))));
    canvas.out +=
        &format!("<polyline points=\"{points}\" fill=\"none\" stroke=\"{BLUE}\" stroke-linejoin=\"round\"/>\n");
    let plain = (if values.len() <= MOST_DOTS { 0 } else { last }..=last).map(|place| (place, 2.5, BLUE));
    for (place, radius, fill) in plain.chain(story.largest_steps().into_iter().map(|it| (it.to, 4.0, colour(it)))) {
        let (x, y, title) =
            (x(place), y(values[place]), xml(&format!("{}: {}", story.commit(place), story.value(place))));
        canvas.out += &format!(
            "<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{radius}\" fill=\"{fill}\"><title>{title}</title></circle>\n"
        );
    }
    let labelled: &[(usize, &str)] = match last {
        0 => &[(0, "middle")],
        1 | 3 | 5 | 7 => &[(0, "start"), (last, "end")],
        _ => &[(0, "start"), (last / 2, "middle"), (last, "end")],
    };
    for &(place, anchor) in labelled {
        let style = format!("{INK} text-anchor=\"{anchor}\"");
        canvas.text(x(place), BOTTOM + 28.0, &style, &clipped(&story.commit(place), 14));
    }
    canvas.finish(SIZE, &xml(&format!("{title}, by commit")))
}
