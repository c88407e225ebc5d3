//! The formats. Text, Markdown and HTML show one [`page`], each with its own limits and its own escapes.

mod cause;
mod clip;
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
