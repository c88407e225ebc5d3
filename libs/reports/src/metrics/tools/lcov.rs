//! Coverage as LCOV.
//!
//! `coverage` is the share of the lines that ran. A line in several records counts once, and ran if it did in any. The
//! format has no last line, so a file that is cut just between two records cannot be told from a whole one.

use hashbrown::HashMap;

use super::values::{CUT_SHORT, Values, given, unreadable, value};

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim_end).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

pub fn knows(start: &str) -> bool {
    lines(start).next().is_some_and(|line| line.starts_with("TN:") || line.starts_with("SF:"))
}

pub fn read(text: &str) -> Result<Values, String> {
    if lines(text).last() != Some("end_of_record") {
        return Err(CUT_SHORT.to_owned());
    }
    let mut ran = HashMap::<_, bool, foldhash::fast::RandomState>::default();
    let mut source = None;
    for line in lines(text) {
        match line.split_once(':').unwrap_or((line, "")) {
            ("SF", _) if source.is_some() => return Err(CUT_SHORT.to_owned()),
            ("SF", path) => source = Some(path),
            ("end_of_record", _) => source = None,
            ("DA", said) => {
                let mut fields = said.split(',');
                let at =
                    fields.next().and_then(|it| it.parse::<u32>().ok()).ok_or_else(|| unreadable("a line", said))?;
                let hits = value("a line's count", fields.next().unwrap_or_default())?;
                *ran.entry((source.ok_or("has a line of no source file")?, at)).or_default() |= hits > 0.0;
            }
            _ => {}
        }
    }
    let covered = ran.values().filter(|ran| **ran).count();
    Ok(given([("coverage", (!ran.is_empty()).then(|| 100.0 * covered as f64 / ran.len() as f64))]))
}

#[cfg(test)]
mod tests {
    use super::super::{checks::*, of_report};

    const RECORD: &str = "TN:\nSF:a.v\nDA:1,7\nDA:2,0\nDA:3,0,c2hh\nDA:4,0\nBRDA:1,0,0,1\nend_of_record\n";

    #[test]
    fn each_line_counts_once() {
        gives(RECORD, &[("coverage", 25.0)]);
        gives("SF:a.v\nend_of_record\n", &[]);
        let more = format!("{RECORD}SF:a.v\nDA:1,0\nDA:2,1\nend_of_record\nSF:b.v\nDA:1,1\nend_of_record\n");
        assert_eq!(of_report(&more).unwrap(), [("coverage", 60.0)]);
        is_cut_short_before(&more, "end_of_record");
        refuses(&more.replacen("end_of_record\n", "", 1), "cut short");
        refuses(&RECORD.replace("1,7", "1,nan"), "nan");
    }
}
