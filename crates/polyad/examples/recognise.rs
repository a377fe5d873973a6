//! Learns faces from damaged pictures, and recognises them in a pose and a light that it has not seen.
//!
//! Run it with `cargo run --release --example recognise`.

use polyad::label::Factor;
use polyad::multifactor::{Multifactor, MultifactorOptions};
use polyad::ndarray::{ArrayD, IxDyn};
use polyad::synthetic::{Head, spoil};
use polyad::{Observed, Result, Silent};

const PEOPLE: i64 = 8;
const SIDE: usize = 48;

/// What a picture shows. The angles are in degrees.
struct Shot {
    person: i64,
    pose: i64,
    light: i64,
}

/// Every person in every pose and light.
fn shots(poses: &[i64], lights: &[i64]) -> Vec<Shot> {
    let mut shots = Vec::new();
    for person in 0..PEOPLE {
        for &pose in poses {
            shots.extend(lights.iter().map(|&light| Shot { person, pose, light }));
        }
    }
    shots
}

/// Shots × height × width, with 20% of the pixels missing and 5% of the rest black or white.
fn photograph(shots: &[Shot], seed: u64) -> ArrayD<f32> {
    let mut pictures = ArrayD::zeros(IxDyn(&[shots.len(), SIDE, SIDE]));
    for (shot, mut picture) in shots.iter().zip(pictures.outer_iter_mut()) {
        picture.assign(&Head::random(shot.person as u64).render(SIDE, shot.pose as f64, [shot.light as f64, 15.0]));
    }
    spoil(&mut pictures, 0.2, 0.05, seed);
    pictures
}

fn main() -> Result<()> {
    let gallery = shots(&[-20, 0, 20], &[-50, 0, 50]);
    let factors = [
        Factor::new("person", gallery.iter().map(|shot| shot.person)),
        Factor::new("pose", gallery.iter().map(|shot| shot.pose)),
        Factor::new("light", gallery.iter().map(|shot| shot.light)),
    ];
    let pictures = photograph(&gallery, 0);
    let csma = MultifactorOptions::default();
    let model = Multifactor::fit(&Observed::new(pictures.view())?, &factors, &csma, &mut Silent)?;

    let probes = shots(&[-10, 10], &[-25, 25]);
    let pictures = photograph(&probes, 1);
    let predictions = model.predict(&Observed::new(pictures.view())?, &mut Silent)?;

    // There is one prediction for each factor. It gives each probe's position among the factor's levels.
    let people = predictions[0].levels.iter().map(|&level| &factors[0].levels[level]);
    let right = people.zip(&probes).filter(|(person, shot)| **person == shot.person.into()).count();
    println!("{right} of {} probes were recognised", probes.len());
    Ok(())
}
