//! Telling shadows from objects.
//!
//! A shadow darkens the background and keeps its colour, but so does a grey coat. Only the shadow also keeps the
//! background's edges. So the clip itself shows which degrees of darkening are shadows: those under which edges survive.

use serde::{Deserialize, Serialize};

use crate::vision::Frame;

// The values below were tuned on five clips of the SBI data set and on CDnet's highway.
/// Darkening is measured in so many steps, from none to black.
const STEPS: usize = 12;
/// A pixel keeps its colour if its channels are within this share of its tolerance of the darkened background's.
const SAME_COLOUR: f32 = 0.75;
/// An edge is the difference between the pixels so far to either side. It counts from so many times the noise.
const EDGE_SPAN: usize = 2;
const LEAST_EDGE: f32 = 1.75;
/// A step is shadow if this share of its edges survive, counting so many more as lost. By chance, about 0.4 do.
const SURVIVING: f64 = 0.55;
const PRIOR_EDGES: f64 = 20.0;
/// Within a shadow, an edge is within so many tolerances of the darkened background's.
const SAME_EDGE: f32 = 1.5;

/// A frame beside its background.
pub struct Comparison<'a> {
    pub frame: Frame,
    pub values: &'a [f32],
    pub behind: &'a [f32],
    pub tolerances: &'a [f32],
    pub least_contrast: f32,
}

impl Comparison<'_> {
    fn tolerance(&self, pixel: usize) -> f32 {
        self.tolerances[pixel].max(self.least_contrast)
    }

    fn brightness(&self, picture: &[f32], pixel: usize) -> f32 {
        picture[pixel * self.frame.channels..][..self.frame.channels].iter().sum::<f32>() / self.frame.channels as f32
    }

    /// The share of the background's light that a pixel has, if it is the background darkened.
    fn darkened(&self, pixel: usize) -> Option<f32> {
        let share = self.brightness(self.values, pixel) / self.brightness(self.behind, pixel);
        let mut channels = pixel * self.frame.channels..(pixel + 1) * self.frame.channels;
        let keeps_colour =
            |at: usize| (self.values[at] - share * self.behind[at]).abs() < SAME_COLOUR * self.tolerance(pixel);
        (share > 0.0 && share < 1.0 && channels.all(keeps_colour)).then_some(share)
    }

    /// Along both axes, the pixels to either side of this one. `None` near the border.
    fn sides(&self, pixel: usize) -> Option<[[usize; 2]; 2]> {
        let Frame { height, width, .. } = self.frame;
        let is_inside = |at: usize, size: usize| at >= EDGE_SPAN && at + EDGE_SPAN < size;
        (is_inside(pixel / width, height) && is_inside(pixel % width, width))
            .then(|| [EDGE_SPAN, EDGE_SPAN * width].map(|step| [pixel - step, pixel + step]))
    }

    /// The edge between two pixels in the frame, and in the background darkened to `share`.
    fn edges(&self, [before, after]: [usize; 2], share: f32) -> (f32, f32) {
        let edge = |picture| self.brightness(picture, after) - self.brightness(picture, before);
        (edge(self.values), share * edge(self.behind))
    }
}

fn step_of(share: f32) -> usize {
    (((1.0 - share) * STEPS as f32) as usize).min(STEPS - 1)
}

/// For each step of darkening, the background's edges that survived, and those that were lost.
#[derive(Default)]
pub struct Evidence([[f64; 2]; STEPS]);

impl Evidence {
    /// Counts the edges inside the darkened regions of one frame, whose pixels stand out by these scores.
    pub fn of(comparison: &Comparison, scores: &[f32], noise: f32) -> Self {
        let mut evidence = Self::default();
        let darkened = |pixel: usize| (scores[pixel] > 1.0).then(|| comparison.darkened(pixel)).flatten();
        for (pixel, share) in (0..scores.len()).filter_map(|pixel| Some((pixel, darkened(pixel)?))) {
            let sides = comparison
                .sides(pixel)
                .filter(|sides| sides.as_flattened().iter().all(|&other| darkened(other).is_some()));
            for (seen, expected) in sides.into_iter().flatten().map(|pair| comparison.edges(pair, share)) {
                if expected.abs() > LEAST_EDGE * noise {
                    let [survived, lost] = &mut evidence.0[step_of(share)];
                    *survived += f64::from((seen - expected).abs() < expected.abs() / 2.0);
                    *lost += f64::from(seen.abs() < expected.abs() / 2.0);
                }
            }
        }
        evidence
    }
}

/// The steps of darkening that are shadows in one scene.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shadows(Vec<usize>);

impl Shadows {
    pub fn new(evidence: &[Evidence]) -> Self {
        let is_shadow = |&step: &usize| {
            let [survived, lost] = [0, 1].map(|kind| evidence.iter().map(|own| own.0[step][kind]).sum::<f64>());
            survived > SURVIVING * (survived + lost + PRIOR_EDGES)
        };
        Self((0..STEPS).filter(is_shadow).collect())
    }

    /// Sets the score of each pixel in shadow to zero.
    pub fn clear(&self, comparison: &Comparison, scores: &mut [f32]) {
        if self.0.is_empty() {
            return;
        }
        let stands_out = |pixel: &usize| scores[*pixel] > 1.0;
        let is_shadow = |&pixel: &usize| {
            let Some(share) = comparison.darkened(pixel).filter(|&share| self.0.contains(&step_of(share))) else {
                return false;
            };
            // The outline of a shadow is an edge of its own, so only the edges inside it are compared.
            let inside = comparison.sides(pixel).into_iter().flatten().filter(|pair| pair.iter().all(stands_out));
            let mut edges = inside.map(|pair| comparison.edges(pair, share));
            !edges.any(|(seen, expected)| (seen - expected).abs() > SAME_EDGE * comparison.tolerance(pixel))
        };
        let shadows: Vec<usize> = (0..scores.len()).filter(stands_out).filter(is_shadow).collect();
        shadows.into_iter().for_each(|pixel| scores[pixel] = 0.0);
    }
}
