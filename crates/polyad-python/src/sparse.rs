//! Sparse coding and dictionary learning.

use polyad::model::Model as Fitted;
use polyad::sparse::{self, BasisPursuitOptions, Coded, Ksvd, LassoOptions, PursuitOptions};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::convert::{Mask, Object, give, observing, parse, with_precision};
use crate::model::{Model, messages};

#[pyclass(frozen, module = "polyad._core")]
pub struct Dictionary(sparse::Dictionary);

#[pymethods]
impl Dictionary {
    #[new]
    fn new(atoms: Object, mask: Mask, reused: bool) -> PyResult<Self> {
        let dictionary =
            with_precision!(atoms, |T| observing::<T, _>(&atoms, &mask, |atoms, _| sparse::Dictionary::new(atoms)))?;
        Ok(Self(if reused { dictionary.reused() } else { dictionary }))
    }

    fn atoms<'py>(&self, py: Python<'py>) -> Object<'py> {
        give(py, self.0.atoms())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Solver {
    Omp(PursuitOptions),
    MatchingPursuit(PursuitOptions),
    Sparsest(PursuitOptions),
    Lasso(LassoOptions),
    BasisPursuit(BasisPursuitOptions),
    MinimumNorm {},
}

/// The codes and, if there are warnings, the report as JSON.
type Codes<'py> = (Object<'py>, Option<String>);

fn codes<T: numpy::Element>(py: Python<'_>, Coded { codes, report }: Coded<T>) -> Codes<'_> {
    let described = || json!({ "report": report, "messages": messages(&report.warnings) }).to_string();
    (give(py, codes), (!report.warnings.is_empty()).then(described))
}

#[pyfunction]
pub fn code<'py>(solver: &str, dictionary: &Dictionary, x: Object<'py>, mask: Mask) -> PyResult<Codes<'py>> {
    let (solver, dictionary): (Solver, _) = (parse(solver)?, &dictionary.0);
    with_precision!(x, |T| {
        let coded = observing::<T, _>(&x, &mask, |signals, observer| match &solver {
            Solver::Omp(options) => sparse::omp(signals, dictionary, options, observer),
            Solver::MatchingPursuit(options) => sparse::matching_pursuit(signals, dictionary, options, observer),
            Solver::Sparsest(options) => sparse::sparsest(signals, dictionary, options, observer),
            Solver::Lasso(options) => sparse::lasso(signals, dictionary, options, observer),
            Solver::BasisPursuit(options) => sparse::basis_pursuit(signals, dictionary, options, observer),
            Solver::MinimumNorm {} => sparse::minimum_norm(signals, dictionary, observer),
        })?;
        Ok(codes(x.py(), coded))
    })
}

#[pyfunction]
pub fn fit_ksvd(options: &str, start: Option<&Dictionary>, x: Object, mask: Mask) -> PyResult<Model> {
    let (options, start) = (parse(options)?, start.map(|start| &start.0));
    let model = with_precision!(x, |T| observing::<T, _>(&x, &mask, |signals, observer| Ksvd::fit(
        signals, start, &options, observer
    )))?;
    Ok(Model(model.into()))
}

impl Model {
    fn ksvd(&self) -> PyResult<&Ksvd> {
        if let Fitted::Ksvd(model) = &self.0 { Ok(model) } else { Err(PyTypeError::new_err("not a dictionary")) }
    }
}

#[pymethods]
impl Model {
    fn atoms<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        Ok(give(py, self.ksvd()?.atoms().to_owned()))
    }

    fn code<'py>(&self, x: Object<'py>, mask: Mask) -> PyResult<Codes<'py>> {
        let model = self.ksvd()?;
        with_precision!(x, |T| Ok(codes(
            x.py(),
            observing::<T, _>(&x, &mask, |signals, observer| model.transform(signals, observer))?
        )))
    }
}
