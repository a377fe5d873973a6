//! The Cholesky factor of a small matrix that gains and loses rows.

use std::array;

const LANES: usize = 8;
type Run = [f64; LANES];

/// The factorisation A = LLᵀ. Call it from within [`vectorized`](crate::fused::vectorized).
#[derive(Clone, Debug, Default)]
pub struct GrowingCholesky {
    /// Each row of L before its diagonal, padded with zeros to whole runs. Those past the size are spare memory.
    rows: Vec<Vec<Run>>,
    /// One over each diagonal entry.
    gains: Vec<f64>,
    scratch: Vec<Run>,
    /// L⁻¹b for the last b, and the rows for which that still holds.
    halfway: Vec<Run>,
    known: usize,
}

#[inline(always)]
fn pad(values: &[f64], runs: &mut Vec<Run>) {
    runs.clear();
    runs.resize(values.len().div_ceil(LANES), [0.0; LANES]);
    runs.as_flattened_mut()[..values.len()].copy_from_slice(values);
}

#[inline(always)]
fn dot(a: &[Run], b: &[Run]) -> f64 {
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        sums = array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
}

impl GrowingCholesky {
    /// Leaves no row.
    pub fn clear(&mut self) {
        self.gains.clear();
        self.known = 0;
    }

    /// Solves Ly = b. Within a run the new values are carried in registers, since a wide load would stall on them.
    #[inline(always)]
    fn forward(&self, values: &mut [Run]) {
        for (run, (rows, gains)) in self.rows.chunks(LANES).zip(self.gains.chunks(LANES)).enumerate() {
            let mut own = values[run];
            // Written out, the short loops have fixed lengths and no branch to mispredict.
            macro_rules! each {
                ($($lane:literal)*) => {$(
                    if let (Some(row), Some(gain)) = (rows.get($lane), gains.get($lane)) {
                        let mut rest = if run > 0 { own[$lane] - dot(row, &values[..run]) } else { own[$lane] };
                        for earlier in 0..LANES.min($lane) {
                            rest -= row[run][earlier] * own[earlier];
                        }
                        own[$lane] = rest * gain;
                    }
                )*};
            }
            each!(0 1 2 3 4 5 6 7);
            values[run] = own;
        }
    }

    /// Solves Lᵀx = y.
    #[inline(always)]
    fn backward(&self, values: &mut [Run]) {
        for (position, (row, gain)) in self.rows.iter().zip(&self.gains).enumerate().rev() {
            let solved = values[position / LANES][position % LANES] * gain;
            for (values, row) in values.iter_mut().zip(row) {
                *values = array::from_fn(|lane| values[lane] - solved * row[lane]);
            }
        }
        values.as_flattened_mut().iter_mut().zip(&self.gains).for_each(|(value, gain)| *value *= gain);
    }

    /// Replaces b by the solution of Ax = b. If `as_before`, b is what it was last time in the rows that were there.
    ///
    /// # Panics
    /// If b is not as long as A.
    #[inline(always)]
    pub fn solve(&mut self, values: &mut [f64], as_before: bool) {
        let (mut runs, mut halfway) = (std::mem::take(&mut self.scratch), std::mem::take(&mut self.halfway));
        match values.last() {
            Some(&value) if as_before && self.known + 1 == values.len() => {
                let (last, rest) = (self.known, value - dot(&self.rows[self.known], &halfway));
                halfway.resize(last / LANES + 1, [0.0; LANES]);
                let solved = rest * self.gains[last];
                let run = &mut halfway[last / LANES];
                *run = array::from_fn(|lane| if lane == last % LANES { solved } else { run[lane] });
            }
            _ => {
                pad(values, &mut halfway);
                self.forward(&mut halfway);
            }
        }
        runs.clone_from(&halfway);
        (self.halfway, self.known) = (halfway, values.len());
        self.backward(&mut runs);
        values.copy_from_slice(&runs.as_flattened()[..self.gains.len()]);
        self.scratch = runs;
    }

    /// Appends a row of A, whose last entry is on the diagonal.
    ///
    /// # Errors
    /// If its squared pivot would not be above `floor`. Then nothing changes, and the error is the mix of the other
    /// rows that comes nearest to it.
    #[inline(always)]
    pub fn push(&mut self, row: &[f64], floor: f64) -> Result<(), Vec<f64>> {
        let size = self.gains.len();
        if self.rows.len() == size {
            self.rows.push(Vec::new());
        }
        let mut own = std::mem::take(&mut self.rows[size]);
        pad(&row[..size], &mut own);
        self.forward(&mut own);
        let pivot = row[size] - dot(&own, &own);
        if pivot > floor {
            self.rows[size] = own;
            self.gains.push(pivot.sqrt().recip());
            return Ok(());
        }
        self.backward(&mut own);
        Err(own.as_flattened()[..size].to_vec())
    }

    /// Takes out one row of A, and its column, by Givens rotations.
    ///
    /// # Panics
    /// If there is no such row.
    #[inline(always)]
    pub fn remove(&mut self, position: usize) {
        let size = self.gains.len() - 1;
        self.rows[position..=size].rotate_left(1);
        self.gains.remove(position);
        self.known = self.known.min(position);
        // Each later row now has one entry too many. `carried` is its entry in the column that is being turned away.
        let mut carried: Vec<f64> = self.rows[position..size].iter().map(|row| row.as_flattened()[position]).collect();
        for column in position..size {
            let (along, across) = (carried[column - position], self.gains[column].recip());
            self.gains[column] = (along * along + across * across).sqrt().recip();
            let (cosine, sine) = (along * self.gains[column], across * self.gains[column]);
            self.rows[column].as_flattened_mut()[column] = 0.0;
            self.rows[column].truncate(column.div_ceil(LANES));
            for (row, carried) in self.rows[column + 1..size].iter_mut().zip(&mut carried[column + 1 - position..]) {
                let row = &mut row.as_flattened_mut()[column..column + 2];
                (row[0], *carried) = (cosine * *carried + sine * row[1], cosine * row[1] - sine * *carried);
            }
        }
    }
}
