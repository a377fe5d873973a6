//! The cells or the slices of the data that a decomposition finds most surprising.

use std::path::PathBuf;

use maud::Markup;
use polyad::Result;
use polyad::model::Decomposition;
use polyad::tensor::Sparse;
use polyad_io::{is_table, write_rows};
use serde_json::{Value, json};

use crate::console::Console;
use crate::describe::Description;
use crate::report::arrays::Names;
use crate::report::{figure, section, table};

/// The anomalies that are printed, and shown on a page.
const SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Anomalies")]
pub struct Anomalies {
    /// Write the cells that are most surprising under the model, as a table
    #[arg(long, value_name = "FILE", value_parser = table_path)]
    pub anomalies: Option<PathBuf>,
    /// Rank the slices of this mode in place of the cells, and print the ten most surprising
    #[arg(long, value_name = "MODE")]
    by: Option<String>,
    /// The most rows that --anomalies writes
    #[arg(long, value_name = "N", default_value_t = 1000, requires = "anomalies")]
    top: usize,
}

fn table_path(text: &str) -> std::result::Result<PathBuf, &'static str> {
    let is_written = polyad_io::check_data_output(text.as_ref()).is_ok();
    if is_written && is_table(text.as_ref()) {
        Ok(text.into())
    } else {
        Err("the name must end in .csv, .tsv or .xlsx")
    }
}

/// A table of anomalies, the most surprising first. Each row has labels and then numbers.
pub struct Ranking {
    /// What is ranked: cells, or the name of a mode.
    subject: String,
    header: Vec<String>,
    rows: Vec<(Vec<String>, Vec<f64>)>,
}

impl Anomalies {
    pub fn are_wanted(&self) -> bool {
        self.anomalies.is_some() || self.by.is_some()
    }

    /// The mode whose slices are ranked, if any is.
    pub fn mode(&self, names: &Names, order: usize) -> Result<Option<usize>> {
        self.by.as_ref().map(|name| names.position(name, order)).transpose()
    }

    /// Ranks the anomalies, and writes them if that is wanted.
    pub fn rank(&self, model: &Decomposition, data: &Sparse, console: &mut Console) -> Result<Ranking> {
        let names = Names(&model.modes);
        let order = data.shape().len();
        let count = self.top.max(SHOWN);
        let header = |modes: Vec<usize>, numbers: &[&str]| {
            modes.into_iter().map(|mode| names.mode(mode)).chain(numbers.iter().map(|&name| name.to_owned())).collect()
        };
        let ranking = match self.mode(&names, order)? {
            Some(mode) => Ranking {
                subject: names.mode(mode),
                header: header(vec![mode], &["total", "misfit", "profile", "surprise"]),
                rows: (model.unusual_slices(data, mode, count, console)?.into_iter())
                    .map(|own| {
                        (vec![names.level(mode, own.index)], vec![own.total, own.misfit, own.profile, own.surprise])
                    })
                    .collect(),
            },
            None => Ranking {
                subject: "cells".into(),
                header: header((0..order).collect(), &["value", "expected", "surprise"]),
                rows: (model.unusual_cells(data, count, console)?.into_iter())
                    .map(|own| (names.levels(&own.index), vec![own.value, own.expected, own.surprise]))
                    .collect(),
            },
        };
        let rows = || ranking.rows.iter().take(self.top).cloned();
        self.anomalies.iter().try_for_each(|path| write_rows(path, None, &ranking.header, rows()))?;
        Ok(ranking)
    }
}

impl Ranking {
    fn shown(&self) -> &[(Vec<String>, Vec<f64>)] {
        &self.rows[..self.rows.len().min(SHOWN)]
    }

    pub fn describe(&self, description: &mut Description) {
        let labels: Vec<String> = self.shown().iter().map(|(labels, _)| labels.join(" ")).collect();
        description.line("most surprising", format!("{}: {}", self.subject, labels.join(", ")));
        let record = |(labels, numbers): &(Vec<String>, Vec<f64>)| {
            let cells = labels.iter().map(|label| json!(label)).chain(numbers.iter().map(|number| json!(number)));
            Value::Object(self.header.iter().cloned().zip(cells).collect())
        };
        description.json["anomalies"] = self.shown().iter().map(record).collect();
    }

    pub fn section(&self) -> Markup {
        let row = |(labels, numbers): &(Vec<String>, Vec<f64>)| {
            labels.iter().cloned().chain(numbers.iter().copied().map(figure)).collect()
        };
        let rows: Vec<Vec<String>> = [self.header.clone()].into_iter().chain(self.shown().iter().map(row)).collect();
        let guide = if self.header.iter().any(|name| name == "misfit") {
            "The misfit says how much worse the model fits a slice than the others, and the profile how unusual its mix \
             of components is. Both are in standard deviations."
        } else {
            "The surprise is about minus the logarithm of the chance of so large a difference from the expected value."
        };
        section(&format!("Most surprising: {}", self.subject), guide, table(&rows))
    }
}
