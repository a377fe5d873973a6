//! The library from Rust: algebraic laws, and the same answer however the data is cut into blocks.

use polyad::decompose::{CpOptions, HosvdOptions, HosvdVariant, L1Options, Rank, TuckerOptions};
use polyad::model::{Method, Model, Stored};
use polyad::ndarray::{ArrayD, Axis, Ix2};
use polyad::synthetic::Planted;
use polyad::tensor::{fibre, fold, inner, khatri_rao, kronecker, mode_product, multi_mode_product, norm, unfold};
use polyad::{Error, Observed, Observer, Silent};
use proptest::prelude::*;

fn noise(shape: &[usize], seed: u64) -> ArrayD<f64> {
    Planted { noise: 1.0, seed, ..Planted::default() }.damage(ArrayD::ones(shape)).data
}

fn matrix(rows: usize, columns: usize, seed: u64) -> polyad::ndarray::Array2<f64> {
    noise(&[rows, columns], seed).into_dimensionality::<Ix2>().unwrap()
}

fn error(estimate: &ArrayD<f64>, truth: &ArrayD<f64>) -> f64 {
    norm(&(estimate - truth)) / norm(truth)
}

fn fitted(method: &Method, data: &Observed<f64>) -> ArrayD<f64> {
    method.clone().fit(data, &mut Silent).unwrap().fit.model.to_tensor().unwrap()
}

/// A shape, and an order in which its modes lie in memory.
fn layouts() -> impl Strategy<Value = (Vec<usize>, Vec<usize>)> {
    let with_order =
        |shape: Vec<usize>| (Just(shape.clone()), Just((0..shape.len()).collect::<Vec<_>>()).prop_shuffle());
    prop::collection::vec(1..6usize, 1..6).prop_flat_map(with_order)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_mode_product_multiplies_the_unfolding((shape, order) in layouts(), rows in 1..5usize) {
        let tensor = noise(&shape, 0).permuted_axes(order);
        for mode in 0..tensor.ndim() {
            let (unfolding, factor) = (unfold(tensor.view(), mode).unwrap(), matrix(rows, tensor.shape()[mode], 1));
            prop_assert_eq!(&fold(unfolding.view(), mode, tensor.shape()).unwrap(), &tensor);
            prop_assert_eq!(unfolding.column(0), fibre(tensor.view(), mode, &vec![0; tensor.ndim() - 1]).unwrap());
            let product = mode_product(tensor.view(), factor.view(), mode).unwrap();
            prop_assert!(norm(&(factor.dot(&unfolding) - unfold(product.view(), mode).unwrap())) < 1e-10);
        }
        prop_assert!((inner(&tensor, &tensor).unwrap().sqrt() - norm(&tensor)).abs() < 1e-10);
    }

    #[test]
    fn products_in_all_modes_are_a_kronecker_product((shape, order) in layouts()) {
        let tensor = noise(&shape, 2).permuted_axes(order);
        let factors: Vec<_> = tensor.shape().iter().map(|&size| matrix(2, size, 3)).collect();
        let views: Vec<_> = factors.iter().map(|factor| factor.view()).collect();
        let product = multi_mode_product(tensor.view(), &views.iter().copied().map(Some).collect::<Vec<_>>()).unwrap();
        prop_assert!(norm(&(kronecker(&views).unwrap().dot(&tensor.flatten()) - product.flatten())) < 1e-9);
    }

    #[test]
    fn the_gram_matrix_of_a_khatri_rao_product_is_a_hadamard_product(rows in (1..6usize, 1..6usize), columns in 1..5usize) {
        let (a, b) = (matrix(rows.0, columns, 4), matrix(rows.1, columns, 5));
        let product = khatri_rao(&[a.view(), b.view()]).unwrap();
        prop_assert!(norm(&(product.t().dot(&product) - a.t().dot(&a) * b.t().dot(&b))) < 1e-10);
    }
}

fn uneven(size: usize) -> Vec<usize> {
    vec![1, size / 2, 2, size - size / 2 - 3]
}

#[test]
fn uneven_blocks_of_every_mode_give_the_same_fit() {
    let rank = || Rank::All(3);
    let hosvd = |variant| Method::Hosvd(HosvdOptions { rank: rank(), variant, ..HosvdOptions::default() });
    let tucker = |rank, robust| Method::Tucker(TuckerOptions { rank, robust, ..TuckerOptions::default() });
    let cp = |robust| Method::Cp(CpOptions { rank: rank(), robust, ..CpOptions::default() });
    let l1 = || L1Options { rank: rank(), ..L1Options::default() };
    let glram = || Rank::Each(vec![None, Some(3), Some(3)]);
    let noisy = Planted { noise: 0.1, ..Planted::default() };
    let (holed, sparse) = (Planted { missing: 0.3, ..noisy }, Planted { missing: 0.9, ..noisy });
    let with_outliers = Planted { missing: 0.2, outliers: 0.05, ..Planted::default() };
    let cases: Vec<(Method, Planted, &[usize])> = vec![
        (hosvd(HosvdVariant::Classical), noisy, &[90, 8, 9]),
        (hosvd(HosvdVariant::Sequential), noisy, &[20, 21, 22]),
        (hosvd(HosvdVariant::Randomized), noisy, &[110, 100, 12]),
        (tucker(rank(), false), noisy, &[61, 62, 63]),
        (tucker(rank(), false), noisy, &[9, 10, 11, 12]),
        (tucker(glram(), false), noisy, &[20, 21, 22]),
        (tucker(rank(), false), holed, &[20, 21, 22]),
        (tucker(rank(), false), sparse, &[40, 41, 42]),
        (tucker(rank(), true), with_outliers, &[20, 22, 21]),
        (tucker(glram(), true), with_outliers, &[20, 21, 22]),
        (Method::SvdL1(l1()), with_outliers, &[90, 80]),
        (Method::HosvdL1(l1()), with_outliers, &[40, 41, 42]),
        (cp(false), noisy, &[9, 12, 11, 10]),
        (cp(false), holed, &[20, 22, 21]),
        (cp(true), with_outliers, &[20, 21, 22]),
    ];
    for (method, damage, shape) in cases {
        let problem = damage.cp(shape, 3, false).unwrap();
        let data = Observed::new(problem.data.view()).unwrap();
        let whole = fitted(&method, &data);
        assert!(error(&whole, &problem.truth) < damage.noise.max(1e-5), "{method:?} on {shape:?} with {damage:?}");
        let cut = data.in_blocks(&shape.iter().map(|&size| uneven(size)).collect::<Vec<_>>()).unwrap();
        assert!(error(&fitted(&method, &cut), &whole) < 1e-6, "{method:?} on {shape:?} with {damage:?}");
    }
}

#[test]
fn the_qr_route_merges_across_blocks() {
    let mut truth = Planted::default().cp(&[20, 21, 22], 1, false).unwrap().truth;
    truth.scaled_add(1e-9, &Planted { seed: 1, ..Planted::default() }.cp(&[20, 21, 22], 1, false).unwrap().truth);
    let data = Observed::new(truth.view()).unwrap().in_blocks(&[uneven(20), uneven(21), uneven(22)]).unwrap();
    let method = Method::Hosvd(HosvdOptions { rank: Rank::All(2), ..HosvdOptions::default() });
    assert!(error(&fitted(&method, &data), &truth) < 1e-14);
}

#[test]
fn an_observer_can_cancel() {
    struct Impatient(usize);
    impl Observer for Impatient {
        fn cancelled(&mut self) -> bool {
            self.0 += 1;
            self.0 > 5
        }
    }
    let tensor = noise(&[20, 20, 20], 6);
    let result = Method::Cp(CpOptions::default()).fit(&Observed::new(tensor.view()).unwrap(), &mut Impatient(0));
    assert!(matches!(result, Err(Error::Cancelled)));
}

#[test]
fn a_stored_model_with_a_missing_or_misshapen_array_is_refused() {
    let tensor = noise(&[5, 6, 7], 7);
    let method = Method::Tucker(TuckerOptions { rank: Rank::All(2), ..TuckerOptions::default() });
    let stored = Stored::from(&Model::from(method.fit(&Observed::new(tensor.view()).unwrap(), &mut Silent).unwrap()));
    assert!(Model::try_from(stored.clone()).is_ok());
    let (mut lacking, mut misshapen) = (stored.clone(), stored);
    lacking.arrays.remove("core");
    misshapen.arrays.insert("factor.1".into(), polyad::model::StoredArray::F64(tensor.index_axis_move(Axis(0), 0)));
    assert!(Model::try_from(lacking).is_err() && Model::try_from(misshapen).is_err());
}
