//! `--report`: a result as one HTML page, which holds no script and loads nothing.

mod run;

use std::io::Write;

use chrono::Utc;
use lockstep_coordinator::console::SHARED_STYLES;
use lockstep_plan::{Counts, Error, Result};
use lockstep_storage::{FileWriter, Location};
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use self::run::run_page;
use crate::blocking;
use crate::terminal::{count, spelled};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'";

#[derive(clap::Args)]
pub struct ReportArgs {
    /// Also write the result as one self-contained HTML page
    #[arg(long, value_name = "FILE", value_parser = html_file)]
    report: Option<String>,
}

/// The extension keeps a slip from overwriting a plan or a snapshot.
fn html_file(text: &str) -> Result<String, &'static str> {
    let is_html = [".html", ".htm"].iter().any(|end| text.to_lowercase().ends_with(end));
    is_html.then(|| text.to_owned()).ok_or("give a name that ends in .html")
}

impl ReportArgs {
    /// Call it before the work, so that a file which cannot be written is refused at once.
    pub async fn create(&self) -> Result<Option<ReportFile>> {
        let location = self.report.as_deref().map(Location::parse).transpose()?;
        blocking(move || location.map(|it| Ok(ReportFile(it.create()?, it))).transpose()).await
    }
}

/// A report's file, which appears only once it is written.
pub struct ReportFile(FileWriter, Location);

pub struct Page {
    pub title: String,
    pub body: Markup,
}

impl ReportFile {
    pub async fn write(self, Page { title, body }: Page) -> Result<()> {
        let Self(mut file, location) = self;
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) " · Lockstep" }
                    style { @for style in SHARED_STYLES { (PreEscaped(style)) } }
                }
                body {
                    main.report {
                        (body)
                        small {
                            "Written by Lockstep " (env!("CARGO_PKG_VERSION")) " at "
                            (Utc::now().format("%F %T UTC"))
                        }
                    }
                }
            }
        };
        blocking(move || {
            file.write_all(page.0.as_bytes()).map_err(|error| Error::io(&location, &error))?;
            file.finish().map(drop)
        })
        .await
    }
}

/// Each kind of change: its count, its title and its class.
pub fn operations(counts: Counts) -> [(u64, &'static str, &'static str); 3] {
    [
        (counts.inserted, "Inserted", "insert"),
        (counts.updated, "Updated", "update"),
        (counts.deleted, "Deleted", "delete"),
    ]
}

pub fn figures(counts: Counts, footer: Markup) -> Markup {
    html! {
        section.panel {
            dl.figures {
                @for (rows, title, class) in operations(counts) {
                    @let class = if rows > 0 { class } else { "muted" };
                    div { dt { (title) } dd.(class) { (count(rows)) } }
                }
                div { dt { "Unchanged" } dd { (count(counts.unchanged)) } }
            }
            footer.muted { (footer) }
        }
    }
}

pub fn panel(title: &str, aside: &str, content: Markup) -> Markup {
    html! { section.panel { header { h2 { (title) } span.muted { (aside) } } (content) } }
}

pub fn table(headings: Markup, rows: Markup) -> Markup {
    html! { div.scroll { table { thead { tr { (headings) } } tbody { (rows) } } } }
}

/// A cell's value, told apart from its look-alikes as on the terminal.
pub fn value(text: &Option<String>) -> Markup {
    html! {
        @if let Some(text) = text { bdi.value { (spelled(text)) } } @else { span.null { "NULL" } }
    }
}

/// A message, with its `quoted` parts as code.
pub fn prose(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// A share as a CSS length.
pub fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}%", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}
