//! Outside the decompositions, a mismatched shape or an index out of range is refused, and an odd shape never panics.

use polyad::align::{Framing, Placement, ProcrustesOptions, procrustes};
use polyad::classify::{Classifier, ClassifierMethod, FilterOptions, Nearest};
use polyad::evaluate::{Attempt, Outcome, evaluate};
use polyad::label::{Factor, Prediction};
use polyad::linear::{LinearMethod, PcaOptions};
use polyad::model::{Recognition, Recognizer};
use polyad::multifactor::{Multifactor, MultifactorOptions, Setting};
use polyad::ndarray::{Array2, Array3, ArrayD};
use polyad::restore::{BackgroundOptions, CompleteOptions, InpaintOptions, Subtractor, background, complete, inpaint};
use polyad::score::{Division, Pick, Protocol, Roc, Split, detection, flagged, psnr, ssim};
use polyad::sensing::{self, MatrixKind, SketchKind};
use polyad::sparse::{self, Dictionary, Ksvd, KsvdOptions, LassoOptions, LassoSolver, PursuitOptions};
use polyad::synthetic::{Head, Planted};
use polyad::vision::{PyramidOptions, SpatialPyramid};
use polyad::{Observed, Silent};

/// Shapes of too few or too many modes, and with sides of one.
const ODD_SHAPES: [&[usize]; 11] = [
    &[1],
    &[6],
    &[1, 1],
    &[1, 5],
    &[6, 1],
    &[2, 3],
    &[1, 1, 1],
    &[6, 1, 9],
    &[6, 9, 1],
    &[2, 2, 2, 2],
    &[6, 1, 2, 1, 2],
];

fn noise(shape: &[usize]) -> ArrayD<f64> {
    Planted { noise: 0.3, ..Planted::default() }.damage(ArrayD::ones(shape)).data
}

fn observed(values: &ArrayD<f64>) -> Observed<'_, f64> {
    Observed::new(values.view()).unwrap()
}

fn factors(samples: usize) -> Vec<Factor> {
    let samples = 0..samples as i64;
    vec![Factor::new("class", samples.clone().map(|at| at % 2)), Factor::new("light", samples.map(|at| at / 2))]
}

#[test]
fn recognisers_refuse_labels_and_probes_that_do_not_fit() {
    let gallery = noise(&[8, 4, 5]);
    let mut beyond = factors(8);
    beyond[1].samples[3] = 99;
    for name in Recognition::NAMES {
        let method = Recognition::named(name).unwrap();
        for wrong in [&factors(7), &factors(9), &beyond, &Vec::new()] {
            assert!(method.fit(&observed(&gallery), wrong, &mut Silent).is_err(), "{name}");
            let methods = std::slice::from_ref(&method);
            assert!(evaluate(&observed(&gallery), wrong, methods, &Protocol::default(), &mut Silent).is_err());
        }
        let model = method.fit(&observed(&gallery), &factors(8), &mut Silent).unwrap();
        for shape in ODD_SHAPES {
            let odd = noise(shape);
            assert!(model.predict(&observed(&odd), &mut Silent).is_err(), "{name} on {shape:?}");
            if let Recognizer::Classifier(model) = &model {
                assert!(model.correlate(&observed(&odd), &mut Silent).is_err());
                assert!(model.concentration(&observed(&odd), &mut Silent).is_err());
            }
            if let Ok(model) = method.fit(&observed(&odd), &factors(shape[0]), &mut Silent) {
                assert!(model.predict(&observed(&odd), &mut Silent).is_ok(), "{name} on {shape:?}");
            }
        }
    }
    let weighted = ClassifierMethod::Kcfa(FilterOptions { weights: Some(vec![1.0; 3]), ..FilterOptions::default() });
    assert!(Classifier::fit(&observed(&gallery), &factors(8), &weighted.into(), &mut Silent).is_err());
}

#[test]
fn a_multifactor_model_refuses_what_it_does_not_have() {
    let gallery = noise(&[8, 4, 5]);
    let data = observed(&gallery);
    let one_rank = MultifactorOptions { rank: vec![Some(1)], ..MultifactorOptions::default() };
    assert!(Multifactor::fit(&data, &factors(8), &one_rank, &mut Silent).is_err());
    let model = Multifactor::fit(&data, &factors(8), &MultifactorOptions::default(), &mut Silent).unwrap();
    for shape in ODD_SHAPES {
        let odd = noise(shape);
        assert!(model.restore(&observed(&odd), &mut Silent).is_err());
        assert!(model.rerender(&observed(&odd), &[], &[], &mut Silent).is_err());
        assert!(model.enrol(&observed(&odd), &factors(shape[0]), &mut Silent).is_err());
    }
    assert!(model.enrol(&data, &factors(8)[..1], &mut Silent).is_err());
    assert!(model.render(&[Vec::new()], &[Some(1)], &mut Silent).is_err());
    let unknown = Setting { factor: "light".into(), level: 99.into(), weight: 1.0 };
    assert!(model.render(&[vec![unknown]], &[], &mut Silent).is_err());
    assert_eq!(model.render(&[], &[Some(99), None], &mut Silent).unwrap().shape(), [0, 4, 5]);
    assert!([0, 99].iter().all(|&count| model.bases(count, &mut Silent).is_ok()));

    let predictions = model.predict(&data, &mut Silent).unwrap();
    assert!(model.familiarity(&predictions[1]).is_err());
    assert!(model.familiarity(&Prediction { levels: vec![2; 8], ..predictions[0].clone() }).is_err());
}

#[test]
fn linear_models_refuse_other_shapes() {
    let gallery = noise(&[8, 20]);
    let classes = &factors(8)[0];
    for name in ["pca", "lda", "lpp", "ica", "nmf"] {
        let Ok(Recognition::Nearest(options)) = Recognition::named(name) else { panic!("{name} is linear") };
        assert!(options.method.fit(&observed(&gallery), Some(&factors(7)[0]), &mut Silent).is_err());
        let model = options.method.fit(&observed(&gallery), Some(classes), &mut Silent).unwrap();
        assert!(model.inverse_transform(Array2::<f64>::zeros((2, 99)).view()).is_err());
        for shape in ODD_SHAPES {
            assert!(model.transform(&observed(&noise(shape)), &mut Silent).is_err());
            assert!(model.classify(&observed(&noise(shape)), &mut Silent).is_err());
        }
    }
    let pca = LinearMethod::Pca(PcaOptions::default());
    let nearest = Nearest::fit(&observed(&gallery), &factors(8), &pca.into(), &mut Silent).unwrap();
    assert!(nearest.space(1).is_some() && nearest.space(2).is_none());
}

#[test]
fn sparse_coders_refuse_signals_and_weights_of_another_length() {
    let atoms = noise(&[10, 7]);
    let dictionary = Dictionary::new(&observed(&atoms)).unwrap();
    let pursuit = PursuitOptions::default();
    let learning = KsvdOptions::default();
    let learned = Ksvd::fit(&observed(&atoms), None, &learning, &mut Silent).unwrap();
    for shape in ODD_SHAPES {
        let odd = noise(shape);
        let signals = observed(&odd);
        assert!(sparse::omp(&signals, &dictionary, &pursuit, &mut Silent).is_err());
        assert!(sparse::matching_pursuit(&signals, &dictionary, &pursuit, &mut Silent).is_err());
        assert!(sparse::sparsest(&signals, &dictionary, &pursuit, &mut Silent).is_err());
        assert!(sparse::lasso(&signals, &dictionary, &Default::default(), &mut Silent).is_err());
        assert!(sparse::basis_pursuit(&signals, &dictionary, &Default::default(), &mut Silent).is_err());
        assert!(sparse::minimum_norm(&signals, &dictionary, &mut Silent).is_err());
        assert!(Ksvd::fit(&signals, Some(&dictionary), &learning, &mut Silent).is_err());
        assert!(learned.transform(&signals, &mut Silent).is_err());
    }
    let wrong = [
        LassoOptions { weights: Some(vec![1.0; 9]), ..LassoOptions::default() },
        LassoOptions { weights: Some(Vec::new()), solver: Some(LassoSolver::Fista), ..LassoOptions::default() },
        LassoOptions { groups: Some(vec![0; 9]), ..LassoOptions::default() },
        LassoOptions { groups: Some(vec![usize::MAX; 10]), ..LassoOptions::default() },
    ];
    assert!(wrong.iter().all(|options| sparse::lasso(&observed(&atoms), &dictionary, options, &mut Silent).is_err()));
}

#[test]
fn scores_refuse_arrays_that_do_not_match() {
    let [small, large] = [[8, 8], [8, 9]].map(|shape| noise(&shape));
    let [few, many] = [&small, &large].map(|values| values.mapv(|value| value > 1.0));
    assert!(psnr(small.view(), large.view(), 1.0).is_err() && ssim(small.view(), large.view(), 1.0).is_err());
    assert!(detection(few.view(), many.view(), None).is_err());
    assert!(detection(few.view(), few.view(), Some(many.view())).is_err());
    assert!(flagged(small.view(), large.view(), few.view()).is_err());
    assert!(flagged(small.view(), small.view(), many.view()).is_err());
    let curve = Roc::new(vec![1.0], vec![0.0]).unwrap();
    assert_eq!(Roc { true_accepts: Vec::new(), ..curve }.true_accepts_at(0.1), None);

    assert!(Protocol::default().splits(&[factors(8).remove(0), factors(6).remove(1)]).is_err());
    for count in [0, usize::MAX] {
        let divisions = vec![Division { factor: Some("light".into()), pick: Pick::Count(count), enrolled: true }];
        assert!(Protocol { divisions, ..Protocol::default() }.splits(&factors(8)).is_err());
    }
    let judge = |probe: usize, levels: Vec<usize>, columns: usize| {
        let predictions = vec![Prediction { levels, scores: Array2::zeros((1, columns)) }];
        let split = Split { gallery: vec![0, 1], probes: vec![probe] };
        Outcome::judge("", &factors(4), &[split], &[Attempt { predictions, fit_time: 0.0, predict_time: 0.0 }])
    };
    assert!(judge(2, vec![0], 2).is_ok() && judge(2, vec![2], 2).is_err());
    assert!(judge(4, vec![0], 2).is_err() && judge(2, vec![0, 0], 2).is_err() && judge(2, vec![0], 3).is_err());
}

#[test]
fn pictures_and_clips_of_another_shape_are_refused() {
    let clip = noise(&[4, 5, 6]);
    let mut subtractor = Subtractor::new(&BackgroundOptions::default()).unwrap();
    subtractor.push(&observed(&clip), &mut Silent).unwrap();
    let options = ProcrustesOptions::default();
    for shape in ODD_SHAPES {
        let odd = noise(shape);
        assert!(subtractor.push(&observed(&odd), &mut Silent).is_err());
        assert!(subtractor.model().unwrap().separate(&observed(&odd), &mut Silent).is_err());
        assert!(Framing::new(&observed(&odd), [4, 4], Placement::Mean, &options, &mut Silent).is_err());
    }
    let framing = Framing::new(&observed(&noise(&[3, 4, 2])), [4, 4], Placement::Mean, &options, &mut Silent).unwrap();
    assert!(framing.warp(3, Array3::<f32>::ones((4, 4, 1)).view()).is_err());
    assert!(framing.warp(0, Array3::<f32>::ones((0, 4, 1)).view()).unwrap().iter().all(|value| value.is_nan()));

    let options = PyramidOptions { components: Some(2), ..PyramidOptions::default() };
    let pyramid = SpatialPyramid::fit(&[Array3::ones((1, 1, 1)).view()], &options, &mut Silent).unwrap();
    assert!(pyramid.transform(&[Array3::ones((4, 0, 1)).view()], &mut Silent).is_err());
    let one_weight = CompleteOptions { alpha: Some(vec![1.0]), ..CompleteOptions::default() };
    assert!(complete(&observed(&clip), &one_weight, &mut Silent).is_err());
    assert!(Planted::default().tucker(&[3, 3], &[2]).is_err());
}

/// Each call may give a result or an error.
#[test]
fn no_odd_shape_or_size_panics() {
    for shape in ODD_SHAPES {
        let whole = noise(shape);
        let data = observed(&whole);
        _ = ssim(whole.view(), whole.view(), 1.0);
        _ = sensing::coherence(&data);
        _ = sensing::spark(&data, &mut Silent);
        _ = sensing::hadamard_transform(&data);
        for size in [0, 1, 2, 99] {
            _ = sensing::guarantees(&data, size);
            _ = sensing::rip_constant(&data, size, &mut Silent);
            _ = sensing::null_space_constant(&data, size, &mut Silent);
            _ = sensing::best_term_error(&data, size, 1.0);
            _ = sensing::sketch(&data, SketchKind::Hadamard, size, 0);
            _ = sensing::measurement_matrix(MatrixKind::SMatrix, shape[0], size, 0);
            _ = Planted::default().cp(shape, size, false);
            _ = Planted::default().tucker(shape, &vec![size.min(3); shape.len()]);
            _ = Ksvd::fit(&data, None, &KsvdOptions { components: Some(size), ..Default::default() }, &mut Silent);
            _ = background(&data, &BackgroundOptions { rank: Some(size), ..Default::default() }, &mut Silent);
        }
        let mut holed = whole.clone();
        holed.iter_mut().skip(1).step_by(3).for_each(|value| *value = f64::NAN);
        for data in [observed(&whole), observed(&holed)] {
            _ = procrustes(&data, &ProcrustesOptions::default(), &mut Silent);
            _ = complete(&data, &CompleteOptions::default(), &mut Silent);
            _ = inpaint(&data, &InpaintOptions { impulses: true, ..InpaintOptions::default() }, &mut Silent);
            _ = background(&data, &BackgroundOptions::default(), &mut Silent);
        }
    }
    assert!(Head::random(0).render(0, 0.0, [0.0, 0.0]).is_empty());
}
