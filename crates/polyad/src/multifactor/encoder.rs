//! From a cleaned sample to the unit vector that is compared.

use ndarray::{Array2, ArrayView2};

use super::options::MultifactorOptions;
use crate::Result;
use crate::sensing::Sketch;
use crate::vision::{Features, FrontEnd, to_unit_rows};

/// A front end, then the sketch.
#[derive(Clone, Debug)]
pub struct Encoder {
    features: Features,
    sketch: Option<Sketch>,
}

impl Encoder {
    pub fn new(
        front_end: FrontEnd,
        gallery: ArrayView2<f32>,
        sample_shape: &[usize],
        options: &MultifactorOptions,
    ) -> Result<Self> {
        let features = Features::new(front_end, gallery, sample_shape)?;
        Ok(Self { sketch: options.sketch_for((gallery.nrows(), features.length(gallery.ncols()))), features })
    }

    pub fn encode(&self, samples: ArrayView2<f32>) -> Array2<f32> {
        let features = self.features.of(samples);
        self.sketch.map(|sketch| to_unit_rows(sketch.apply(features.view()))).unwrap_or(features)
    }
}
