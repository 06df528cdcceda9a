//! A forward screen for the inputs that matter. It only chooses where the chains start.
//!
//! Terms are low-order polynomials in the ranks of one input or of two. Each round adds the term that explains most of
//! what is left, while that is more than the best of so many candidates would explain by chance.

use faer::Mat;

use crate::data::Rows;
use crate::linalg::{add_scaled, dot, product};

const MOST_ROWS: usize = 2000;
const MOST_TERMS: usize = 60;
/// The highest degree of a term in one input, and of each factor of a term in two.
const DEGREE: usize = 6;
const PAIR_DEGREE: usize = 2;
/// With more inputs than this, a pair must contain an input that is already chosen.
const ALL_PAIRS: usize = 200;
/// Candidates are ranked by a cheap score, and this many of the best are scored exactly.
const SHORTLIST: usize = 12;

/// For each input, the share of the response's variance that its terms explain; zero where it has none.
pub fn screen(data: &Rows) -> Vec<f64> {
    let (n, d) = (data.y.len().min(MOST_ROWS), data.x.dim());
    let polynomials: Vec<_> = (0..d).map(|j| legendre(&(0..n).map(|i| data.x.at(i, j)).collect::<Vec<_>>())).collect();
    let factors = Mat::from_fn(n, d * PAIR_DEGREE, |i, c| polynomials[c / PAIR_DEGREE][c % PAIR_DEGREE][i]);
    let mut basis = vec![vec![1.0 / (n as f64).sqrt(); n]];
    let mut residual = orthogonal(data.y[..n].to_vec(), &basis);
    let total = dot(&residual, &residual);
    let mut shares = vec![0.0; d];
    while basis.len() <= MOST_TERMS.min(n / 4) {
        let partners: Vec<usize> =
            (0..factors.ncols()).filter(|c| d <= ALL_PAIRS || shares[c / PAIR_DEGREE] > 0.0).collect();
        let weighted = Mat::from_fn(n, partners.len(), |i, p| factors[(i, partners[p])] * residual[i]);
        let pairs = product(factors.transpose(), weighted.as_ref());
        // A candidate is its score and its factors, each an input and a degree less one.
        let mut candidates = Vec::new();
        for (j, polynomials) in polynomials.iter().enumerate() {
            candidates
                .extend((0..DEGREE).map(|degree| (dot(&polynomials[degree], &residual).abs(), (j, degree), None)));
        }
        let factor = |c: usize| (c / PAIR_DEGREE, c % PAIR_DEGREE);
        for (p, &partner) in partners.iter().enumerate() {
            let others = (0..factors.ncols()).filter(|c| c / PAIR_DEGREE != partner / PAIR_DEGREE);
            candidates.extend(others.map(|c| (pairs[(c, p)].abs(), factor(c), Some(factor(partner)))));
        }
        let chance = 2.0 * (candidates.len() as f64).ln() + 2.0;
        if candidates.len() > SHORTLIST {
            candidates.select_nth_unstable_by(SHORTLIST, |a, b| b.0.total_cmp(&a.0));
        }
        let exact = candidates.iter().take(SHORTLIST).filter_map(|&(_, first, second)| {
            let mut term = polynomials[first.0][first.1].clone();
            if let Some((j, degree)) = second {
                term.iter_mut().zip(&polynomials[j][degree]).for_each(|(term, factor)| *term *= factor);
            }
            let mut term = orthogonal(term, &basis);
            let length = dot(&term, &term).sqrt();
            term.iter_mut().for_each(|value| *value /= length);
            (length > 1e-6).then(|| (dot(&term, &residual), term, first.0, second.map(|second| second.0)))
        });
        let Some((weight, term, first, second)) = exact.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs())) else { break };
        add_scaled(&mut residual, -weight, &term);
        let noise = (dot(&residual, &residual) / (n - basis.len() - 1) as f64).max(1e-12 * total);
        if weight * weight <= chance * noise {
            break;
        }
        second.into_iter().chain([first]).for_each(|j| shares[j] += weight * weight / total);
        basis.push(term);
    }
    shares
}

fn orthogonal(mut values: Vec<f64>, basis: &[Vec<f64>]) -> Vec<f64> {
    for unit in basis {
        let along = dot(&values, unit);
        add_scaled(&mut values, -along, unit);
    }
    values
}

/// Legendre polynomials of degrees 1 to `DEGREE` in the values' ranks, centred and of unit variance (or all zero).
fn legendre(values: &[f64]) -> Vec<Vec<f64>> {
    let n = values.len() as f64;
    let t: Vec<f64> = crate::linalg::ranks(values).iter().map(|rank| (2.0 * rank - 1.0) / n - 1.0).collect();
    let mut polynomials = vec![vec![1.0; t.len()], t.clone()];
    for degree in 2..=DEGREE {
        let (k, last, before) = (degree as f64, &polynomials[degree - 1], &polynomials[degree - 2]);
        let next = (0..t.len()).map(|i| ((2.0 * k - 1.0) * t[i] * last[i] - (k - 1.0) * before[i]) / k).collect();
        polynomials.push(next);
    }
    polynomials.remove(0);
    for polynomial in &mut polynomials {
        let (mean, sd) = (crate::linalg::mean(polynomial), crate::linalg::variance(polynomial).sqrt());
        polynomial.iter_mut().for_each(|value| *value = if sd > 1e-9 { (*value - mean) / sd } else { 0.0 });
    }
    polynomials
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::normal;
    use crate::testing::{rng, rows};

    fn chosen(n: usize, d: usize, f: impl Fn(&dyn Fn(usize) -> f64) -> f64) -> Vec<usize> {
        let rng = &mut rng(0);
        let x = rows(n, d, rng).x.clone();
        let y = (0..n).map(|i| f(&|j| x.at(i, j)) + 0.1 * normal(rng)).collect();
        screen(&Rows { x, y }).iter().enumerate().filter(|(_, share)| **share > 0.0).map(|(j, _)| j).collect()
    }

    #[test]
    fn finds_inputs_that_act_only_together() {
        assert_eq!(chosen(300, 100, |x| x(3) * x(71) + (4.0 * x(20)).cos()), [3, 20, 71]);
    }

    #[test]
    fn finds_a_partner_among_a_thousand_inputs() {
        // Among so many candidates one may pass by chance. That only starts an input awake, and the sampler freezes it.
        let chosen = chosen(400, 1000, |x| x(5) + x(5) * x(900));
        assert!(chosen.contains(&5) && chosen.contains(&900) && chosen.len() <= 4, "{chosen:?}");
    }

    #[test]
    fn finds_nothing_in_noise() {
        assert!(chosen(300, 50, |_| 0.0).is_empty());
    }
}
