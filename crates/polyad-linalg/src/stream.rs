//! The product of a thin matrix with one that is read once, straight from main memory.
//!
//! A general product stalls on each miss and then computes, so its time is the sum of the two. This one asks
//! for the next stretch of the large matrix while it multiplies the present one, and packs nothing.
#![allow(unsafe_code)]

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use pulp::{Arch, Simd, WithSimd};

use crate::Real;
use crate::memory::{CACHE_LINE, prefetch_line};

/// The longest thin side. Beyond it the arithmetic outweighs the reading.
const THIN: usize = 48;
/// Entries below which the large matrix is probably in cache already.
const LARGE: usize = 1 << 15;
/// Rows of a large right-hand matrix that are read side by side.
const PANEL: usize = 16;
/// Rows of a large left-hand matrix that go through the padded buffer at a time.
const BAND: usize = 128;
/// Cache lines of each of those rows that are read before the next panel, so that the output stays in cache.
const STRETCH: usize = 128;
/// Vectors across one tile of the output.
const WIDEST: usize = 3;

/// The vector operations of one element type.
pub trait Lanes: Real {
    type Vector<S: Simd>: Copy;
    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    /// a · b + c.
    fn fused<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;
}

macro_rules! lanes {
    ($type:ty, $vector:ident, $splat:ident, $mul_add:ident) => {
        impl Lanes for $type {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }

            #[inline(always)]
            fn fused<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                simd.$mul_add(a, b, c)
            }
        }
    };
}

lanes!(f32, f32s, splat_f32s, mul_add_e_f32s);
lanes!(f64, f64s, splat_f64s, mul_add_e_f64s);

/// One tile of C = AB. Strides are in elements; the rows of B and C are contiguous.
#[derive(Clone, Copy)]
struct Tile<T> {
    a: *const T,
    a_strides: [isize; 2],
    b: *const T,
    b_stride: isize,
    c: *mut T,
    c_stride: isize,
    depth: usize,
    columns: usize,
    accumulate: bool,
    /// Each step of the depth prefetches `lines` lines at `ahead`, which then moves by `ahead_stride` bytes.
    ahead: *const u8,
    ahead_stride: isize,
    lines: usize,
}

impl<T: Lanes> Tile<T> {
    /// # Safety
    /// A must have `ROWS` × `depth` elements, B `depth` rows of `VECTORS` vectors, and C `ROWS` such rows.
    #[inline(always)]
    unsafe fn run<S: Simd, const ROWS: usize, const VECTORS: usize>(mut self, simd: S) {
        let zeros = [T::splat(simd, T::zero()); VECTORS];
        let output =
            |row: usize| self.c.wrapping_offset(row as isize * self.c_stride).cast::<[T::Vector<S>; VECTORS]>();
        // SAFETY: every access is to a whole row of the tile, below `ROWS` or `depth`.
        unsafe {
            let mut sums = [zeros; ROWS];
            if self.accumulate {
                for (row, sums) in sums.iter_mut().enumerate() {
                    *sums = output(row).read_unaligned();
                }
            }
            for _ in 0..self.depth {
                for line in 0..self.lines {
                    prefetch_line(self.ahead.wrapping_add(line * CACHE_LINE));
                }
                let right = self.b.cast::<[T::Vector<S>; VECTORS]>().read_unaligned();
                for (row, sums) in sums.iter_mut().enumerate() {
                    let left = T::splat(simd, *self.a.offset(row as isize * self.a_strides[0]));
                    for (sum, &right) in sums.iter_mut().zip(&right) {
                        *sum = T::fused(simd, left, right, *sum);
                    }
                }
                self.a = self.a.wrapping_offset(self.a_strides[1]);
                self.b = self.b.wrapping_offset(self.b_stride);
                self.ahead = self.ahead.wrapping_offset(self.ahead_stride);
            }
            for (row, &sums) in sums.iter().enumerate() {
                output(row).write_unaligned(sums);
            }
        }
    }

    /// # Safety
    /// As [`Tile::run`], for `rows` up to 8 and `columns` that fill up to [`WIDEST`] whole vectors.
    #[inline(always)]
    unsafe fn dispatch<S: Simd>(self, simd: S, rows: usize) {
        let vectors = self.columns * size_of::<T>() / size_of::<T::Vector<S>>();
        macro_rules! sizes {
            ($($rows:literal)*) => {
                // SAFETY: the constants are the sizes that the caller vouches for.
                unsafe {
                    match (rows, vectors) {
                        $(($rows, 1) => self.run::<S, $rows, 1>(simd),
                        ($rows, 2) => self.run::<S, $rows, 2>(simd),
                        ($rows, 3) => self.run::<S, $rows, 3>(simd),)*
                        _ => unreachable!("tiles are cut to these sizes"),
                    }
                }
            };
        }
        sizes!(1 2 3 4 5 6 7 8);
    }
}

/// Ranges that cover `length` in as few near-equal steps as `most` units each allow.
#[inline(always)]
fn steps(length: usize, unit: usize, most: usize) -> impl ExactSizeIterator<Item = (usize, usize)> {
    let units = length.div_ceil(unit).max(1);
    let step = unit * units.div_ceil(units.div_ceil(most));
    (0..length).step_by(step).map(move |start| (start, step.min(length - start)))
}

/// Matrices of matching shapes. The rows of `b` and `out` are contiguous, and are whole cache lines long.
struct Product<'a, T> {
    out: ArrayViewMut2<'a, T>,
    a: ArrayView2<'a, T>,
    b: ArrayView2<'a, T>,
    b_is_large: bool,
}

impl<T: Lanes> WithSimd for Product<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let ((height, depth), width, size) = (self.a.dim(), self.b.ncols(), size_of::<T>() as isize);
        let (lanes, tallest) = (size_of::<T::Vector<S>>() / size_of::<T>(), S::REGISTER_COUNT.clamp(4, 32) / 4);
        let (a_strides, b_stride, c_stride) =
            ([self.a.strides()[0], self.a.strides()[1]], self.b.strides()[0], self.out.strides()[0]);
        let (a, b, c) = (self.a.as_ptr(), self.b.as_ptr(), self.out.as_mut_ptr());
        let tile = |row: usize, column: usize, columns: usize, start: usize, depth: usize| Tile {
            a: a.wrapping_offset(row as isize * a_strides[0] + start as isize * a_strides[1]),
            b: b.wrapping_offset(start as isize * b_stride).wrapping_add(column),
            c: c.wrapping_offset(row as isize * c_stride).wrapping_add(column),
            accumulate: start > 0,
            a_strides,
            b_stride,
            c_stride,
            depth,
            columns,
            ahead: a.cast(),
            ahead_stride: 0,
            lines: 0,
        };
        if self.b_is_large {
            // B is large. The tiles of a strip share the prefetching of the same strip in the next panel.
            for (start, depth) in steps(depth, 1, PANEL) {
                for (column, columns) in steps(width, lanes, WIDEST) {
                    let (bands, mut left) =
                        (steps(height, 1, tallest), (columns * size_of::<T>()).div_ceil(CACHE_LINE));
                    let share = left.div_ceil(bands.len());
                    for (row, rows) in bands {
                        let (tile, lines) = (tile(row, column, columns, start, depth), share.min(left));
                        left -= lines;
                        let ahead = tile
                            .b
                            .wrapping_offset(depth as isize * b_stride)
                            .cast::<u8>()
                            .wrapping_add(left * CACHE_LINE);
                        // SAFETY: `steps` keeps the tile inside all three matrices, whose shapes match.
                        unsafe { Tile { ahead, ahead_stride: b_stride * size, lines, ..tile }.dispatch(simd, rows) };
                    }
                }
            }
        } else {
            // A is large. The first tile of a band prefetches a band that is two further on.
            for (row, rows) in steps(height, 1, tallest) {
                for (column, columns) in steps(width, lanes, WIDEST) {
                    let tile = tile(row, column, columns, 0, depth);
                    let ahead = tile.a.wrapping_offset(2 * rows as isize * a_strides[0]).cast();
                    // SAFETY: as above.
                    unsafe {
                        Tile { ahead, ahead_stride: rows as isize * size, lines: usize::from(column == 0), ..tile }
                            .dispatch(simd, rows)
                    };
                }
            }
        }
    }
}

/// Writes the first columns of `a · b` to `out`, as many as suit this kernel, and returns their number.
pub fn leading_columns<T: Lanes>(mut out: ArrayViewMut2<T>, a: ArrayView2<T>, b: ArrayView2<T>) -> usize {
    let ((height, width), line) = (out.dim(), CACHE_LINE / size_of::<T>());
    let (b_is_large, thin) = (width > height, height.min(width));
    let large = if b_is_large { b } else { a };
    let fits = a.nrows() == height && b.dim() == (a.ncols(), width) && (1..=THIN).contains(&thin) && a.ncols() > thin;
    if !fits || large.len() < LARGE || large.strides()[1] != 1 {
        return 0;
    }
    if b_is_large {
        let whole = if out.strides()[1] == 1 { width - width % line } else { 0 };
        for (start, length) in steps(whole, line, STRETCH) {
            let columns = s![.., start..start + length];
            Arch::new().dispatch(Product { out: out.slice_mut(columns), a: a.view(), b: b.slice(columns), b_is_large });
        }
        return whole;
    }
    let padded = width.next_multiple_of(line);
    let (mut right, mut product) = (Array2::zeros((b.nrows(), padded)), Array2::zeros((height.min(BAND), padded)));
    right.slice_mut(s![.., ..width]).assign(&b);
    for (mut out, a) in out.axis_chunks_iter_mut(Axis(0), BAND).zip(a.axis_chunks_iter(Axis(0), BAND)) {
        Arch::new().dispatch(Product {
            out: product.slice_mut(s![..a.nrows(), ..]),
            a: a.view(),
            b: right.view(),
            b_is_large,
        });
        out.assign(&product.slice(s![..a.nrows(), ..width]));
    }
    width
}
