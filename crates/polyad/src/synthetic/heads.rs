//! Shaded three-dimensional heads, for trying recognition without anyone's photographs.

use ndarray::{Array2, ArrayD};
use rand::RngExt;

use crate::solve::random::{Stream, seeded};

/// A feature is zero beyond this squared distance in its radii, where its Gaussian is under 1e-5.
const REACH: f64 = 12.0;
// Rays march towards the surface. Lengths are in halves of the picture's side.
/// A ray has hit within this distance. It steps by this share of its distance from the head, but by at least so much.
const HIT: f64 = 2e-3;
const STRIDE: f64 = 0.55;
const LEAST_STEP: f64 = 4e-3;
/// The step of the differences that give a normal, and how far from the surface a shadow ray starts.
const DIFFERENCE: f64 = 1e-3;
const SHADOW_OFFSET: f64 = 0.02;
/// The shade of the backdrop, and the strengths of the ambient and of the direct light.
const BACKDROP: f32 = 0.2;
const AMBIENT: f64 = 0.15;
const DIRECT: f64 = 0.9;

/// A round patch of the face, mirrored left and right, that is raised or tinted.
#[derive(Clone, Copy, Debug)]
struct Feature {
    /// Across and up, on a head that spans −1 to 1.
    centre: [f64; 2],
    radii: [f64; 2],
    amount: f64,
}

impl Feature {
    fn at(&self, [x, y, z]: [f64; 3]) -> f64 {
        let distance =
            ((x.abs() - self.centre[0]) / self.radii[0]).powi(2) + ((y - self.centre[1]) / self.radii[1]).powi(2);
        if z > 0.0 && distance < REACH { self.amount * (-distance).exp() } else { 0.0 }
    }
}

/// A synthetic head: an ellipsoid with a nose, cheeks, eyes, brows, a mouth and hair.
#[derive(Clone, Debug)]
pub struct Head {
    axes: [f64; 3],
    relief: Vec<Feature>,
    tints: Vec<Feature>,
    skin: f64,
    hair: f64,
    hairline: [f64; 2],
}

fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn unit(vector: [f64; 3]) -> [f64; 3] {
    let length = dot(vector, vector).sqrt().max(f64::MIN_POSITIVE);
    vector.map(|value| value / length)
}

fn along(start: [f64; 3], direction: [f64; 3], distance: f64) -> [f64; 3] {
    std::array::from_fn(|axis| start[axis] + distance * direction[axis])
}

impl Head {
    /// The head that belongs to `seed`.
    pub fn random(seed: u64) -> Self {
        let mut random = seeded(seed, Stream::Synthetic);
        let mut near = |middle: f64, spread: f64| middle + spread * random.random_range(-1.0..1.0);
        let feature = |centre, radii, amount| Feature { centre, radii, amount };
        let eye = [near(0.37, 0.07), near(0.14, 0.08)];
        let mouth = near(-0.5, 0.08);
        // The numbers only draw a face. Raised or sunk: the nose, the eye sockets, the cheeks and the chin.
        let relief = vec![
            feature([0.0, near(-0.15, 0.07)], [near(0.14, 0.04), near(0.2, 0.05)], near(0.2, 0.06)),
            feature(eye, [0.2, 0.14], near(-0.06, 0.025)),
            feature([near(0.5, 0.08), near(-0.22, 0.08)], [0.22, 0.2], near(0.04, 0.04)),
            feature([0.0, -0.78], [near(0.3, 0.08), 0.16], near(0.07, 0.05)),
        ];
        // Tinted: the whites of the eyes, the irises, the brows, the mouth and a beard.
        let tints = vec![
            feature(eye, [near(0.15, 0.03), near(0.06, 0.015)], 0.35),
            feature(eye, [0.065, 0.06], near(-1.1, 0.15)),
            feature([eye[0], eye[1] + near(0.19, 0.04)], [near(0.19, 0.05), near(0.045, 0.02)], near(-0.6, 0.25)),
            feature([0.0, mouth], [near(0.26, 0.08), near(0.055, 0.025)], near(-0.55, 0.15)),
            feature([0.0, -0.85], [0.6, near(0.25, 0.08)], near(0.0, 0.7).min(0.0)),
        ];
        let axes = [near(0.68, 0.06), near(0.88, 0.05), near(0.72, 0.04)];
        Self {
            axes,
            relief,
            tints,
            skin: near(0.7, 0.15),
            hair: near(0.28, 0.2),
            hairline: [near(0.66, 0.14), near(0.4, 0.3)],
        }
    }

    /// The direction of `point` from the centre, as if the head were a ball, and about how far outside the head it is.
    fn locate(&self, point: [f64; 3]) -> ([f64; 3], f64) {
        let scaled: [f64; 3] = std::array::from_fn(|axis| point[axis] / self.axes[axis]);
        let direction = unit(scaled);
        (direction, dot(scaled, direction) - 1.0 - self.relief.iter().map(|feature| feature.at(direction)).sum::<f64>())
    }

    /// Where a ray first meets the head.
    fn hit(&self, start: [f64; 3], direction: [f64; 3]) -> Option<[f64; 3]> {
        let mut distance = 0.0;
        while distance < 2.0 {
            let point = along(start, direction, distance);
            match self.locate(point).1 {
                outside if outside < HIT => return Some(point),
                outside => distance += (STRIDE * outside).max(LEAST_STEP),
            }
        }
        None
    }

    fn albedo(&self, point: [f64; 3]) -> f64 {
        let direction @ [x, y, z] = self.locate(point).0;
        let face = self.skin * (1.0 + self.tints.iter().map(|feature| feature.at(direction)).sum::<f64>()).max(0.05);
        let hairy = ((y - self.hairline[0] + self.hairline[1] * x * x).max(-z) / 0.06 + 0.5).clamp(0.0, 1.0);
        face + hairy * (self.hair - face)
    }

    /// A grey picture, `size` pixels square with values from 0 to 1, of the head turned by `yaw` and lit from
    /// [azimuth, elevation]. Angles are in degrees. The shading is matt, with cast shadows.
    pub fn render(&self, size: usize, yaw: f64, [azimuth, elevation]: [f64; 2]) -> Array2<f32> {
        let (sin, cos) = yaw.to_radians().sin_cos();
        let turned = |[x, y, z]: [f64; 3]| [cos * x - sin * z, y, sin * x + cos * z];
        let azimuth = azimuth.to_radians();
        let elevation = elevation.to_radians();
        let light = turned([azimuth.sin() * elevation.cos(), elevation.sin(), azimuth.cos() * elevation.cos()]);
        Array2::from_shape_fn((size, size), |(row, column)| {
            let place = |index: usize| (2 * index + 1) as f64 / size as f64 - 1.0;
            let Some(point) = self.hit(turned([place(column), -place(row), 1.0]), turned([0.0, 0.0, -1.0])) else {
                return BACKDROP;
            };
            let outside = |axis: usize, step: f64| {
                self.locate(std::array::from_fn(|k| point[k] + if k == axis { step } else { 0.0 })).1
            };
            let normal = unit(std::array::from_fn(|axis| outside(axis, DIFFERENCE) - outside(axis, -DIFFERENCE)));
            let lit = dot(normal, light) > 0.0 && self.hit(along(point, normal, SHADOW_OFFSET), light).is_none();
            (self.albedo(point) * (AMBIENT + if lit { DIRECT * dot(normal, light) } else { 0.0 })).min(1.0) as f32
        })
    }
}

/// Damages pictures whose values run from 0 to 1: a share `missing` of the values becomes NaN, and a share
/// `specks` of the rest turns black or white.
pub fn spoil(pictures: &mut ArrayD<f32>, missing: f64, specks: f64, seed: u64) {
    let mut random = seeded(seed, Stream::Synthetic);
    for value in pictures {
        if random.random::<f64>() < missing {
            *value = f32::NAN;
        } else if random.random::<f64>() < specks {
            *value = f32::from(random.random::<bool>());
        }
    }
}
