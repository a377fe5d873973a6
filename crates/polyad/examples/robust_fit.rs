//! Fills the holes of a tensor and finds its outliers: `cargo run --example robust_fit`.

use polyad::decompose::{TuckerOptions, tucker};
use polyad::synthetic::Planted;
use polyad::tensor::{Factored, norm};
use polyad::{Observed, Result, Silent};

fn main() -> Result<()> {
    let damage = Planted { noise: 0.01, missing: 0.3, outliers: 0.1, ..Planted::default() };
    let problem = damage.tucker(&[40, 30, 20], &[4, 3, 2])?;

    // NaN marks the holes. The rank is left out, so it is chosen on held-out entries.
    let data = Observed::new(problem.data.view())?;
    let fit = tucker(&data, &TuckerOptions { robust: true, ..TuckerOptions::default() }, &mut Silent)?;

    let error = norm(&(fit.model.to_tensor()? - &problem.truth)) / norm(&problem.truth);
    let outliers = fit.outliers.iter().flatten().filter(|&&is_outlier| is_outlier).count();
    println!("The rank is {:?}, and the error against the truth is {error:.4}.", fit.model.core.shape());
    println!("{outliers} of the {} observed values are outliers.", data.count());
    Ok(())
}
