//! Durations and sizes, as flags and configuration write them and as messages show them.

use std::time::Duration;

/// Longer than any build, and short enough that adding it to a clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Reads `90`, `1.5s`, `20m`, `6h`, `14d` or `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let read = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // humantime takes `M` for months, where a user means minutes or megabytes.
        Err(_) if text.contains('M') => None,
        Err(_) => humantime::parse_duration(text).ok(),
    };
    read.filter(|&read| read <= LONGEST)
        .ok_or_else(|| format!("{text:?} is not a duration: write it like 90, 1.5s, 20m, 6h or 14d"))
}

/// Reads `4096`, `500M`, `1.5G` or `120GB`. The multiples are of 1024, as for `du` and `df`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.trim().split_at(text.trim().find(char::is_alphabetic).unwrap_or(text.trim().len()));
    let unit = unit.to_ascii_uppercase();
    let power = ["", "K", "M", "G", "T", "P"]
        .iter()
        .position(|letter| unit.strip_prefix(letter).is_some_and(|rest| matches!(rest, "" | "B" | "IB")));
    let bytes = power.zip(number.trim().parse::<f64>().ok()).map(|(power, number)| number * 1024f64.powi(power as i32));
    bytes
        .filter(|bytes| (0.0..u64::MAX as f64).contains(bytes))
        .map(|bytes| bytes as u64)
        .ok_or_else(|| format!("{text:?} is not a size: write it like 500M or 120G"))
}

pub fn show_duration(duration: Duration) -> String {
    show_seconds(duration.as_secs_f64())
}

/// `0.25s`, `12.5s`, `3m05s`, `2h04m`, `14d03h`.
pub fn show_seconds(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds < 0.995 => format!("{seconds:.2}s"),
        0..60 => format!("{seconds:.1}s"),
        whole @ 60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole @ 3600..172_800 => format!("{}h{:02}m", whole / 3600, whole % 3600 / 60),
        whole => format!("{}d{:02}h", whole / 86_400, whole % 86_400 / 3600),
    }
}

/// `2024-02-29 13:05`, from seconds since 1970. Four centuries have 146,097 days, and then the calendar repeats.
pub fn show_utc(seconds: u64) -> String {
    let (mut year, mut month, mut day) = (1970 + seconds / 86_400 / 146_097 * 400, 1, seconds / 86_400 % 146_097);
    loop {
        let is_leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
        let days = [31, 28 + u64::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1];
        if day < days {
            return format!("{year}-{month:02}-{:02} {:02}:{:02}", day + 1, seconds / 3600 % 24, seconds / 60 % 60);
        }
        (year, month, day) = (year + u64::from(month == 12), month % 12 + 1, day - days);
    }
}

/// `512B`, `1.5K`, `120.0G`.
pub fn show_size(bytes: u64) -> String {
    match bytes.max(1).ilog2() / 10 {
        0 => format!("{bytes}B"),
        power => format!("{:.1}{}", bytes as f64 / 1024f64.powi(power as i32), b" KMGTPE"[power as usize] as char),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_know_leap_years() {
        let dates = [0, 1_709_211_900, 4_107_542_400].map(show_utc);
        assert_eq!(dates, ["1970-01-01 00:00", "2024-02-29 13:05", "2100-03-01 00:00"]);
    }

    #[test]
    fn durations() {
        for (text, millis) in [("90", 90_000), ("1.5s", 1500), ("0", 0), ("20m", 1_200_000), ("1h 30m", 5_400_000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "nan", "inf", "5M", "1e30", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
        assert_eq!([0.25, 59.7, 185.0, 7440.0].map(show_seconds), ["0.25s", "1m00s", "3m05s", "2h04m"]);
    }

    #[test]
    fn sizes() {
        for (text, bytes) in [("7", 7), ("500M", 500 << 20), ("1.5g", 3 << 29), ("2 GiB", 2 << 30), ("1KB", 1024)] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "G", "-1G", "1X", "inf", "99999999P"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
        assert_eq!([0, 1536, 120 << 30].map(show_size), ["0B", "1.5K", "120.0G"]);
    }
}
