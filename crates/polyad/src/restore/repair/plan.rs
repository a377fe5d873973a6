//! Which low-rank models go into the blend.
//!
//! They differ in their start, their rank, the strength of their prior, the weight of each series and the shape in
//! which they see the array. No one setting suits all data, and their errors partly cancel.

use super::frame::Frame;
use super::low_rank::Setting;
use super::situation::GROUPS;
use super::view::View;

/// The CP models have at least this rank to start from. Their priors remove what they do not need.
const LEAST_RANK: usize = 8;
/// The rank of an unfolding's model. If the array is that matrix itself, it is twice the screen's, up to twice this.
const UNFOLDING_RANK: usize = 16;
/// No slice is weighted as if its size were further from the usual one than this factor.
const MOST_UNLIKE: f32 = 100.0;

/// How the series are weighted.
#[derive(Clone, Copy)]
enum Weighting {
    /// Each has the same noise.
    ByNoise,
    /// Many series are taken to be in one unit, and are weighted as counts would be. A few are taken to be variables in
    /// their own units, and get the same variance.
    BySize,
    /// The model is of the square roots of the values. If some are negative, the series get the same variance.
    Roots,
}

/// The CP models: their weighting, the divisor of their rank, and their tempering. The first is the textbook one.
const CP_MODELS: [(Weighting, usize, f64); 9] = [
    (Weighting::ByNoise, 1, 1.0),
    (Weighting::BySize, 1, 1.5),
    (Weighting::BySize, 1, 4.0),
    (Weighting::Roots, 1, 3.0),
    (Weighting::BySize, 2, 4.0),
    (Weighting::BySize, 2, 2.0),
    (Weighting::BySize, 2, 16.0),
    (Weighting::BySize, 1, 8.0),
    (Weighting::BySize, 1, 3.0),
];
/// Those whose mean has its residuals kriged. The textbook model leaves too little in its residuals.
const KRIGED: [usize; 4] = [1, 2, 4, 6];
/// With so many values for each unknown, all starts end alike, and only the first few models are fitted. Without an ordered
/// mode, the unfoldings are left out too. A large array gets as few, to save time.
const VALUES_PER_UNKNOWN: usize = 100;
const LARGE: usize = 1 << 21;
const FEW_MODELS: usize = 3;

/// The models to fit, and the families of them whose residuals are kriged.
pub struct Plan {
    pub settings: Vec<Setting>,
    /// How many of them come first as CP models of the whole tensor. The others are of unfoldings.
    pub cp_models: usize,
    /// The first two are empty: linear interpolation, and kriging of the data itself.
    pub families: Vec<Vec<usize>>,
}

impl Plan {
    /// `observed` counts the inliers, `rank` is the screen's, and `noise` each slice's noise in standard units, over the usual one.
    pub fn new(frame: &Frame, observed: usize, rank: usize, ceiling: usize, noise: &[f32], nonnegative: bool) -> Self {
        let even = vec![1.0; noise.len()];
        let by_noise: Vec<f32> = noise.iter().map(|own| own.recip()).collect();
        let sizes: Vec<f32> =
            frame.units.relative_scales().iter().map(|own| own.clamp(MOST_UNLIKE.recip(), MOST_UNLIKE)).collect();
        let by_size: Vec<f32> = sizes.iter().map(|own| if sizes.len() > GROUPS { own.sqrt() } else { 1.0 }).collect();
        let mut settings = Vec::new();
        let mut families = vec![Vec::new(); 2];
        let mut is_settled = false;
        if let Some(view) = View::tensor(frame) {
            is_settled = VALUES_PER_UNKNOWN * rank * view.shape(frame).iter().sum::<usize>() < observed;
            let count = if is_settled || frame.grid.len() > LARGE { FEW_MODELS } else { CP_MODELS.len() };
            for &(weighting, divisor, tempering) in &CP_MODELS[..count] {
                let rank = (rank / divisor).max(LEAST_RANK).min(ceiling);
                let with = |gains: &[f32]| Setting::uncentred(frame, view.clone(), gains, rank, tempering);
                settings.push(match weighting {
                    Weighting::ByNoise => with(&by_noise),
                    Weighting::BySize => with(&by_size),
                    Weighting::Roots => {
                        with(&sizes).of_roots(frame).filter(|_| nonnegative).unwrap_or_else(|| with(&even))
                    }
                });
            }
            families.push(KRIGED.into_iter().filter(|&model| model < count).collect());
        }
        let cp_models = settings.len();
        for view in View::unfoldings(frame).into_iter().filter(|_| !is_settled || !frame.layout.ordered.is_empty()) {
            let is_whole = View::tensor(frame).as_ref() == Some(&view);
            let rank =
                if is_whole { (2 * rank).clamp(LEAST_RANK, 2 * UNFOLDING_RANK).max(rank) } else { UNFOLDING_RANK };
            families.push(vec![settings.len()]);
            settings.push(Setting::centred(frame, view, &by_noise, rank.min(ceiling), 1.0));
        }
        Self { settings, cp_models, families }
    }
}
