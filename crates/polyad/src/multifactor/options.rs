//! The parts that a multifactor model is made of.

use serde::{Deserialize, Serialize};

use super::Rule;
use crate::Result;
use crate::error::ensure;
use crate::label::Factor;
use crate::sensing::{Sketch, SketchKind, johnson_lindenstrauss};
use crate::vision::FrontEnd;

/// The distortion of CSMA's sketch, unless an option says otherwise.
const DISTORTION: f64 = 0.1;
/// The share of the values that the published CSMA keeps: from there up, the thesis finds little change (§6.1.2).
const PUBLISHED_SHARE: f64 = 0.5;
/// It keeps at least so many, since fewer would not hold a useful pixel basis. Empirical.
const FEWEST_KEPT: usize = 128;

/// A published choice of parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Variant {
    /// The N-mode SVD (Vasilescu and Terzopoulos 2002).
    TensorFaces,
    /// Multilinear ICA (Vasilescu and Terzopoulos 2005): [`Basis::Ica`].
    Mica,
    /// Submanifold preserving multifactor analysis (Park and Savvides 2010): [`Alignment::Procrustes`].
    Spma,
    /// Compressed submanifold multifactor analysis (Luu 2013, Algorithm 3): a sketch, [`Basis::L1`] and
    /// [`Alignment::Stratified`].
    #[default]
    Csma,
}

impl Variant {
    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::TensorFaces => "tensorfaces",
            Self::Mica => "mica",
            Self::Spma => "spma",
            Self::Csma => "csma",
        }
    }
}

/// How a mode matrix is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The singular vectors of the factor's unfolding.
    Svd,
    /// Those of its L1 fit, for a factor that has a rank. In the default chain, the rank must be at most a third of the
    /// levels that are observed; and given ranks, samples that are not pictures are also cleaned by the L1 fit of all
    /// factors together.
    L1,
    /// The mixes of the singular vectors that are most independent over the levels. It needs many levels.
    Ica,
    /// The mixes whose coefficients are most independent over the factor's fibres.
    IcaFibres,
}

/// What takes the place of the singular vectors.
///
/// Each combination of the other factors gives a shape, with one point for each level. Singular vectors average those
/// shapes as they lie. An alignment finds the reference that fits them all once each has its own transform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Alignment {
    /// Nothing.
    None,
    /// The reference under similarity transforms, by ordinary Procrustes.
    Procrustes,
    /// The reference under affine transforms, in closed form and then by Gauss–Newton.
    Stratified,
}

/// Options of [`Multifactor::fit`](super::Multifactor::fit).
///
/// An unset part is the variant's. Unless the method is `published`, an unset rule, front end, ridge or width is chosen,
/// for each factor, by validation inside the gallery. An option that cannot act is refused, or gets a warning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MultifactorOptions {
    /// The method.
    pub variant: Variant,
    /// Whether to run the method's paper step by step, and to match by multilinear projection on the plain values.
    /// Otherwise every variant runs one chain, which cleans, describes and classifies.
    pub published: bool,
    /// If `published`, the columns of the pixel basis. Unset, that mode is not cut.
    pub components: Option<usize>,
    /// How mode matrices are found.
    pub basis: Option<Basis>,
    /// How they are aligned.
    pub alignment: Option<Alignment>,
    /// The columns of each factor's mode matrix. If any is set, probes are matched to the model that is cut so, and
    /// not to the gallery itself.
    pub rank: Vec<Option<usize>>,
    /// The kind of sketch that compresses the samples. Unset, it is Hadamard's, but the published L1 fits sample.
    pub sketch: Option<SketchKind>,
    /// The share of a sample's values that the sketch keeps. At 1 there is no sketch.
    pub compression: Option<f64>,
    /// Without a `compression`, sizes the sketch to keep squared distances within 1 ± this, if that halves a sample.
    pub distortion: Option<f64>,
    /// How samples are matched.
    pub rule: Option<Rule>,
    /// What is done to a sample first.
    pub front_end: Option<FrontEnd>,
    /// The ridge of the rule, as a share of the gallery's variance.
    pub ridge: Option<f64>,
    /// The squared width of the kernel rule, in variances of the gallery.
    pub width: Option<f64>,
    /// Whether outliers are replaced before matching. Unset, they are unless validation shows that to hurt.
    pub robust: Option<bool>,
    /// Records that the pictures were stretched to their size, so that probes read from files are stretched too.
    pub resize: bool,
    /// The name of each feature, if they have any. A table of probes is matched to them.
    pub columns: Vec<String>,
    /// Seeds the sketch, the low-rank fit, ICA and the folds.
    pub seed: u64,
}

pub(super) fn ensure_ranks(ranks: &[Option<usize>], factors: &[Factor]) -> Result<()> {
    let given = ranks.len();
    let factors = factors.len();
    ensure!(given == 0 || given == factors, "there are {factors} factors, but {given} ranks");
    ensure!(!ranks.contains(&Some(0)), "a rank must be at least 1");
    Ok(())
}

impl MultifactorOptions {
    /// The default options of a variant.
    pub fn of(variant: Variant) -> Self {
        Self { variant, ..Self::default() }
    }

    pub(super) fn validate(&self, factors: &[Factor]) -> Result<()> {
        ensure!(
            self.ridge.is_none_or(|ridge| (0.0..1e12).contains(&ridge)),
            "the ridge must be finite and not negative"
        );
        ensure!(self.width.is_none_or(|width| (1e-6..1e6).contains(&width)), "the width must be from 1e-6 to 1e6");
        ensure!(
            self.compression.is_none_or(|share| share > 0.0 && share <= 1.0),
            "the compression must be above 0 and at most 1"
        );
        self.distortion.iter().try_for_each(|&distortion| johnson_lindenstrauss(2, distortion).map(drop))?;
        self.ensure_applicable()?;
        ensure_ranks(&self.rank, factors)
    }

    /// Refuses what only the default chain has, or only the published methods.
    fn ensure_applicable(&self) -> Result<()> {
        ensure!(self.components != Some(0), "the pixel basis needs at least 1 component");
        if !self.published {
            ensure!(
                self.components.is_none(),
                "only a published method has a pixel basis with components; set published"
            );
            return Ok(());
        }
        let foreign = [
            ("rule", self.rule.is_some_and(|rule| rule != Rule::Projection)),
            ("front end", self.front_end.is_some_and(|front_end| front_end != FrontEnd::Plain)),
            ("width", self.width.is_some()),
        ];
        for (option, is_given) in foreign {
            ensure!(
                !is_given,
                "a published method matches by multilinear projection on the plain values, so it cannot take this {option}; leave out one of the two"
            );
        }
        Ok(())
    }

    pub(super) fn basis(&self) -> Basis {
        self.basis.unwrap_or(match self.variant {
            Variant::TensorFaces | Variant::Spma => Basis::Svd,
            Variant::Mica => Basis::Ica,
            Variant::Csma => Basis::L1,
        })
    }

    pub(super) fn alignment(&self) -> Alignment {
        self.alignment.unwrap_or(match self.variant {
            Variant::TensorFaces | Variant::Mica => Alignment::None,
            Variant::Spma => Alignment::Procrustes,
            Variant::Csma => Alignment::Stratified,
        })
    }

    pub(super) fn rank_of(&self, factor: usize) -> Option<usize> {
        self.rank.get(factor).copied().flatten()
    }

    /// Whether the method or an option calls for a sketch.
    pub(super) fn wants_sketch(&self) -> bool {
        let by_default = self.variant == Variant::Csma || self.sketch.is_some() || self.distortion.is_some();
        self.compression.map_or(by_default, |share| share < 1.0)
    }

    /// The sketch for so many samples of so many values, if they are to be compressed.
    pub(super) fn sketch_for(&self, (samples, length): (usize, usize)) -> Option<Sketch> {
        let share_of = |share: f64| (share * length as f64).ceil() as usize;
        let bound = johnson_lindenstrauss(samples, self.distortion.unwrap_or(DISTORTION)).ok()?;
        let size = match (self.compression, self.published) {
            (Some(share), _) => share_of(share),
            (None, true) if self.distortion.is_some() => bound,
            (None, true) => bound.min(share_of(PUBLISHED_SHARE)).max(FEWEST_KEPT),
            (None, false) => Some(bound).filter(|&size| size <= length / 2)?,
        };
        // A sketch that mixes values would smear each outlier over all of them.
        let is_before_l1 = self.published && self.basis() == Basis::L1;
        let kind = self.sketch.unwrap_or(if is_before_l1 { SketchKind::Sampling } else { SketchKind::default() });
        (self.wants_sketch() && size < length).then_some(Sketch { kind, size, seed: self.seed })
    }

    /// The rules that are open for a factor, the preferred first.
    ///
    /// Given several factors, MICA and SPMA prefer the one that reads their mode matrices. A level of a later factor is
    /// seen with every level of the first, so its samples span much of what a probe may show, and the subspace rule
    /// is preferred for it.
    pub(super) fn rules(&self, factor: usize, factors: usize) -> Vec<Rule> {
        let usual = if factor == 0 { [Rule::Kernel, Rule::Subspace] } else { [Rule::Subspace, Rule::Kernel] };
        let own = (matches!(self.variant, Variant::Mica | Variant::Spma) && factors > 1).then_some(Rule::Projection);
        self.rule.map_or_else(|| own.into_iter().chain(usual).collect(), |rule| vec![rule])
    }
}
