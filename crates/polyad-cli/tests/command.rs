//! The binary itself. The Python tests run the same code on many more files.

use assert_cmd::cargo::cargo_bin_cmd;
use serde_json::Value;

#[test]
fn the_demo_recognises_unseen_conditions_and_leaves_a_model_that_predicts() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| -> Value {
        let done = cargo_bin_cmd!("polyad").current_dir(&folder).args(arguments).arg("--json").assert().success();
        serde_json::from_slice(&done.get_output().stdout).unwrap()
    };
    let demo = run(&["demo", "out", "--seed", "3"]);
    assert!(demo["accuracy"].as_f64().unwrap() > 0.95 && demo["restored_psnr"].as_f64().unwrap() > 30.0, "{demo}");
    assert_eq!(run(&["info", "out/contact-sheet.png"])["arrays"][0]["shape"][2], 3);
    let named = run(&["predict", "out/model.safetensors", "out/synthetic-probes/head05/pose+06_light-15.png"]);
    assert_eq!(named[0]["labels"]["person"], "head05");
}

#[test]
fn bad_usage_exits_with_two_and_bad_input_with_one() {
    for (arguments, status, cause) in [
        ("fit", 2, "required"),
        ("fit faces -o m --pattern {a", 2, "not followed by a name"),
        ("decompose x.npy --rank many", 2, "8,8,4"),
        ("decompose x.npy --method best", 2, "tucker"),
        ("decompose x.npy --method hosvd --robust", 2, "--robust does not apply"),
        ("decompose x.npy --outliers o.npy", 2, "needs --robust"),
        ("fit faces -o m --method pca --rule kernel", 2, "--rule is no option of pca"),
        ("evaluate faces --hold-out light:some", 2, "a number"),
        ("render m --set light -o x.png", 2, "FACTOR=LEVEL"),
        ("decompose absent.npy", 1, "absent.npy"),
        ("fit absent -o m", 1, "absent"),
    ] {
        let done = cargo_bin_cmd!("polyad").args(arguments.split(' ')).assert().code(status).stdout("");
        assert!(String::from_utf8_lossy(&done.get_output().stderr).contains(cause), "{arguments}");
    }
}
