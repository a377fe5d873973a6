//! The filters of CFA, KCFA and SCFA: for each class, one that gives 1 for its samples and 0 for all others.

use ndarray::{Array2, ArrayView2, Axis, s};
use polyad_linalg::{Cholesky, cast, gram, multiply};

use super::head::{Head, Parts};
use super::label_consistent::{ATOMS_PER_NONZERO, class_atoms, codes};
use super::options::TRADEOFF;
use super::regression::{indicators, least_squares};
use super::whitening::{Scatter, power_gains};
use super::{FilterOptions, Hyperparameters, Whitening};
use crate::kernel::{LEAST_RIDGE, lifted, sharpness, variance};
use crate::label::Factor;
use crate::solve::{Observer, Stopping, check};
use crate::sparse::{Dictionary, LassoOptions, LassoSolver, lasso};
use crate::{Observed, Result};

/// L1 filters stop early, since only the order of their responses matters. Empirical.
const L1_STOPPING: Stopping = Stopping { tolerance: Some(1e-3), max_iterations: Some(2000) };
/// The samples whose kernel values are held at a time.
const BATCH: usize = 2048;

/// A head that is ready for its filters: whitening and dictionary are learned.
pub struct Design {
    pub head: Head,
    /// What the filters see of each sample, and the class of each atom.
    inputs: Array2<f32>,
    owners: Vec<usize>,
}

impl Design {
    /// `rows` come from the front end of `head`. `scatter` is theirs, if it is known yet.
    pub fn new(
        mut head: Head,
        rows: Array2<f32>,
        classes: &Factor,
        scatter: &mut Option<Scatter>,
        options: &FilterOptions,
        seed: u64,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let Hyperparameters { whitening, shrinkage, nonzeros, alpha, .. } = head.hyperparameters;
        let tradeoff = options.tradeoff.unwrap_or(TRADEOFF);
        if whitening == Whitening::Covariance {
            let scatter = if let Some(known) = scatter {
                known
            } else {
                scatter.insert(Scatter::new(rows.view(), classes, observer)?)
            };
            head.parts.whitener = Some(scatter.whitener(shrinkage));
        } else if whitening == Whitening::Power && nonzeros.is_none() {
            head.parts.gains = Some(power_gains(rows.view(), head.fourier.as_ref(), tradeoff));
        }
        let rows = head.whitened(rows);
        let (atoms, owners) = match options.atoms {
            Some(each) => class_atoms(
                rows.view(),
                classes,
                each,
                if nonzeros.is_some() { each.div_ceil(ATOMS_PER_NONZERO) } else { 1 },
                seed,
                observer,
            )?,
            None => (rows.clone(), classes.samples.clone()),
        };
        let inputs = match nonzeros {
            None => rows,
            Some(nonzeros) => {
                let codes = codes(rows.view(), &Dictionary::of(atoms.view()), nonzeros, observer)?;
                head.parts.code_gains =
                    (whitening == Whitening::Power).then(|| power_gains(codes.view(), None, tradeoff));
                head.whitened_codes(codes)
            }
        };
        let Parts { centres, sums, .. } = &mut head.parts;
        *centres = (nonzeros.is_some() && head.hyperparameters.width.is_some()).then(|| inputs.clone());
        *sums = alpha.map(|_| indicators(&owners, classes.levels.len()));
        head.parts.atoms =
            (nonzeros.is_some() || alpha.is_some() || head.hyperparameters.width.is_some()).then_some(atoms);
        Ok(Self { head, inputs, owners })
    }

    /// Sets the filters for the head's width and ridge.
    pub fn solve(&mut self, classes: &Factor, options: &FilterOptions, observer: &mut dyn Observer) -> Result<()> {
        let Hyperparameters { width, ridge, penalty, .. } = self.head.hyperparameters;
        let targets = indicators(&classes.samples, classes.levels.len());
        let centres = self.head.parts.centres.as_ref().or(self.head.parts.atoms.as_ref()).filter(|_| width.is_some());
        let square = centres.is_some_and(|centres| centres.nrows() == self.inputs.nrows());
        let own = centres.map(|centres| gram(centres));
        let sharpness = own.as_ref().zip(width).map(|(own, width)| sharpness(own.view(), width));
        let design = |rows: ArrayView2<f32>| {
            centres.map_or_else(|| cast(&rows), |centres| lifted(multiply(&rows, &centres.t()).view(), sharpness))
        };
        check(observer)?;
        let filters = match (penalty, &own) {
            (Some(penalty), _) => {
                let groups =
                    options.grouped.then(|| if square { classes.samples.clone() } else { self.owners.clone() });
                let l1 = LassoOptions {
                    alpha: Some(penalty),
                    groups,
                    weights: options.weights.clone(),
                    solver: Some(LassoSolver::Admm),
                    stopping: L1_STOPPING,
                    nonnegative: false,
                };
                lasso(&Observed::new(targets.t())?, &Dictionary::of(design(self.inputs.view()).t()), &l1, observer)?
                    .codes
                    .reversed_axes()
            }
            (None, None) => least_squares(
                self.inputs.view(),
                targets.view(),
                ridge * self.inputs.var_axis(Axis(0), 0.0).sum() as f64,
            )?,
            (None, Some(own)) => {
                let kernel = lifted(own.view(), sharpness);
                let ridge = (ridge * variance(kernel.view())).max(LEAST_RIDGE);
                let mut first = Some(kernel);
                let mut solved = cast(&targets);
                let inverse = if square {
                    Cholesky::ridged_from(|| first.take().unwrap_or_else(|| lifted(own.view(), sharpness)), ridge)?
                } else {
                    // The filters are mixes of the atoms alone, fitted to all samples.
                    let mut normal = first.take().expect("just made") * ridge;
                    solved = Array2::zeros((normal.nrows(), targets.ncols()));
                    for start in (0..targets.nrows()).step_by(BATCH) {
                        check(observer)?;
                        let some = s![start..targets.nrows().min(start + BATCH), ..];
                        let design = design(self.inputs.slice(some));
                        normal += &gram(&design.t());
                        solved += &multiply(&design.t(), &cast(&targets.slice(some)));
                    }
                    Cholesky::ridged(&normal, LEAST_RIDGE * ridge)?
                };
                inverse.solve_rows(solved.view_mut().reversed_axes());
                cast(&solved)
            }
        };
        self.head.hyperparameters.sharpness = sharpness;
        self.head.parts.filters = Some(filters);
        Ok(())
    }
}
