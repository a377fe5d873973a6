//! Results to standard output; progress, notes and warnings to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressStyle};
use polyad::solve::Progress;
use polyad::{Error, Observer, Result};

use crate::describe::Description;

pub struct Console {
    pub json: bool,
    quiet: bool,
    /// The warnings that were shown.
    pub warnings: Vec<String>,
    /// The stage that is running, and its bar. The bar draws only on a terminal.
    bar: Option<(String, ProgressBar)>,
}

/// `text` with its control characters spelled out, so that a label or a file name cannot drive the terminal.
pub fn printable(text: impl Display) -> String {
    text.to_string()
        .chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

impl Console {
    pub fn new(json: bool, quiet: bool) -> Self {
        Self { json, quiet, warnings: Vec::new(), bar: None }
    }

    fn clear(&mut self) {
        if let Some((_, bar)) = self.bar.take() {
            bar.finish_and_clear();
        }
    }

    pub fn complain(&mut self, kind: &str, message: impl Display) {
        self.clear();
        let _ = writeln!(io::stderr(), "{kind}: {}", printable(message));
    }

    pub fn warn(&mut self, warnings: impl IntoIterator<Item = impl Display>) {
        for warning in warnings {
            self.complain("warning", &warning);
            self.warnings.push(printable(warning));
        }
    }

    pub fn note(&mut self, notes: impl IntoIterator<Item = impl Display>) {
        if !self.quiet {
            notes.into_iter().for_each(|note| self.complain("note", note));
        }
    }

    pub fn print(&mut self, text: &[u8]) -> Result<()> {
        self.clear();
        let mut out = io::stdout().lock();
        out.write_all(text)
            .and_then(|()| out.flush())
            .map_err(|source| Error::Io { path: "standard output".into(), source })
    }

    pub fn show(&mut self, description: &Description) -> Result<()> {
        let text = if self.json { format!("{:#}\n", description.json) } else { description.to_string() };
        self.print(text.as_bytes())
    }
}

impl Observer for Console {
    fn progress(&mut self, Progress { stage, done, total }: Progress) {
        if self.quiet {
            return;
        }
        if self.bar.as_ref().is_none_or(|(running, _)| running != stage) {
            self.clear();
            let (bar, template) = match total {
                Some(total) => (ProgressBar::new(total as u64), "{msg} [{bar:30}] {pos}/{len}, {eta} left"),
                None => (ProgressBar::new_spinner(), "{msg} {spinner} step {pos}, {elapsed}"),
            };
            let style = ProgressStyle::with_template(template).expect("the templates are valid").progress_chars("=> ");
            self.bar = Some((stage.to_owned(), bar.with_style(style).with_message(stage.to_owned())));
        }
        self.bar.iter().for_each(|(_, bar)| bar.set_position(done as u64));
    }
}
