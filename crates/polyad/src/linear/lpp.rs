//! Locality preserving projections (He and Niyogi 2003; He et al. 2005).

use ndarray::{Array1, Array2, Axis, s};
use polyad_linalg::{Cholesky, Real, Spectrum, cast, eigh, gram, multiply, threads};
use serde::{Deserialize, Serialize};

use super::parts::{Parts, ensure_components, shortfall};
use super::principal::Centred;
use crate::error::{ensure, ensure_room};
use crate::label::Factor;
use crate::solve::{Observer, Report, check};
use crate::{Observed, Result};

/// Every sample is compared with every other.
const MOST_SAMPLES: usize = 200_000;
/// The principal components that the projections are made of, unless more projections are asked for.
const PRINCIPAL: usize = 200;
/// The most projections, unless a number is given.
const DEFAULT_COMPONENTS: usize = 100;
/// The neighbours of a sample unless a number is given: among all samples, and within its class. Empirical.
const NEIGHBOURS: usize = 5;
const NEIGHBOURS_IN_CLASS: usize = 30;
/// The samples whose distances to all others are one matrix product.
const BATCH: usize = 64;

/// Options of LPP.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LppOptions {
    /// How many to keep. Unset, up to 100; with classes, up to one fewer than they are, but at least 2.
    pub components: Option<usize>,
    /// How many nearest samples each is joined to. Unset, 5; with classes, 30 of its own class.
    pub neighbours: Option<usize>,
    /// Seeds the principal components that come first.
    pub seed: u64,
}

pub fn fit<T: Real>(
    data: &Observed<T>,
    classes: Option<&Factor>,
    options: &LppOptions,
    observer: &mut dyn Observer,
) -> Result<(Parts, Report)> {
    let count = data.shape()[0];
    ensure_components(options.components)?;
    ensure!(options.neighbours != Some(0), "the number of neighbours must be at least 1");
    ensure!(count <= MOST_SAMPLES, "lpp takes at most {MOST_SAMPLES} samples, not {count}; fit a subset");
    // The classes are ignored if there is only one, or none has two samples.
    let groups =
        classes.map(Factor::members).filter(|groups| groups.len() > 1 && groups.iter().any(|group| group.len() > 1));
    let (usual, neighbours) = match &groups {
        Some(groups) => ((groups.len() - 1).clamp(2, DEFAULT_COMPONENTS), NEIGHBOURS_IN_CLASS),
        None => (DEFAULT_COMPONENTS, NEIGHBOURS),
    };
    let neighbours = options.neighbours.unwrap_or(neighbours).min(count);
    ensure_room::<[f64; 3]>("the list of neighbours", &[count, neighbours])?;

    // With nearly as many directions as samples, any graph could be fitted exactly.
    let centred = Centred::<T>::new(data);
    let wanted = PRINCIPAL.min(count / 2).max(options.components.unwrap_or(usual.min(count / 2))).max(1);
    let basis = centred.components(wanted, options.seed, observer)?.vectors;
    let warnings = shortfall(options.components.unwrap_or(0), basis.ncols())?;
    let codes = cast(&multiply(&centred.rows, &cast(&basis)));
    let edges = nearest(&codes, &groups.unwrap_or_else(|| vec![(0..count).collect()]), neighbours, observer)?;
    let (centre, Spectrum { values, vectors }) = smoothest(codes, &edges)?;

    let kept = options.components.unwrap_or(usual).min(values.len());
    let components = multiply(&vectors.slice(s![.., ..kept]).t(), &basis.t());
    let parts = Parts::new(
        centred.mean + basis.dot(&centre),
        components,
        values.slice(s![..kept]).to_owned(),
        values.abs().sum(),
    );
    Ok((parts, Report { warnings, ..Report::default() }))
}

/// Each pair of which one is among the nearest of the other within their group, once, with its squared distance.
fn nearest(
    codes: &Array2<f64>,
    groups: &[Vec<usize>],
    neighbours: usize,
    observer: &mut dyn Observer,
) -> Result<Vec<(usize, usize, f64)>> {
    let mut edges = Vec::new();
    for group in groups.iter().filter(|group| group.len() > 1) {
        let own = codes.select(Axis(0), group);
        let squares = own.pow2().sum_axis(Axis(1)).to_vec();
        let kept = neighbours.min(group.len() - 1);
        let batch = |start: usize| {
            let products = multiply(&own.slice(s![start..group.len().min(start + BATCH), ..]), &own.t());
            let mut edges = Vec::new();
            for (a, products) in (start..).zip(products.rows()) {
                // Candidates are cut to the nearest `kept` whenever they are twice as many. Later ones must be nearer
                // than the furthest of those.
                let mut near = Vec::<(f64, usize)>::new();
                let mut bar = f64::INFINITY;
                let cut = |near: &mut Vec<(f64, usize)>| {
                    let bar = near.select_nth_unstable_by(kept - 1, |x, y| x.0.total_cmp(&y.0).then(x.1.cmp(&y.1))).1.0;
                    near.truncate(kept);
                    bar
                };
                for (b, (product, square)) in products.iter().zip(&squares).enumerate() {
                    if square - 2.0 * product < bar && b != a {
                        near.push((square - 2.0 * product, b));
                        bar = if near.len() == 2 * kept { cut(&mut near) } else { bar };
                    }
                }
                cut(&mut near);
                edges.extend(
                    near.iter().map(|&(far, b)| (group[a.min(b)], group[a.max(b)], (far + squares[a]).max(0.0))),
                );
            }
            edges
        };
        edges.extend(
            threads::map((0..group.len()).step_by(BATCH), batch, &mut || check(observer))?.into_iter().flatten(),
        );
    }
    edges.sort_by_key(|&(a, b, _)| (a, b));
    edges.dedup_by_key(|&mut (a, b, _)| (a, b));
    Ok(edges)
}

/// The weighted centre of the codes Z, and the solutions of ZᵀWZa = λZᵀDZa, scaled to unit weighted variance.
///
/// W holds the heat weights e^(−d²/t), with t twice the mean d² of the edges, and D their sums.
fn smoothest(mut codes: Array2<f64>, edges: &[(usize, usize, f64)]) -> Result<(Array1<f64>, Spectrum)> {
    let heat = (2.0 * edges.iter().map(|edge| edge.2).sum::<f64>() / edges.len() as f64).max(f64::MIN_POSITIVE);
    let both_ways = || edges.iter().flat_map(|&(a, b, far)| [(a, b), (b, a)].map(|ends| (ends, (-far / heat).exp())));
    let mut degrees = Array1::<f64>::zeros(codes.nrows());
    both_ways().for_each(|((a, _), weight)| degrees[a] += weight);
    let total = degrees.sum();
    let centre = degrees.dot(&codes) / total;
    codes -= &centre;
    let mut around = Array2::<f64>::zeros(codes.dim());
    both_ways().for_each(|((a, b), weight)| around.row_mut(a).scaled_add(weight / total, &codes.row(b)));
    let covariance = gram(&(&codes.t() * &(degrees / total).sqrt()));
    let whiten = Cholesky::ridged(&covariance, 1e-14 * codes.pow2().sum() / codes.nrows() as f64)?.inverse_factor();
    let Spectrum { values, vectors } =
        eigh(&multiply(&multiply(&whiten, &multiply(&codes.t(), &around)), &whiten.t()))?;
    Ok((centre, Spectrum { values, vectors: multiply(&whiten.t(), &vectors) }))
}
