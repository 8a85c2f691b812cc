//! A page of figures in one HTML file.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use cellmosaic_core::{Level, Note};
use sha2::{Digest, Sha256};

use crate::svg::{Picture, gather};
use crate::text::escape;
use crate::{Color, Svg};

const STYLE: &str = include_str!("../assets/page.css");
const SCRIPT: &str = include_str!("../assets/page.js");
const EXPLORER: &str = include_str!("../assets/explorer.html");
const EXPLORER_SCRIPT: &str = concat!(
    include_str!("../assets/view.js"),
    include_str!("../assets/pane.js"),
    include_str!("../assets/explorer.js")
);

/// A plot or a table with its title, as one card of a [`Page`].
#[derive(Clone, Debug, PartialEq)]
pub struct Figure {
    title: String,
    caption: String,
    swatch: Option<Color>,
    content: Content,
}

#[derive(Clone, Debug, PartialEq)]
enum Content {
    Plot(Svg),
    Table { header: Vec<String>, rows: Vec<Vec<String>> },
}

impl Figure {
    /// A plot, with buttons that enlarge it and save it. It takes a quarter of the page's width if it is up to 260
    /// pixels wide, half if up to 560, and otherwise all.
    pub fn plot(title: impl Into<String>, plot: Svg) -> Self {
        let title = title.into();
        Self { content: Content::Plot(plot.labelled(&title)), title, caption: String::new(), swatch: None }
    }

    /// A table of text. `header` may be empty.
    pub fn table(title: impl Into<String>, header: &[&str], rows: Vec<Vec<String>>) -> Self {
        let content = Content::Table { header: header.iter().map(|&name| name.into()).collect(), rows };
        Self { title: title.into(), caption: String::new(), swatch: None, content }
    }

    /// Adds a line or two under the title.
    #[must_use]
    pub fn with_caption(self, caption: impl Into<String>) -> Self {
        Self { caption: caption.into(), ..self }
    }

    /// Puts a dot of this colour before the title.
    #[must_use]
    pub fn with_swatch(self, color: Color) -> Self {
        Self { swatch: Some(color), ..self }
    }

    /// How many quarters of the page's width it takes.
    pub(crate) fn span(&self) -> u8 {
        match &self.content {
            Content::Plot(plot) if plot.size()[0] <= 260.0 => 1,
            Content::Plot(plot) if plot.size()[0] <= 560.0 => 2,
            Content::Table { header, .. } if header.len() <= 5 => 2,
            _ => 4,
        }
    }

    fn html(&self) -> String {
        let content = match &self.content {
            Content::Plot(plot) => {
                let mut html = String::from(r#"<div class="plot">"#);
                plot.write_in_page(&mut html);
                html + "</div>"
            }
            Content::Table { header, rows } => {
                let row = |tag: &str, cells: &[String]| {
                    let cells: String = cells.iter().map(|cell| element(tag, cell)).collect();
                    if cells.is_empty() { cells } else { format!("<tr>{cells}</tr>") }
                };
                let (head, body) = (row("th", header), rows.iter().map(|cells| row("td", cells)).collect::<String>());
                format!(r#"<div class="scroll" tabindex="0"><table>{head}{body}</table></div>"#)
            }
        };
        let class = match self.span() {
            1 => "quarter",
            2 => "half",
            _ => "whole",
        };
        let swatch = self.swatch.map(|color| format!(r#"<i style="background:{color}"></i>"#)).unwrap_or_default();
        let (title, caption) = (escape(&self.title), escape(&self.caption));
        format!(
            "<figure class=\"{class}\"><figcaption><b>{swatch}{title}</b>{caption}</figcaption>{content}</figure>\n"
        )
    }
}

/// A self-contained HTML page that is readable without JavaScript. All text given to it is escaped.
///
/// ```
/// use cellmosaic_report::{Figure, Lines, Page, Series};
///
/// let loss = Series { name: "training".into(), points: vec![[1.0, 0.9], [2.0, 0.4]] };
/// let chart = Lines { series: vec![loss], x_title: "Epoch".into(), y_title: "Loss".into() };
/// let mut page = Page::new("Training", "Two epochs");
/// page.section("Curves").figures([Figure::plot("Loss", chart.svg())]);
/// assert!(page.finish().starts_with("<!DOCTYPE html>"));
/// ```
#[derive(Clone, Debug)]
pub struct Page {
    title: String,
    subtitle: String,
    sections: Vec<String>,
    body: String,
    pictures: Vec<Arc<Picture>>,
    /// What the map to explore shows, as JSON.
    explorer: Option<String>,
}

impl Page {
    /// An empty page under this heading.
    pub fn new(title: impl Into<String>, subtitle: impl Into<String>) -> Self {
        let (title, subtitle) = (title.into(), subtitle.into());
        Self { title, subtitle, sections: Vec::new(), body: String::new(), pictures: Vec::new(), explorer: None }
    }

    /// Starts a section, with a link to it at the top of the page.
    pub fn section(&mut self, title: &str) -> &mut Self {
        self.sections.push(title.into());
        self.body += &format!("<h2 id=\"section-{}\">{}</h2>\n", self.sections.len(), escape(title));
        self
    }

    /// Adds a paragraph.
    pub fn paragraph(&mut self, text: &str) -> &mut Self {
        self.body += &element("p", text);
        self
    }

    /// Adds a row of headline figures, each a label and a value.
    pub fn numbers(&mut self, numbers: &[(&str, String)]) -> &mut Self {
        let card =
            |(label, value): &(&str, String)| format!("<div>{}{}</div>", element("dt", label), element("dd", value));
        self.body += &format!("<dl class=\"numbers\">{}</dl>\n", numbers.iter().map(card).collect::<String>());
        self
    }

    /// Adds notes, with warnings marked.
    pub fn notes<'a>(&mut self, notes: impl IntoIterator<Item = &'a Note>) -> &mut Self {
        let item = |note: &Note| match note.level {
            Level::Info => element("li", &note.message),
            Level::Warning => format!(r#"<li class="warning"><b>Warning:</b> {}</li>"#, escape(&note.message)),
        };
        let items: String = notes.into_iter().map(item).collect();
        if !items.is_empty() {
            self.body += &format!("<ul class=\"notes\">{items}</ul>\n");
        }
        self
    }

    /// Adds figures, side by side as far as they fit.
    pub fn figures(&mut self, figures: impl IntoIterator<Item = Figure>) -> &mut Self {
        self.group("figures", &mut figures.into_iter())
    }

    /// Adds plots of one size in a regular grid.
    pub fn gallery(&mut self, figures: impl IntoIterator<Item = Figure>) -> &mut Self {
        self.group("figures gallery", &mut figures.into_iter())
    }

    fn group(&mut self, class: &str, figures: &mut dyn Iterator<Item = Figure>) -> &mut Self {
        let mut figures = figures.peekable();
        if figures.peek().is_none() {
            return self;
        }
        self.body += &format!("<div class=\"{class}\">");
        for figure in figures {
            self.body += &figure.html();
            if let Content::Plot(plot) = &figure.content {
                gather(&mut self.pictures, plot.pictures());
            }
        }
        self.body += "</div>\n";
        self
    }

    /// Adds figures that a click on `summary` shows and hides.
    pub(crate) fn folded(&mut self, summary: &str, is_open: bool, figures: impl IntoIterator<Item = Figure>) {
        self.body += &format!("<details{}>{}", if is_open { " open" } else { "" }, element("summary", summary));
        self.figures(figures).body += "</details>\n";
    }

    /// Adds a box of sentences under a heading. `class` is ours, and colours it.
    pub(crate) fn verdict(&mut self, class: &'static str, heading: &str, sentences: &[String]) -> &mut Self {
        let text = String::from_iter(sentences.iter().map(|sentence| element("p", sentence)));
        self.body += &format!("<section class=\"verdict {class}\">{}{text}</section>\n", element("h2", heading));
        self
    }

    /// Adds the frame of the map to explore, which shows once it is [given its data](Self::set_explorer).
    pub(crate) fn explorer_frame(&mut self) -> &mut Self {
        self.body += EXPLORER;
        self
    }

    /// The page must have a plot with each picture that `json` names.
    pub(crate) fn set_explorer(&mut self, json: String) {
        self.explorer = Some(json);
    }

    /// About the bytes of the document so far.
    pub(crate) fn len(&self) -> usize {
        self.body.len() + self.pictures.iter().map(|picture| picture.element.len()).sum::<usize>()
    }

    /// The whole document.
    pub fn finish(self) -> String {
        let link =
            |(number, title): (usize, &String)| format!(r##"<a href="#section-{number}">{}</a>"##, escape(title));
        let links: String = (1..).zip(&self.sections).map(link).collect();
        let (title, subtitle) = (escape(&self.title), escape(&self.subtitle));
        let scripts = Vec::from_iter(self.explorer.iter().map(|_| EXPLORER_SCRIPT).chain([SCRIPT]));
        // The browser itself then refuses any other script, and anything from outside the file.
        let hash = |script: &&str| format!(" 'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(as_parsed(script))));
        let hashes = String::from_iter(scripts.iter().map(hash));
        let head = format!(
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" \
             content=\"default-src 'none'; img-src data: blob:; style-src 'unsafe-inline'; script-src{hashes}\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <link rel=\"icon\" href=\"data:,\"><title>{title}</title>\n<style>\n{STYLE}</style></head>\n\
             <body><header><h1>{title}</h1><p>{subtitle}</p></header><nav><div>{links}</div></nav><main>\n"
        );
        let mut parts = vec![head.as_str(), &self.body, "</main>"];
        if !self.pictures.is_empty() {
            parts.push(r#"<svg xmlns:xlink="http://www.w3.org/1999/xlink" id="pictures" aria-label="Images"><defs>"#);
            parts.extend(self.pictures.iter().map(|picture| picture.element.as_str()).chain(["</defs></svg>"]));
        }
        // JSON has this character only within strings, where the escape means the same and cannot end the element.
        let data = self.explorer.map(|json| json.replace('<', "\\u003c"));
        parts
            .extend(data.iter().flat_map(|json| [r#"<script type="application/json" id="marks">"#, json, "</script>"]));
        parts.extend(scripts.into_iter().flat_map(|script| [r#"<script type="module">"#, script, "</script>"]));
        parts.push("</body></html>\n");
        parts.concat()
    }
}

/// A browser hashes a script after it has changed Windows' line ends, which a checkout may have.
fn as_parsed(script: &str) -> String {
    script.replace("\r\n", "\n")
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", escape(text))
}
