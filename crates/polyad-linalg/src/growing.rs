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
}

#[inline(always)]
fn pad(values: &[f64], runs: &mut Vec<Run>) {
    runs.clear();
    runs.resize(values.len().div_ceil(LANES), [0.0; LANES]);
    runs.as_flattened_mut()[..values.len()].copy_from_slice(values);
}

impl GrowingCholesky {
    /// Leaves no row.
    pub fn clear(&mut self) {
        self.gains.clear();
    }

    /// Solves Ly = b. Within a run the new values are carried in registers, since a wide load would stall on them.
    #[inline(always)]
    fn forward(&self, values: &mut [Run]) {
        for (run, (rows, gains)) in self.rows.chunks(LANES).zip(self.gains.chunks(LANES)).enumerate() {
            let mut own = values[run];
            for (lane, (row, gain)) in rows.iter().zip(gains).enumerate() {
                let mut sums = [0.0; LANES];
                for (row, known) in row.iter().zip(&values[..run]) {
                    sums = array::from_fn(|k| sums[k] + row[k] * known[k]);
                }
                let mut rest = own[lane]
                    - (((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7])));
                for earlier in 0..lane {
                    rest -= row[run][earlier] * own[earlier];
                }
                own[lane] = rest * gain;
            }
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

    /// Replaces b by the solution of Ax = b.
    ///
    /// # Panics
    /// If b is not as long as A.
    #[inline(always)]
    pub fn solve(&mut self, values: &mut [f64]) {
        let mut runs = std::mem::take(&mut self.scratch);
        pad(values, &mut runs);
        self.forward(&mut runs);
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
        let pivot = row[size] - crate::fused::dot(own.as_flattened(), own.as_flattened());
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
