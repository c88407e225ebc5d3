//! One value, as a task or a tool writes it.

/// The error is a clause. A comma is refused, since it may part decimals or thousands.
pub fn number(text: &str) -> Result<f64, String> {
    let shown = || text.chars().take(40).collect::<String>();
    match text.trim().parse::<f64>() {
        Ok(value) if value.is_finite() => Ok(value),
        _ if text.contains(',') => Err(format!("{:?} has a comma; write a number like 1234.5", shown())),
        _ => Err(format!("{:?} is not a finite number", shown())),
    }
}

/// To seven digits, unless it is whole. So a history stays small, and the same value is the same there.
pub fn rounded(value: f64) -> f64 {
    let short = || format!("{value:.6e}").parse().ok().filter(|it: &f64| it.is_finite());
    // Adding zero makes -0 into 0.
    0.0 + if value.fract() == 0.0 { value } else { short().unwrap_or(value) }
}

#[test]
fn only_a_plain_finite_number_is_one() {
    assert_eq!(["1", " -0.25 ", "1e3", "+2."].map(|it| number(it).unwrap()), [1.0, -0.25, 1000.0, 2.0]);
    for wrong in ["", "nan", "inf", "-Infinity", "1e999", "1,5", "1,234", "1.234,5", "1 234", "1_000", "12MHz", "0x10"]
    {
        assert!(number(wrong).is_err(), "{wrong}");
    }
    assert_eq!([191.683_471_679_687_5, 123_456_789.0, 0.1 + 0.2].map(rounded), [191.6835, 123_456_789.0, 0.3]);
}
