use super::*;
use Outcome::{Failed, Passed, Skipped};
use reports::junit::read;

fn outcomes(xml: &str) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    read(xml.as_bytes(), "r.xml", |case| outcomes.push(case.outcome)).unwrap();
    outcomes
}

#[test]
fn a_status_counts_and_never_clears_a_failure() {
    for (attributes, inside, outcome) in [
        ("status='run' result='completed'", "", Passed),
        ("status='run'", "<failure/>", Failed),
        ("status='disabled'", "<error/>", Failed),
        ("status='FAILED'", "", Failed),
        ("status='run' result='interrupted'", "", Failed),
        ("status='run' result='skipped'", "", Skipped),
        ("status='notrun'", "", Skipped),
        ("status='notrun'", "<skipped message='Unable to find executable'/>", Failed),
        ("status='notrun'", "<skipped message='no board'/>", Skipped),
        ("status='notrun' classname='a'", "<skipped message='Insufficient resources'/>", Failed),
        ("status='notrun' classname='a'", "<skipped message='SKIP_RETURN_CODE=77'/>", Skipped),
    ] {
        let xml = format!("<testsuite><testcase name='a' {attributes}>{inside}</testcase></testsuite>");
        assert_eq!(outcomes(&xml), [outcome], "{xml}");
    }
}

#[test]
fn totals_that_no_case_explains_are_one_failure() {
    for (totals, inside, expected) in [
        ("errors='1'", "", &[Passed, Failed][..]),
        ("failures='2'", "<skipped/>", &[Skipped, Failed]),
        ("failures='1' errors='1'", "<failure/>", &[Failed, Failed]),
        ("errors='1'", "<failure/>", &[Failed]),
        ("failures='3'", "<failure/>", &[Failed]),
        ("failures='2'", "<flakyFailure/>", &[Passed]),
        ("failures='' errors='none' tests='9'", "", &[Passed]),
    ] {
        let suite = format!("<testsuite {totals}><testcase name='a'>{inside}</testcase></testsuite>");
        assert_eq!(outcomes(&suite), expected, "{suite}");
        assert_eq!(outcomes(&format!("<testsuites {totals}>{suite}</testsuites>")), expected, "{suite}");
    }
    let failed = "<testsuite errors='1'><testcase name='a'><error/></testcase></testsuite>";
    assert_eq!(outcomes(&format!("<testsuites>{failed}<testsuite errors='1'/></testsuites>")), [Failed, Failed]);
}

/// The outcome of the id `f` in the last of `tries`, each of which gives its cases as name and children.
fn last_of(tries: &[&[(&str, &str)]]) -> Outcome {
    let mut earlier = FailedCases::default();
    let weigh = |cases: &&[(&str, &str)]| {
        let cases = cases.iter().map(|(name, inside)| format!("<testcase name='{name}'>{inside}</testcase>"));
        let xml = format!("<testsuite>{}</testsuite>", cases.collect::<Vec<_>>().concat());
        let mut weighing = Weighing::new(vec!["f"], false, &mut earlier);
        read(xml.as_bytes(), "r.xml", |case| weighing.add_case(Some(0), case)).unwrap();
        weighing.of_list(Exit::Done)[0].finished().unwrap().outcome
    };
    tries.iter().map(weigh).collect::<Vec<_>>().pop().unwrap()
}

#[test]
fn a_retry_of_a_file_clears_only_the_cases_that_it_passed() {
    for failure in ["<failure/>", "<error/>"] {
        let first = &[("a", ""), ("b", failure)];
        assert_eq!(last_of(&[first, &[("a", ""), ("b", "")]]), Passed);
        assert_eq!(last_of(&[first, &[("a", ""), ("b", "<skipped/>")]]), Failed);
    }
    assert_eq!(last_of(&[&[("b", "<failure/>")], &[("a", "")], &[("a", "")]]), Failed);
    assert_eq!(last_of(&[&[("import", "<error/>")], &[("a", "")]]), Passed);
}
