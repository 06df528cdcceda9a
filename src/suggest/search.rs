//! Finds the row of the highest value: among candidates, or by a (1 + λ) evolution strategy from several starts.

use rand::seq::IteratorRandom;

use super::domain::Domain;
use crate::error::Result;
use crate::random::Stream;

/// The first rows that are tried: so many spread over the domain, and so many around each of the most promising training rows.
const SPREAD: usize = 1024;
const PROMISING: usize = 4;
const AROUND: usize = 64;
/// The best of each kind that go on, their offspring in a generation, and the generations.
const STARTS: [usize; 2] = [4, 2];
const OFFSPRING: usize = 16;
const GENERATIONS: usize = 20;
/// The first step, as a share of each input's range, and its factors after a generation that gains and one that does not.
const FIRST_STEP: f64 = 0.15;
const STEP_FACTORS: [f64; 2] = [1.1, 0.5];
/// The candidates that are valued at once.
const BLOCK: usize = 1024;
/// Of more than twice as many candidates, only so many go on from a rough valuation.
const SHORTLIST: usize = 4096;

pub struct Best {
    pub row: Vec<f64>,
    pub candidate: Option<usize>,
    pub value: f64,
}

/// The indices of the `count` highest values that are above −∞, the highest first.
pub fn highest(values: &[f64], count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).filter(|&index| values[index] > f64::NEG_INFINITY).collect();
    order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    order.truncate(count);
    order
}

/// Up to `count` of some rows of `d` inputs, at random.
pub fn some(rows: &[f64], d: usize, count: usize, rng: &mut Stream) -> Vec<f64> {
    rows.chunks(d).sample(rng, count).concat()
}

/// The indices of the candidates that are worth valuing in full, in rising order. `rough` values some rows from a few draws.
pub fn shortlist(rows: &[f64], d: usize, rough: impl Fn(&[f64]) -> Result<Vec<f64>>) -> Result<Vec<usize>> {
    let mut best = highest(&rows.chunks(BLOCK * d).map(rough).collect::<Result<Vec<_>>>()?.concat(), SHORTLIST);
    best.sort_unstable();
    Ok(best)
}

pub fn needs_shortlist(candidates: usize) -> bool {
    candidates > 2 * SHORTLIST
}

/// The best of the `rows` that have these `indices`.
pub fn among(
    rows: &[f64],
    d: usize,
    indices: &[usize],
    values: impl Fn(&[f64]) -> Result<Vec<f64>>,
) -> Result<Option<Best>> {
    let row = |&index: &usize| &rows[index * d..][..d];
    let blocks = indices.chunks(BLOCK).map(|block| values(&Vec::from_iter(block.iter().flat_map(row).copied())));
    let values = blocks.collect::<Result<Vec<_>>>()?.concat();
    let best = |place: usize| Best {
        row: row(&indices[place]).to_vec(),
        candidate: Some(indices[place]),
        value: values[place],
    };
    Ok(highest(&values, 1).pop().map(best))
}

/// `promise` ranks the `known` rows, if their neighbourhoods are worth a look.
pub fn within(
    domain: &Domain,
    known: &[f64],
    promise: &[f64],
    values: impl Fn(&[f64]) -> Result<Vec<f64>>,
    rng: &mut Stream,
) -> Result<Option<Best>> {
    let d = domain.dim();
    let mut near = Vec::new();
    for row in highest(promise, PROMISING) {
        for index in 0..AROUND {
            near.extend(domain.step(&known[row * d..][..d], FIRST_STEP * 0.5f64.powi(index as i32 % 6), rng));
        }
    }
    let mut parents = Vec::new();
    for (rows, count) in [domain.spread(SPREAD, rng), near].iter().zip(STARTS) {
        let values = values(rows)?;
        let best = |index: usize| Best { row: rows[index * d..][..d].to_vec(), candidate: None, value: values[index] };
        parents.extend(highest(&values, count).into_iter().map(|index| (best(index), FIRST_STEP)));
    }
    for _ in 0..GENERATIONS {
        let mut rows = Vec::new();
        for (parent, step) in &parents {
            (0..OFFSPRING).for_each(|_| rows.extend(domain.step(&parent.row, *step, rng)));
        }
        let values = values(&rows)?;
        for (((parent, step), rows), values) in
            parents.iter_mut().zip(rows.chunks(OFFSPRING * d)).zip(values.chunks(OFFSPRING))
        {
            let better = highest(values, 1).pop().filter(|&child| values[child] > parent.value);
            *step *= STEP_FACTORS[usize::from(better.is_none())];
            if let Some(child) = better {
                (parent.row, parent.value) = (rows[child * d..][..d].to_vec(), values[child]);
            }
        }
    }
    Ok(parents.into_iter().map(|(parent, _)| parent).max_by(|a, b| a.value.total_cmp(&b.value)))
}
