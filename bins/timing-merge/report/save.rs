//! `report --save`: the files that a CI system publishes.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;

use common::{IoContext, Result};
use sys::atomic::{self, Access, Draft};

use super::leads::{Attachment, Content};
use super::summary::Summary;
use super::view;

/// It removes nothing from `dir`.
pub fn into(dir: &Path, summary: &mut Summary) -> Result<()> {
    sys::dir::create_all(dir).on("create", dir)?;
    for attachment in summary.attachments.iter_mut().filter(|it| it.withheld.is_none()) {
        if let Err(why) = copy(attachment, &dir.join(&attachment.saved)) {
            log::warn!("{why}");
            attachment.withheld = Some("it could not be copied");
        }
    }
    for (name, text) in [("report.html", view::html(summary, true)), ("report.md", view::markdown(summary))] {
        atomic::write(&dir.join(name), text.as_bytes(), Access::Umask).on("write", &dir.join(name))?;
    }
    let junit = dir.join("junit.xml");
    let mut draft = Draft::new(dir, Access::Umask).on("write in", dir)?;
    let mut out = BufWriter::new(draft.file());
    view::junit(summary, &mut out).and_then(|()| out.flush()).on("write", &junit)?;
    drop(out);
    draft.replace(&junit).on("write", &junit)
}

fn copy(attachment: &Attachment, to: &Path) -> Result<()> {
    fs::create_dir_all(sys::dir::parent(to)).on("create the directory of", to)?;
    match &attachment.content {
        Content::File(from) => fs::copy(from, to).map(drop).on("copy", from),
        Content::Text(text) => fs::write(to, text).on("write", to),
    }
}
