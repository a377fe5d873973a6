//! Filters on one picture.

use polyad_linalg::fused::{add_scaled, vectorized};

use super::Frame;

/// A Gaussian is cut off at so many standard deviations, which keeps 99.7% of it.
const TRUNCATION: f32 = 3.0;

/// A grey picture, `width` to a row, blurred by a Gaussian. Beyond its border, the border repeats.
pub fn blur(picture: &[f32], width: usize, sigma: f32) -> Vec<f32> {
    let height = picture.len() / width;
    let radius = (TRUNCATION * sigma).ceil() as usize;
    let mut taps: Vec<f32> =
        (0..=2 * radius).map(|tap| (-0.5 * ((tap as f32 - radius as f32) / sigma).powi(2)).exp()).collect();
    let total: f32 = taps.iter().sum();
    taps.iter_mut().for_each(|tap| *tap /= total);
    let mut blurred = vec![0.0; picture.len()];
    let mut padded = vec![0.0; width + 2 * radius];
    vectorized(
        #[inline(always)]
        || {
            for (row, out) in blurred.chunks_exact_mut(width).enumerate() {
                padded.fill(0.0);
                for (offset, &tap) in taps.iter().enumerate() {
                    let source = (row + offset).saturating_sub(radius).min(height - 1);
                    add_scaled(&mut padded[radius..], tap, &picture[source * width..][..width]);
                }
                let first = padded[radius];
                let last = padded[radius + width - 1];
                padded[..radius].fill(first);
                padded[radius + width..].fill(last);
                for (offset, &tap) in taps.iter().enumerate() {
                    add_scaled(out, tap, &padded[offset..]);
                }
            }
        },
    );
    blurred
}

/// By how much the value at `position` stands out from its neighbours that are not NaN: its distance from their
/// median, less `tolerance` times their own median distance from it. Infinite if there are under three.
pub fn isolation(picture: &[f32], frame: Frame, position: usize, tolerance: f32) -> f32 {
    let mut around = [0.0; 8];
    let mut count = 0;
    for value in frame.neighbours(position).map(|other| picture[other]).filter(|value| !value.is_nan()) {
        around[count] = value;
        count += 1;
    }
    if count < 3 {
        return f32::INFINITY;
    }
    let middle = |values: &mut [f32]| {
        values.sort_unstable_by(f32::total_cmp);
        0.5 * (values[(count - 1) / 2] + values[count / 2])
    };
    let centre = middle(&mut around[..count]);
    (picture[position] - centre).abs() - tolerance * middle(&mut around.map(|value| (value - centre).abs())[..count])
}

/// The connected regions of the positions that are `inside`, among those that hold one of the `seeds`.
pub fn regions(frame: Frame, seeds: impl Iterator<Item = usize>, inside: impl Fn(usize) -> bool) -> Vec<Vec<usize>> {
    let mut visited = vec![false; frame.height * frame.width * frame.channels];
    let mut grow = |seed: usize| {
        let mut region = vec![seed];
        let mut next = 0;
        if std::mem::replace(&mut visited[seed], true) {
            return None;
        }
        while let Some(&position) = region.get(next) {
            region.extend(
                frame
                    .neighbours(position)
                    .filter(|&other| inside(other) && !std::mem::replace(&mut visited[other], true)),
            );
            next += 1;
        }
        Some(region)
    };
    seeds.filter_map(&mut grow).collect()
}

/// Fills each NaN from its neighbours. Far inside a large hole the values fade to zero.
pub fn spread_into_holes(picture: &mut [f32], frame: Frame) {
    /// Symmetric Gauss–Seidel sweeps. This and the leak are empirical.
    const SWEEPS: usize = 6;
    /// The pull towards zero, against 1 for a neighbour that shares a side.
    const LEAK: f32 = 0.05;
    let holes: Vec<usize> = (0..picture.len()).filter(|&position| picture[position].is_nan()).collect();
    let across = frame.channels;
    let down = frame.channels * frame.width;
    let sides = |&hole: &usize| {
        let column = hole % down;
        let sides = [
            (column >= across).then(|| hole - across),
            (column + across < down).then(|| hole + across),
            hole.checked_sub(down),
            Some(hole + down),
        ];
        sides.map(|side| side.filter(|&side| side < picture.len()).unwrap_or(hole))
    };
    let sides: Vec<[usize; 4]> = holes.iter().map(sides).collect();
    holes.iter().for_each(|&hole| picture[hole] = 0.0);
    for _ in 0..SWEEPS {
        let forth = holes.iter().zip(&sides);
        for (&hole, sides) in forth.clone().chain(forth.rev()) {
            picture[hole] = sides.iter().map(|&side| picture[side]).sum::<f32>() / (4.0 + LEAK);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blurred_point_keeps_its_mass_and_gets_the_variance() {
        let mut point = vec![0.0; 21 * 21];
        point[10 * 21 + 10] = 1.0;
        let blurred = blur(&point, 21, 2.0);
        let variance: f32 = blurred.iter().enumerate().map(|(at, mass)| mass * ((at % 21) as f32 - 10.0).powi(2)).sum();
        assert!((blurred.iter().sum::<f32>() - 1.0).abs() < 1e-5 && (variance - 4.0).abs() < 0.1);
    }
}
