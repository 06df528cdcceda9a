//! The vector loops on every vector width, against scalar code. The widths that this processor lacks are emulated.

use pulp::{Scalar, Scalar128b, Scalar256b, Scalar512b, Simd, WithSimd};
use rand::RngExt;

use super::real::Real;
use super::simd::{self, Affine, Centres, Input};
use crate::data::Line;
use crate::testing::{assert_close, rng};

/// Runs every loop once on fixed random numbers, and lists all that they wrote.
#[derive(Clone, Copy)]
struct EveryLoop<T>(std::marker::PhantomData<T>);

impl<T: Real> WithSimd for EveryLoop<T> {
    type Output = Vec<f64>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, on: S) -> Vec<f64> {
        let (d, m, rng) = (3, 7, &mut rng(0));
        let mut numbers = |count: usize| (0..count).map(|_| T::of(rng.random_range(-1.0..1.0))).collect::<Vec<T>>();
        let mut lines =
            |count: usize| (0..count).map(|_| Line(numbers(64).try_into().ok().unwrap())).collect::<Vec<_>>();
        let (x, other, adjoint) = (lines(d), lines(d), lines(1)[0]);
        let (z, weights) = (numbers(m * d), numbers(m));
        let norms = z.chunks(d).map(|z| T::of(-0.5) * (z[0] * z[0] + z[1] * z[1])).collect();
        let centres = Centres { values: z.clone(), expanded: 2, norms };
        let map = Affine { matrix: numbers(m * m), offsets: numbers(m), lower: false };
        let inputs: Vec<_> = numbers(d)
            .into_iter()
            .enumerate()
            .map(|(index, scale)| Input { index, middle: T::of(0.1), scale })
            .collect();
        let [mut scaled, mut moved, mut swapped] = [(); 3].map(|()| vec![Line::zero(); d]);
        let [mut gram, mut mapped, mut weighted] = [(); 3].map(|()| vec![Line::zero(); m]);
        let (mut value, [mut cross, mut inner, mut second, mut first]) =
            (Line::zero(), [(); 4].map(|()| vec![0.0; m * m]));

        simd::rescale::on(on, &x, &inputs, &mut scaled);
        simd::gram::on(on, &scaled, 64, &centres, &mut gram);
        simd::combine::on(on, &gram, &weights, T::of(0.5), &mut value);
        simd::transform::on(on, &map, &gram, &mut mapped);
        simd::cross::on(on, &[&mapped, &gram], &mut cross);
        simd::weigh::on(on, &gram, &weights, &adjoint, &mut weighted, &mut inner);
        simd::gram_adjoint::on(on, &gram, &weights, &adjoint, &mut mapped);
        simd::second_moments::on(on, &scaled, &centres, &weighted, &inputs, &mut second);
        simd::first_moments::on(on, &scaled, &z, &weighted, &inputs, &mut moved, &mut first);
        simd::swapped::on(on, &scaled, &other, &z, &weights, &mut swapped);

        let mut expanded = [T::default(); 2];
        simd::expanded_moments::on(on, &scaled, &centres, &weighted, &other, &mut expanded);
        simd::plus_one::on(on, &other, &mut scaled);
        simd::scale::on(on, &other[0], &mut scaled);
        first.extend(expanded.map(T::to_f64));

        let lines = [scaled, moved, swapped, gram, mapped, weighted, vec![value]].concat();
        lines.iter().flat_map(|line| line.0.map(T::to_f64)).chain([cross, inner, second, first].concat()).collect()
    }
}

fn widths_agree<T: Real>() {
    let run = EveryLoop::<T>(std::marker::PhantomData);
    let expected = run.with_simd(Scalar);
    for (name, got) in [
        ("128 bits", run.with_simd(Scalar128b)),
        ("256 bits", run.with_simd(Scalar256b)),
        ("512 bits", run.with_simd(Scalar512b)),
        ("this processor", pulp::Arch::new().dispatch(run)),
    ] {
        // The longest sums have 128 terms.
        assert_close(name, &got, &expected, 16.0 * T::ROUNDING, 1.0);
    }
}

#[test]
fn every_vector_width_agrees_with_scalar_code() {
    widths_agree::<f32>();
    widths_agree::<f64>();
}

fn deficit_is_accurate<T: Real>() {
    for gap in
        (-180..=120).map(|tenth| T::of(10f64.powf(f64::from(tenth) / 10.0))).chain([T::of(0.0), T::of(f64::INFINITY)])
    {
        let mut out = [Line::zero()];
        let origin = Centres { values: vec![T::default()], expanded: 0, norms: vec![T::default()] };
        simd::gram(&[Line([gap; 64])], 64, &origin, &mut out);
        let expected = (-(gap * gap).to_f64() * std::f64::consts::LN_2).exp_m1();
        assert!((out[0].0[63].to_f64() - expected).abs() <= 3.0 * T::ROUNDING * -expected, "at {}", gap.to_f64());
    }
}

#[test]
fn the_exponential_keeps_its_relative_precision_everywhere() {
    deficit_is_accurate::<f32>();
    deficit_is_accurate::<f64>();
}
