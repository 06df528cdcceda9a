//! Writes examples/pendulum.csv: noisy readings of a damped pendulum's angle.
//!
//! The angle depends on the time, the length and the release angle. The bob's mass and the room's temperature and
//! humidity have no effect, and the fit should find that out.
//!
//! Run with `cargo run --example pendulum > examples/pendulum.csv`.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

fn main() {
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
    println!("seconds,length,mass,release,temperature,humidity,angle");
    for _ in 0..300 {
        let [seconds, length, mass, release, temperature, humidity] =
            [0.0..2.5, 0.6..1.5, 0.1..2.0, 5.0..15.0, 15.0..25.0, 30.0..70.0]
                .map(|range| rng.random_range::<f64, _>(range));
        let swing = release * (-0.3 * seconds).exp() * (seconds * (9.81 / length).sqrt()).cos();
        let angle = swing + 0.5 * rng.sample::<f64, _>(StandardNormal);
        println!("{seconds:.3},{length:.3},{mass:.2},{release:.2},{temperature:.1},{humidity:.0},{angle:.2}");
    }
}
