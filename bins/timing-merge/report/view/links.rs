//! The links of an HTML page.

use std::collections::HashMap;
use std::path::Path;

use common::escape::xml;
use common::revision::{is_hash, short};
use common::units::show_size;

use super::clip::{LONGEST, clipped};
use crate::report::leads::{Attachment, Content};
use crate::report::summary::Summary;

#[derive(Default)]
pub struct Links<'a> {
    attachments: &'a [Attachment],
    /// Otherwise they lead into the build directory.
    is_saved: bool,
    /// By a commit as it is shown, the address of its page.
    commits: HashMap<&'a str, String>,
}

impl<'a> Links<'a> {
    pub fn of(summary: &'a Summary, is_saved: bool) -> Self {
        let of_failures = summary.failures.all.iter().flat_map(|it| {
            let suspects = it.leads.suspects.iter().flatten().map(|it| &it.commit);
            suspects.chain(&it.origin.since).chain(&it.origin.last_passed)
        });
        let mut commits = HashMap::new();
        for commit in of_failures.chain(&summary.commit).filter(|it| is_hash(it)) {
            if let Some(pages) = &summary.commit_pages {
                commits.entry(short(commit)).or_insert_with(|| format!("{pages}{commit}"));
            }
        }
        Self { attachments: &summary.attachments, is_saved, commits }
    }

    /// `text` as HTML, with a link for each commit in it.
    pub fn text(&self, text: &str) -> String {
        let (text, is_between) = (xml(text), |it: char| !it.is_ascii_alphanumeric());
        let linked = |piece: &str| {
            let (word, after) = piece.split_at(piece.trim_end_matches(is_between).len());
            let link = |page: &String| format!("<a href=\"{}\">{word}</a>{after}", xml(page));
            self.commits.get(word).map_or_else(|| piece.to_owned(), link)
        };
        text.split_inclusive(is_between).map(linked).collect()
    }

    /// Of a place among the summary's attachments. Empty if there is nothing to say of it.
    pub fn file(&self, place: usize) -> String {
        let it = &self.attachments[place];
        let (label, size) = (xml(&clipped(&it.label, LONGEST)), show_size(it.bytes));
        let address = match (self.is_saved, it.withheld, &it.content) {
            (true, Some(why), _) => return format!("{label} <i>{size}, not saved: {why}</i>"),
            (true, None, _) => encoded(&it.saved),
            (false, _, Content::File(path)) => format!("file://{}", encoded(path)),
            (false, _, Content::Text(_)) => return String::new(),
        };
        format!("<a href=\"{address}\">{label}</a> <i>{size}</i>")
    }

    pub fn files(&self, places: &[usize]) -> String {
        Vec::from_iter(places.iter().map(|&it| self.file(it)).filter(|it| !it.is_empty())).join(" · ")
    }
}

fn encoded(path: &Path) -> String {
    let byte = |&byte: &u8| match byte.is_ascii_alphanumeric() || b"/-_.~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    path.as_os_str().as_encoded_bytes().iter().map(byte).collect()
}
