//! `--url`, against servers that fail in the ways that real ones do.

use std::fs;

use common::Exit;

use super::server::{Request, Server, cut, ranged, whole};
use super::{entries, noise, nothing_is_left_over};
use crate::harness::{Sandbox, have};

const SIZE: usize = 300_000;
const PIECE: usize = 100_000;

/// Downloads from a server that answers as told, checks that `noise(1, SIZE)` came, and gives where each request began.
#[track_caller]
fn starts_of(flags: &str, answer: impl Fn(&Request, &[u8]) -> Vec<u8> + Send + 'static) -> Vec<Option<usize>> {
    let (ci, body) = (Sandbox::new(), noise(1, SIZE));
    let server = Server::start(move |request| answer(request, &body));
    ci.sh(&format!("for dest in a b; do cache-fetch get k $dest {flags} --url {}; done", server.url())).succeeds();
    assert!(["a", "b"].iter().all(|dest| fs::read(ci.path(dest)).unwrap() == noise(1, SIZE)));
    nothing_is_left_over(&ci);
    server.starts()
}

#[test]
fn a_broken_download_resumes_for_as_long_as_it_gets_further() {
    if have("curl") {
        let starts = starts_of("--retries 1", |request, body| ranged(request, "", body, PIECE));
        assert_eq!(starts, [None, Some(PIECE), Some(2 * PIECE)]);
    }
}

#[test]
fn a_server_that_cannot_resume_is_asked_for_everything_again() {
    if have("curl") {
        let starts = starts_of("", |request, body| cut("200 OK", "", body, [PIECE, SIZE][request.number.min(1)]));
        assert_eq!(starts, [None, Some(PIECE), None]);
    }
}

#[test]
fn a_file_that_changes_between_tries_is_not_spliced() {
    if !have("curl") {
        return;
    }
    let told = starts_of("", |request, body| match request.number {
        0 => ranged(request, "ETag: \"old\"\r\n", &noise(2, SIZE), PIECE),
        1 if request.header("If-Range") != Some("\"old\"") => whole("400 No If-Range", "", b""),
        _ => ranged(request, "ETag: \"new\"\r\n", body, SIZE),
    });
    let digest = format!("--sha256 {}", common::digest::of(&noise(1, SIZE)));
    let untold = starts_of(&digest, |request, body| match request.number {
        0 => ranged(request, "", &noise(2, SIZE), PIECE),
        _ => ranged(request, "", body, SIZE),
    });
    assert_eq!([told, untold], [[None, Some(PIECE), None]; 2]);
}

#[test]
fn redirects_are_followed_and_a_busy_server_is_asked_again() {
    if have("curl") {
        let starts = starts_of("", |request, body| match request.number {
            0 => whole("302 Found", "Location: /there\r\n", b"moved"),
            1 => ranged(request, "", body, PIECE),
            2 => whole("503 Busy", "Retry-After: 0\r\n", b"busy"),
            _ => ranged(request, "", body, SIZE),
        });
        assert_eq!(starts, [None, None, Some(PIECE), Some(PIECE)]);
    }
}

#[test]
fn an_error_page_or_a_short_body_is_never_cached() {
    if !have("curl") {
        return;
    }
    let ci = Sandbox::new();
    ci.write("dest", "old");
    for (response, exit, says, requests) in [
        (whole("404 Not Found", "", b"page"), Exit::NotFound, "404", 1),
        (whole("403 Forbidden", "", b"page"), Exit::Unavailable, "403", 1),
        (whole("302 Found", "", b"page"), Exit::Unavailable, "302", 1),
        (whole("500 Oops", "", b"page"), Exit::Unavailable, "500", 2),
        (cut("200 OK", "", b"half of it", 4), Exit::Unavailable, "(18)", 3),
        (Vec::new(), Exit::Unavailable, "(52)", 2),
    ] {
        let server = Server::start(move |_| response.clone());
        ci.sh(&format!("cache-fetch get k dest --retries 1 --url {}", server.url())).fails_with(exit).stderr_has(says);
        assert_eq!((server.requests().len(), ci.read("dest"), entries(&ci)), (requests, "old".to_owned(), vec![]));
    }
    let server = Server::start(|_| whole("200 OK", "", b"other"));
    ci.sh(&format!("cache-fetch get k dest --sha256 {} --url {}", "a".repeat(64), server.url()))
        .fails_with(Exit::BadInput)
        .stderr_has(&"a".repeat(64))
        .stderr_has(&common::digest::of(b"other"));
    assert_eq!((ci.read("dest"), entries(&ci)), ("old".to_owned(), vec![]));
}

#[test]
fn the_oldest_curl_retries_resumes_and_knows_a_missing_file() {
    if !have("curl-7.52") {
        return;
    }
    let (ci, body) = (Sandbox::new(), noise(1, SIZE));
    ci.script("bin/curl", r#"exec curl-7.52 "$@""#);
    let server = Server::start(move |request| match request.number {
        0 | 2 => whole("503 Busy", "Retry-After: 0\r\n", b"busy"),
        1 => ranged(request, "", &body, PIECE),
        3 => ranged(request, "", &body, SIZE),
        _ => whole("404 Not Found", "", b"page"),
    });
    ci.sh(&format!("cache-fetch get a dest --url {}", server.url())).succeeds();
    ci.sh(&format!("cache-fetch get b dest --url {}", server.url())).fails_with(Exit::NotFound);
    assert!(fs::read(ci.path("dest")).unwrap() == noise(1, SIZE));
    assert_eq!(server.starts(), [None, None, Some(PIECE), Some(PIECE), None]);
}

#[test]
fn credentials_reach_the_server_and_no_log_or_record() {
    if !have("curl") {
        return;
    }
    let ci = Sandbox::new().with("SHARDYARD_LOG", "trace");
    let (root, snapshot) = (ci.path("root"), ci.path("during"));
    let server = Server::start(move |request| {
        // The lock's records exist only while the download runs.
        std::process::Command::new("cp").arg("-r").args([&root, &snapshot]).status().unwrap();
        whole(["500 Oops", "200 OK", "403 No"][request.number.min(2)], "", b"")
    });
    let url = format!("http://ci:SECRET@{}/file[1]?token=SECRET", server.address);
    ci.run(&["cache-fetch", "get", &url, "dest", "--url", &url]).succeeds().never_says("SECRET");
    let asked = &server.requests()[0];
    assert!(asked.head.starts_with("GET /file[1]?token=SECRET "));
    assert_eq!((asked.header("Authorization"), ci.read("dest")), (Some("Basic Y2k6U0VDUkVU"), String::new()));

    ci.run(&["cache-fetch", "get", "k", "dest", "--url", &url]).fails_with(Exit::Unavailable).never_says("SECRET");
    for urls in [&["--url", &url, "--url", &url][..], &["--url", &url["http://".len()..]]] {
        ci.run(&[&["cache-fetch", "get", "k", "dest"], urls].concat()).fails_with(Exit::Usage).never_says("SECRET");
    }
    ci.sh("cache-fetch list; find root during; find root during -type f -exec cat {} +")
        .succeeds()
        .stdout_has(&server.address)
        .never_says("SECRET");
}

#[test]
fn a_file_url_works_and_a_missing_curl_is_named() {
    let ci = Sandbox::new();
    ci.write("a file", "content");
    ci.sh(r#"PATH=$PWD/bin "$(command -v cache-fetch)" get k dest --url "file://$PWD/a file""#)
        .fails_with(Exit::Unavailable)
        .stderr_has("install curl");
    if have("curl") {
        ci.sh(r#"cache-fetch get k dest --url "file://$PWD/none""#).fails_with(Exit::NotFound);
        ci.sh(r#"cache-fetch get k dest --url "file://$PWD/a file"; cat dest"#).stdout_is("content");
    }
}
