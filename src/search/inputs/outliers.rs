//! Finds an input's lone far values, such as a code for a missing one.
//!
//! A far value that many rows have, such as a 0, counts as data instead, unless it is all nines.

use crate::data::Transform;
use crate::stats::distinct;

/// The most distinct values of a column that can be outliers. More are a tail, and a matter for its transform.
const MAX_OUTLIERS: usize = 5;
/// An outlier lies beyond the other values by more than this many times their range.
const GAP: f64 = 3.0;

/// Far values that more than this share of the rows have are part of the data, unless they are all nines.
const MAX_SHARE: f64 = 0.1;
/// With fewer other values than this, the column is then a design, whose levels need no room.
const MIN_OTHERS: usize = 10;

#[derive(Debug, PartialEq)]
pub enum FarValues {
    /// They are rare, or codes. `bulk` is the range of the other values.
    Outliers { bulk: [f64; 2] },
    /// They are part of the data, and this transform gives the other values room.
    Part(Transform),
}

pub fn far_values(column: &[f64]) -> Option<FarValues> {
    let values = distinct(column);
    let [low, high] = bulk(&values)?;
    let is_far = |value: &f64| !(low..=high).contains(value);
    let (far, others): (Vec<f64>, Vec<f64>) = values.into_iter().partition(is_far);
    let nines = |value: &f64| value.abs() >= 99.0 && value.to_string().trim_matches(['-', '.', '9']).is_empty();
    let count = column.iter().filter(|value| is_far(value)).count();
    if count as f64 <= (MAX_SHARE * column.len() as f64).max(1.0) || far.iter().all(nines) {
        return Some(FarValues::Outliers { bulk: [low, high] });
    }
    let transform = Transform::Asinh { origin: low / 2.0 + high / 2.0, width: high / 2.0 - low / 2.0 };
    (others.len() >= MIN_OTHERS).then_some(FarValues::Part(transform))
}

/// The range of the sorted `distinct` values without the far ones, if there are any.
fn bulk(distinct: &[f64]) -> Option<[f64; 2]> {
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
    fn a_frequent_far_value_is_an_outlier_only_if_it_is_a_code() {
        let with = |far: f64, others: u32| {
            far_values(
                &(0..60).map(|row| if row < 30 { far } else { f64::from(1000 + row % others) }).collect::<Vec<_>>(),
            )
        };
        assert_eq!(with(0.0, 2), None);
        assert_eq!(with(0.0, 11), Some(FarValues::Part(Transform::Asinh { origin: 1005.0, width: 5.0 })));
        assert_eq!(with(-99.99, 11), Some(FarValues::Outliers { bulk: [1000.0, 1010.0] }));
    }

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
