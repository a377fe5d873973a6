//! Distances between pixels, counted in steps to any of the eight neighbours.

use ndarray::{Array2, Zip};

use super::Planes;

/// True at each pixel of which every channel is missing.
pub fn empty_pixels(planes: &Planes) -> Array2<bool> {
    let mut empty = Array2::from_elem((planes.dim().1, planes.dim().2), true);
    planes
        .outer_iter()
        .for_each(|plane| Zip::from(&mut empty).and(plane).for_each(|empty, value| *empty &= value.is_nan()));
    empty
}

/// For each pixel, the distance to the nearest at which `marks` equals `wanted`.
pub fn distances(marks: &Array2<bool>, wanted: bool) -> Array2<u16> {
    let width = marks.ncols();
    let mut steps: Vec<u16> = marks.iter().map(|&mark| if mark == wanted { 0 } else { u16::MAX }).collect();
    // The second sweep runs over the picture turned by half a circle.
    for _ in 0..2 {
        let mut above = vec![u16::MAX; width + 2];
        for row in steps.chunks_exact_mut(width) {
            for (own, near) in row.iter_mut().zip(above.windows(3)) {
                *own = near[0].min(near[1]).min(near[2]).saturating_add(1).min(*own);
            }
            let mut left = u16::MAX;
            for own in row.iter_mut() {
                left = left.saturating_add(1).min(*own);
                *own = left;
            }
            above[1..=width].copy_from_slice(row);
        }
        steps.reverse();
    }
    Array2::from_shape_vec(marks.dim(), steps).expect("one for each pixel")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diagonal_step_counts_as_one() {
        let found = distances(&Array2::from_shape_fn((5, 7), |at| at == (1, 4)), true);
        assert!(
            found
                .indexed_iter()
                .all(|((row, column), &own)| usize::from(own) == row.abs_diff(1).max(column.abs_diff(4)))
        );
    }
}
