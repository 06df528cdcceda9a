//! The table that the timings share.

use dhgp::Table;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

pub const INPUTS: usize = 20;

/// Two functions of three inputs each, composed; the other inputs do nothing.
pub fn table(rows: usize) -> dhgp::Result<Table> {
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
    let x: Vec<f64> = (0..rows * INPUTS).map(|_| rng.random_range(-1.0..1.0)).collect();
    let response = |x: &[f64]| {
        let (u, v) = ((2.0 * x[0]).sin() * x[1] + 0.5 * x[2], x[3] * x[3] - x[4] * x[5]);
        let f = 0.6 * (4.0 * u).sin() * (-v * v).exp() + 0.3 * (4.0 * (v - 0.3)).tanh();
        f + 0.1 * rng.sample::<f64, _>(StandardNormal)
    };
    let y: Vec<f64> = x.chunks(INPUTS).map(response).collect();
    Table::new(&(1..=INPUTS).map(|j| format!("x{j}")).collect::<Vec<_>>(), &x, "y", &y)
}
