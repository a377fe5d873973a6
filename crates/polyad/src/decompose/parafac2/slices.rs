//! The slices of a PARAFAC2 problem, checked once.

use ndarray::{Array2, ArrayD, ArrayView2, ArrayViewD, Axis, Ix3, concatenate, s};
use polyad_linalg::{Real, fused, threads};

use crate::error::{ensure, ensure_room};
use crate::solve::Momentum;
use crate::{Error, Result};

/// One slice in the solver's units, without the rows in which nothing is observed.
#[derive(Clone)]
pub struct Slice {
    /// Each hole holds its latest estimate.
    pub values: Array2<f64>,
    pub holes: Vec<[usize; 2]>,
    /// The estimates of the holes one step ago, and how far to go on in their direction.
    earlier: Vec<f64>,
    momentum: Momentum,
    /// The sum of the squares of the observed values.
    pub squares: f64,
    /// Its number among the slices that were given, and the number there of each of its rows.
    pub position: usize,
    pub rows: Vec<usize>,
}

/// The slices in which something is observed.
#[derive(Clone)]
pub struct Slices {
    pub observed: Vec<Slice>,
    /// The rows of every slice that was given.
    pub lengths: Vec<usize>,
    /// The power of two that the values were divided by.
    pub unit: f64,
}

impl Slice {
    pub fn new(mut values: Array2<f64>, position: usize) -> Self {
        let mut rows: Vec<usize> = (0..values.nrows()).collect();
        let mut holes = Vec::new();
        let size = fused::magnitude(&polyad_linalg::elements(values.view().into_dyn()));
        if size.holes > 0 {
            rows.retain(|&row| values.row(row).iter().any(|value| !value.is_nan()));
            values = values.select(Axis(0), &rows);
            holes.extend(
                values.indexed_iter().filter(|(_, value)| value.is_nan()).map(|((row, column), _)| [row, column]),
            );
            values.mapv_inplace(fused::or_zero);
        }
        Self {
            values,
            earlier: vec![0.0; holes.len()],
            momentum: Momentum::default(),
            holes,
            squares: size.norm * size.norm,
            position,
            rows,
        }
    }

    /// The number of observed values.
    pub fn count(&self) -> usize {
        self.values.len() - self.holes.len()
    }

    /// Takes the present estimates of the holes as a start.
    pub fn keep_estimates(&mut self) {
        self.earlier = self.holes.iter().map(|&hole| self.values[hole]).collect();
    }

    /// Extrapolates the estimates of the holes. Imputation alone crawls in a row that has few observed values.
    pub fn look_ahead(&mut self) {
        let weight = self.momentum.weight();
        for (&hole, earlier) in self.holes.iter().zip(&mut self.earlier) {
            let latest = self.values[hole];
            self.values[hole] += weight * (latest - std::mem::replace(earlier, latest));
        }
    }

    /// Puts in each hole the value of `profiles`ᵀ · `loadings`, and returns the sum of the squares of all values.
    pub fn impute(&mut self, profiles: &Array2<f64>, loadings: &Array2<f64>) -> f64 {
        if self.holes.is_empty() {
            return self.squares;
        }
        let estimates = polyad_linalg::multiply(&profiles.t(), loadings);
        let mut squares = self.squares;
        let mut along = 0.0;
        for (&hole, earlier) in self.holes.iter().zip(&self.earlier) {
            let estimate = estimates[hole];
            along += (estimate - std::mem::replace(&mut self.values[hole], estimate)) * (estimate - earlier);
            squares += estimate * estimate;
        }
        self.momentum.advance(along > 0.0);
        squares
    }

    fn with_nan(&self) -> Array2<f64> {
        let mut values = self.values.clone();
        self.holes.iter().for_each(|&hole| values[hole] = f64::NAN);
        values
    }
}

impl Slices {
    pub fn new<T: Real>(given: &[ArrayView2<T>]) -> Result<Self> {
        ensure!(!given.is_empty(), "there are no slices");
        let columns = given[0].ncols();
        for (position, slice) in given.iter().enumerate() {
            ensure!(
                slice.ncols() == columns,
                "slice {position} has {} columns, but slice 0 has {columns}; slices may differ only in their rows",
                slice.ncols()
            );
        }
        let sizes = threads::collect(given.iter(), |slice| {
            fused::magnitude(&crate::tensor::in_memory_order(slice.view().into_dyn())).largest
        });
        if let Some(position) = sizes.iter().position(|size| size.is_infinite()) {
            let infinite = given[position].indexed_iter().find(|(_, value)| value.is_infinite());
            let (row, column) = infinite.map(|(index, _)| index).unwrap_or_default();
            return Err(Error::Infinite { index: vec![position, row, column] });
        }
        let largest = sizes.into_iter().fold(0.0, f64::max);
        let unit = if largest.is_normal() { largest.log2().floor().exp2() } else { 1.0 };
        let mut observed = threads::collect(given.iter().enumerate(), |(position, slice)| {
            Slice::new(slice.as_standard_layout().mapv(|value| value.wide() * unit.recip()), position)
        });
        observed.retain(|slice| slice.count() > 0);
        let lengths: Vec<usize> = given.iter().map(ArrayView2::nrows).collect();
        if observed.is_empty() {
            return Err(Error::NothingObserved { shape: vec![given.len(), lengths[0], columns] });
        }
        Ok(Self { observed, lengths, unit })
    }

    pub fn columns(&self) -> usize {
        self.observed[0].values.ncols()
    }

    pub fn shortest(&self) -> &Slice {
        self.observed.iter().min_by_key(|slice| slice.rows.len()).expect("something is observed")
    }

    /// A slice needs as many rows as there are components, or its profiles cannot be independent.
    pub fn ensure_rows_for(&self, rank: usize) -> Result<()> {
        let Slice { position, rows, .. } = self.shortest();
        ensure!(
            rows.len() >= rank,
            "slice {position} has {} observed rows, fewer than the rank {rank}; leave it out, or lower the rank",
            rows.len()
        );
        Ok(())
    }

    /// The columns in which nothing is observed.
    pub fn empty_columns(&self) -> Vec<usize> {
        let mut missing = vec![0; self.columns()];
        self.observed.iter().flat_map(|slice| &slice.holes).for_each(|&[_, column]| missing[column] += 1);
        let rows: usize = self.observed.iter().map(|slice| slice.rows.len()).sum();
        (0..missing.len()).filter(|&column| missing[column] == rows).collect()
    }
}

/// The rows of all slices as one matrix, with NaN in the holes.
pub fn stacked(slices: &[Slice]) -> Array2<f64> {
    let parts: Vec<Array2<f64>> = slices.iter().map(Slice::with_nan).collect();
    concatenate(Axis(0), &parts.iter().map(|part| part.view()).collect::<Vec<_>>()).expect("they have the same columns")
}

/// Slices × rows × columns, with NaN after the end of each shorter slice.
///
/// # Errors
/// If the slices differ in their columns, or the array does not fit in memory.
pub fn padded<T: Real>(slices: &[ArrayView2<T>]) -> Result<ArrayD<T>> {
    let columns = slices.first().map_or(0, ArrayView2::ncols);
    if slices.iter().any(|slice| slice.ncols() != columns) {
        Slices::new(slices)?;
    }
    let shape = [slices.len(), slices.iter().map(ArrayView2::nrows).max().unwrap_or(0), columns];
    ensure_room::<T>("the slices as one array", &shape)?;
    let mut array = ndarray::Array3::from_elem(shape, T::nan());
    for (mut place, slice) in array.outer_iter_mut().zip(slices) {
        place.slice_mut(s![..slice.nrows(), ..]).assign(slice);
    }
    Ok(array.into_dyn())
}

/// The slices of an array of slices × rows × columns, each without the empty rows at its end.
///
/// # Errors
/// If it does not have three modes.
pub fn unpadded<T: Real>(array: ArrayViewD<'_, T>) -> Result<Vec<ArrayView2<'_, T>>> {
    let wrong = format!("PARAFAC2 takes slices × rows × columns, not data of shape {:?}", array.shape());
    let array = array.into_dimensionality::<Ix3>().map_err(|_| Error::Invalid(wrong))?;
    let trimmed = |position: usize| {
        let slice = array.index_axis_move(Axis(0), position);
        let last = slice.outer_iter().rposition(|row| row.iter().any(|value| !value.is_nan()));
        slice.slice_move(s![..last.map_or(0, |last| last + 1), ..])
    };
    Ok((0..array.len_of(Axis(0))).map(trimmed).collect())
}
