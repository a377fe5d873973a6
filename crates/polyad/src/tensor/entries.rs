//! A block of a sparse tensor, and its products with factors.

use std::borrow::Cow;

use ndarray::{Array2, ArrayD, CowArray, Ix2};
use polyad_linalg::coordinate::{self, Indexed};
use polyad_linalg::{FibreTree, Real, cast, elements, fused};

use super::pass::{Patch, Reading};
use super::sparse::{Absent, storage_order};
use super::{Tucker, inverse_order, reshaped};

/// Some entries of a sparse tensor. Its absent cells belong to no block, so passes leave them to their callers.
pub struct Entries<'a> {
    /// The shape of the whole tensor.
    pub shape: &'a [usize],
    /// For each mode, the index of every entry.
    pub indices: Vec<&'a [u32]>,
    pub stored: &'a [f64],
    pub absent: Absent,
    pub reading: Reading,
}

/// The same numbers in another precision.
pub fn converted<T: Real, U: Real>(values: &[T]) -> Vec<U> {
    values.iter().map(|value| U::of(value.wide())).collect()
}

/// A factor in double precision. It is copied only if it is in single.
fn widened<T: Real>(factor: &Array2<T>) -> CowArray<'_, f64, Ix2> {
    match (factor as &dyn std::any::Any).downcast_ref::<Array2<f64>>() {
        Some(wide) => wide.view().into(),
        None => cast(factor).into(),
    }
}

impl<'a> Entries<'a> {
    /// Cells at which only a model is wanted. `indices` holds, for each mode, the index of every cell.
    pub fn of_cells(shape: &'a [usize], indices: impl IntoIterator<Item = &'a [u32]>) -> Self {
        Self {
            shape,
            indices: indices.into_iter().collect(),
            stored: &[],
            absent: Absent::Missing,
            reading: Reading::PLAIN,
        }
    }

    /// The values in the solver's units. They are copied only if they must change.
    pub fn values(&self) -> Cow<'_, [f64]> {
        match self.reading {
            Reading::PLAIN => self.stored.into(),
            Reading { scale, filled: None } => self.stored.iter().map(|value| value * scale).collect(),
            Reading { scale, filled: Some(limit) } => {
                self.stored.iter().map(|&value| fused::clip(fused::or_zero(value) * scale, limit)).collect()
            }
        }
    }

    /// The indices of one entry.
    pub fn index(&self, entry: usize) -> Vec<usize> {
        self.indices.iter().map(|own| own[entry] as usize).collect()
    }

    /// The entry that has these indices. The entries must be in the order of storage.
    pub fn position(&self, index: &[usize]) -> Option<usize> {
        let mut range = 0..self.stored.len();
        for mode in storage_order(self.shape) {
            let wanted = *index.get(mode)?;
            let own = &self.indices[mode][range.clone()];
            let start = own.partition_point(|&own| (own as usize) < wanted);
            range = range.start + start..range.start + own.partition_point(|&own| own as usize <= wanted);
        }
        range.next()
    }

    /// For each slice of `mode`, the sum of `quantity` over its entries.
    pub fn slice_sums(&self, mode: usize, quantity: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.shape[mode]];
        self.indices[mode].iter().enumerate().for_each(|(entry, &index)| sums[index as usize] += quantity(entry));
        sums
    }

    /// For each entry, its position in C order among the cells of these modes alone.
    fn positions(&self, modes: &[usize]) -> Cow<'_, [u32]> {
        if let &[mode] = modes {
            return self.indices[mode].into();
        }
        let mut positions = vec![0; self.indices[0].len()];
        for &mode in modes {
            let size = self.shape[mode] as u32;
            positions
                .iter_mut()
                .zip(self.indices[mode])
                .for_each(|(position, index)| *position = *position * size + index);
        }
        positions.into()
    }

    /// Lends `work` the factors of all modes outside `skipped`, each with its indices.
    fn with_factors<T: Real, R>(
        &self,
        factors: &[Array2<T>],
        skipped: &[usize],
        work: impl FnOnce(&[Indexed]) -> R,
    ) -> R {
        let modes = (0..factors.len()).filter(|mode| !skipped.contains(mode));
        let wide: Vec<_> = modes.map(|mode| (widened(&factors[mode]), self.indices[mode])).collect();
        work(&wide.iter().map(|(factor, indices)| Indexed { factor: factor.view(), indices }).collect::<Vec<_>>())
    }

    /// The value at each entry of the CP model that has these factors.
    pub fn cp_values<T: Real>(&self, factors: &[Array2<T>]) -> Vec<f64> {
        self.with_factors(factors, &[], coordinate::cp_values)
    }

    /// The tensor that has `values` at the entries, contracted with the factors of all modes outside `group`. It has the
    /// modes of the group, and then the components.
    pub fn mttkrp<T: Real>(&self, values: &[f64], factors: &[Array2<T>], group: &[usize]) -> Patch<T> {
        let columns = factors[0].ncols();
        let shape: Vec<usize> = group.iter().map(|&mode| self.shape[mode]).chain([columns]).collect();
        let rows = shape[..group.len()].iter().product();
        let product = self.with_factors(factors, group, |others| {
            coordinate::mttkrp(values, others, &self.positions(group), (rows, columns))
        });
        Patch::whole(reshaped(product.mapv_into_any(T::of), shape))
    }

    /// For each mode, the MTTKRP of `values` times the mode's own factor, entry by entry.
    pub fn marginals(&self, values: &[f64], factors: &[Array2<f64>]) -> Vec<Array2<f64>> {
        self.with_factors(factors, &[], |modes| coordinate::marginals(values, modes))
    }

    /// Lends `work` the tree of a Tucker model, the modes in the order of its core, and how many of them are whole.
    fn with_tree<T: Real, R>(&self, model: &Tucker<T>, work: impl FnOnce(&FibreTree, &[usize], usize) -> R) -> R {
        let (whole, factored): (Vec<usize>, Vec<usize>) =
            storage_order(self.shape).into_iter().partition(|&mode| model.factors[mode].is_none());
        let order = [&whole[..], &factored[..]].concat();
        let slabs: usize = whole.iter().map(|&mode| self.shape[mode]).product();
        let core: Vec<f64> = converted(&elements(model.core.view().permuted_axes(&order[..])));
        let core = Array2::from_shape_vec((slabs, core.len() / slabs), core).expect("the whole modes come first");
        let mut factors: Vec<_> = factored
            .iter()
            .filter_map(|&mode| Some((widened(model.factors[mode].as_ref()?), self.indices[mode])))
            .collect();
        // A model that is all core has one more mode, of a single slice.
        let first_slice = vec![0; if factors.is_empty() { self.indices[0].len() } else { 0 }];
        factors.extend(factored.is_empty().then(|| (Array2::ones((1, 1)).into(), &first_slice[..])));
        let levels = factors.iter().map(|(factor, indices)| Indexed { factor: factor.view(), indices }).collect();
        work(&FibreTree { levels, core: core.view(), slabs: &self.positions(&whole) }, &order, whole.len())
    }

    /// The value of a Tucker model at each entry.
    pub fn tucker_values<T: Real>(&self, model: &Tucker<T>) -> Vec<f64> {
        self.with_tree(model, |tree, _, _| tree.values())
    }

    /// The gradient of a Tucker model's inner product with the tensor that has `values` at the entries: by the core,
    /// and by each factor that is `wanted`.
    pub fn tucker_gradient<T: Real>(
        &self,
        values: &[f64],
        model: &Tucker<T>,
        wanted: impl Fn(usize) -> bool,
    ) -> Tucker<T> {
        self.with_tree(model, |tree, order, whole| {
            let is_wanted = |level: usize| order.get(whole + level).is_some_and(|&mode| wanted(mode));
            let (core, by_level) = tree.gradients(values, &is_wanted);
            let shape: Vec<usize> = order.iter().map(|&mode| model.core.shape()[mode]).collect();
            let core: ArrayD<T> = reshaped(cast(&core), shape).permuted_axes(inverse_order(order));
            let mut factors = vec![None; order.len()];
            for (level, gradient) in by_level.iter().enumerate().filter(|&(level, _)| is_wanted(level)) {
                factors[order[whole + level]] = Some(cast(gradient));
            }
            Tucker { core: core.as_standard_layout().into_owned(), factors }
        })
    }
}
