//! Atoms made ready for coding.

use std::any::Any;
use std::sync::OnceLock;

use ndarray::{Array1, Array2, ArrayView2, s};
use polyad_linalg::fused::{add_scaled, dot, magnitude};
use polyad_linalg::{Real, cast, gram};

use crate::error::ensure;
use crate::{Observed, Result};

/// Rows of inner products are padded to whole runs of this many values.
pub const RUN: usize = 32;
/// With more atoms, no table of their inner products is kept. It has 2 GB at this size.
const MOST_TABLED: usize = 16_384;
/// A row of inner products on its own costs about so many times what it does within the table.
const LONE_ROW_COST: usize = 16;

/// A dictionary, with what the solvers compute from it. Keep one to code many batches, or one signal at a time.
#[derive(Clone, Debug)]
pub struct Dictionary {
    /// The length that each atom had.
    pub(super) lengths: Array1<f64>,
    double: Units<f64>,
    single: OnceLock<Units<f32>>,
    /// Whether the table is worth making for however few signals.
    reused: bool,
}

/// The atoms at unit length, followed by zero atoms up to a whole [`RUN`], and the table of their inner products.
#[derive(Clone, Debug)]
pub struct Units<T> {
    pub atoms: Array2<T>,
    /// One for each atom, or zero if it is zero.
    squares: Vec<T>,
    table: OnceLock<Array2<T>>,
}

impl<T: Real> Units<T> {
    fn new(atoms: Array2<T>) -> Self {
        let squares =
            atoms.outer_iter().map(|atom| T::of(f64::from(atom.iter().any(|value| *value != T::zero())))).collect();
        Self { atoms, squares, table: OnceLock::new() }
    }
}

impl Dictionary {
    /// The dictionary whose atoms are the slices of the first mode of `atoms`.
    ///
    /// # Errors
    /// If a value is missing.
    pub fn new<T: Real>(atoms: &Observed<T>) -> Result<Self> {
        ensure!(atoms.shape().len() > 1, "a dictionary must be atoms × values, not of shape {:?}", atoms.shape());
        atoms.ensure_complete("a dictionary", "whole atoms; only signals may have holes")?;
        Ok(Self::of(atoms.rows(0..atoms.shape()[0], |value| value).view()))
    }

    pub(crate) fn of<T: Real>(rows: ArrayView2<T>) -> Self {
        let mut atoms = polyad_linalg::zeros((rows.nrows().next_multiple_of(RUN), rows.ncols()));
        atoms.slice_mut(s![..rows.nrows(), ..]).zip_mut_with(&rows, |out, value| *out = value.wide());
        let lengths = atoms
            .outer_iter_mut()
            .take(rows.nrows())
            .map(|atom| normalize(atom.into_slice().expect("just made")))
            .collect();
        Self { lengths, double: Units::new(atoms), single: OnceLock::new(), reused: false }
    }

    /// The same dictionary, to be used again and again. It makes its table of inner products on its first use, which
    /// otherwise waits for a batch that is large enough to pay for it.
    #[must_use]
    pub fn reused(self) -> Self {
        Self { reused: true, ..self }
    }

    /// The number of atoms, and of values in each.
    pub fn shape(&self) -> [usize; 2] {
        [self.lengths.len(), self.double.atoms.ncols()]
    }

    /// The atoms as they were given, to rounding.
    pub fn atoms(&self) -> Array2<f64> {
        &self.double.atoms.slice(s![..self.lengths.len(), ..]) * &self.lengths.view().insert_axis(ndarray::Axis(1))
    }

    /// Makes the table now, if it is to be kept.
    pub(crate) fn prepare<T: Real>(&self) {
        self.geometry::<T>(0);
    }

    pub(super) fn units<T: Real>(&self) -> &Units<T> {
        let single = || self.single.get_or_init(|| Units::new(cast(&self.double.atoms)));
        let double = (&self.double as &dyn Any).downcast_ref();
        double.or_else(|| (single() as &dyn Any).downcast_ref()).expect("a real type is f32 or f64")
    }

    /// The geometry of complete signals, of which so many rows of inner products will be needed in all.
    pub(super) fn geometry<T: Real>(&self, rows: usize) -> Geometry<'_, T> {
        let Units { atoms, squares, table } = self.units::<T>();
        let pays = (self.reused || rows.saturating_mul(LONE_ROW_COST) > atoms.nrows()) && atoms.nrows() <= MOST_TABLED;
        let table = if pays { Some(table.get_or_init(|| gram(atoms))) } else { table.get() };
        fn flat<T>(array: &Array2<T>) -> &[T] {
            array.as_slice().expect("in standard layout")
        }
        Geometry {
            atoms: flat(atoms),
            count: atoms.nrows(),
            length: atoms.ncols(),
            squares,
            table: table.map(flat),
            seen: None,
        }
    }
}

/// Scales the values to unit length, with zero in the holes, and returns the length that they had.
pub fn normalize<T: Real>(values: &mut [T]) -> f64 {
    let length = magnitude(values).norm;
    let gain = if length > 1e-300 { length.recip() } else { 0.0 };
    values.iter_mut().for_each(|value| *value = polyad_linalg::fused::or_zero(T::of(value.wide() * gain)));
    if gain > 0.0 { length } else { 0.0 }
}

/// The inner products of the unit atoms over the values that one signal has.
#[derive(Clone, Copy)]
pub struct Geometry<'a, T> {
    atoms: &'a [T],
    /// The atoms with their padding, and the values of each.
    pub count: usize,
    pub length: usize,
    squares: &'a [T],
    table: Option<&'a [T]>,
    /// One at each observed value and zero at each hole, if there is any.
    seen: Option<&'a [T]>,
}

impl<'a, T: Real> Geometry<'a, T> {
    pub fn over(self, seen: Option<&'a [T]>) -> Self {
        Self { table: self.table.filter(|_| seen.is_none()), seen, ..self }
    }

    pub fn seen(&self) -> Option<&'a [T]> {
        self.seen
    }

    #[inline(always)]
    pub fn atom(&self, atom: usize) -> &'a [T] {
        &self.atoms[atom * self.length..][..self.length]
    }

    /// Σ weight · atom, with zero in the holes.
    #[inline(always)]
    pub fn mix(&self, code: impl Iterator<Item = (usize, f64)>, out: &mut [T]) {
        out.fill(T::zero());
        for (atom, weight) in code {
            add_scaled(out, T::of(weight), self.atom(atom));
        }
        if let Some(seen) = self.seen {
            out.iter_mut().zip(seen).for_each(|(out, &seen)| *out *= seen);
        }
    }

    /// Adds to `out` the inner product of each atom with Σ weight · atom.
    #[inline(always)]
    pub fn add_products(&self, code: impl Iterator<Item = (usize, f64)>, out: &mut [T]) {
        if let Some(table) = self.table {
            for (atom, weight) in code {
                add_scaled(out, T::of(weight), &table[atom * self.count..][..self.count]);
            }
        } else {
            let mut mixed = vec![T::zero(); self.length];
            self.mix(code, &mut mixed);
            for (atom, out) in out.iter_mut().enumerate() {
                *out += T::of(dot(self.atom(atom), &mixed));
            }
        }
    }

    /// The inner products of one atom with all: from the table, or else in `scratch`.
    #[inline(always)]
    pub fn row<'b>(&self, atom: usize, scratch: &'b mut Vec<T>) -> &'b [T]
    where
        'a: 'b,
    {
        if let Some(table) = self.table {
            return &table[atom * self.count..][..self.count];
        }
        scratch.clear();
        scratch.resize(self.count, T::zero());
        self.add_products([(atom, 1.0)].into_iter(), scratch);
        scratch
    }

    /// Writes the inner products of one atom with some others.
    #[inline(always)]
    pub fn products(&self, atom: usize, others: &[usize], out: &mut [T]) {
        if let Some(table) = self.table {
            let row = &table[atom * self.count..][..self.count];
            return out.iter_mut().zip(others).for_each(|(out, &other)| *out = row[other]);
        }
        let mut own = vec![T::zero(); self.length];
        self.mix([(atom, 1.0)].into_iter(), &mut own);
        for (out, &other) in out.iter_mut().zip(others) {
            *out = T::of(dot(self.atom(other), &own));
        }
    }

    /// Replaces `out` by each atom's squared length.
    #[inline(always)]
    pub fn squares(&self, out: &mut Vec<T>) {
        self.squares.clone_into(out);
        let Some(seen) = self.seen else { return };
        let mut own = vec![T::zero(); self.length];
        for (atom, out) in out.iter_mut().enumerate() {
            own.iter_mut().zip(self.atom(atom)).zip(seen).for_each(|((own, &value), &seen)| *own = value * seen);
            *out = T::of(dot(&own, &own));
        }
    }
}

/// The squared distance from a span within which a unit atom counts as lying in it. It lies well above the rounding of
/// that distance, which is a difference of numbers near one.
#[inline(always)]
pub fn dependence<T: Real>() -> f64 {
    if T::EPSILON > f64::EPSILON { 2e-5 } else { 4e-11 }
}
