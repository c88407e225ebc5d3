//! What one run of curl came to, and what to do next.

use std::time::Duration;

use common::Exit;

// curl's exit codes.
const MALFORMED: &[u8] = &[1, 3];
const WRITE_FAILED: u8 = 23;
const CANNOT_RESUME: &[u8] = &[33, 36];
const NO_SUCH_FILE: &[u8] = &[37, 78];
/// Names that did not resolve, connections that failed, stalled or were cut, and short bodies.
const PASSING: &[u8] = &[5, 6, 7, 16, 18, 28, 35, 52, 55, 56, 92];

/// Which file a part belongs to, as far as the server said.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    /// A strong ETag, or else the time of the last change.
    pub validator: Option<String>,
    total: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Reply {
    code: u8,
    message: String,
    /// Of the last HTTP response, after any redirects.
    status: Option<u16>,
    validator: Option<String>,
    /// The size of the whole file.
    pub total: Option<u64>,
    pub retry_after: Option<Duration>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Done,
    Retry(String),
    /// What we hold cannot be continued.
    StartOver,
    GiveUp(Exit, String),
}

impl Reply {
    /// From the headers that curl dumped, its exit code and its message.
    pub fn read(headers: &str, code: u8, message: &str) -> Self {
        let lines: Vec<&str> = headers.lines().collect();
        let last = lines.iter().rposition(|line| line.starts_with("HTTP/")).map_or(&[][..], |at| &lines[at..]);
        let header = |name: &str| {
            let fields = last.iter().filter_map(|line| line.split_once(':'));
            fields.filter(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim()).next()
        };
        let status = last.first().and_then(|line| line.split_whitespace().nth(1)?.parse().ok());
        let total = match status {
            Some(206) => header("content-range").and_then(|range| range.rsplit('/').next()),
            _ => header("content-length").filter(|_| header("transfer-encoding").is_none()),
        };
        let validator = header("etag").filter(|tag| !tag.starts_with("W/")).or_else(|| header("last-modified"));
        Self {
            code,
            message: if message.is_empty() { format!("curl failed with status {code}") } else { message.to_owned() },
            status,
            validator: validator.map(str::to_owned),
            total: total.and_then(|total| total.parse().ok()),
            retry_after: header("retry-after").and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs),
        }
    }

    pub fn is_error_page(&self) -> bool {
        self.status.is_some_and(|status| status >= 400)
    }

    /// `None` if what came is not the start of the file.
    pub fn version(&self) -> Option<Version> {
        matches!(self.status, None | Some(200 | 203 | 206))
            .then(|| Version { validator: self.validator.clone(), total: self.total })
    }

    /// `held` is the version that we asked to continue, and `size` is how much we have now.
    pub fn judge(&self, held: Option<&Version>, size: u64) -> Next {
        let message = self.message.clone();
        if held.is_some_and(|held| self.does_not_continue(held)) {
            return Next::StartOver;
        }
        let total = self.total.or(held.and_then(|held| held.total));
        match (self.status, self.code) {
            (Some(status @ (408 | 425 | 429 | 500..)), _) => Next::Retry(format!("HTTP status {status}")),
            (Some(status @ (404 | 410)), _) => Next::GiveUp(Exit::NotFound, format!("HTTP status {status}")),
            (Some(status), code) if status >= 400 || code == 0 && self.version().is_none() => {
                Next::GiveUp(Exit::Unavailable, format!("HTTP status {status}"))
            }
            (Some(206), 0) if total.is_none() => Next::Retry("the server sent a part of unknown size".to_owned()),
            (_, 0) => match total {
                Some(total) if total != size => Next::Retry(format!("{size} of {total} bytes came")),
                _ => Next::Done,
            },
            (_, code) if PASSING.contains(&code) => Next::Retry(message),
            (_, code) if NO_SUCH_FILE.contains(&code) => Next::GiveUp(Exit::NotFound, message),
            (_, code) if MALFORMED.contains(&code) => Next::GiveUp(Exit::Usage, message),
            (_, WRITE_FAILED) => Next::GiveUp(Exit::Io, message),
            _ => Next::GiveUp(Exit::Unavailable, message),
        }
    }

    fn does_not_continue(&self, held: &Version) -> bool {
        fn differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
            a.is_some() && b.is_some() && a != b
        }
        match self.status {
            // A proxy's "200 Connection established" comes before a failure too, and says nothing of the file.
            Some(200 | 203) if self.code == 0 => true,
            Some(416) => true,
            Some(400..) => false,
            Some(206) if differ(&self.validator, &held.validator) || differ(&self.total, &held.total) => true,
            _ => CANNOT_RESUME.contains(&self.code),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(headers: &str, code: u8) -> Reply {
        Reply::read(&headers.replace('|', "\r\n"), code, "said")
    }

    #[test]
    fn only_a_whole_body_is_done() {
        let retry = |why: &str| Next::Retry(why.to_owned());
        let give_up = |exit, why: &str| Next::GiveUp(exit, why.to_owned());
        for (headers, code, next) in [
            ("HTTP/1.1 302 Found|Content-Length: 0||HTTP/2 200|content-length: 9||", 0, Next::Done),
            ("", 0, Next::Done),
            ("HTTP/1.1 200 OK|Content-Length: 20||", 18, retry("said")),
            ("HTTP/1.1 206 Part|Content-Range: bytes 0-8/20|Content-Length: 9||", 0, retry("9 of 20 bytes came")),
            ("HTTP/1.1 503 Busy||", 22, retry("HTTP status 503")),
            ("HTTP/1.1 302 Found|Location: x||", 7, retry("said")),
            ("HTTP/1.1 302 Found||", 0, give_up(Exit::Unavailable, "HTTP status 302")),
            ("HTTP/1.1 202 Accepted||", 0, give_up(Exit::Unavailable, "HTTP status 202")),
            ("HTTP/1.1 401 Who||", 0, give_up(Exit::Unavailable, "HTTP status 401")),
            ("HTTP/1.1 404 No||", 22, give_up(Exit::NotFound, "HTTP status 404")),
            ("", 60, give_up(Exit::Unavailable, "said")),
        ] {
            assert_eq!(reply(headers, code).judge(None, 9), next, "{headers}");
        }
    }

    #[test]
    fn parts_of_two_versions_are_never_joined() {
        let held = reply("HTTP/1.1 200 OK|ETag: \"a\"|Content-Length: 20||", 18).version();
        for (headers, code, next) in [
            ("HTTP/1.1 206 Part|ETag: \"a\"|Content-Range: bytes 9-19/20||", 0, Next::Done),
            ("HTTP/1.1 206 Part|ETag: \"b\"|Content-Range: bytes 9-19/20||", 0, Next::StartOver),
            ("HTTP/1.1 206 Part|Content-Range: bytes 9-20/21||", 18, Next::StartOver),
            ("HTTP/1.1 200 OK|Content-Length: 20||", 33, Next::StartOver),
            ("HTTP/1.1 200 OK|Content-Length: 20||", 0, Next::StartOver),
            ("HTTP/1.1 416 No||", 0, Next::StartOver),
        ] {
            assert_eq!(reply(headers, code).judge(held.as_ref(), 20), next, "{headers}");
        }
    }
}
