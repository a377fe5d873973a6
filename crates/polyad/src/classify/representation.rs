//! Sparse representation classification: which class's part of the code explains a probe best.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};
use polyad_linalg::fused::clip;
use polyad_linalg::multiply;

use crate::score::median;
use crate::solve::Silent;
use crate::sparse::{Dictionary, LassoOptions, lasso};
use crate::vision::to_unit_rows;
use crate::{Observed, Result};

/// Rounds of fitting the code and the error in turn.
const ROUNDS: usize = 6;
/// In those rounds the penalty is so many times heavier, which keeps the code from fitting the occluder. Empirical.
const OCCLUSION_PENALTY: f64 = 10.0;
/// The default penalty, as a share of one less the cosine between an atom and its nearest. Empirical.
const PENALTY_SHARE: f64 = 0.1;
/// That cosine is the median over about so many atoms.
const SAMPLED_ATOMS: usize = 128;
/// Atoms whose cosine is this near to one are the same, to single precision.
const DUPLICATE: f32 = 1e-5;

/// A penalty that grows with what the nearest sample leaves unexplained, so that codes stay sparse on any data.
pub fn penalty(atoms: &Array2<f32>) -> f64 {
    let step = atoms.nrows().div_ceil(SAMPLED_ATOMS);
    let products = multiply(&atoms.slice(s![..;step, ..]), &atoms.t());
    let gap = |cosines: ArrayView1<f32>| {
        cosines.iter().map(|&cosine| 1.0 - cosine).filter(|&gap| gap > DUPLICATE).fold(1.0, f32::min)
    };
    PENALTY_SHARE * median(products.outer_iter().map(|cosines| gap(cosines).into()).collect())
}

/// The probes, with their occlusion taken out and at unit length again, and their codes.
///
/// With `occlusion`, it minimises ½‖x − cD − e‖² + α‖c‖₁ + τ‖e‖₁ over c and e in turn, with τ the median residual.
pub fn explain(
    probes: Array2<f32>,
    atoms: &Array2<f32>,
    dictionary: &Dictionary,
    alpha: f64,
    occlusion: bool,
) -> Result<[Array2<f32>; 2]> {
    let code = |rows: &Array2<f32>, alpha: f64| -> Result<Array2<f32>> {
        Ok(lasso(
            &Observed::new(rows.view())?,
            dictionary,
            &LassoOptions { alpha: Some(alpha), ..LassoOptions::default() },
            &mut Silent,
        )?
        .codes)
    };
    let mut rest = probes.clone();
    for _ in 0..if occlusion { ROUNDS } else { 0 } {
        let lengths = rest.map_axis(Axis(1), |row| row.dot(&row).sqrt()).insert_axis(Axis(1));
        rest = multiply(&code(&to_unit_rows(rest), OCCLUSION_PENALTY * alpha)?, atoms) * lengths;
        for (mut fitted, probe) in rest.outer_iter_mut().zip(probes.outer_iter()) {
            let bound =
                median(fitted.iter().zip(probe).map(|(fitted, value)| f64::from((value - fitted).abs())).collect())
                    as f32;
            fitted.zip_mut_with(&probe, |fitted, value| *fitted += clip(value - *fitted, bound));
        }
    }
    let rest = to_unit_rows(rest);
    Ok([code(&rest, alpha)?, rest])
}

/// Probes × classes: one less the squared residual of the class's part of the code. `members` are each class's atoms.
pub fn scores(
    probes: ArrayView2<f32>,
    codes: ArrayView2<f32>,
    atoms: &Array2<f32>,
    members: &[Vec<usize>],
) -> Array2<f64> {
    let mut part = Array1::<f32>::zeros(atoms.ncols());
    Array2::from_shape_fn((probes.nrows(), members.len()), |(probe, class)| {
        let mut used = members[class].iter().filter(|&&atom| codes[[probe, atom]] != 0.0).peekable();
        if used.peek().is_none() {
            return 0.0;
        }
        part.fill(0.0);
        used.for_each(|&atom| part.scaled_add(codes[[probe, atom]], &atoms.row(atom)));
        f64::from(2.0 * part.dot(&probes.row(probe)) - part.dot(&part))
    })
}

/// The sparsity concentration index of each code: 1 if it is all in one class, and 0 if it is spread evenly.
pub fn concentration(codes: ArrayView2<f32>, members: &[Vec<usize>]) -> Array1<f64> {
    codes.map_axis(Axis(1), |code| {
        let sums = members.iter().map(|atoms| atoms.iter().map(|&atom| f64::from(code[atom].abs())).sum::<f64>());
        let (most, all) = sums.fold((0.0f64, 0.0), |(most, all), own| (most.max(own), all + own));
        ((members.len() as f64 * most / all - 1.0) / (members.len() - 1) as f64).max(0.0)
    })
}
