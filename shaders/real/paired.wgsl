// `Real` as pairs of float32, good to about 46 bits: for the accept step and the faintest noise, without float64.

fn plus(a: Real, b: Real) -> Real { return pair_sum(a, b); }

// The product of the high parts and its exact error (Dekker), and the rest in float32.
fn times(a: Real, b: Real) -> Real {
    let product = opaque(a.high * b.high);
    let x = split(a.high);
    let y = split(b.high);
    var error = opaque(x.high * y.high - product);
    error = opaque(error + x.high * y.low);
    error = opaque(error + x.low * y.high);
    error = opaque(error + x.low * y.low);
    return Pair(product, fma(a.low, b.high + b.low, fma(a.high, b.low, error)));
}

// Distances are most of the accept step. Their sums do not cancel, so they can do without normalising.
fn grid_minus(a: Real, b: Real) -> Real { return unnormalised_sum(a, Pair(-b.high, -b.low)); }
fn add_square(sum: Real, gap: Real) -> Real { return unnormalised_sum(times(gap, gap), sum); }
