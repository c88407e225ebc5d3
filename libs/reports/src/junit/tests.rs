use std::io::{BufRead, BufReader, Read};

use crate::Outcome;
use common::Result;
use proptest::prelude::*;

use super::tag::LONGEST_MESSAGE;
use super::tokenizer::LONGEST_TAG;
use super::*;

const REPORT: &str = r#"<?xml version="1.0"?><!-- <testcase name="no"/> -->
<testsuites><testsuite name="s" tests="99">
<testcase classname="t.a.A" file="t/a.py" name="ok[a&lt;b&#233;]" time="1,234.5"/>
<testcase classname="c" name="bad" time='0.5'><failure message="1 &gt; 2">at a.py:3 &amp; on</failure></testcase>
<testcase classname="c" name="crash"><system-out><![CDATA[</testcase> ]] &amp;]]></system-out><error/></testcase>
<testcase classname="c" name="skip"><skipped message="no board"/></testcase>
<testcase classname="c" name="flaky"><flakyFailure><error/></flakyFailure></testcase>
</testsuite></testsuites>"#;

/// Gives a few bytes at a time, so that every piece of markup is split somewhere.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(&mut buffer[..self.1])
    }
}

fn parse(input: impl BufRead) -> Result<(Vec<Case>, bool)> {
    let mut cases = Vec::new();
    let reading = read(input, "r.xml", |case| cases.push(case))?;
    assert_eq!(reading.cases, cases.len());
    Ok((cases, reading.complete))
}

fn suite(inside: &str) -> Result<Vec<Case>> {
    parse(format!("<testsuite name='s'>\n{inside}</testsuite>").as_bytes()).map(|(cases, _)| cases)
}

#[test]
fn every_kind_of_case_is_read() {
    let (cases, complete) = parse(REPORT.as_bytes()).unwrap();
    let seen: Vec<_> = cases.iter().map(|it| (it.id(), it.outcome, it.seconds, &*it.message, &*it.detail)).collect();
    let expected = [
        ("t/a.py::A::ok[a<bé]".to_owned(), Outcome::Passed, Some(1234.5), "", ""),
        ("c::bad".to_owned(), Outcome::Failed, Some(0.5), "1 > 2", "at a.py:3 & on"),
        ("c::crash".to_owned(), Outcome::Failed, None, "", "</testcase> ]] &amp;"),
        ("c::skip".to_owned(), Outcome::Skipped, None, "no board", ""),
        ("c::flaky".to_owned(), Outcome::Passed, None, "", ""),
    ];
    assert_eq!(seen, expected);
    assert!(complete && cases[2].crashed && !cases[1].crashed && cases[4].flaky);
}

#[test]
fn how_the_bytes_arrive_changes_nothing() {
    for step in 1..20 {
        assert_eq!(parse(BufReader::new(Trickle(REPORT.as_bytes(), step))), parse(REPORT.as_bytes()));
    }
}

#[test]
fn a_report_cut_anywhere_gives_its_closed_cases_and_is_never_complete() {
    let (all, _) = parse(REPORT.as_bytes()).unwrap();
    for length in 1..REPORT.len() {
        let (cases, complete) = parse(&REPORT.as_bytes()[..length]).unwrap();
        assert!(!complete && all.starts_with(&cases), "{length}");
    }
    for more in ["<?xml version='1.0'?>", "<testsuite", "<testsuite>"] {
        assert!(!parse(format!("{REPORT}{more}").as_bytes()).unwrap().1, "{more}");
    }
}

#[test]
fn a_failure_outranks_a_skip_and_needs_no_test() {
    for inside in ["<skipped/><failure/>", "<failure/><skipped/>"] {
        assert_eq!(suite(&format!("<testcase name='a'>{inside}</testcase>")).unwrap()[0].outcome, Outcome::Failed);
    }
    let stray = &suite("<error>cannot compile\nmore</error>").unwrap()[0];
    assert_eq!(
        (&*stray.id(), stray.outcome, &*stray.message),
        ("s::(outside any test)", Outcome::Failed, "cannot compile")
    );
}

#[test]
fn times_read_as_each_locale_writes_them() {
    let time = |text: &str| suite(&format!("<testcase name='a' time='{text}'/>")).map(|cases| cases[0].seconds);
    for (text, seconds) in [("0.", 0.0), (" 1e-3", 0.001), ("1,234", 1234.0), ("0,250", 0.25), ("1.234,5", 1234.5)] {
        assert_eq!(time(text), Ok(Some(seconds)), "{text}");
    }
    assert_eq!(time(""), Ok(None));
    for text in ["-1", "NaN", "inf", "1e999", "soon", "1,2,3", "1,2.5"] {
        assert_eq!(time(text), Ok(None), "{text}");
        let xml = format!("<testsuite>\n<testcase name='a' time='{text}'/></testsuite>");
        let reading = read(xml.as_bytes(), "r.xml", drop).unwrap();
        assert!(reading.dropped_times("r.xml").unwrap().starts_with("r.xml:2: "), "{text}");
    }
}

#[test]
fn no_entity_is_defined() {
    let xml = r#"<!DOCTYPE t [<!ENTITY a "boom"><!ENTITY b SYSTEM "b.txt">]><testsuite><testcase name="&a;&b;&"/></testsuite>"#;
    assert_eq!(parse(xml.as_bytes()).unwrap().0[0].name, "&a;&b;&");
}

#[test]
fn what_is_no_report_or_past_a_limit_is_refused() {
    let long = format!("<testsuite name='{}'/>", "x".repeat(LONGEST_TAG + (1 << 20)));
    for (text, complaint) in [
        ("", "no <testsuite>"),
        ("a < b", "no <testsuite>"),
        ("<html></html>", "its root is <html>"),
        ("<testsuite>\n<testcase>\n</testsuite>", "r.xml:3: expected </testcase>"),
        ("<testsuite><testcase name=a/></testsuite>", "attribute"),
        (&"<testsuite>".repeat(101), "limit of 100"),
        (&long, "limit of 16.0M"),
    ] {
        assert!(parse(text.as_bytes()).unwrap_err().message.contains(complaint), "{complaint}");
    }
    assert_eq!(foreign_root(b"<?xml version='1.0'?><coverage a='1'>").as_deref(), Some("coverage"));
    assert_eq!(foreign_root(REPORT.as_bytes()).or(foreign_root(b"<testsu")), None);
}

#[test]
fn a_long_failure_keeps_its_start_and_its_end() {
    let text = format!("first\n{}last", "filler\n".repeat(100_000));
    let case = &suite(&format!("<testcase name='a'><failure message='{text}'>{text}</failure></testcase>")).unwrap()[0];
    assert!(case.detail.starts_with("first\n") && case.detail.ends_with("\nlast") && case.detail.len() < 4100);
    assert!(case.message.len() <= LONGEST_MESSAGE);
}

proptest! {
    #[test]
    fn damage_never_panics_and_never_depends_on_buffering(
        edits in prop::collection::vec((0..REPORT.len(), prop::sample::select(&b"<>/&;\"'![]-?= \n\0\xff#x"[..])), 1..6),
        step in 1..12usize,
    ) {
        let mut bytes = REPORT.as_bytes().to_vec();
        edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        prop_assert_eq!(parse(BufReader::new(Trickle(&bytes, step))), parse(&bytes[..]));
    }
}
