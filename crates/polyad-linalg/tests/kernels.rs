//! Products against plain loops, and factorisations that rebuild their input.

use ndarray::{Array2, ArrayView2, Axis, ShapeBuilder, s};
use polyad_linalg::{
    Cholesky, Real, SparsePattern, cast, eigh, gram, left_singular, multiply, orthonormalize, threads, triangle,
};
use proptest::prelude::*;

/// Values within ±1 that repeat for a seed.
fn noise<T: Real>(rows: usize, columns: usize, fortran: bool, seed: u64) -> Array2<T> {
    let mut state = seed;
    Array2::from_shape_simple_fn((rows, columns).set_f(fortran), || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        T::of((state >> 11) as f64 / (1u64 << 52) as f64 - 1.0)
    })
}

fn distance<T: Real>(a: ArrayView2<T>, b: ArrayView2<T>) -> f64 {
    assert_eq!(a.dim(), b.dim());
    (&a - &b).iter().map(|value| value.wide().abs()).max_by(f64::total_cmp).unwrap_or(0.0)
}

fn check_product<T: Real>((rows, depth, columns): (usize, usize, usize), layouts: [bool; 3]) {
    let (a, b) = (noise::<T>(rows, depth + 1, layouts[0], 1), noise::<T>(depth, columns + 2, layouts[1], 2));
    let (a, b) = (a.slice(s![.., 1..]), if layouts[2] { b.slice(s![..;-1, 2..]) } else { b.slice(s![.., 2..]) });
    assert!(distance(multiply(&a, &b).view(), a.dot(&b).view()) <= 4.0 * depth as f64 * T::EPSILON);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: prop::test_runner::RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    /// The sizes reach every tile and remainder of the streaming kernel.
    #[test]
    fn thin_products_match_plain_ones(thin in 1..52usize, depth in 60..200usize, long in 500..1400usize, layouts: [bool; 3]) {
        for shape in [(thin, depth, long), (long, depth, thin)] {
            check_product::<f64>(shape, layouts);
            check_product::<f32>(shape, layouts);
        }
    }

    #[test]
    fn small_and_empty_products_match_plain_ones(shape in (0..9usize, 0..9usize, 0..9usize), layouts: [bool; 3]) {
        check_product::<f64>(shape, layouts);
    }

    #[test]
    fn sparse_products_match_dense_ones(rows in 1..20usize, columns in 1..20usize, rank in 1..20usize) {
        let holed = noise::<f64>(rows, columns, false, 3).mapv(|value| if value > 0.4 { value } else { f64::NAN });
        let (dense, pattern) = (holed.mapv(|value| value.max(0.0)), SparsePattern::of(holed.as_slice().unwrap(), columns));
        let (left, right) = (noise::<f64>(rows, rank, true, 4), noise::<f64>(columns, rank, false, 5));
        let mut entries = pattern.gather(holed.as_slice().unwrap());
        prop_assert!(distance(pattern.times(&entries, &right).view(), dense.dot(&right).view()) < 1e-13);
        prop_assert!(distance(pattern.transposed_times(&entries, &left).view(), dense.t().dot(&left).view()) < 1e-13);
        pattern.sample_product(&left, &right, &mut entries);
        let expected = pattern.gather(left.dot(&right.t()).as_standard_layout().as_slice().unwrap());
        prop_assert!(entries.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-13));
    }

    #[test]
    fn factorisations_rebuild_matrices_of_any_rank_and_scale(rows in 1..40usize, columns in 1..40usize, rank in 0..40usize, power in -200..200i32) {
        let plain = noise::<f64>(rows, rank, false, 6).dot(&noise(rank, columns, false, 7));
        let (matrix, unit) = (&plain * 10f64.powi(power), 10f64.powi(-power));
        for basis in [orthonormalize(&matrix).unwrap(), left_singular(&matrix, usize::MAX).unwrap().vectors] {
            prop_assert!(distance(basis.t().dot(&basis).view(), Array2::eye(rows.min(columns)).view()) < 1e-12);
            prop_assert!(distance(basis.dot(&basis.t().dot(&plain)).view(), plain.view()) < 1e-10);
        }
        let upper = triangle(&matrix).unwrap() * unit;
        prop_assert!(distance(upper.t().dot(&upper).view(), plain.t().dot(&plain).view()) < 1e-10);
    }
}

#[test]
fn long_correlated_columns_from_single_precision_survive() {
    let single = noise::<f32>(100_000, 8, false, 8) * 0.05 + noise::<f32>(100_000, 1, false, 9);
    let matrix: Array2<f64> = cast(&single);
    for basis in [orthonormalize(&matrix).unwrap(), left_singular(&matrix, 8).unwrap().vectors] {
        assert!(distance(basis.dot(&basis.t().dot(&matrix)).view(), matrix.view()) < 1e-10);
    }
}

#[test]
fn large_symmetric_matrices_are_factored_on_all_threads() {
    let rows = noise::<f64>(520, 600, false, 10);
    let products = gram(&rows);
    assert!(distance(products.view(), rows.dot(&rows.t()).view()) < 1e-11);
    let spectrum = eigh(&products).unwrap();
    assert!(spectrum.values.iter().is_sorted_by(|a, b| a >= b));
    assert!(distance((&spectrum.vectors * &spectrum.values).dot(&spectrum.vectors.t()).view(), products.view()) < 1e-9);
    let mut solved = products.select(Axis(0), &[3]);
    Cholesky::new(products).unwrap().solve_rows(solved.view_mut());
    assert!(distance(solved.view(), Array2::eye(520).select(Axis(0), &[3]).view()) < 1e-10);
}

#[test]
fn what_is_not_finite_is_an_error() {
    let matrix = Array2::from_elem((3, 3), f64::NAN);
    assert!(eigh(&matrix).is_err() && left_singular(&matrix, 2).is_err() && orthonormalize(&matrix).is_err());
}

#[test]
fn results_merge_in_order_and_a_refusal_stops_the_loop() {
    assert!(threads::collect(0..1000, |item| item).into_iter().eq(0..1000));
    assert_eq!(threads::map(0..1000, |item| item, &mut || Err("stop")), Err("stop"));
}
