//! `polyad evaluate`.

use std::path::PathBuf;

use polyad::evaluate::{Outcome, evaluate};
use polyad::label::{Factor, Label};
use polyad::model::Recognition;
use polyad::score::{Division, Pick, Protocol};
use polyad::{Observed, Result};
use polyad_io::{csv_text, write_file};
use serde_json::json;

use crate::arrays::with_values;
use crate::console::Console;
use crate::describe::{Description, percent};
use crate::gallery::Source;
use crate::method::Options;
use crate::report::{Report, recognition};
use crate::table;

/// The rate of false accepts at which the summary reads each ROC curve.
const FALSE_ACCEPTS: f64 = 1e-3;

#[derive(clap::Args)]
#[command(
    after_help = "WHICH is a factor (a third of its levels), FACTOR:N (N of them), FACTOR=A,B (those levels) or N (N pictures \
of each class). With several, a picture is a probe if all hold it out, and enrolled if none does.\n\n\
Example:\n  polyad evaluate faces/ --pattern '{person}/*_{light}.png' --hold-out light --methods csma,mica,lda"
)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// What to test on [default: a third of each class]
    #[arg(long, value_name = "WHICH", value_parser = division)]
    hold_out: Vec<Division>,
    /// What to fit on; the rest is held out
    #[arg(long, value_name = "WHICH", value_parser = division)]
    enrol: Vec<Division>,
    /// Methods to compare
    #[arg(long, alias = "method", value_delimiter = ',', value_parser = Recognition::NAMES, default_value = "csma,lda,pca")]
    methods: Vec<String>,
    /// Splits to average over [default: 3, or 1 if nothing is random]
    #[arg(long, value_name = "N")]
    repeats: Option<usize>,
    /// Also write the ROC curves, as CSV
    #[arg(long, value_name = "FILE")]
    roc: Option<PathBuf>,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    options: Options,
}

impl Arguments {
    pub fn check(&self) -> Result<()> {
        self.options.check(&self.methods)
    }
}

fn division(text: &str) -> std::result::Result<Division, &'static str> {
    let (factor, pick) = match (text.parse(), text.split_once('='), text.split_once(':')) {
        (Ok(count), ..) => (None, Pick::Count(count)),
        (_, Some((factor, levels)), _) => (Some(factor), Pick::Levels(levels.split(',').map(Label::from).collect())),
        (_, _, Some((factor, count))) => {
            (Some(factor), Pick::Count(count.parse().map_err(|_| "a number must follow the colon")?))
        }
        _ => (Some(text), Pick::Third),
    };
    Ok(Division { factor: factor.map(str::to_owned), pick, enrolled: false })
}

pub fn run(arguments: &Arguments, seed: u64, console: &mut Console) -> Result<()> {
    let Arguments { source, hold_out, enrol, methods, repeats, roc, report, options } = arguments;
    report.check(roc)?;
    let enrolled = enrol.iter().map(|division| Division { enrolled: true, ..division.clone() });
    let protocol = Protocol { divisions: hold_out.iter().cloned().chain(enrolled).collect(), repeats: *repeats, seed };
    let gallery = source.read(options.conform(), &[], roc.as_deref(), console)?;
    let factors = &gallery.factors;
    let splits = protocol.splits(&gallery.factors)?;
    let methods = methods.iter().map(|name| options.method(name, &gallery, seed)).collect::<Result<Vec<_>>>()?;
    let outcomes = with_values!(&gallery.samples, |samples| evaluate(
        &Observed::new(samples.view())?,
        factors,
        &methods,
        &protocol,
        console
    ))?;
    console.warn(outcomes.iter().filter_map(|outcome| outcome.failure.as_ref()));
    if let Some(roc) = roc {
        write_file(roc, |writer| writer.write_all(&curves(&outcomes)))?;
    }
    let sizes: Vec<_> =
        splits.iter().map(|split| json!({ "gallery": split.gallery.len(), "probes": split.probes.len() })).collect();
    let names: Vec<&String> = factors.iter().map(|factor| &factor.name).collect();
    let mut description = Description::new(json!({ "factors": names, "splits": sizes, "outcomes": outcomes }));
    let first = if splits.len() > 1 { format!("{} splits; in the first, ", splits.len()) } else { String::new() };
    let split = format!("{first}{} samples enrolled and {} probes", sizes[0]["gallery"], sizes[0]["probes"]);
    let summary = summary(&outcomes, factors);
    description.line("protocol", &split);
    report.write(&format!("Evaluation on {}", source.input.display()), &description, console, |_| {
        recognition::evaluation(&outcomes, factors, &summary)
    })?;
    if console.json {
        console.show(&description)
    } else {
        console.print(format!("{split}\n\n{}", table::aligned(&summary)).as_bytes())
    }
}

fn summary(outcomes: &[Outcome], factors: &[Factor]) -> Vec<Vec<String>> {
    let accuracy = |outcome: &Outcome, factor: usize| outcome.accuracy.get(factor).cloned().flatten();
    let named: Vec<usize> =
        (0..factors.len()).filter(|&factor| outcomes.iter().any(|own| accuracy(own, factor).is_some())).collect();
    let names = named.iter().map(|&factor| factors[factor].name.as_str());
    let header = ["method"].into_iter().chain(names).chain(["equal error", "accepted at 0.1%", "fit", "predict"]);
    let row = |outcome: &Outcome| -> Vec<String> {
        let shares = named.iter().map(|&factor| {
            accuracy(outcome, factor).map(|own| {
                percent(own.mean)
                    + &if own.splits.len() > 1 { format!(" ± {:.1}", 100.0 * own.deviation) } else { String::new() }
            })
        });
        let roc = outcome.roc.as_ref();
        let rates = [
            roc.map(|roc| format!("{:.2}%", 100.0 * roc.equal_error_rate)),
            roc.and_then(|roc| roc.true_accepts_at(FALSE_ACCEPTS)).map(percent),
        ];
        let times = [outcome.fit_time, outcome.predict_time]
            .map(|time| outcome.failure.is_none().then(|| format!("{time:.2} s")));
        [Some(outcome.method.clone())]
            .into_iter()
            .chain(shares)
            .chain(rates)
            .chain(times)
            .map(|cell| cell.unwrap_or("–".into()))
            .collect()
    };
    [header.map(str::to_owned).collect()].into_iter().chain(outcomes.iter().map(row)).collect()
}

fn curves(outcomes: &[Outcome]) -> Vec<u8> {
    let points = outcomes.iter().filter_map(|outcome| Some((&outcome.method, outcome.roc.as_ref()?))).flat_map(
        |(method, roc)| {
            roc.false_accepts
                .iter()
                .zip(&roc.true_accepts)
                .map(move |(x, y)| vec![method.clone(), x.to_string(), y.to_string()])
        },
    );
    csv_text([["method", "false_accepts", "true_accepts"].map(str::to_owned).to_vec()].into_iter().chain(points))
}
