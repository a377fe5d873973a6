//! The options of the methods of recognition.

use polyad::classify::Whitening;
use polyad::label::Factor;
use polyad::linear::Architecture;
use polyad::model::Recognition;
use polyad::multifactor::{Alignment, Basis, Rule};
use polyad::sensing::SketchKind;
use polyad::vision::FrontEnd;
use polyad::{Error, Result};
use polyad_io::Conform;
use serde::Serialize;
use serde_json::{Value, json};

use crate::choice;
use crate::gallery::{Gallery, size};

/// Each field has the name of the library's option that it sets.
#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Options of the method")]
pub struct Options {
    /// Stretch every picture, and later every probe, to this size
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = size)]
    #[serde(skip)]
    resize: Option<[usize; 2]>,
    /// gradients, plain, lighting, gamma or standardized [default: chosen by validation; plain for the linear methods]
    #[arg(long, value_parser = choice::<FrontEnd>)]
    front_end: Option<FrontEnd>,
    /// kernel, subspace, projection or response [default: chosen for each factor by validation]
    #[arg(long, value_parser = choice::<Rule>)]
    rule: Option<Rule>,
    /// Ridge of the rule, as a share of the gallery's variance [default: chosen by validation]
    #[arg(long)]
    ridge: Option<f64>,
    /// Squared width of the kernel, in variances of the gallery [default: chosen by validation]
    #[arg(long)]
    width: Option<f64>,
    /// Whether to replace gross errors before matching [default: unless validation shows that it hurts]
    #[arg(long, value_name = "true|false", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    robust: Option<bool>,
    /// Cut a factor's mode matrix to so many components, such as light=3
    #[arg(long, value_name = "FACTOR=N", value_delimiter = ',', value_parser = rank)]
    rank: Vec<(String, usize)>,
    /// How mode matrices are found: svd, l1, ica or ica-fibres [default: the method's]
    #[arg(long, value_parser = choice::<Basis>)]
    basis: Option<Basis>,
    /// How they are aligned: none, procrustes or stratified [default: the method's]
    #[arg(long, value_parser = choice::<Alignment>)]
    alignment: Option<Alignment>,
    /// hadamard, gaussian, bernoulli, sparse or sampling [default: hadamard]
    #[arg(long, value_parser = choice::<SketchKind>)]
    sketch: Option<SketchKind>,
    /// Share of the values that the sketch keeps; 1 for no sketch [default: set by the distortion]
    #[arg(long, value_name = "SHARE")]
    compression: Option<f64>,
    /// Size the sketch to keep squared distances within 1 ± this [default for csma: 0.1]
    #[arg(long, conflicts_with = "compression")]
    distortion: Option<f64>,
    /// Components of a linear method
    #[arg(long, value_name = "N")]
    components: Option<usize>,
    /// pca: scale every component to unit variance
    #[arg(long, num_args = 0, default_missing_value = "true")]
    whiten: Option<bool>,
    /// lda: from 0 to 1 [default: Ledoit and Wolf's estimate]. scfa, kcfa: added to the covariance [default: by validation]
    #[arg(long)]
    shrinkage: Option<f64>,
    /// lpp: neighbours of each sample within its class [default: 30]
    #[arg(long, value_name = "N")]
    neighbours: Option<usize>,
    /// ica: factorial or basis [default: factorial]
    #[arg(long, value_parser = choice::<Architecture>)]
    architecture: Option<Architecture>,
    /// nmf, scfa, src: penalty that makes the codes sparse
    #[arg(long)]
    alpha: Option<f64>,
    /// scfa, kcfa, cfa: as the thesis prints it
    #[arg(long, num_args = 0, default_missing_value = "true")]
    published: Option<bool>,
    /// scfa: whether the filters are in the space of a kernel [default: true]
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    kernel: Option<bool>,
    /// scfa, kcfa, cfa: none, power or covariance [default: chosen by validation]
    #[arg(long, value_parser = choice::<Whitening>)]
    whitening: Option<Whitening>,
    /// otsdf, cfa: from 0, which bears noise, to 1, which gives sharp peaks [default: 0.3]
    #[arg(long)]
    tradeoff: Option<f64>,
    /// scfa and the K-SVD methods: atoms for each class
    #[arg(long, value_name = "N")]
    atoms: Option<usize>,
    /// The published scfa and the K-SVD methods: atoms in a code [default: 30]
    #[arg(long, value_name = "N")]
    nonzeros: Option<usize>,
    /// scfa: makes the filters L1, with this penalty
    #[arg(long)]
    penalty: Option<f64>,
    /// scfa: puts that penalty on each class's part of a filter
    #[arg(long, num_args = 0, default_missing_value = "true")]
    grouped: Option<bool>,
    /// src: lets a probe have a sparse error of any size
    #[arg(long, num_args = 0, default_missing_value = "true")]
    occlusion: Option<bool>,
}

pub fn rank(text: &str) -> std::result::Result<(String, usize), &'static str> {
    let parts = text.rsplit_once('=').and_then(|(factor, rank)| Some((factor.to_owned(), rank.parse().ok()?)));
    parts.ok_or("write it as FACTOR=N, such as light=3")
}

/// For each factor, the rank that is given for it.
pub fn ranks(given: &[(String, usize)], factors: &[Factor]) -> Result<Vec<Option<usize>>> {
    let mut ranks = vec![None; if given.is_empty() { 0 } else { factors.len() }];
    given
        .iter()
        .try_for_each(|(name, rank)| Factor::position(factors, name).map(|factor| ranks[factor] = Some(*rank)))?;
    Ok(ranks)
}

/// The option of this name, however deep in a method's options it is.
fn find<'a>(options: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    options
        .as_object_mut()?
        .iter_mut()
        .find_map(|(key, value)| if key == name { Some(value) } else { find(value, name) })
}

impl Options {
    pub fn conform(&self) -> Conform {
        Conform { size: self.resize, resize: self.resize.is_some(), colour: None }
    }

    fn given(&self) -> impl Iterator<Item = (String, Value)> {
        let all = json!(self).as_object().cloned().unwrap_or_default();
        all.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([]))
    }

    /// Checks that each option that is given belongs to one of the methods.
    pub fn check(&self, methods: &[String]) -> Result<()> {
        let mut all =
            methods.iter().map(|name| Ok(json!(Recognition::named(name)?))).collect::<Result<Vec<Value>>>()?;
        match self.given().find(|(name, _)| all.iter_mut().all(|method| find(method, name).is_none())) {
            Some((name, _)) => {
                Err(Error::Invalid(format!("--{} is no option of {}", name.replace('_', "-"), methods.join(" or "))))
            }
            None => Ok(()),
        }
    }

    /// The method of this name, with those of the options that it has.
    pub fn method(&self, name: &str, gallery: &Gallery, seed: u64) -> Result<Recognition> {
        let mut method = json!(Recognition::named(name)?);
        let others = [
            ("rank", json!(ranks(&self.rank, &gallery.factors)?)),
            ("seed", json!(seed)),
            ("columns", json!(gallery.columns)),
            ("resize", json!(self.resize.is_some())),
        ];
        for (name, value) in self.given().chain(others.map(|(name, value)| (name.to_owned(), value))) {
            find(&mut method, &name).into_iter().for_each(|option| *option = value.clone());
        }
        serde_json::from_value(method).map_err(|cause| Error::Invalid(cause.to_string()))
    }
}
