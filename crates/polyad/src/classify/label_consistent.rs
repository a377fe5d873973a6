//! Dictionaries learned with their classes: K-SVD, D-KSVD and LC-KSVD.
//!
//! Each is K-SVD on the samples with their labels appended. LC-KSVD's ideal code marks all the atoms of a sample's class,
//! so its term is the labels' again, times the atoms of a class.

use ndarray::{Array2, ArrayView2, Axis, concatenate, s};
use polyad_linalg::{cast, multiply, threads};

use super::regression::{indicators, least_squares};
use super::{ClassifierMethod, DictionaryOptions};
use crate::kernel::SHORT;
use crate::label::Factor;
use crate::solve::{Observer, Silent, Stopping, check};
use crate::sparse::{Dictionary, Ksvd, KsvdOptions, PursuitOptions, omp};
use crate::vision::stacked;
use crate::{Observed, Result};

/// The atoms for each class, unless an option says otherwise.
pub const ATOMS: usize = 32;
// The values below are empirical.
/// While one class's atoms are learned, a code uses one in so many of them.
pub const ATOMS_PER_NONZERO: usize = 3;
/// The defaults of [`DictionaryOptions::consistency`] and [`DictionaryOptions::discrimination`].
const CONSISTENCY: f64 = 0.001;
const DISCRIMINATION: f64 = 0.01;
/// The ridge of the regression from codes to classes.
const RIDGE: f64 = 0.1;
/// When K-SVD stops.
const STOPPING: Stopping = Stopping { tolerance: Some(0.01), max_iterations: Some(10) };

fn learned(
    rows: ArrayView2<f32>,
    start: Option<&Dictionary>,
    [atoms, nonzeros]: [usize; 2],
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<Array2<f32>> {
    let options = KsvdOptions {
        components: Some(atoms),
        nonzeros: Some(nonzeros),
        stopping: STOPPING,
        seed,
        ..KsvdOptions::default()
    };
    Ok(cast(&Ksvd::fit(&Observed::new(rows)?, start, &options, observer)?.atoms()))
}

/// Up to `each` atoms for each class, learned from its own samples and signed to agree with them, and each atom's class.
pub fn class_atoms(
    rows: ArrayView2<f32>,
    classes: &Factor,
    each: usize,
    nonzeros: usize,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<(Array2<f32>, Vec<usize>)> {
    let of_class = |members: Vec<usize>| -> Result<Array2<f32>> {
        let own = rows.select(Axis(0), &members);
        if members.len() <= each {
            return Ok(own);
        }
        let atoms = learned(own.view(), None, [each, nonzeros], seed, &mut Silent)?;
        let signs = multiply(&atoms, &own.t()).map_axis(Axis(1), |products| products.powi(3).sum().signum());
        Ok(atoms * signs.insert_axis(Axis(1)))
    };
    let found = threads::map(classes.members().into_iter(), of_class, &mut || check(observer))?
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    Ok((
        stacked(found.iter()),
        found.iter().enumerate().flat_map(|(class, atoms)| vec![class; atoms.nrows()]).collect(),
    ))
}

pub fn codes(
    rows: ArrayView2<f32>,
    dictionary: &Dictionary,
    nonzeros: usize,
    observer: &mut dyn Observer,
) -> Result<Array2<f32>> {
    let options = PursuitOptions { nonzeros: Some(nonzeros), ..PursuitOptions::default() };
    if rows.ncols() <= SHORT {
        return Ok(cast(&omp(&Observed::<f64>::new(cast(&rows).view())?, dictionary, &options, observer)?.codes));
    }
    Ok(omp(&Observed::new(rows)?, dictionary, &options, observer)?.codes)
}

/// The atoms, and the weight of each for each class.
pub fn fit(
    rows: ArrayView2<f32>,
    classes: &Factor,
    (method, options): (&ClassifierMethod, &DictionaryOptions),
    nonzeros: usize,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<[Array2<f32>; 2]> {
    let each = options.atoms.unwrap_or(ATOMS);
    let targets = indicators(&classes.samples, classes.levels.len());
    let (first, owners) =
        class_atoms(rows, classes, each, nonzeros.min(each.div_ceil(ATOMS_PER_NONZERO)), seed, observer)?;
    let regress = |atoms: &Array2<f32>, observer: &mut dyn Observer| {
        least_squares(codes(rows, &Dictionary::of(atoms.view()), nonzeros, observer)?.view(), targets.view(), RIDGE)
    };
    let consistency =
        options.consistency.unwrap_or(CONSISTENCY) * first.nrows() as f64 / classes.levels_in_use().len() as f64;
    let discrimination = options.discrimination.unwrap_or(DISCRIMINATION);
    let (weight, labels) = match method {
        ClassifierMethod::Dksvd(_) => (discrimination, regress(&first, observer)?),
        ClassifierMethod::Lcksvd1(_) => (consistency, indicators(&owners, classes.levels.len())),
        ClassifierMethod::Lcksvd(_) => (consistency + discrimination, indicators(&owners, classes.levels.len())),
        _ => (0.0, indicators(&owners, classes.levels.len())),
    };
    let gain = weight.sqrt() as f32;
    let joined = concatenate![Axis(1), rows, &targets * gain];
    let start = concatenate![Axis(1), first, labels * gain];
    let all = learned(joined.view(), Some(&Dictionary::of(start.view())), [start.nrows(), nonzeros], seed, observer)?;
    let atoms = all.slice(s![.., ..rows.ncols()]).to_owned();
    let joint = matches!(method, ClassifierMethod::Dksvd(_) | ClassifierMethod::Lcksvd(_)) && gain > 0.0;
    let weights = if joint { &all.slice(s![.., rows.ncols()..]) / gain } else { regress(&atoms, observer)? };
    Ok([atoms, weights])
}
