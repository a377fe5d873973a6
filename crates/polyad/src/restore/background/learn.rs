//! Learning a background from the clear views of its [plate](super::plate): the L1 basis in time from a sample of the
//! pixels, and then a robust fit of every pixel to it.

use std::array;

use ndarray::{Array1, Array2, Axis};
use polyad_linalg::fused::{or_zero, vectorized};
use polyad_linalg::{multiply, threads};

use super::model::{Background, Learned};
use super::plate::{Plate, Views};
use super::shake::{Anchors, shifted};
use crate::decompose::{L1Options, Rank, svd_l1};
use crate::score::{median, quantile};
use crate::solve::random::{Stream, seeded, subset};
use crate::solve::{Observer, Silent, Stopping, check};
use crate::vision::Frame;
use crate::vision::filter::blur;
use crate::{Observed, Result};

// The values below were tuned on CDnet's highway clip.
/// The values of a frame from which the basis in time is learned, and when that fit stops.
const SAMPLE: usize = 600;
const STOPPING: Stopping = Stopping { tolerance: Some(1e-3), max_iterations: Some(100) };
/// Unless a rank is given: the highest, the key frames that each component needs, and the share to which one more
/// component must cut the noise.
const DEFAULT_RANK: usize = 4;
const KEYS_PER_COMPONENT: usize = 6;
const NOISE_CUT: f64 = 0.85;
/// The noise is at least one of so many levels of the range, since compression makes many values repeat exactly.
const LEVELS: f64 = 250.0;
/// The range leaves out this share at either end, and is at least this share of the largest value.
const TRIM: f64 = 0.01;
const LEAST_RANGE: f64 = 1e-3;
/// The largest value counts as at least this, in the model's units.
const LEAST_VALUE: f64 = 1e-3;
/// A key frame needs so many clear values in the sample, or this share of it, to show its light.
const FEWEST_CLEAR: usize = 30;
const LEAST_CLEAR: f64 = 0.25;
/// A pixel's start is voted for among the plate's value and so many others, by those within so many times the noise.
const CANDIDATES: usize = 8;
const VOTING_REACH: f32 = 6.0;
/// The iterations of IRLS; the robust scales at which its Geman–McClure weight is a quarter; and its damping.
const ITERATIONS: usize = 6;
const WEIGHT_SCALE: f32 = 3.0;
const DAMPING: f32 = 0.01;
/// The robust scale is the s at which the mean of min(|residual| / s, 1) is this. It bears two thirds of outliers.
const CLIPPED_MEAN: f32 = 0.78;
/// The first robust scale, and the least, as multiples of the noise.
const FIRST_SCALE: f32 = 2.0;
const LEAST_SCALE: f32 = 0.5;
/// A pixel's tolerance is so many of its robust scales, blurred by so many pixels, and so many times the noise, in quadrature.
const TOLERATED_SCALES: f32 = 3.0;
const SCALE_BLUR: f32 = 1.33;
const TOLERATED_NOISE: f32 = 4.0;

/// The pixels that are fitted side by side, and those that a thread takes at a time.
const LANES: usize = 32;
const BATCH: usize = 32 * LANES;
type Lanes = [f32; LANES];

/// How the background changes from one key frame to the next.
struct Times {
    /// Frames × components, orthonormal.
    basis: Array2<f32>,
    /// The coefficients of a usual pixel whose first is one, and its values.
    usual: Array1<f32>,
    course: Array1<f32>,
    /// The median distance of a value from its background.
    noise: f32,
}

fn known(values: &Array2<f32>) -> Vec<f64> {
    values.iter().filter(|value| value.is_finite()).map(|&value| f64::from(value)).collect()
}

impl Times {
    /// `sample` is key frames × values, with NaN where they are not clear. The noise is at least `floor`.
    fn new(mut sample: Array2<f32>, floor: f64, learned: &Learned) -> Result<Self> {
        let keys = sample.nrows();
        let fewest = FEWEST_CLEAR.min((LEAST_CLEAR * sample.ncols() as f64) as usize);
        for mut key in
            sample.rows_mut().into_iter().filter(|key| key.iter().filter(|value| !value.is_nan()).count() < fewest)
        {
            key.fill(f32::NAN);
        }
        let flat = Array2::from_elem((keys, 1), (keys as f32).sqrt().recip());
        let mut basis = flat;
        let mut fitted = sample.clone();
        let mut noise = f64::INFINITY;
        if let Some(data) = Observed::new(sample.view()).ok().filter(|data| data.largest() > 0.0) {
            for rank in
                learned.options.rank.map_or(1..=(keys / KEYS_PER_COMPONENT).clamp(1, DEFAULT_RANK), |rank| rank..=rank)
            {
                let options = L1Options { rank: Rank::All(rank), stopping: STOPPING, ..L1Options::default() };
                let svd = svd_l1(&data, &options, &mut Silent)?.model;
                let model = multiply(&(&svd.u * &svd.s), &svd.vt);
                let own = median(known(&(&sample - &model).abs())).max(floor);
                if own > NOISE_CUT * noise {
                    break;
                }
                basis = svd.u.mapv(or_zero);
                fitted = model;
                noise = own;
            }
        }
        let weights = multiply(&basis.t(), &fitted.mapv(or_zero));
        let ratios = |row: ndarray::ArrayView1<f32>| {
            Some(known(&(&row / &weights.row(0)).insert_axis(Axis(0)))).filter(|ratios| !ratios.is_empty())
        };
        let usual: Array1<f32> = weights.outer_iter().map(|row| ratios(row).map_or(1.0, median) as f32).collect();
        Ok(Self {
            course: basis.dot(&usual),
            basis,
            usual,
            noise: if noise.is_finite() { noise } else { floor } as f32,
        })
    }

    /// For some pixels, each with a value in every key frame: their coefficients, and then the robust scale of each.
    ///
    /// The start is the first coefficient that most frames agree with: that of the `plate`, unless another is better.
    #[inline(always)]
    fn fit(&self, plate: Lanes, values: &mut [Lanes], out: &mut [Lanes]) {
        let mut start = [f32::NAN; LANES];
        let mut most = [-1.0; LANES];
        let reach = (VOTING_REACH * self.noise).recip();
        let others = values.iter().zip(&self.course).step_by(values.len().div_ceil(CANDIDATES));
        for tried in [plate].into_iter().chain(others.map(|(own, level)| own.map(|value| value / level))) {
            let mut votes = [0.0; LANES];
            for (other, &level) in values.iter().zip(&self.course) {
                for k in 0..LANES {
                    let vote = 1.0 - (other[k] - level * tried[k]).abs() * reach;
                    votes[k] += if vote > 0.0 { vote } else { 0.0 };
                }
            }
            for k in 0..LANES {
                let better = votes[k] > most[k] && tried[k].abs() < f32::MAX;
                (start[k], most[k]) = if better { (tried[k], votes[k]) } else { (start[k], most[k]) };
            }
        }
        let (scale, weights) = out.split_last_mut().expect("there is room for the scale");
        weights.iter_mut().zip(&self.usual).for_each(|(weights, usual)| *weights = start.map(|start| start * usual));
        values
            .iter_mut()
            .zip(&self.course)
            .for_each(|(own, level)| *own = array::from_fn(|k| own[k] - level * start[k]));
        *scale = [FIRST_SCALE * self.noise; LANES];
        for _ in 0..ITERATIONS {
            let inverse: Lanes = array::from_fn(|k| scale[k].recip());
            for (weights, times) in weights.iter_mut().zip(self.basis.columns()) {
                let mut pull = [0.0; LANES];
                let mut mass = [DAMPING; LANES];
                for (miss, &time) in values.iter().zip(times) {
                    for k in 0..LANES {
                        let root = WEIGHT_SCALE.powi(2) + (miss[k] * inverse[k]) * (miss[k] * inverse[k]);
                        let weight = or_zero(WEIGHT_SCALE.powi(4) * time / (root * root));
                        pull[k] += or_zero(weight * miss[k]);
                        mass[k] += weight * time;
                    }
                }
                let step: Lanes = array::from_fn(|k| pull[k] / mass[k]);
                *weights = array::from_fn(|k| weights[k] + step[k]);
                values
                    .iter_mut()
                    .zip(times)
                    .for_each(|(miss, time)| *miss = array::from_fn(|k| miss[k] - time * step[k]));
            }
            let mut sum = [0.0; LANES];
            let mut count = [1e-6; LANES];
            for miss in values.iter() {
                for k in 0..LANES {
                    sum[k] += or_zero(polyad_linalg::fused::clip(miss[k].abs() * inverse[k], 1.0));
                    count[k] += if miss[k].is_nan() { 0.0 } else { 1.0 };
                }
            }
            *scale = array::from_fn(|k| {
                (scale[k] * (sum[k] / count[k] / CLIPPED_MEAN).powi(3)).max(LEAST_SCALE * self.noise)
            });
        }
    }
}

/// For each key frame that is shifted against the median one, a copy that is shifted back.
fn steadied(keys: &[Vec<f32>], frame: Frame) -> Vec<Option<Vec<f32>>> {
    let anchors = Anchors::new(&keys[keys.len() / 2], frame);
    let shifts = threads::collect(keys.iter(), |key| anchors.find(key));
    let centre = [0, 1].map(|side| median(shifts.iter().map(|shift| shift[side] as f64).collect()) as isize);
    let moved = |(key, shift): (&Vec<f32>, &[isize; 2])| {
        (*shift != centre).then(|| shifted(key, frame, [shift[0] - centre[0], shift[1] - centre[1]]))
    };
    keys.iter().zip(&shifts).map(moved).collect()
}

pub fn learn(keys: &[Vec<f32>], frame: Frame, learned: Learned, observer: &mut dyn Observer) -> Result<Background> {
    let moved = steadied(keys, frame);
    let keys: Vec<&[f32]> = keys.iter().zip(&moved).map(|(key, moved)| &moved.as_ref().unwrap_or(key)[..]).collect();
    let length = keys[0].len();
    let sampled = subset(length, SAMPLE, &mut seeded(learned.options.seed, Stream::Sketch));
    let mut sample = Array2::from_shape_fn((keys.len(), sampled.len()), |(key, own)| keys[key][sampled[own]]);
    let largest = sample.fold(LEAST_VALUE, |largest, value| largest.max(f64::from(value.abs())));
    let range = (quantile(known(&sample), 1.0 - TRIM) - quantile(known(&sample), TRIM)).max(LEAST_RANGE * largest);
    let plate = Plate::new(&Views { keys: &keys, frame, range: range as f32, floor: (range / LEVELS) as f32 });
    for ((key, own), value) in sample.indexed_iter_mut() {
        *value = if plate.at(sampled[own]).1 >> key & 1 == 1 { *value } else { f32::NAN };
    }
    let times = Times::new(sample, range / LEVELS, &learned)?;
    // A key frame whose light is not known has a row of zeros in the basis.
    let lit: Vec<usize> = (0..keys.len()).filter(|&key| times.course[key] != 0.0).collect();
    let means = times.basis.select(Axis(0), &lit).mean_axis(Axis(0)).unwrap_or_else(|| times.basis.row(0).to_owned());
    let level = |key: usize| if times.course[key] == 0.0 { means.dot(&times.usual) } else { times.course[key] };
    let rank = times.basis.ncols();
    let mut fitted = Array2::zeros((rank + 1, length));
    let fit = |(first, mut part): (usize, ndarray::ArrayViewMut2<f32>)| {
        let mut values = vec![[0.0; LANES]; keys.len()];
        let mut out = vec![[0.0; LANES]; rank + 1];
        for (start, mut part) in (first..).step_by(LANES).zip(part.axis_chunks_iter_mut(Axis(1), LANES)) {
            let count = part.ncols();
            let cells: [(usize, u64); LANES] = array::from_fn(|lane| plate.at(start + lane.min(count - 1)));
            values.fill([f32::NAN; LANES]);
            for &key in &lit {
                for ((own, &value), (_, clear)) in values[key].iter_mut().zip(&keys[key][start..]).zip(cells) {
                    *own = if clear >> key & 1 == 1 { value } else { f32::NAN };
                }
            }
            let first = array::from_fn(|lane| {
                let mut candidates = [cells[lane].0].into_iter().chain(0..keys.len());
                let coefficient =
                    |key: usize| Some(keys[key].get(start + lane)? / level(key)).filter(|own| own.is_finite());
                candidates.find_map(coefficient).unwrap_or(f32::NAN)
            });
            vectorized(
                #[inline(always)]
                || times.fit(first, &mut values, &mut out),
            );
            part.outer_iter_mut().zip(&out).for_each(|(mut row, own)| row.assign(&ndarray::aview1(&own[..count])));
        }
    };
    threads::map((0..length).step_by(BATCH).zip(fitted.axis_chunks_iter_mut(Axis(1), BATCH)), fit, &mut || {
        check(observer)
    })?;

    let scales = fitted
        .row(rank)
        .exact_chunks(frame.channels)
        .into_iter()
        .map(|pixel| pixel.sum() / frame.channels as f32)
        .collect::<Vec<_>>();
    let threshold = learned.options.threshold.unwrap_or(1.0) as f32;
    let tolerance = blur(&scales, frame.width, SCALE_BLUR)
        .into_iter()
        .map(|scale| (TOLERATED_SCALES * scale).hypot(TOLERATED_NOISE * times.noise))
        .collect();
    // The first picture becomes the mean background, and the last lets a frame be lighter all over.
    let mean = means.dot(&fitted.slice(ndarray::s![..rank, ..]));
    fitted.row_mut(0).assign(&mean);
    fitted.row_mut(rank).fill(1.0);
    let mut model = Background::assemble(learned, fitted, tolerance)?;
    model.learn_objects(&keys, times.noise)?;
    model.tolerance *= threshold;
    model.learned.least_contrast *= threshold;
    Ok(model)
}
