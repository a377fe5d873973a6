//! The options of a decomposition that `decompose`, `study` and `monitor` share.

use polyad::decompose::{Loss, ModeId, OnModes, Rank};
use polyad::model::{MethodName, Modes, Request};
use polyad::solve::Stopping;
use polyad::{Error, Result};

use crate::choice;

#[derive(clap::Args)]
pub struct Fitting {
    /// Ceiling of the search for a rank [default: 64; for a monitor, 6]
    #[arg(long, value_name = "N")]
    max_rank: Option<usize>,
    /// Modes to centre across, by number or name, or `none`
    #[arg(long, value_name = "MODES", value_parser = steps)]
    center: Option<Modes>,
    /// Modes to scale within, after centring, so that their slices count alike; or `none`
    #[arg(long, value_name = "MODES", value_parser = steps)]
    scale: Option<Modes>,
    /// Ignore outliers, and flag them
    #[arg(long)]
    pub robust: bool,
    /// For cp: squares, huber, poisson, bernoulli or gamma [default: squares]
    #[arg(long, value_parser = choice::<Loss>)]
    loss: Option<Loss>,
    #[command(flatten)]
    constraints: Constraints,
    /// For cp: accelerated or als. For hosvd: sequential, classical or randomized. For svd-l1 and hosvd-l1: adaptive or thesis [default: the first]
    #[arg(long)]
    variant: Option<String>,
    /// Relative accuracy at which to stop
    #[arg(long)]
    tol: Option<f64>,
    /// Cap on the iterations
    #[arg(long, value_name = "N")]
    max_iter: Option<usize>,
}

#[derive(clap::Args)]
struct Constraints {
    /// For cp, parafac2 and tucker: keep the factors non-negative; all of them, or those of some modes, such as --nonnegative=0,time
    #[arg(long, value_name = "MODES", value_parser = modes, num_args = 0..=1, require_equals = true, default_missing_value = "all")]
    nonnegative: Option<OnModes>,
    /// For cp: give each column of these modes one peak; `all`, or modes by number or name
    #[arg(long, value_name = "MODES", value_parser = modes)]
    unimodal: Option<OnModes>,
    /// For cp: make each column of these modes non-negative with the sum 1
    #[arg(long, value_name = "MODES", value_parser = modes)]
    simplex: Option<OnModes>,
    /// For cp: smooth the columns of these modes; time=0.5 gives a strength [default strength: chosen on held-out entries]
    #[arg(long, value_name = "MODES", value_parser = modes)]
    smooth: Option<OnModes>,
    /// For cp: make the columns of these modes sparse; a strength is as for --smooth
    #[arg(long, value_name = "MODES", value_parser = modes)]
    l1: Option<OnModes>,
    /// For cp: shrink the components; a strength is as for --smooth
    #[arg(long, value_name = "MODES", value_parser = modes)]
    ridge: Option<OnModes>,
}

/// A mode, and what follows its `=`.
pub fn mode_and_value(text: &str) -> (ModeId, Option<&str>) {
    let (mode, value) = text.rsplit_once('=').map_or((text, None), |(mode, value)| (mode, Some(value.trim())));
    (mode.trim().parse().map_or_else(|_| ModeId::Name(mode.trim().into()), ModeId::Number), value)
}

fn modes(text: &str) -> std::result::Result<OnModes, &'static str> {
    let with_strength = |text: &str| {
        let (mode, strength) = mode_and_value(text);
        Ok((mode, strength.map(str::parse).transpose().map_err(|_| "write it as all, as 0,time or as time=0.5")?))
    };
    let modes = text.split(',').map(with_strength).collect::<std::result::Result<Vec<_>, _>>()?;
    Ok(match &modes[..] {
        [(ModeId::Name(name), strength)] if name == "all" => strength.map_or(OnModes::All(true), OnModes::AllWith),
        _ => OnModes::SomeWith(modes),
    })
}

pub fn mode(text: &str) -> std::result::Result<ModeId, &'static str> {
    Ok(text.trim().parse().map_or_else(|_| ModeId::Name(text.trim().into()), ModeId::Number))
}

fn steps(text: &str) -> std::result::Result<Modes, &'static str> {
    if text == "none" {
        Ok(Modes::Usual(false))
    } else {
        text.split(',').map(mode).collect::<std::result::Result<_, _>>().map(Modes::Several)
    }
}

pub fn rank(text: &str) -> std::result::Result<Rank, &'static str> {
    let one = |part: &str| if part.trim() == "whole" { Ok(None) } else { part.trim().parse().map(Some) };
    match text.split(',').map(one).collect::<std::result::Result<Vec<_>, _>>().as_deref() {
        Ok(&[Some(rank)]) => Ok(Rank::All(rank)),
        Ok(ranks) => Ok(Rank::Each(ranks.to_vec())),
        Err(_) => Err("write it as 8, as 8,8,4 or as whole,8,8"),
    }
}

impl Fitting {
    pub fn request(&self, method: MethodName, seed: u64) -> Request {
        let modes = |modes: &Option<OnModes>| modes.clone().unwrap_or_default();
        let Constraints { nonnegative, unimodal, simplex, smooth, l1, ridge } = &self.constraints;
        Request {
            method,
            max_rank: self.max_rank,
            center: self.center.clone(),
            scale: self.scale.clone(),
            loss: self.loss,
            robust: self.robust,
            nonnegative: modes(nonnegative),
            unimodal: modes(unimodal),
            simplex: modes(simplex),
            smooth: modes(smooth),
            l1: modes(l1),
            ridge: modes(ridge),
            variant: self.variant.clone(),
            stopping: Stopping { tolerance: self.tol, max_iterations: self.max_iter },
            seed,
            ..Request::default()
        }
    }
}

pub fn foreign(option: &str) -> Error {
    Error::Invalid(format!("--{} does not apply to this --method", option.replace('_', "-")))
}

/// [`Request::check`], with the options spelled as flags.
pub fn check(request: &Request) -> Result<()> {
    request.foreign_option().map_or_else(|| request.check(), |option| Err(foreign(option)))
}
