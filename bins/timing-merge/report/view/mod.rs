//! The formats. Text, Markdown and HTML show one [`page`], each with its own limits and its own escapes.

pub mod canvas;
mod cause;
pub mod clip;
pub mod html;
mod json;
mod junit;
mod links;
pub mod markdown;
mod metrics;
mod once;
mod origin;
pub mod page;
mod svg;
pub mod text;

pub use html::html;
pub use json::json;
pub use junit::junit;
pub use markdown::markdown;
pub use svg::svg;
pub use text::text;
