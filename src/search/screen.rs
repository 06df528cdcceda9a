//! A forward screen for the inputs that matter. It only chooses where the chains start.
//!
//! Terms are products of low-order polynomials in the ranks of up to three inputs, so skew does not matter. Each round
//! adds the term that explains most of what is left, while that is more than the best of so many candidates would
//! explain by chance. On few rows, several equal effects hide each other as noise, so some more linear terms are then
//! added whatever they explain (forward regression; Wang, 2009). At the end, terms go that do not beat chance beside the
//! others, as a stand-in for a correlated input does not.

use faer::Mat;

use crate::data::Rows;
use crate::linalg::{Cholesky, add_scaled, dot, product, times};
use crate::stats::quantile;

pub const MAX_ROWS: usize = 2000;
const MAX_TERMS: usize = 60;
/// The linear terms that are added untested: one for so many rows, up to the second number. More would pass by chance together.
const UNTESTED: [usize; 2] = [8, 16];
/// The highest degree of a term in one input, and of each factor of a term in several.
const DEGREE: usize = 6;
const PAIR_DEGREE: usize = 2;
/// With up to so many inputs, all pairs are tried before the screen gives up, and all linear triples.
const ALL_PAIRS: usize = 1500;
const ALL_TRIPLES: usize = 60;
/// Candidates are ranked by a cheap score, and this many of the best are scored exactly.
const RESCORED: usize = 12;
/// Responses are clamped to these quantiles, widened on each side by half the distance between them.
const BULK: [f64; 2] = [0.02, 0.98];

/// Factors, each an input and a degree less one.
type Term = Vec<(usize, usize)>;

/// What is tried as a factor's partner. Each is tried only once those before it find nothing.
#[derive(Clone, Copy)]
enum Partners {
    /// No partner, a factor of a chosen input, or a chosen pair.
    Chosen,
    Factors,
    Pairs,
    /// No partner, and no test: the best linear term is taken.
    Untested,
}

struct Screen {
    /// The Legendre polynomials at the rows, by input and degree.
    polynomials: Vec<Vec<Vec<f64>>>,
    factors: Mat<f64>,
    terms: Vec<Term>,
    /// An orthonormal basis: the constant, then one for each term.
    basis: Vec<Vec<f64>>,
    residual: Vec<f64>,
    /// The centred response's sum of squares.
    squares: f64,
}

/// Whether each input is in a term that explains part of the response.
pub fn screen(data: &Rows) -> Vec<bool> {
    let (mut screen, y) = Screen::grown(data, &[Partners::Chosen, Partners::Factors, Partners::Pairs]);
    for _ in 0..(y.len() / UNTESTED[0]).min(UNTESTED[1]) {
        screen.grow(Partners::Untested);
    }
    while let Some(needless) = screen.needless(&y) {
        screen.terms.remove(needless);
    }
    (0..data.x.dim()).map(|j| screen.terms.iter().flatten().any(|&(input, _)| input == j)).collect()
}

/// What the terms that are quick to find leave of the response, at the first rows.
pub fn residuals(data: &Rows) -> Vec<f64> {
    Screen::grown(data, &[Partners::Chosen]).0.residual
}

/// The response without its outliers' excess. A response that is mostly one value stays as it is.
fn winsorised(y: &[f64]) -> Vec<f64> {
    let [low, high] = BULK.map(|probability| quantile(&mut y.to_vec(), probability));
    let margin = if high > low { (high - low) / 2.0 } else { f64::INFINITY };
    y.iter().map(|y| y.clamp(low - margin, high + margin)).collect()
}

impl Screen {
    /// A screen with all the terms that these partners lead to, and its centred response.
    fn grown(data: &Rows, stages: &[Partners]) -> (Self, Vec<f64>) {
        let n = data.y.len().min(MAX_ROWS);
        let d = data.x.dim();
        let polynomials: Vec<_> =
            (0..d).map(|j| legendre(&(0..n).map(|i| data.x.at(i, j)).collect::<Vec<_>>())).collect();
        let factors = Mat::from_fn(n, d * PAIR_DEGREE, |i, c| polynomials[c / PAIR_DEGREE][c % PAIR_DEGREE][i]);
        let basis = vec![vec![1.0 / (n as f64).sqrt(); n]];
        let y = orthogonal(winsorised(&data.y[..n]), &basis);
        let mut screen =
            Self { polynomials, factors, terms: Vec::new(), basis, squares: dot(&y, &y), residual: y.clone() };
        while screen.basis.len() <= MAX_TERMS.min(n / 4) && stages.iter().any(|&partners| screen.grow(partners)) {}
        (screen, y)
    }

    fn values(&self, term: &Term) -> Vec<f64> {
        let at = |i: usize| term.iter().map(|&(j, degree)| self.polynomials[j][degree][i]).product();
        (0..self.residual.len()).map(at).collect()
    }

    /// The sum of squares that the best of so many terms explains by chance, with `left` unexplained. The three kinds of
    /// partner share the odds.
    fn chance(&self, candidates: usize, left: f64) -> f64 {
        let noise = (left / (self.residual.len() - 1 - self.terms.len()) as f64).max(1e-12 * self.squares);
        (2.0 * (3.0 * candidates as f64).ln() + 2.0) * noise
    }

    fn partners(&self, which: Partners) -> Vec<Term> {
        let d = self.polynomials.len();
        let factors = (0..d).flat_map(|j| (0..PAIR_DEGREE).map(move |degree| vec![(j, degree)]));
        match which {
            Partners::Chosen => {
                let chosen = |factor: &Term| self.terms.iter().flatten().any(|&(j, _)| j == factor[0].0);
                factors.filter(chosen).chain(self.terms.iter().filter(|term| term.len() == 2).cloned()).collect()
            }
            Partners::Factors if d <= ALL_PAIRS => factors.collect(),
            Partners::Pairs if d <= ALL_TRIPLES => {
                (0..d).flat_map(|j| (0..j).map(move |k| vec![(j, 0), (k, 0)])).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Terms with their cheap scores: every single one, and each partner's best. Also the number that were tried.
    fn candidates(&self, which: Partners) -> (Vec<(f64, Term)>, usize) {
        let partners = self.partners(which);
        let mut candidates = Vec::new();
        let degrees = match which {
            Partners::Chosen => DEGREE,
            Partners::Untested => 1,
            Partners::Factors | Partners::Pairs => 0,
        };
        for (j, polynomials) in self.polynomials.iter().enumerate() {
            candidates.extend(
                (0..degrees).map(|degree| (dot(&polynomials[degree], &self.residual).abs(), vec![(j, degree)])),
            );
        }
        let tried = candidates.len() + partners.len() * self.factors.ncols();
        let mut weighted = Mat::zeros(self.residual.len(), partners.len());
        for (p, partner) in partners.iter().enumerate() {
            let products = self.values(partner).into_iter().zip(&self.residual).map(|(value, left)| value * left);
            weighted.col_as_slice_mut(p).iter_mut().zip(products).for_each(|(entry, product)| *entry = product);
        }
        let scores = product(self.factors.transpose(), weighted.as_ref());
        for (p, partner) in partners.into_iter().enumerate() {
            let others = (0..scores.nrows()).filter(|c| partner.iter().all(|&(j, _)| j != c / PAIR_DEGREE));
            if let Some((score, c)) = others.map(|c| (scores[(c, p)].abs(), c)).max_by(|a, b| a.0.total_cmp(&b.0)) {
                candidates.push((score, [partner, vec![(c / PAIR_DEGREE, c % PAIR_DEGREE)]].concat()));
            }
        }
        (candidates, tried)
    }

    /// Adds the best term, if it beats chance.
    fn grow(&mut self, partners: Partners) -> bool {
        let (mut candidates, tried) = self.candidates(partners);
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        let exact = candidates.into_iter().take(RESCORED).filter_map(|(_, term)| {
            let mut unit = orthogonal(self.values(&term), &self.basis);
            let length = dot(&unit, &unit).sqrt();
            unit.iter_mut().for_each(|value| *value /= length);
            (length > 1e-6).then(|| (dot(&unit, &self.residual), unit, term))
        });
        let left = dot(&self.residual, &self.residual);
        // A product of factors is large at few rows, and one poorly fitted row among those is no evidence.
        let significant = exact.filter(|(weight, unit, _)| {
            let local: f64 = unit.iter().zip(&self.residual).map(|(u, r)| (u * (r - weight * u)).powi(2)).sum();
            matches!(partners, Partners::Untested)
                || weight * weight > self.chance(tried, (left - weight * weight).max(local * unit.len() as f64))
        });
        let Some((weight, unit, term)) = significant.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs())) else {
            return false;
        };
        add_scaled(&mut self.residual, -weight, &unit);
        self.basis.push(unit);
        self.terms.push(term);
        true
    }

    /// The term that the fit to `y` would miss least, if that is no more than chance among single terms.
    fn needless(&self, y: &[f64]) -> Option<usize> {
        let columns: Vec<_> = self.terms.iter().map(|term| orthogonal(self.values(term), &self.basis[..1])).collect();
        let design = Mat::from_fn(y.len(), columns.len(), |i, k| columns[k][i]);
        let root = Cholesky::new(product(design.transpose(), design.as_ref()), 1e-9)?;
        let explained = root.solve_lower(&times(design.transpose(), y));
        let weights = root.solve_upper(&explained);
        let inverse = root.inverse_lower();
        let losses = (0..weights.len()).map(|k| (weights[k].powi(2) / inverse.col(k).squared_norm_l2(), k));
        let chance = self.chance(DEGREE * self.polynomials.len(), self.squares - dot(&explained, &explained));
        losses.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|(loss, _)| *loss < chance).map(|(_, k)| k)
    }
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
    let t: Vec<f64> = crate::stats::ranks(values).iter().map(|rank| (2.0 * rank - 1.0) / n - 1.0).collect();
    let mut polynomials = vec![vec![1.0; t.len()], t.clone()];
    for degree in 2..=DEGREE {
        let k = degree as f64;
        let last = &polynomials[degree - 1];
        let before = &polynomials[degree - 2];
        let next = (0..t.len()).map(|i| ((2.0 * k - 1.0) * t[i] * last[i] - (k - 1.0) * before[i]) / k).collect();
        polynomials.push(next);
    }
    polynomials.remove(0);
    for polynomial in &mut polynomials {
        let mean = crate::stats::mean(polynomial);
        let sd = crate::stats::variance(polynomial).sqrt();
        polynomial.iter_mut().for_each(|value| *value = if sd > 1e-9 { (*value - mean) / sd } else { 0.0 });
    }
    polynomials
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Points;
    use crate::model::normal;
    use crate::testing::{rng, rows};

    type Function<'a> = &'a dyn Fn(&dyn Fn(usize) -> f64) -> f64;

    fn noisy(x: Points, f: Function) -> Rows {
        let rng = &mut rng(1);
        let y = (0..x.count()).map(|i| f(&|j| x.at(i, j)) + 0.1 * normal(rng)).collect();
        Rows::new(x, y)
    }

    fn uniform(n: usize, d: usize, f: Function) -> Rows {
        noisy(rows(n, d, &mut rng(0)).x.clone(), f)
    }

    fn chosen(data: &Rows) -> Vec<usize> {
        screen(data).iter().enumerate().filter(|(_, active)| **active).map(|(j, _)| j).collect()
    }

    /// Among so many candidates one term may pass by chance. That only starts inputs active, and the sampler switches them off.
    #[track_caller]
    fn assert_finds(data: &Rows, inputs: &[usize]) {
        let chosen = chosen(data);
        assert!(inputs.iter().all(|j| chosen.contains(j)) && chosen.len() <= inputs.len() + 2, "{chosen:?}");
    }

    #[test]
    fn finds_inputs_that_act_only_together() {
        assert_eq!(chosen(&uniform(300, 100, &|x| x(3) * x(71) + (4.0 * x(20)).cos())), [3, 20, 71]);
        assert_finds(&uniform(400, 1000, &|x| x(5) * x(900)), &[5, 900]);
        assert_finds(&uniform(400, 40, &|x| x(1) * x(17) * x(33)), &[1, 17, 33]);
    }

    #[test]
    fn finds_a_partner_among_thousands_of_inputs() {
        assert_finds(&uniform(400, 2000, &|x| x(5) + x(5) * x(900)), &[5, 900]);
    }

    /// Each has an eighth of the variance, and alone does not stand out among so many.
    #[test]
    fn finds_equal_effects_that_hide_each_other_on_few_rows() {
        assert_finds(&uniform(120, 500, &|x| (0..8).map(x).sum()), &[0, 1, 2, 3, 4, 5, 6, 7]);
    }

    #[test]
    fn drops_a_stand_in_for_the_inputs_that_it_is_correlated_with() {
        let base = rows(400, 10, &mut rng(0));
        let value = |i, j| base.x.at(i, j) + if j == 0 { 2.0 * (base.x.at(i, 1) + base.x.at(i, 2)) } else { 0.0 };
        assert_eq!(chosen(&noisy(Points::from_fn(400, 10, value), &|x| x(1) + x(2))), [1, 2]);
    }

    #[test]
    fn skewed_inputs_and_an_outlier_hide_nothing() {
        let mut data = uniform(300, 50, &|x| x(3) * x(7) + x(20));
        data.x = Points::from_fn(300, 50, |i, j| (8.0 * data.x.at(i, j)).exp());
        data.y[100] = 1e4;
        assert_finds(&data, &[3, 7, 20]);
    }

    #[test]
    fn finds_nothing_in_noise() {
        assert!(chosen(&uniform(300, 50, &|_| 0.0)).is_empty() && chosen(&uniform(100, 2000, &|_| 0.0)).is_empty());
    }
}
