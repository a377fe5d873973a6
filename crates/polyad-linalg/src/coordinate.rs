//! Products of a tensor that is a list of entries with the factors of a CP model.
//!
//! Each entry gathers one row of each factor. The factors are cut into panels of a few columns, so that the product of
//! those rows stays in registers.

use std::array;

use ndarray::{Array2, ArrayView2};

use crate::fused::vectorized;

/// The numbers in the narrowest vector that is used, and the most columns in a panel.
const VECTOR: usize = 4;
const WIDEST: usize = 16;

/// A factor, and which of its rows each entry has.
#[derive(Clone, Copy)]
pub struct Indexed<'a> {
    /// Size × components.
    pub factor: ArrayView2<'a, f64>,
    /// For each entry, a row of the factor.
    pub indices: &'a [u32],
}

/// A row of a panel, padded with zeros.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Row<const WIDTH: usize>([f64; WIDTH]);

impl<const WIDTH: usize> Row<WIDTH> {
    #[inline(always)]
    fn add(&mut self, other: [f64; WIDTH]) {
        self.0 = array::from_fn(|lane| self.0[lane] + other[lane]);
    }
}

/// Calls `$function::<WIDTH>(start, ...)` for each panel of so many columns, with the width that it needs.
macro_rules! for_each_panel {
    ($columns:expr, $function:ident($($argument:expr),*)) => {
        for start in (0..$columns).step_by(WIDEST) {
            match ($columns - start).div_ceil(VECTOR) {
                1 => $function::<4>(start, $($argument),*),
                2 => $function::<8>(start, $($argument),*),
                3 => $function::<12>(start, $($argument),*),
                _ => $function::<WIDEST>(start, $($argument),*),
            }
        }
    };
}

fn panel<const WIDTH: usize>(factor: ArrayView2<f64>, start: usize) -> Vec<Row<WIDTH>> {
    let factor = factor.as_standard_layout();
    let rows = factor.as_slice().expect("in standard layout").chunks_exact(factor.ncols());
    rows.map(|row| Row(array::from_fn(|lane| row.get(start + lane).copied().unwrap_or(0.0)))).collect()
}

fn put_panel<const WIDTH: usize>(panel: &[Row<WIDTH>], start: usize, out: &mut Array2<f64>) {
    let columns = out.ncols();
    for (out, row) in out.as_slice_mut().expect("in standard layout").chunks_exact_mut(columns).zip(panel) {
        out[start..].iter_mut().zip(row.0).for_each(|(out, value)| *out = value);
    }
}

/// Hands `take` the position of each of `count` entries, and the product of its rows in one panel.
#[inline(always)]
fn for_each_product<const WIDTH: usize>(
    start: usize,
    modes: &[Indexed],
    count: usize,
    mut take: impl FnMut(usize, [f64; WIDTH]),
) {
    let panels: Vec<Vec<Row<WIDTH>>> = modes.iter().map(|mode| panel(mode.factor, start)).collect();
    let modes: Vec<_> = panels.iter().zip(modes).map(|(panel, mode)| (&panel[..], &mode.indices[..count])).collect();
    macro_rules! over {
        ($modes:expr) => {
            for entry in 0..count {
                let mut product = [1.0; WIDTH];
                for (panel, indices) in $modes {
                    let row = &panel[indices[entry] as usize].0;
                    product = array::from_fn(|lane| product[lane] * row[lane]);
                }
                take(entry, product);
            }
        };
    }
    // The loop over a known number of modes is unrolled.
    vectorized(
        #[inline(always)]
        || match modes[..] {
            [a] => over!([a]),
            [a, b] => over!([a, b]),
            [a, b, c] => over!([a, b, c]),
            [a, b, c, d] => over!([a, b, c, d]),
            _ => over!(&modes),
        },
    );
}

/// The value at each entry of the CP model that has these factors.
pub fn cp_values(modes: &[Indexed]) -> Vec<f64> {
    fn add_panel<const WIDTH: usize>(start: usize, modes: &[Indexed], out: &mut [f64]) {
        for_each_product::<WIDTH>(
            start,
            modes,
            out.len(),
            #[inline(always)]
            |entry, product| {
                let mut sums = [0.0; VECTOR];
                for vector in product.as_chunks::<VECTOR>().0 {
                    sums = array::from_fn(|lane| sums[lane] + vector[lane]);
                }
                out[entry] += (sums[0] + sums[2]) + (sums[1] + sums[3]);
            },
        );
    }
    let mut values = vec![0.0; modes[0].indices.len()];
    for_each_panel!(modes[0].factor.ncols(), add_panel(modes, &mut values));
    values
}

/// The MTTKRP, of `rows` rows: each entry adds its value times the product of its rows in the `others` to its target.
pub fn mttkrp(values: &[f64], others: &[Indexed], targets: &[u32], (rows, columns): (usize, usize)) -> Array2<f64> {
    fn fill_panel<const WIDTH: usize>(
        start: usize,
        values: &[f64],
        others: &[Indexed],
        targets: &[u32],
        out: &mut Array2<f64>,
    ) {
        let mut sums = vec![Row([0.0; WIDTH]); out.nrows()];
        let rows = &mut sums[..];
        for_each_product::<WIDTH>(
            start,
            others,
            values.len(),
            #[inline(always)]
            |entry, product| rows[targets[entry] as usize].add(array::from_fn(|lane| values[entry] * product[lane])),
        );
        put_panel(&sums, start, out);
    }
    let mut out = Array2::zeros((rows, columns));
    for_each_panel!(columns, fill_panel(values, others, targets, &mut out));
    out
}

/// For each mode, its MTTKRP times its own factor, entry by entry. All modes share one sweep over the entries.
pub fn marginals(values: &[f64], modes: &[Indexed]) -> Vec<Array2<f64>> {
    fn fill_panel<const WIDTH: usize>(start: usize, values: &[f64], modes: &[Indexed], out: &mut [Array2<f64>]) {
        let mut sums: Vec<_> = out.iter().map(|own| vec![Row([0.0; WIDTH]); own.nrows()]).collect();
        for_each_product::<WIDTH>(
            start,
            modes,
            values.len(),
            #[inline(always)]
            |entry, product| {
                let terms = array::from_fn(|lane| values[entry] * product[lane]);
                for (sums, mode) in sums.iter_mut().zip(modes) {
                    sums[mode.indices[entry] as usize].add(terms);
                }
            },
        );
        sums.iter().zip(out).for_each(|(sums, out)| put_panel(sums, start, out));
    }
    let mut out: Vec<_> = modes.iter().map(|mode| Array2::zeros(mode.factor.dim())).collect();
    for_each_panel!(modes[0].factor.ncols(), fill_panel(values, modes, &mut out));
    out
}
