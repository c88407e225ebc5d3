//! The shapes of an SVG picture. Colours are attributes, so it also shows where styles are forbidden, as on a page that
//! Jenkins serves.

use common::escape::xml;

/// That of the page.
pub const WIDTH: f64 = 960.0;
pub const INK: &str = "class=\"ink\" fill=\"#1f2328\"";
pub const DIM: &str = "class=\"dim\" fill=\"#59636e\"";
pub const GRID: &str = "class=\"grid\" stroke=\"#eaeef2\"";
const DARK: &str = "@media (prefers-color-scheme:dark){.paper{fill:#0d1117}.ink{fill:#e6edf3}.dim{fill:#9198a1}\
                    .track{fill:#262c36}.grid{stroke:#21262d}.mark{stroke:#e6edf3}}";

#[derive(Default)]
pub struct Canvas {
    pub out: String,
}

impl Canvas {
    pub fn text(&mut self, x: f64, y: f64, style: &str, text: &str) {
        self.out += &format!("<text x=\"{x:.1}\" y=\"{y:.1}\" {style}>{}</text>\n", xml(text));
    }

    pub fn upright(&mut self, x: f64, top: f64, bottom: f64, style: &str) {
        self.out += &format!("<path d=\"M{x:.1} {top:.1}V{bottom:.1}\" {style}/>\n");
    }

    pub fn rect(&mut self, [x, y, width, height]: [f64; 4], style: &str, title: &str) {
        let place = format!("x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\"");
        self.out += &format!("<rect {place} rx=\"1.5\" {style}><title>{}</title></rect>\n", xml(title));
    }

    pub fn finish(self, [width, height]: [f64; 2], label: &str) -> String {
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
             role=\"img\" aria-label=\"{label}\" font-family=\"system-ui, sans-serif\" font-size=\"11\">\n\
             <style>{DARK}</style>\n<rect class=\"paper\" width=\"{width}\" height=\"{height}\" rx=\"6\" fill=\"#fff\"/>\n{}</svg>",
            self.out
        )
    }
}
