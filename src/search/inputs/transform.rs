//! Chooses the monotone transform of an input whose range is mostly empty.
//!
//! The transform is asinh((x − origin)/width), with the origin and the width that spread the values most evenly. The
//! input stays linear if a quadratic in x then fits the response clearly better.

use faer::Mat;

use crate::data::Transform;
use crate::linalg::{Cholesky, dot, product, times};
use crate::stats::{correlation, distinct, quantile, ranks, sd};

/// An input is spread well enough if its correlation with its ranks is at least this. A uniform input has 1, a Gaussian
/// one 0.98, an exponential one 0.87 and a log-normal one 0.69.
const EVEN: f64 = 0.85;
/// What a transform has to add to that correlation, among the distinct values.
const MIN_GAIN: f64 = 0.03;
/// What an origin has to add to it beyond an earlier one. Zero comes first.
const ORIGIN_GAIN: f64 = 0.005;
/// The widths that are tried at each origin.
const WIDTHS: i32 = 24;
/// An input stays linear if the response prefers that by this many nats.
const LINEAR_NATS: f64 = 3.0;

/// The transform that spreads the values `x` most evenly, unless the responses `y` are simpler without it.
pub fn choose(x: &[f64], y: &[f64]) -> Transform {
    let values = distinct(x);
    if values.len() < 4 || correlation(x, &ranks(x)) >= EVEN {
        return Transform::Identity;
    }
    let order = ranks(&values);
    let applied = |transform: Transform, x: &[f64]| x.iter().map(|&x| transform.apply(x)).collect::<Vec<f64>>();
    let evenness = |transform: Transform| correlation(&applied(transform, &values), &order);
    let (low, high) = (values[0], values[values.len() - 1]);
    let mut best = (evenness(Transform::Identity) + MIN_GAIN, Transform::Identity);
    for origin in [0.0, low, high, quantile(&mut x.to_vec(), 0.5)] {
        let distances = values.iter().map(|value| (value - origin).abs()).filter(|&distance| distance > 0.0);
        let nearest = distances.clone().fold(f64::INFINITY, f64::min).ln() - 1.0;
        let farthest = distances.fold(0.0, f64::max).ln();
        let mut least = best.0 + ORIGIN_GAIN;
        for step in 0..WIDTHS {
            let width = (nearest + (farthest - nearest) * f64::from(step) / f64::from(WIDTHS)).exp();
            let transform = Transform::Asinh { origin, width };
            let found = evenness(transform);
            if found > least {
                least = found;
                best = (found, transform);
            }
        }
    }
    let nats = 0.5 * y.len() as f64 * (misfit(&applied(best.1, x), y) / misfit(x, y)).ln();
    if nats > LINEAR_NATS { Transform::Identity } else { best.1 }
}

/// The sum of squares that the best quadratic in `x` leaves of `y`.
fn misfit(x: &[f64], y: &[f64]) -> f64 {
    let (centre, sd) = (crate::stats::mean(x), sd(x));
    let design = Mat::from_fn(x.len(), 3, |i, power| ((x[i] - centre) / sd).powi(power as i32));
    let Some(root) = Cholesky::new(product(design.transpose(), design.as_ref()), 1e-9) else { return f64::NAN };
    let explained = root.solve_lower(&times(design.transpose(), y));
    (dot(y, y) - dot(&explained, &explained)).max(0.0)
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::model::normal;
    use crate::testing::rng;

    fn chosen(draw: impl Fn(&mut crate::random::Stream) -> f64, f: impl Fn(f64) -> f64) -> (Transform, Vec<f64>) {
        let rng = &mut rng(0);
        let x: Vec<f64> = (0..300).map(|_| draw(rng)).collect();
        (choose(&x, &x.iter().map(|&x| f(x) + 0.1 * normal(rng)).collect::<Vec<_>>()), x)
    }

    #[test]
    fn decades_get_their_logarithm_whatever_their_sign_and_origin() {
        for (origin, sign) in [(0.0, 1.0), (0.0, -1.0), (1000.0, 1.0)] {
            let log = |x: f64| (x - origin).abs().ln();
            let (transform, x) = chosen(|rng| origin + sign * 10f64.powf(rng.random_range(-3.0..5.0)), log);
            let [got, expected]: [Vec<f64>; 2] =
                [x.iter().map(|&x| transform.apply(x)).collect(), x.iter().map(|&x| sign * log(x)).collect()];
            assert!(correlation(&got, &expected) > 0.999, "{transform:?}");
        }
    }

    #[test]
    fn even_inputs_stay_linear_and_so_do_skewed_ones_that_act_linearly() {
        let spike = |rng: &mut crate::random::Stream| rng.random_range(-9.0..1.0f64).max(0.0);
        assert_eq!(chosen(normal, f64::tanh).0, Transform::Identity);
        assert_eq!(chosen(spike, f64::sqrt).0, Transform::Identity);
        assert_eq!(chosen(|rng| (1.5 * normal(rng)).exp(), |x| x).0, Transform::Identity);
        assert_ne!(chosen(|rng| (1.5 * normal(rng)).exp(), f64::ln).0, Transform::Identity);
    }
}
