use statrs::distribution::{Continuous, ContinuousCDF, Discrete, DiscreteCDF, NegativeBinomial, Poisson, StudentsT};

use super::{Family, Mixture};
use crate::testing::assert_close;

const PARAMETER: f64 = -0.4;

#[test]
fn each_family_is_the_law_of_its_name() {
    let figures = |family: Family, y: f64, predictor: f64| {
        let family = family.given(PARAMETER);
        [family.log_density(y, predictor), family.cdf(y, predictor)]
    };
    for (count, predictor) in [(0, -2.0f64), (1, 0.3), (7, 1.1), (230, 5.5)] {
        let y = count as f64;
        let student = StudentsT::new(predictor, PARAMETER.exp(), 4.0).unwrap();
        let poisson = Poisson::new(predictor.exp()).unwrap();
        let size = 1.0 / ((2.0 * PARAMETER).exp() + 1e-6);
        let negative = NegativeBinomial::new(size, size / (size + predictor.exp())).unwrap();
        let event = 1.0 / (1.0 + (-predictor).exp());
        for (family, y, expected) in [
            (Family::Student, y, [student.ln_pdf(y), student.cdf(y)]),
            (Family::Poisson, y, [poisson.ln_pmf(count), poisson.cdf(count)]),
            (Family::NegativeBinomial, y, [negative.ln_pmf(count), negative.cdf(count)]),
            (Family::Bernoulli, 0.0, [(1.0 - event).ln(), 1.0 - event]),
            (Family::Bernoulli, 1.0, [event.ln(), 1.0]),
        ] {
            assert_close(&format!("{family:?} at {y}"), &figures(family, y, predictor), &expected, 1e-10, 1.0);
        }
    }
}

#[test]
fn the_derivatives_are_those_of_the_log_density() {
    const STEP: f64 = 1e-5;
    for family in Family::ALL {
        let at = |predictor: f64, parameter: f64| family.given(parameter).terms(1.0, predictor, 1.7);
        let difference = |of: &dyn Fn(f64) -> f64| (of(STEP) - of(-STEP)) / (2.0 * STEP);
        let terms = at(0.6, PARAMETER);
        let got = [terms.slope, terms.curvature, terms.parameter, family.given(PARAMETER).normaliser(3.0)[1]];
        let expected = [
            difference(&|step| at(0.6 + step, PARAMETER).value),
            difference(&|step| -at(0.6 + step, PARAMETER).slope),
            difference(&|step| at(0.6, PARAMETER + step).value),
            difference(&|step| family.given(PARAMETER + step).normaliser(3.0)[0]),
        ];
        assert_close(&format!("{family:?}"), &got, &expected, 1e-8, 1.0);
    }
}

#[test]
fn a_mixture_of_counts_has_the_moments_and_quantiles_of_its_probabilities() {
    for family in [Family::Bernoulli, Family::Poisson, Family::NegativeBinomial] {
        let mixture = Mixture::gaussian(family.given(PARAMETER), |score| 1.2 + 0.3 * score);
        let counts = || (0..if family == Family::Bernoulli { 2 } else { 400 }).map(f64::from);
        let moment = |power: i32| counts().map(|y| y.powi(power) * mixture.log_density(y).exp()).sum::<f64>();
        let [mean, variance, noise] = mixture.moments();
        assert_close("moments", &[1.0, mean, variance + noise + mean * mean], &[0, 1, 2].map(moment), 1e-9, 1.0);
        for probability in [1e-4, 0.025, 0.5, 0.975, 0.9999] {
            assert_eq!(Some(mixture.quantile(probability)), counts().find(|&y| mixture.cdf(y) >= probability));
        }
    }
}

#[test]
fn quantiles_are_found_at_any_scale() {
    let student = Mixture::gaussian(Family::Student.given(-9.0), |_| 0.5);
    let expected = StudentsT::new(0.0, 1.0, 4.0).unwrap().inverse_cdf(0.025);
    assert!(((student.quantile(0.025) - 0.5) * 9f64.exp() - expected).abs() < 1e-3);
    for family in [Family::Poisson, Family::NegativeBinomial] {
        let at = |predictor: f64| Mixture::gaussian(family.given(PARAMETER), |_| predictor);
        assert_eq!(at(-700.0).quantile(0.975), 0.0);
        assert!([12.0, 60.0].iter().all(|&predictor| (at(predictor).quantile(0.5).ln() - predictor).abs() < 0.3));
    }
}

#[test]
fn large_counts_around_an_uncertain_rate_have_its_density() {
    let mixture = Mixture::gaussian(Family::Poisson.given(0.0), |score| 10.0 + 0.3 * score);
    for y in [15_000.0, 21_000.0, 23_000.0, 40_000.0f64] {
        let lognormal = -0.5 * ((y.ln() - 10.0) / 0.3).powi(2) - (0.3 * y * std::f64::consts::TAU.sqrt()).ln();
        assert!((mixture.log_density(y) - lognormal).abs() < 0.01, "{y}");
    }
}
