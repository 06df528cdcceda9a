//! Kernel herding (Chen, Welling and Smola, 2010): samples whose centred features nearly cancel.

use faer::Mat;

use crate::linalg::{add_scaled, dot, product, times};

/// How often each chosen row is given back, and the best one taken in its place.
const EXCHANGES: usize = 2;

/// The indices of `count` rows of `features` that nearly cancel, in rising order. Each in turn is the row that leaves the sum shortest.
pub fn herded(features: &Mat<f64>, count: usize) -> Vec<usize> {
    // What taking each candidate would add to the squared length of the sum.
    let mut growths: Vec<f64> = features.row_iter().map(|row| row.squared_norm_l2()).collect();
    let products = |index: usize| times(features.as_ref(), &features.row(index).iter().copied().collect::<Vec<_>>());
    let mut free: Vec<usize> = (0..features.nrows()).collect();
    let mut chosen = Vec::new();
    for step in 0..count * (1 + EXCHANGES) {
        if step >= count {
            let oldest = chosen.remove(0);
            add_scaled(&mut growths, -2.0, &products(oldest));
            free.push(oldest);
        }
        let best = (0..free.len()).min_by(|&a, &b| growths[free[a]].total_cmp(&growths[free[b]])).unwrap_or(0);
        add_scaled(&mut growths, 2.0, &products(free[best]));
        chosen.push(free.swap_remove(best));
    }
    chosen.sort_unstable();
    chosen
}

/// For each row of `items`, a row of `candidates`, so that the candidates' features nearly cancel and are uncorrelated with the
/// items'. A candidate is taken again only after all the others.
pub fn paired(items: &Mat<f64>, candidates: &Mat<f64>) -> Vec<usize> {
    let kernel = product(candidates.as_ref(), candidates.transpose());
    // By candidate: its products with the sums of those taken, each weighted by a feature of its item.
    let mut products = vec![vec![0.0; 1 + items.ncols()]; kernel.nrows()];
    let mut free = Vec::new();
    let pick = |item: usize| {
        if free.is_empty() {
            free.extend(0..kernel.nrows());
        }
        let features = Vec::from_iter(items.row(item).iter().copied().chain([1.0]));
        let growths = free.iter().map(|&candidate| dot(&products[candidate], &features)).enumerate();
        let best = free.swap_remove(growths.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |best| best.0));
        products
            .iter_mut()
            .zip(kernel.col_as_slice(best))
            .for_each(|(own, &factor)| add_scaled(own, factor, &features));
        best
    };
    (0..items.nrows()).map(pick).collect()
}
