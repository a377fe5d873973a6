//! Labels from paths.

use std::path::Path;

use polyad_io::Pattern;

fn labels(pattern: &str, path: &str) -> Option<String> {
    Some(pattern.parse::<Pattern>().unwrap().labels(Path::new(path))?.join("|"))
}

#[test]
fn names_capture_and_stars_match_within_one_part() {
    for (pattern, path, expected) in [
        ("{person}/*_P00A{light}.png", "b01/b01_P00A-005E+10.png", Some("b01|-005E+10")),
        ("{person}/*_{light}.png", "ada/shot_3_left.PNG", Some("ada|left")),
        ("{person}/{person}_{pose}.jpg", "ann_lee/ann_lee_up.jpg", Some("ann_lee|up")),
        ("{person}/{person}_{pose}.jpg", "ann/bob_up.jpg", None),
        ("./{a}_{b}", "é_1.5_x.pgm", Some("é|1.5_x")),
        ("{a}.*", "x.jpeg", Some("x")),
        ("{a}.png", "x.jpg", None),
        ("{a}/*.png", "x/y/z.png", None),
        ("s{a}.png", "s.png", None),
    ] {
        assert_eq!(labels(pattern, path).as_deref(), expected, "{pattern} on {path}");
    }
}

#[test]
fn many_stars_do_not_explode() {
    assert_eq!(labels(&format!("{}b{{x}}", "*a".repeat(60)), &format!("{}.png", "a".repeat(200))), None);
}

#[test]
fn a_malformed_pattern_is_refused() {
    for pattern in ["*.png", "{a", "{}", "{a}{b}", "{a}_{a}", "{a/b}"] {
        assert!(pattern.parse::<Pattern>().is_err(), "{pattern}");
    }
}
