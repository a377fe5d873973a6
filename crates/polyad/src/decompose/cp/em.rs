//! Poisson CP of a sparse tensor of counts by expectation maximisation (Shashua and Hazan 2005; Chi and Kolda 2012).
//!
//! Each count x is shared among the components in proportion to their means at its cell:
//!
//! ```text
//! zᵣ = x · aᵢᵣ bⱼᵣ ⋯ / m
//! ```
//!
//! A component's new column in each mode is its share summed over each slice, and its total is the sum of all its
//! shares. One pass updates every mode, and costs O(entries · rank), where a step of IRLS costs O(entries · rank²).

use ndarray::{Array2, Axis, Zip};
use polyad_linalg::{Real, elementary, fused};
use serde::{Deserialize, Serialize};

use super::als::{Factors, Swept};
use crate::Result;
use crate::solve::Observer;
use crate::tensor::entries::Entries;
use crate::tensor::pass::{Block, Cut, Pass, Patch, State};
use crate::tensor::runner::Runner;

/// No multiple of zero can grow again, so a slice that has counts keeps this share of them in every component.
const LEAST_SHARE: f64 = 1e-14;

/// The expectation step.
#[derive(Serialize, Deserialize)]
pub struct ExpectedCounts {
    factors: Factors,
}

impl<T: Real> Pass<T> for ExpectedCounts {
    /// For each mode, the counts of each slice and component; and Σ x·(ln(x/m) − 1).
    type Summary = (Vec<Patch<f64>>, f64);

    fn cut(&self) -> Cut {
        Cut::Long(Vec::new())
    }

    fn map(&self, _: &Block<T>, _: &mut State<T>) -> Self::Summary {
        unreachable!("dense counts are fitted by IRLS")
    }

    fn map_sparse(&self, entries: &Entries, _: &mut State<T>) -> Self::Summary {
        const RUN: usize = 256;
        let counts = entries.values();
        let mut ratios = entries.cp_values(&self.factors);
        let mut logarithms = [0.0; RUN];
        let loss = fused::vectorized(
            #[inline(always)]
            || {
                let mut loss = 0.0;
                for (ratios, counts) in ratios.chunks_mut(RUN).zip(counts.chunks(RUN)) {
                    for ((ratio, count), logarithm) in ratios.iter_mut().zip(counts).zip(&mut logarithms) {
                        *ratio = count / (*ratio + f64::MIN_POSITIVE.sqrt());
                        *logarithm = elementary::ln(*ratio) - 1.0;
                    }
                    loss += fused::dot(counts, &logarithms[..counts.len()]);
                }
                loss
            },
        );
        let marginals = entries.marginals(&ratios, &self.factors);
        (marginals.into_iter().map(|own| Patch::whole(own.into_dyn())).collect(), loss)
    }
}

/// One step, for a tensor whose absent cells are zero and which has no holes.
pub fn sweep<T: Real>(runner: &mut Runner<T>, factors: &mut Factors, observer: &mut dyn Observer) -> Result<Swept> {
    let (marginals, listed_loss) = runner.run(&ExpectedCounts { factors: factors.clone() }, observer)?;
    let sums: Vec<_> = factors.iter().map(|factor| factor.sum_axis(Axis(0))).collect();
    let totals = sums[1..].iter().fold(sums[0].clone(), |product, sums| product * sums);
    let mut moved = 0.0;
    for (mode, ((factor, sums), marginal)) in factors.iter_mut().zip(&sums).zip(marginals).enumerate() {
        let mut counts: Array2<f64> = marginal.into_array().into_dimensionality().expect("slices × components");
        let per_entry = &totals / &(sums + f64::MIN_POSITIVE);
        for (mut row, before) in counts.rows_mut().into_iter().zip(factor.rows()) {
            let least = LEAST_SHARE * row.sum();
            Zip::from(&mut row).and(before).and(&per_entry).for_each(|count, before, per_entry| {
                let before = before * per_entry;
                *count = count.max(least);
                moved += (*count - before).powi(2) / (count.max(before) + f64::MIN_POSITIVE);
            });
        }
        // The first mode carries the totals.
        if mode > 0 {
            counts *= &(counts.sum_axis(Axis(0)) + f64::MIN_POSITIVE).recip();
        }
        *factor = counts;
    }
    Ok(Swept { left: 2.0 * (listed_loss + totals.sum()).max(0.0), moved })
}
