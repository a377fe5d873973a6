//! Mutated input never panics or hangs the parsers. `POLYAD_FUZZ_SECONDS` runs each that long, from a new seed.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use ndarray::{ArrayD, IxDyn};
use polyad::model::{Model, Stored};
use polyad::{Observed, Silent};
use polyad_io::{AnyArray, Pattern, ReadOptions, load_model, read_data, read_labels, read_samples, write_data};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Hands `test` the seeds, each with a few pieces cut, copied, or replaced by `words` or by any byte.
fn fuzz(seeds: &[Vec<u8>], words: &[&str], mut test: impl FnMut(usize, &[u8], &mut ChaCha8Rng)) {
    let wanted = std::env::var("POLYAD_FUZZ_SECONDS").ok().map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let seed = wanted.map_or(0, |_| SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs());
    let (mut random, start, mut runs) = (ChaCha8Rng::seed_from_u64(seed), Instant::now(), 0);
    println!("seed {seed}");
    while wanted.map_or(runs < 3000, |wanted| start.elapsed() < wanted) {
        let mut bytes = seeds[runs % seeds.len()].clone();
        for _ in 0..random.random_range(1..4) {
            let at = random.random_range(0..=bytes.len());
            let digits = (at..bytes.len()).find(|&at| bytes[at].is_ascii_digit()).unwrap_or(at);
            let at = if random.random() { digits } else { at };
            let end = bytes.len().min(at + [0, 1, 1, 2, 9][random.random_range(0..5)]);
            let from = random.random_range(0..=bytes.len());
            let new = match random.random_range(0..6) {
                0 => Vec::new(),
                1 => vec![random.random()],
                2 => bytes[from..bytes.len().min(from + 12)].to_vec(),
                _ => words[random.random_range(0..words.len())].into(),
            };
            bytes.splice(at..end, new);
        }
        let began = Instant::now();
        test(runs % seeds.len(), &bytes, &mut random);
        assert!(began.elapsed() < Duration::from_secs(20), "hangs on {:?}", String::from_utf8_lossy(&bytes));
        runs += 1;
    }
    println!("{runs} inputs");
}

#[test]
fn patterns() {
    let seeds = ["{person}/*_P00A{light}.png\nb01/b01_P00A-005E+10.png", "{a}/{a}_{b}.*\né_1/é_1_up.JPG"];
    fuzz(&seeds.map(Vec::from), &["{", "}", "*", "/", ".", "{a}", "é", "..", "\\", "_", "*_*_*"], |_, bytes, _| {
        let text = String::from_utf8_lossy(bytes);
        let (pattern, path) = text.split_once('\n').unwrap_or((&text, &text));
        if let Ok(pattern) = pattern.parse::<Pattern>() {
            assert!(pattern.labels(Path::new(path)).is_none_or(|labels| labels.len() == pattern.names().len()));
        }
    });
}

#[test]
fn tables() {
    let seeds = [
        "a,b,v\nx,1,1.5\nx,2,\ny,1,NA\ny,2,-3e2\n",
        "\u{feff}Title;;\r\n;;\r\na;b;v\r\n\"x;y\";1;1.234,5\r\nz;2;7\r\n\r\nSource: us",
        ",p,q\nr,1,2\ns,3,4\nt,5,6\n",
        "1\t2\t3\n4\t5\t6\n",
    ];
    let words =
        [",", ";", "\n", "\r", "\"", "\t", "'", "=", ".", "-", "1,234", "1e999", "NaN", "é", "\u{a0}", "0", "a", " "];
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("x.csv"), folder.path().join("y.csv"));
    fuzz(&seeds.map(Vec::from), &words, |_, bytes, random| {
        std::fs::write(&input, bytes).unwrap();
        let modes = Vec::from_iter(random.random_bool(0.2).then(|| "a".to_owned()));
        let options =
            ReadOptions { wide: random.random(), average: random.random_bool(0.2), modes, ..ReadOptions::default() };
        let _ = (read_samples(&input, &options, &["b"]), read_labels(&input, None, 4));
        if let Ok(polyad_io::Data { values: AnyArray::F64(values), labelling, .. }) = read_data(&input, &options) {
            write_data(&output, values.mapv(|value| value.max(1.0)).view(), labelling.as_ref()).unwrap();
            std::fs::remove_file(&output).unwrap();
        }
    });
}

#[test]
fn matlab_files() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.mat");
    write_data(&path, ArrayD::<f64>::zeros(IxDyn(&[2, 1, 2])).view(), None).unwrap();
    let (header, body) = std::fs::read(&path).map(|bytes| (bytes[..128].to_vec(), bytes[128..].to_vec())).unwrap();
    fuzz(&[body], &["\0", "\x01", "\x02", "\x0e", "\x0f", "\x11", "\x7f", "\0\0\0\0"], |_, bytes, _| {
        std::fs::write(&path, [&header, bytes].concat()).unwrap();
        assert!(!read_data(&path, &ReadOptions::default()).is_ok_and(|data| data.values.cast::<f64>().len() > 100));
    });
}

/// A model whose description is changed is refused, or can be used.
#[test]
fn model_descriptions() {
    let files = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/models")).sort_by_file_name();
    let files = files.into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let stored: Vec<Stored> = files.map(|entry| Stored::from(&load_model(entry.path()).unwrap())).collect();
    let seeds: Vec<Vec<u8>> = stored.iter().map(|own| own.metadata.clone().into()).collect();
    let words =
        ["0", "1", "2", "9", "-1", "1e308", "99999999999", "18446744073709551615", "null", "[]", "0,", ",0", "true"];
    let samples = ArrayD::from_shape_fn(IxDyn(&[2, 11, 10]), |index| (index[0] + index[1] * index[2]) as f32);
    let probes = Observed::new(samples.view()).unwrap();
    fuzz(&seeds, &words, |seed, bytes, _| {
        let metadata = String::from_utf8_lossy(bytes).into_owned();
        let used = match Model::try_from(Stored { metadata, arrays: stored[seed].arrays.clone() }) {
            Ok(Model::Recognizer(model)) => model.predict(&probes, &mut Silent).map(drop),
            Ok(Model::Decomposition(model)) => model.transform(&probes, 0, None, &mut Silent).map(drop),
            Ok(Model::Linear(model)) => model.transform(&probes, &mut Silent).map(drop),
            Ok(Model::Imputer(model)) => model.apply(samples.view(), None, &mut Silent).map(drop),
            Ok(Model::Monitor(model)) => model.check(&probes, &mut Silent).map(drop),
            Ok(Model::Ksvd(model)) => model.transform(&probes, &mut Silent).map(drop),
            Ok(Model::Background(model)) => model.separate(&probes, &mut Silent).map(drop),
            Ok(Model::Pyramid(model)) => {
                model.transform(&[samples.view().into_dimensionality().unwrap()], &mut Silent).map(drop)
            }
            Err(refusal) => Err(refusal),
        };
        assert!(used.err().is_none_or(|refusal| !refusal.to_string().is_empty()));
    });
}
