//! Tells far responses, such as typos, from the others.

/// A response is far out if it lies beyond the nearer ones by more than this many times their range.
const GAP: f64 = 3.0;
/// The share of the responses at each end that may be far out.
const MAX_FAR_SHARE: f64 = 0.1;

/// The range of the responses that are not far out.
pub fn bulk(y: &[f64]) -> [f64; 2] {
    let mut sorted = y.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let mut low = (MAX_FAR_SHARE * y.len() as f64) as usize;
    let mut high = y.len() - 1 - low;
    if sorted[low] == sorted[high] {
        return [sorted[0], sorted[y.len() - 1]];
    }
    loop {
        let gap = GAP * (sorted[high] - sorted[low]);
        if low > 0 && sorted[low] - sorted[low - 1] <= gap {
            low -= 1;
        } else if high + 1 < y.len() && sorted[high + 1] - sorted[high] <= gap {
            high += 1;
        } else {
            return [sorted[low], sorted[high]];
        }
    }
}
