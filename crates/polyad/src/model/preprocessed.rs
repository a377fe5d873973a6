//! Fitting a decomposition to data that is first centred and scaled.

use ndarray::{ArrayD, ArrayViewD, Axis, Zip};
use polyad_linalg::{Real, fused};
use serde::Deserialize;

use super::{Compiled, Decomposition, Method};
use crate::decompose::{ModeId, Preprocessing, Rank, Start};
use crate::error::ensure;
use crate::solve::Observer;
use crate::tensor::dense::Dense;
use crate::tensor::in_memory_order;
use crate::{Error, Observed, Result, Tensor};

/// The modes to centre across, or to scale within.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "expected true or false, a mode by number or name, or a list of modes")]
pub enum Modes {
    /// None, or the usual one: the first for centring, which is the samples', and the last for scaling.
    Usual(bool),
    /// This one.
    One(ModeId),
    /// These.
    Several(Vec<ModeId>),
}

impl Modes {
    /// Their numbers, in order, for the option that has this name and this usual mode.
    pub(super) fn resolve(&self, (option, usual): (&str, usize), order: usize, names: &[&str]) -> Result<Vec<usize>> {
        let listed = match self {
            Self::Usual(is_on) => return Ok(is_on.then_some(usual).into_iter().collect()),
            Self::One(mode) => std::slice::from_ref(mode),
            Self::Several(modes) => modes,
        };
        let number =
            |mode: &ModeId| mode.resolve(order, names).map_err(|cause| Error::Invalid(format!("{option}: {cause}")));
        let mut modes = listed.iter().map(number).collect::<Result<Vec<_>>>()?;
        modes.sort_unstable();
        modes.dedup();
        Ok(modes)
    }
}

impl Method {
    /// Runs the method on `data`, centred across the first modes and scaled within the second.
    pub(super) fn fit_preprocessed<T: Compiled>(
        self,
        data: &Tensor<T>,
        [center, scale]: &[Vec<usize>; 2],
        observer: &mut dyn Observer,
    ) -> Result<Decomposition> {
        if center.is_empty() && scale.is_empty() {
            return self.fit_warning_of_units(data, observer);
        }
        let traits = self.loss().traits();
        ensure!(center.is_empty() || traits.is_additive, "center gives negative values, which this loss does not take");
        ensure!(
            scale.is_empty() || traits.degree.is_some() && !traits.has_unit_dispersion,
            "scale would change the counts or the zeros and ones that this loss takes"
        );
        let dense = data.dense_for("center or scale")?;
        let (preprocessing, values) = Preprocessing::fit(dense.values.view(), center, scale)?;
        let prepared = Dense { values: values.into(), weights: dense.weights };
        let mut model = match scale.is_empty() {
            true => self.fit_warning_of_units(&*prepared.observe()?, observer)?,
            false => T::fit(self, &*prepared.observe()?, observer)?,
        };
        model.preprocessing = preprocessing;
        let error = relative_error(dense.values.view(), model.to_tensor()?);
        let report = &mut model.fit.report;
        report.preprocessed_error = Some(std::mem::replace(&mut report.relative_error, error));
        Ok(model)
    }

    fn fit_warning_of_units<T: Compiled>(self, data: &Tensor<T>, observer: &mut dyn Observer) -> Result<Decomposition> {
        let mut model = T::fit(self, data, observer)?;
        let suspects = if data.weight_unit().is_none() { model.suspect_modes() } else { Vec::new() };
        if let Some(dense) = (!suspects.is_empty()).then(|| data.dense()).flatten() {
            let warning = model.swamped_among(&suspects, dense.values.view());
            model.fit.report.warnings.extend(warning);
        }
        Ok(model)
    }
}

fn relative_error<T: Real>(values: ArrayViewD<T>, mut fitted: ArrayD<T>) -> f64 {
    Zip::from(&mut fitted).and(&values).for_each(|fitted, &value| *fitted -= value);
    let [missed, whole] = [fitted.view(), values.view()].map(|own| fused::magnitude(&in_memory_order(own)).norm);
    if missed > 0.0 { missed / whole } else { 0.0 }
}

impl Decomposition {
    /// The same kind of model, at this rank and from this start, of some of the samples along `mode` that were fitted.
    pub(super) fn refitted(
        &self,
        data: &Observed<f64>,
        mode: usize,
        samples: &[usize],
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let form = &self.fit.model;
        let mut start = Start::from(form);
        let of_each = form.rank().into_iter().zip(form.factors()).map(|(rank, factor)| factor.map(|_| rank));
        let [one, each] = [Rank::All(form.rank()[0]), Rank::Each(of_each.collect())];
        let mut method = self.method.clone();
        match &mut method {
            Method::Cp(options) => {
                start.factors[mode] = start.factors[mode].as_ref().map(|scores| scores.select(Axis(0), samples));
                options.rank = one;
                options.restarts = None;
                options.init = Some(start);
            }
            Method::Tucker(options) => {
                start.factors[mode] = None;
                options.rank = each;
                options.fixed.retain(|own| own.mode != mode);
                options.init = (!options.fixed.is_empty()).then_some(Start { core: None, ..start });
            }
            Method::Hosvd(options) => options.rank = each,
            Method::HosvdL1(options) => options.rank = each,
            Method::SvdL1(options) => options.rank = one,
            Method::Parafac2(options) => options.rank = one,
        }
        method.fit_preprocessed(data, &self.preprocessing.modes(), observer)
    }
}
