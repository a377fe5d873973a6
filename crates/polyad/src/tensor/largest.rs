//! The largest cells of an outer product, found without visiting the others.

use ndarray::ArrayView1;

/// Keeps the `count` items of greatest size, largest first.
pub fn keep_largest<V>(items: &mut Vec<(f64, V)>, count: usize) {
    let falling = |a: &(f64, V), b: &(f64, V)| b.0.total_cmp(&a.0);
    if items.len() > count {
        items.select_nth_unstable_by(count, falling);
        items.truncate(count);
    }
    items.sort_by(falling);
}

/// For each mode, the indices of the `count` cells at which the outer product of these columns is largest in size.
///
/// In the product of two falling lists, the pair of ranks (a, b) is below a·b − 1 others. So only the pairs with
/// a·b ≤ `count` need be looked at, one mode after another.
pub fn largest_cells(columns: &[ArrayView1<f64>], count: usize) -> Vec<Vec<u32>> {
    let mut sizes = vec![1.0];
    let mut indices: Vec<Vec<u32>> = Vec::new();
    for column in columns {
        let mut slices: Vec<(f64, u32)> =
            column.iter().map(|value| value.abs()).zip(0..).filter(|own| own.0 > 0.0).collect();
        keep_largest(&mut slices, count);
        let mut pairs = Vec::new();
        for (cell, size) in sizes.iter().enumerate() {
            pairs.extend(slices.iter().take(count / (cell + 1)).map(|&(own, slice)| (size * own, (cell, slice))));
        }
        keep_largest(&mut pairs, count);
        indices = indices.iter().map(|own| pairs.iter().map(|(_, (cell, _))| own[*cell]).collect()).collect();
        indices.push(pairs.iter().map(|(_, (_, slice))| *slice).collect());
        sizes = pairs.into_iter().map(|(size, _)| size).collect();
    }
    indices
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn the_cells_come_in_falling_order_of_size() {
        let columns = [array![1.0, -10.0, 4.0], array![0.0, 3.0, 2.0]];
        assert_eq!(largest_cells(&[columns[0].view(), columns[1].view()], 4), [[1, 1, 2, 2], [1, 2, 1, 2]]);
    }
}
