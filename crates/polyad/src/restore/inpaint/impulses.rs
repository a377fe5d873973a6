//! Finding impulse noise that no mask marks.

use ndarray::{Array3, Zip};
use polyad_linalg::threads;

use super::{Planes, smooth};
use crate::Result;
use crate::solve::{Observer, check};
use crate::vision::Frame;
use crate::vision::filter::isolation;

// The values below were tuned on the pictures facade, house, peppers and baboon.
/// The rounds of finding suspects and testing them.
const ROUNDS: usize = 3;
/// By how much an impulse stands out on a flat ground, as a share of the picture's range.
const JUMP: f32 = 0.08;
/// A lone black or white value needs only this share of that.
const EXTREME_JUMP: f32 = 0.5;
/// On a busy ground, a suspect must also stand out by so many median deviations of its neighbours, and an impulse by so
/// many mean steps of the smooth filling.
const SUSPECT_ACTIVITY: f32 = 2.0;
const IMPULSE_ACTIVITY: f32 = 1.5;

/// True where `test` holds of a plane, its frame and a position in it.
fn flagged(
    planes: &Planes,
    test: impl Fn(&[f32], Frame, usize, usize) -> bool + Sync,
    observer: &mut dyn Observer,
) -> Result<Array3<bool>> {
    let (_, height, width) = planes.dim();
    let values = planes.as_slice().expect("in C order");
    let frame = Frame { height, width, channels: 1 };
    let of_line = |line: usize| {
        let first = line / height * height * width;
        let row = line % height;
        (row * width..(row + 1) * width).map(|at| test(&values[first..], frame, at, first + at)).collect::<Vec<bool>>()
    };
    let flags = threads::map(0..planes.len() / width, of_line, &mut || check(observer))?.concat();
    Ok(Array3::from_shape_vec(planes.dim(), flags).expect("one for each value"))
}

/// Turns the impulses into holes, and counts them.
///
/// A value is a suspect if it stands out from its neighbours, or is a lone black or white. It is an impulse if it is also
/// far from the smooth filling of the suspects, for how busy that is around it.
pub fn remove(planes: &mut Planes, observer: &mut dyn Observer) -> Result<usize> {
    let (least, most) = planes.fold((f32::MAX, f32::MIN), |(least, most), &value| (least.min(value), most.max(value)));
    let values = planes.as_slice().expect("in C order");
    let jump = JUMP * (most - least);
    let lone = |plane: &[f32], frame: Frame, at: usize, _| {
        let (alike, all) = frame
            .neighbours(at)
            .filter(|&other| !plane[other].is_nan())
            .fold((0, 0), |(alike, all), other| (alike + usize::from(plane[other] == plane[at]), all + 1));
        (plane[at] == least || plane[at] == most) && 2 * alike < all.max(1)
    };
    let extreme = flagged(planes, lone, observer)?;
    let mut cleaned = planes.clone();
    let specks = extreme.as_slice().expect("just made");
    let mut impulses = extreme.clone();
    for _ in 0..ROUNDS {
        let before = impulses.as_slice().expect("in C order");
        let stands_out = |plane: &[f32], frame, at, place: usize| {
            before[place] || (jump..f32::INFINITY).contains(&isolation(plane, frame, at, SUSPECT_ACTIVITY))
        };
        let suspects = flagged(&cleaned, stands_out, observer)?;
        let without = |flags: &Array3<bool>| {
            Zip::from(&*planes).and(flags).map_collect(|&value, &flag| if flag { f32::NAN } else { value })
        };
        let filled = smooth::fill(&without(&suspects), observer)?;
        let suspects = suspects.as_slice().expect("just made");
        let far = |plane: &[f32], frame: Frame, at: usize, place: usize| {
            let busy = || frame.neighbours(at).map(|other| (plane[other] - plane[at]).abs()).sum::<f32>() / 8.0;
            suspects[place]
                && (values[place] - plane[at]).abs()
                    > if specks[place] { EXTREME_JUMP * jump } else { jump + IMPULSE_ACTIVITY * busy() }
        };
        impulses = flagged(&filled, far, observer)?;
        cleaned = Zip::from(&*planes)
            .and(&filled)
            .and(&impulses)
            .map_collect(|&value, &filled, &flag| if flag || value.is_nan() { filled } else { value });
    }
    Zip::from(planes).and(&impulses).for_each(|value, &flag| *value = if flag { f32::NAN } else { *value });
    Ok(impulses.iter().filter(|&&flag| flag).count())
}
