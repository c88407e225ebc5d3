//! The timeline as a picture that stands alone.

use common::output::count;
use common::units::{show_seconds, show_size};
use results::verdict::Status;

use super::canvas::{Canvas, DIM, GRID, INK, WIDTH};
use super::clip::clipped;
use crate::report::timeline::{Bar, Kind, Row, Timeline};

/// The bars lie between these.
const LEFT: f64 = 170.0;
const RIGHT: f64 = 830.0;
const TOP: f64 = 34.0;
const ROW_GAP: f64 = 10.0;
/// Enough for a name with its host below.
const LOWEST_ROW: f64 = 28.0;
/// Short tests are drawn as one bar until there are about this many, so that a million tests still make a small file.
const MOST_BARS: f64 = 10_000.0;

const TRACK: &str = "class=\"track\" fill=\"#e4e9ee\"";
const WAITING: &str = "class=\"waiting\" fill=\"#7c9ce0\"";
const MARK: &str = "class=\"mark\" stroke=\"#1f2328\" stroke-width=\"1.5\" stroke-dasharray=\"3 2\"";

/// Neighbours take the two shades in turn.
fn colour(kind: Kind, is_odd: bool) -> &'static str {
    let shades = match kind {
        Kind::Passed => ["#2f9e6e", "#5cbb90"],
        Kind::Skipped => ["#9aa4af", "#b4bcc5"],
        Kind::Flaky => ["#e3a008", "#edb83d"],
        Kind::Failed => ["#d92d3a", "#e5535e"],
    };
    shades[usize::from(is_odd)]
}

struct Picture {
    canvas: Canvas,
    /// Pixels for a second.
    scale: f64,
    lane_height: f64,
    narrowest: f64,
}

pub fn svg(timeline: &Timeline) -> String {
    let rows = &timeline.rows;
    let end = rows.iter().filter_map(|row| Some(row.start? + row.seconds)).fold(0.001, f64::max);
    // A prediction that is far off, as the first always is, must not squeeze what happened.
    let predicted = rows.iter().filter_map(|row| Some(row.start? + row.predicted?));
    let span = predicted.filter(|&time| time <= end * 1.25).fold(end, f64::max);
    let lanes = rows.iter().map(|row| row.lanes.len()).sum::<usize>().max(1) as f64;
    let mut picture = Picture {
        canvas: Canvas::default(),
        scale: (RIGHT - LEFT) / span,
        lane_height: (400.0 / lanes).floor().clamp(3.0, 16.0),
        narrowest: (lanes * (RIGHT - LEFT) / MOST_BARS).max(2.5),
    };
    let bottom = TOP + rows.iter().map(|row| picture.height(row) + ROW_GAP).sum::<f64>();
    picture.axis(span, bottom);
    rows.iter().fold(TOP, |top, row| top + picture.row(row, top) + ROW_GAP);
    timeline.pauses.iter().for_each(|&(at, seconds)| picture.pause(at, seconds, bottom));
    picture.legend(rows, end, bottom + 30.0);
    picture.canvas.finish([WIDTH, bottom + 44.0], "When each worker ran each test")
}

impl Picture {
    fn x(&self, seconds: f64) -> f64 {
        LEFT + seconds * self.scale
    }

    fn height(&self, row: &Row) -> f64 {
        (row.lanes.len() as f64 * self.lane_height).max(LOWEST_ROW)
    }

    fn axis(&mut self, span: f64, bottom: f64) {
        let units: [(f64, &str, &[f64]); 4] = [
            (0.001, "ms", &[1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0]),
            (1.0, "s", &[1.0, 2.0, 5.0, 10.0, 15.0, 30.0]),
            (60.0, "m", &[1.0, 2.0, 5.0, 10.0, 15.0, 30.0]),
            (3600.0, "h", &[1.0, 2.0, 3.0, 6.0, 12.0, 24.0, 48.0]),
        ];
        let mut steps = units.iter().flat_map(|&(unit, name, steps)| steps.iter().map(move |&step| (unit, name, step)));
        let Some((unit, name, step)) = steps.find(|&(unit, _, step)| span / (unit * step) <= 10.0) else { return };
        for value in (0..=10).map(|tick| f64::from(tick) * step).take_while(|value| value * unit <= span) {
            let x = self.x(value * unit);
            self.canvas.upright(x, TOP - 8.0, bottom - 4.0, GRID);
            let label =
                if name == "ms" && span >= 1.0 { format!("{}s", value / 1000.0) } else { format!("{value}{name}") };
            self.canvas.text(x, TOP - 14.0, &format!("{DIM} text-anchor=\"middle\""), &label);
        }
    }

    /// Draws a row, and gives its height.
    fn row(&mut self, row: &Row, top: f64) -> f64 {
        let height = self.height(row);
        let middle = top + height / 2.0;
        self.canvas.out += if row.is_replaced { "<g opacity=\".45\">\n" } else { "<g>\n" };
        let baseline = if row.host.is_empty() { middle + 4.0 } else { middle - 2.0 };
        self.canvas.text(
            14.0,
            baseline,
            &format!("{INK} font-size=\"12\" font-weight=\"600\""),
            &clipped(&row.name, 20),
        );
        self.canvas.text(14.0, middle + 11.0, DIM, &clipped(&row.host, 23));
        let note = if row.status == Status::Failed { "fill=\"#e5404d\"" } else { DIM };
        if let Some(start) = row.start {
            let (x, time) = (self.x(start), show_seconds(row.seconds));
            let predicted = row.predicted.map(|it| format!(", predicted {}", show_seconds(it))).unwrap_or_default();
            let title = format!("{} on {}: {time}{predicted}", row.name, row.host);
            let lane_height = height / row.lanes.len() as f64;
            let drawn = lane_height - if lane_height > 5.0 { 1.5 } else { 0.5 };
            for (lane, bars) in row.lanes.iter().enumerate() {
                let y = top + lane as f64 * lane_height;
                self.canvas.rect([x, y, (row.seconds * self.scale).max(1.5), drawn], TRACK, &title);
                self.lane(bars, x, y, drawn);
            }
            for wait in row.waits.iter().filter(|wait| wait.seconds * self.scale >= 0.5) {
                // The wait of an unknown worker is a stripe below them all.
                let (y, height) = wait.lane.map_or((top + height, 3.0), |at| (top + at as f64 * lane_height, drawn));
                let title = format!("waiting for {}: {}", clipped(&wait.what, 200), show_seconds(wait.seconds));
                self.canvas.rect([x + wait.start * self.scale, y, wait.seconds * self.scale, height], WAITING, &title);
            }
            if let Some(x) = row.predicted.map(|it| self.x(start + it)).filter(|&x| x <= RIGHT + 0.5) {
                self.canvas.upright(x, top - 3.0, top + height + 2.0, MARK);
            }
            self.canvas.text(RIGHT + 54.0, middle + 4.0, &format!("{INK} text-anchor=\"end\""), &time);
        }
        self.canvas.text(RIGHT + 62.0, middle + 4.0, note, &row.note);
        self.canvas.out += "</g>\n";
        height
    }

    fn lane(&mut self, mut bars: &[Bar], left: f64, y: f64, height: f64) {
        let (mut is_odd, mut failures) = (false, Vec::new());
        while let Some(first) = bars.first() {
            // Within one narrow bar, the kind that matters most gives the colour.
            let fits = |bar: &&Bar| (bar.start + bar.seconds - first.start) * self.scale <= self.narrowest * 2.0;
            let is_narrow = first.seconds * self.scale < self.narrowest;
            let (together, rest) =
                bars.split_at(if is_narrow { bars.iter().take_while(fits).count().max(1) } else { 1 });
            let seconds = together.iter().map(|bar| bar.start + bar.seconds - first.start).fold(0.0, f64::max);
            let telling = together.iter().rev().max_by_key(|bar| bar.kind).unwrap_or(first);
            let more = if together.len() > 1 {
                format!(" and {}", count(together.len() - 1, "more test"))
            } else {
                String::new()
            };
            let peak = together.iter().filter_map(|bar| bar.peak_bytes).max();
            let peak = peak.map(|bytes| format!(", peak {}", show_size(bytes))).unwrap_or_default();
            let killed = if telling.out_of_memory { ", killed for lack of memory" } else { "" };
            let title = format!("{}{more}: {}{peak}{killed}", clipped(&telling.id, 200), show_seconds(seconds));
            let (x, width) = (left + first.start * self.scale, seconds * self.scale);
            let fill = format!("fill=\"{}\"", colour(telling.kind, is_odd));
            if telling.kind >= Kind::Flaky && width < 3.0 {
                failures.push((x, fill, title));
            } else {
                self.canvas.rect([x, y, if width > 4.0 { width - 0.7 } else { width.max(0.7) }, height], &fill, &title);
                self.label(&telling.id, [x, y, width, height], together.len());
            }
            (bars, is_odd) = (rest, !is_odd);
        }
        // However short a failure was, it is drawn wide enough to see, and over its neighbours.
        failures.iter().for_each(|(x, fill, title)| self.canvas.rect([*x, y, 3.0, height], fill, title));
    }

    /// Writes a test's own name on its bar, if there is room.
    fn label(&mut self, id: &str, [x, y, width, height]: [f64; 4], tests: usize) {
        const LETTER: f64 = 6.2;
        let room = ((width - 10.0) / LETTER) as usize;
        if tests == 1 && height >= 12.0 && room >= 8 {
            let function = id.find('[').unwrap_or(id.len());
            let name = &id[id[..function].rfind([':', '/']).map_or(0, |at| at + 1)..];
            let style =
                "fill=\"#04200f\" font-size=\"10\" font-family=\"ui-monospace, monospace\" pointer-events=\"none\"";
            self.canvas.text(x + 4.0, y + height / 2.0 + 3.5, style, &clipped(name, room - 1));
        }
    }

    fn pause(&mut self, at: f64, seconds: f64, bottom: f64) {
        self.canvas.upright(self.x(at), TOP - 8.0, bottom, "stroke=\"#9aa4af\" stroke-dasharray=\"1 3\"");
        self.canvas.text(
            self.x(at),
            bottom + 11.0,
            &format!("{DIM} text-anchor=\"middle\""),
            &format!("{} later", show_seconds(seconds)),
        );
    }

    fn legend(&mut self, rows: &[Row], end: f64, y: f64) {
        let bars = || rows.iter().flat_map(|row| &row.lanes).flatten();
        let kinds = [
            (Kind::Passed, "passed"),
            (Kind::Failed, "failed"),
            (Kind::Flaky, "passed on retry"),
            (Kind::Skipped, "skipped"),
        ];
        let shown = kinds.into_iter().filter(|&(kind, _)| bars().any(|bar| bar.kind == kind));
        let mut x = LEFT;
        for (style, name) in shown
            .map(|(kind, name)| (format!("fill=\"{}\"", colour(kind, false)), name))
            .chain(rows.iter().any(|row| !row.waits.is_empty()).then(|| (WAITING.to_owned(), "waiting")))
            .chain([(TRACK.to_owned(), "no test")])
        {
            self.canvas.rect([x, y - 9.0, 10.0, 10.0], &style, name);
            self.canvas.text(x + 15.0, y, DIM, name);
            x += 32.0 + 6.0 * name.len() as f64;
        }
        if rows
            .iter()
            .any(|row| row.start.zip(row.predicted).is_some_and(|(start, it)| self.x(start + it) <= RIGHT + 0.5))
        {
            self.canvas.upright(x + 4.0, y - 11.0, y + 2.0, MARK);
            self.canvas.text(x + 12.0, y, DIM, "predicted end");
        }
        let work: f64 = bars().map(|bar| bar.seconds).sum();
        let total = format!("{} of work in {}", show_seconds(work.abs()), show_seconds(end));
        self.canvas.text(WIDTH - 14.0, y, &format!("{INK} text-anchor=\"end\""), &total);
    }
}
