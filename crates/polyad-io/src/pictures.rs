//! Batches of pictures as one array of values from 0 to 1, with NaN where they are transparent.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use image::imageops::{FilterType, resize};
use image::{ImageBuffer, Luma};
use ndarray::{Array3, ArrayD, Axis, IxDyn, Zip};
use polyad::solve::Progress;
use polyad::{Error, Observer, Result, threads};

use crate::picture::MOST_PIXELS;
use crate::{Picture, unreadable};

/// What the pictures of one batch must be, or be made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conform {
    /// Height and width. Unset, it is the size that most of the pictures have.
    pub size: Option<[usize; 2]>,
    /// Whether pictures of another size are stretched to it, rather than refused.
    pub resize: bool,
    /// Whether to keep three channels. Unset, they are kept if any picture has colour.
    pub colour: Option<bool>,
}

/// Reads pictures, on all threads, as pictures × height × width, and × 3 if in colour.
///
/// # Errors
/// If a file is cut short or is no picture, or its size does not conform.
pub fn read_pictures(paths: &[PathBuf], conform: Conform, observer: &mut dyn Observer) -> Result<ArrayD<f32>> {
    if conform
        .size
        .is_some_and(|[height, width]| !(1..=MOST_PIXELS).contains(&(height as u64).saturating_mul(width as u64)))
    {
        return Err(Error::Invalid(format!("a picture must have from 1 to {MOST_PIXELS} pixels")));
    }
    let finished = AtomicUsize::new(0);
    let read = |path: &PathBuf| {
        let picture = Picture::read(path)?.shades();
        finished.fetch_add(1, Ordering::Relaxed);
        Ok(match conform.size {
            Some(size) if conform.resize && picture.shape()[..2] != size => resized(&picture, size),
            _ => picture,
        })
    };
    let mut proceed = || {
        observer.progress(Progress {
            stage: "reading pictures",
            done: finished.load(Ordering::Relaxed),
            total: Some(paths.len()),
        });
        if observer.cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    };
    let pictures: Vec<Array3<f32>> =
        threads::map(paths.iter(), read, &mut proceed)?.into_iter().collect::<Result<_>>()?;

    let size_of = |picture: &Array3<f32>| [picture.dim().0, picture.dim().1];
    let mut counts = BTreeMap::new();
    pictures.iter().for_each(|picture| *counts.entry(size_of(picture)).or_insert(0) += 1);
    let usual = pictures.iter().rev().map(size_of).max_by_key(|size| counts[size]);
    let [height, width] = conform.size.or(usual).unwrap_or_default();
    if let Some((path, odd)) = paths.iter().zip(&pictures).find(|(_, picture)| size_of(picture) != [height, width]) {
        let ([own_height, own_width], others) =
            (size_of(odd), if conform.size.is_some() { "the model's are" } else { "the others are" });
        let option = if conform.size.is_some() { "--resize".to_owned() } else { format!("--resize {width}x{height}") };
        return Err(unreadable(
            path,
            format!("is {own_width}x{own_height} pixels, but {others} {width}x{height}; use {option}"),
        ));
    }

    let colour = conform.colour.unwrap_or_else(|| pictures.iter().any(|picture| picture.dim().2 == 3));
    let shape = [pictures.len(), height, width, 3];
    let (shape, mut values) = (&shape[..if colour { 4 } else { 3 }], Vec::new());
    values
        .try_reserve_exact(shape.iter().product())
        .map_err(|_| Error::Invalid("the pictures do not fit in memory; use --resize".into()))?;
    for picture in pictures {
        let own = picture.as_slice().expect("pictures are contiguous");
        match (picture.dim().2 == 3, colour) {
            (true, false) => {
                values.extend(own.chunks_exact(3).map(|rgb| 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2]))
            }
            (false, true) => values.extend(own.iter().flat_map(|&grey| [grey; 3])),
            _ => values.extend_from_slice(own),
        }
    }
    Ok(ArrayD::from_shape_vec(IxDyn(shape), values).expect("all pictures have one size"))
}

/// A new pixel is the mean of the observed pixels that it covers, and a hole if they are under a quarter of them.
fn resized(picture: &Array3<f32>, [height, width]: [usize; 2]) -> Array3<f32> {
    let mut out = Array3::zeros((height, width, picture.dim().2));
    for (plane, out) in picture.axis_iter(Axis(2)).zip(out.axis_iter_mut(Axis(2))) {
        let stretched = |value: &dyn Fn(f32) -> f32| {
            let image = ImageBuffer::from_fn(plane.ncols() as u32, plane.nrows() as u32, |x, y| {
                Luma([value(plane[[y as usize, x as usize]])])
            });
            resize(&image, width as u32, height as u32, FilterType::Triangle)
        };
        // The library clamps to between 0 and 1. So the values are scaled into that, and the negative ones go apart.
        let scale = plane.fold(1.0, |largest: f32, value| largest.max(value.abs()));
        let above = stretched(&|value| (value / scale).max(0.0));
        let below = plane.iter().any(|&value| value < 0.0).then(|| stretched(&|value| (-value / scale).max(0.0)));
        let weights = stretched(&|value| f32::from(!value.is_nan()));
        Zip::indexed(out).for_each(|(y, x), out| {
            let at = (x as u32, y as u32);
            let sum = scale * (above[at][0] - below.as_ref().map_or(0.0, |below| below[at][0]));
            *out = if weights[at][0] < 0.25 { f32::NAN } else { sum / weights[at][0] };
        });
    }
    out
}
