//! Low-rank tensors with noise, holes and outliers.

use ndarray::{Array1, ArrayD, IxDyn, Zip};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::Result;
use crate::error::{ensure, ensure_room};
use crate::solve::random::{Random, Stream, normal, seeded, uniform};
use crate::tensor::{Cp, Factored, Tucker, norm};

/// The most that an outlier is moved by, in root mean squares of the truth.
const OUTLIER_SIZE: f64 = 10.0;

/// The damage to do to a planted tensor. The default does none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Planted {
    /// The standard deviation of normal noise, as a share of the root mean square σ of the truth.
    pub noise: f64,
    /// The chance that an entry is NaN.
    pub missing: f64,
    /// The chance that an entry is moved by a uniform amount within ±10σ.
    pub outliers: f64,
    /// Seeds the factors and the damage.
    pub seed: u64,
}

/// A damaged tensor and what lies behind it.
#[derive(Clone, Debug)]
pub struct Problem {
    /// The tensor of low rank.
    pub truth: ArrayD<f64>,
    /// The truth with its noise, outliers and holes.
    pub data: ArrayD<f64>,
    /// True at each observed outlier.
    pub outliers: ArrayD<bool>,
}

impl Planted {
    /// A Tucker tensor whose core and factors are standard normal.
    ///
    /// # Errors
    /// If there is not one rank for each mode, or the tensor does not fit in memory.
    pub fn tucker(&self, shape: &[usize], ranks: &[usize]) -> Result<Problem> {
        ensure!(shape.len() == ranks.len(), "a tensor of shape {shape:?} needs {} ranks", shape.len());
        ensure!(!shape.is_empty() && !shape.contains(&0), "a planted tensor cannot have shape {shape:?}");
        ensure_room::<f64>(
            "the tensor",
            &shape.iter().zip(ranks).map(|(&size, &rank)| size.max(rank)).collect::<Vec<_>>(),
        )?;
        let mut random = seeded(self.seed, Stream::Synthetic);
        let factors = shape.iter().zip(ranks).map(|(&size, &rank)| Some(normal((size, rank), &mut random))).collect();
        let truth = Tucker { core: normal(IxDyn(ranks), &mut random), factors }.to_tensor()?;
        Ok(self.damaged(truth, &mut random))
    }

    /// A sum of `rank` outer products whose factors are standard normal or, if `nonnegative`, uniform from 0 to 1.
    ///
    /// # Errors
    /// If the tensor is empty or does not fit in memory.
    pub fn cp(&self, shape: &[usize], rank: usize, nonnegative: bool) -> Result<Problem> {
        ensure!(!shape.is_empty() && !shape.contains(&0), "a planted tensor cannot have shape {shape:?}");
        shape.iter().try_for_each(|&size| ensure_room::<f64>("a factor", &[size, rank]))?;
        let mut random = seeded(self.seed, Stream::Synthetic);
        let factors = shape
            .iter()
            .map(
                |&size| {
                    if nonnegative { uniform((size, rank), &mut random) } else { normal((size, rank), &mut random) }
                },
            )
            .collect();
        let truth = Cp { weights: Array1::ones(rank), factors }.to_tensor()?;
        Ok(self.damaged(truth, &mut random))
    }

    /// Damages any tensor.
    pub fn damage(&self, truth: ArrayD<f64>) -> Problem {
        self.damaged(truth, &mut seeded(self.seed, Stream::Synthetic))
    }

    fn damaged(&self, truth: ArrayD<f64>, random: &mut Random) -> Problem {
        let size = norm(&truth) / (truth.len() as f64).sqrt();
        let mut data = truth.clone();
        let mut outliers = truth.mapv(|_| false);
        Zip::from(&mut data).and(&mut outliers).for_each(|value, outlier| {
            *value += self.noise * size * random.sample::<f64, _>(StandardNormal);
            if random.random::<f64>() < self.missing {
                *value = f64::NAN;
            } else if random.random::<f64>() < self.outliers {
                *value += size * random.random_range(-OUTLIER_SIZE..OUTLIER_SIZE);
                *outlier = true;
            }
        });
        Problem { truth, data, outliers }
    }
}
