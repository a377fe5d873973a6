//! `--report`: one page that needs no other file. It opens with the verdict in words.

pub mod arrays;
pub mod chart;
pub mod components;
mod events;
pub mod monitoring;
pub mod panel;
pub mod pictures;
pub mod recognition;
pub mod repair;

use std::path::PathBuf;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use polyad::Result;
use polyad_io::{check_output, write_file};

use crate::console::Console;
use crate::describe::Description;

#[derive(clap::Args)]
pub struct Report {
    /// Also write a page to judge the result by
    #[arg(long, value_name = "PAGE.html", value_parser = html_path)]
    report: Option<PathBuf>,
}

fn html_path(text: &str) -> std::result::Result<PathBuf, &'static str> {
    if [".html", ".htm"].iter().any(|end| text.to_lowercase().ends_with(end)) {
        Ok(text.into())
    } else {
        Err("the name must end in .html")
    }
}

/// What a command has to say and to show.
pub struct Page {
    pub verdict: String,
    pub sections: Vec<Markup>,
}

impl Report {
    pub fn path(&self) -> Option<&PathBuf> {
        self.report.as_ref()
    }

    /// Checks, before any work is done, that the page can be written and is none of these files.
    pub fn check<'a>(&'a self, others: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        self.report.iter().try_for_each(|page| check_output(page, []))?;
        crate::outputs::ensure_distinct(others.into_iter().chain(&self.report))
    }

    /// Writes the page, if one is wanted, with the warnings that the console has shown.
    pub fn write(
        &self,
        title: &str,
        description: &Description,
        console: &mut Console,
        make: impl FnOnce(&mut Console) -> Result<Page>,
    ) -> Result<()> {
        let Some(path) = &self.report else { return Ok(()) };
        let Page { verdict, sections } = make(console)?;
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'";
                    title { "polyad: " (title) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { (title) }
                    .verdict.doubt[!console.warnings.is_empty()] {
                        p { (verdict) }
                        @for warning in &console.warnings { p { strong { "Warning: " } (warning) "." } }
                        @if console.warnings.is_empty() { p { "There were no warnings." } }
                    }
                    @for section in sections { (section) }
                    (section("In figures", concat!("As polyad ", env!("CARGO_PKG_VERSION"), " printed them."), html! {
                        table { @for (name, text) in description.lines() { tr { th { (name) } td { (text) } } } }
                    }))
                }
            }
        };
        write_file(path, |writer| writer.write_all(page.0.as_bytes()))
    }
}

/// A heading, a line on how to read what follows, and that.
pub fn section(heading: &str, guide: &str, body: Markup) -> Markup {
    html! { h2 { (heading) } p { (guide) } (body) }
}

pub fn figures(all: impl IntoIterator<Item = Markup>) -> Markup {
    html! { .figures { @for figure in all { (figure) } } }
}

/// The first row is the header.
pub fn table(rows: &[Vec<String>]) -> Markup {
    html! { .table { table {
        @for (number, row) in rows.iter().enumerate() { tr { @for cell in row { @if number == 0 { th { (cell) } } @else { td { (cell) } } } } }
    } } }
}

/// A number to four digits.
pub fn figure(value: f64) -> String {
    let rounded: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-3..1e7).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}
