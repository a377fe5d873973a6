//! A decomposition as a user asks for it: one flat set of options, with modes by number or by name.

use ndarray::ArrayView2;
use polyad_linalg::Real;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IntoDeserializer};

use super::decomposition::{Decomposition, Form, Method};
use super::preprocessed::Modes;
use crate::decompose::{
    Constraint, CpOptions, Fixed, HosvdOptions, L1Options, Loss, ModeId, OnModes, Parafac2Options, Rank, Start,
    TuckerOptions, padded, parafac2,
};
use crate::error::ensure;
use crate::label::Mode;
use crate::solve::{Observer, Stopping};
use crate::{Error, Observed, Result, Tensor};

/// The name of a [`Method`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "they are the variants of Method")]
pub enum MethodName {
    #[default]
    Tucker,
    Cp,
    Hosvd,
    HosvdL1,
    SvdL1,
    Parafac2,
}

/// The options of all decompositions. Each means what it does in the options of its [`Method`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "the methods' own options describe them")]
pub struct Request {
    pub method: MethodName,
    pub rank: Rank,
    pub max_rank: Option<usize>,
    /// The modes to centre across, and then those to scale within. The data must be a dense array in memory.
    pub center: Option<Modes>,
    pub scale: Option<Modes>,
    pub loss: Option<Loss>,
    pub robust: bool,
    pub nonnegative: OnModes,
    pub unimodal: OnModes,
    pub simplex: OnModes,
    pub smooth: OnModes,
    pub l1: OnModes,
    pub ridge: OnModes,
    #[serde(skip)]
    pub init: Option<Start>,
    /// The modes of the model that `init` is from, if it has labels.
    pub init_modes: Vec<Mode>,
    /// Modes, each with its components if not all of them are fixed.
    pub fixed: Vec<(ModeId, Option<Vec<usize>>)>,
    /// The name of one of the method's variants.
    pub variant: Option<String>,
    pub restarts: Option<usize>,
    pub stopping: Stopping,
    pub seed: u64,
}

/// `f32` or `f64`, with the decompositions compiled here so that the crates which call them do not compile them again.
pub trait Compiled: Real {
    #[doc(hidden)]
    fn fit(method: Method, data: &Tensor<Self>, observer: &mut dyn Observer) -> Result<Decomposition>;
}

macro_rules! compiled {
    ($type:ty) => {
        impl Compiled for $type {
            #[inline(never)]
            fn fit(method: Method, data: &Tensor<Self>, observer: &mut dyn Observer) -> Result<Decomposition> {
                method.fit(data, observer)
            }
        }
    };
}
compiled!(f32);
compiled!(f64);

impl Request {
    /// The name of the first option that is set although the method does not have it.
    pub fn foreign_option(&self) -> Option<&'static str> {
        use MethodName::{Cp, Hosvd, HosvdL1, Parafac2, SvdL1, Tucker};
        let is_set = |modes: &OnModes| *modes != OnModes::default();
        let iterative = &[Tucker, Cp, HosvdL1, SvdL1, Parafac2][..];
        let options = [
            ("loss", self.loss.is_some(), &[Cp][..]),
            ("robust", self.robust, &[Tucker, Cp, HosvdL1, SvdL1]),
            ("nonnegative", is_set(&self.nonnegative), &[Tucker, Cp, Parafac2]),
            ("unimodal", is_set(&self.unimodal), &[Cp]),
            ("simplex", is_set(&self.simplex), &[Cp]),
            ("smooth", is_set(&self.smooth), &[Cp]),
            ("l1", is_set(&self.l1), &[Cp]),
            ("ridge", is_set(&self.ridge), &[Cp]),
            ("init", self.init.is_some(), &[Tucker, Cp]),
            ("fixed", !self.fixed.is_empty(), &[Tucker, Cp]),
            ("variant", self.variant.is_some(), &[Cp, Hosvd, HosvdL1, SvdL1]),
            ("restarts", self.restarts.is_some(), &[Cp, Parafac2]),
            ("tol", self.stopping.tolerance.is_some(), iterative),
            ("max_iter", self.stopping.max_iterations.is_some(), iterative),
        ];
        options.into_iter().find(|(_, is_set, owners)| *is_set && !owners.contains(&self.method)).map(|(name, ..)| name)
    }

    /// Checks what can be checked without the data.
    ///
    /// # Errors
    /// If the method lacks an option that is set, or the variant.
    pub fn check(&self) -> Result<()> {
        if let Some(option) = self.foreign_option() {
            return Err(Error::Invalid(format!("{option} is no option of this method")));
        }
        self.with_modes(Vec::new(), Vec::new()).map(drop)
    }

    /// Runs the method on `data`, whose modes have these labels if they have any.
    ///
    /// # Errors
    /// Those of [`Self::check`] and of the method; and if a mode that an option names does not exist.
    pub fn fit<'a, T: Compiled>(
        &self,
        data: &impl AsRef<Tensor<'a, T>>,
        modes: Vec<Mode>,
        observer: &mut dyn Observer,
    ) -> Result<Decomposition> {
        let (method, steps) = self.resolve(data.as_ref().shape().len(), &modes)?;
        method.fit_preprocessed(data.as_ref(), &steps, observer)?.labelled(modes)
    }

    /// [`Self::fit`] for matrices that have the same columns. The labels are those of the [`padded`] array.
    ///
    /// # Errors
    /// Those of [`Self::fit`] and of [`parafac2()`].
    pub fn fit_slices<T: Compiled>(
        &self,
        slices: &[ArrayView2<T>],
        modes: Vec<Mode>,
        observer: &mut dyn Observer,
    ) -> Result<Decomposition> {
        let (method, steps) = self.resolve(3, &modes)?;
        let mut model = match &method {
            Method::Parafac2(options) if steps.iter().all(Vec::is_empty) => {
                let fit = parafac2(slices, options, observer)?;
                let mut model = method.with::<T>(fit.map(Form::Parafac2));
                if let suspects @ [_, ..] = &model.suspect_modes()[..] {
                    let warning = model.swamped_among(suspects, padded(slices)?.view());
                    model.fit.report.warnings.extend(warning);
                }
                model
            }
            _ => method.fit_preprocessed(&*Observed::new(padded(slices)?.view())?, &steps, observer)?,
        };
        if let Form::Parafac2(model) = &mut model.fit.model {
            model.extend_to(slices.iter().map(ArrayView2::nrows));
        }
        model.labelled(modes)
    }

    /// The method for data of this order and with these labels, and the modes to centre across and to scale within.
    fn resolve(&self, order: usize, modes: &[Mode]) -> Result<(Method, [Vec<usize>; 2])> {
        self.check()?;
        let names: Vec<&str> = modes.iter().map(|mode| mode.name.as_str()).collect();
        let mut constraints = Vec::new();
        for (modes, constraint) in [
            (&self.nonnegative, Constraint::NonNegative),
            (&self.unimodal, Constraint::Unimodal),
            (&self.simplex, Constraint::Simplex),
            (&self.smooth, Constraint::Smooth(None)),
            (&self.l1, Constraint::L1(None)),
            (&self.ridge, Constraint::Ridge(None)),
        ] {
            constraints.extend(modes.resolve(constraint, order, &names)?);
        }
        let fixed = |(mode, components): &(ModeId, Option<Vec<usize>>)| {
            Ok(Fixed { mode: mode.resolve(order, &names)?, components: components.clone() })
        };
        let fixed: Vec<Fixed> = self.fixed.iter().map(fixed).collect::<Result<_>>()?;
        self.ensure_init_lies_like(modes, &fixed)?;
        let numbers = |modes: &Option<Modes>, option| {
            modes.as_ref().map_or(Ok(Vec::new()), |own| own.resolve(option, order, &names))
        };
        let steps = [numbers(&self.center, ("center", 0))?, numbers(&self.scale, ("scale", order - 1))?];
        Ok((self.with_modes(constraints, fixed)?, steps))
    }

    /// Refuses a start whose modes are in another order than the data's, or whose fixed rows are for other labels.
    fn ensure_init_lies_like(&self, modes: &[Mode], fixed: &[Fixed]) -> Result<()> {
        for (mode, (given, own)) in self.init_modes.iter().zip(modes).enumerate() {
            ensure!(
                given.name.is_empty() || own.name.is_empty() || given.name == own.name,
                "mode {mode} of init is {}, but that of the data is {}; put the data's modes in init's order",
                given.name,
                own.name
            );
            let must_match =
                fixed.iter().any(|own| own.mode == mode) && !given.levels.is_empty() && !own.levels.is_empty();
            ensure!(
                !must_match || given.levels == own.levels,
                "the fixed mode {} has the labels {} in init, but {} in the data; put the data's in init's order",
                own.name,
                given.some_levels(),
                own.some_levels()
            );
        }
        Ok(())
    }

    fn with_modes(&self, constraints: Vec<(usize, Constraint)>, fixed: Vec<Fixed>) -> Result<Method> {
        let Self { max_rank, robust, restarts, stopping, seed, .. } = *self;
        let rank = self.rank.clone();
        let init = self.init.clone();
        let l1 = |rank: Rank| Ok::<_, Error>(L1Options { rank, variant: self.variant()?, max_rank, stopping, seed });
        let nonnegative = constraints.iter().map(|&(mode, _)| mode).collect();
        Ok(match self.method {
            MethodName::Tucker => {
                Method::Tucker(TuckerOptions { rank, robust, nonnegative, init, fixed, max_rank, stopping, seed })
            }
            MethodName::Cp => Method::Cp(CpOptions {
                rank,
                loss: self.loss.unwrap_or_default(),
                robust,
                nonnegative: self.nonnegative == OnModes::All(true),
                constraints,
                init,
                fixed,
                variant: self.variant()?,
                restarts,
                max_rank,
                stopping,
                seed,
            }),
            MethodName::Hosvd => Method::Hosvd(HosvdOptions { rank, variant: self.variant()?, max_rank, seed }),
            MethodName::HosvdL1 => Method::HosvdL1(l1(rank)?),
            MethodName::SvdL1 => Method::SvdL1(l1(rank)?),
            MethodName::Parafac2 => {
                Method::Parafac2(Parafac2Options { rank, nonnegative, restarts, max_rank, stopping, seed })
            }
        })
    }

    fn variant<V: Default + DeserializeOwned>(&self) -> Result<V> {
        let Some(name) = &self.variant else { return Ok(V::default()) };
        V::deserialize(name.as_str().into_deserializer())
            .map_err(|cause: serde::de::value::Error| Error::Invalid(format!("variant: {cause}")))
    }
}
