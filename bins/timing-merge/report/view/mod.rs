//! The formats. Text, Markdown and HTML show one [`page`], each with its own limits and its own escapes.

mod html;
mod json;
mod junit;
mod markdown;
mod page;
mod svg;
mod text;

pub use html::html;
pub use json::json;
pub use junit::junit;
pub use markdown::markdown;
pub use svg::svg;
pub use text::text;

/// The first line of `text`, of at most `most` characters.
fn clipped(text: &str, most: usize) -> String {
    let line = text.lines().next().unwrap_or_default();
    line.char_indices().nth(most).map_or(line.to_owned(), |(end, _)| format!("{}…", &line[..end]))
}
