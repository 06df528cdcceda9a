//! Finds an input's lone far values, such as a code for a missing one.

/// The most distinct values of a column that can be outliers. More are a tail, and a matter for its transform.
const MAX_OUTLIERS: usize = 5;
/// An outlier lies beyond the other values by more than this many times their range.
const GAP: f64 = 3.0;

/// The range of the sorted `distinct` values without their outliers, if they have any.
pub fn bulk(distinct: &[f64]) -> Option<[f64; 2]> {
    let counts = (1..=MAX_OUTLIERS.min(distinct.len() / 3)).rev();
    counts.flat_map(|count| (0..=count).map(move |below| (below, count - below))).find_map(|(below, above)| {
        let inner = &distinct[below..distinct.len() - above];
        let (low, high) = (inner[0], inner[inner.len() - 1]);
        let apart = |outlier: f64, end: f64, next: f64| {
            // Doses of 1, 10, 100 and 1000 have no outlier.
            let geometric = end / next > 1.0 && (1.0..=2.0 * end / next).contains(&(outlier / end));
            (outlier - end).abs() > GAP * (high - low) && !(geometric && next != 0.0)
        };
        let low_apart = below == 0 || apart(distinct[below - 1], low, inner[1]);
        let high_apart = above == 0 || apart(distinct[distinct.len() - above], high, inner[inner.len() - 2]);
        (low_apart && high_apart).then_some([low, high])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_outliers_at_either_end_and_designs_have_none() {
        let with = |codes: &[f64]| {
            bulk(&crate::stats::distinct(&(18..=90).map(f64::from).chain(codes.iter().copied()).collect::<Vec<_>>()))
        };
        for codes in [&[-9999.0][..], &[999.0], &[-999.0, 998.0, 999.0], &[999.0, 1e30]] {
            assert_eq!(with(codes), Some([18.0, 90.0]), "{codes:?}");
        }
        assert_eq!(bulk(&[-9999.0, 0.0, 1.0]), Some([0.0, 1.0]));
        assert_eq!([with(&[]), with(&[0.0, 200.0])], [None; 2]);
        for design in [&[5.0][..], &[0.0, 1e9], &[1.0, 10.0, 100.0, 1000.0], &[-1000.0, -100.0, -10.0, -1.0]] {
            assert_eq!(bulk(design), None, "{design:?}");
        }
    }
}
