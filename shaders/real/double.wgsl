// `Real` in float64, for adapters that are fast at it. Buffers still hold pairs of float32.

alias Real = vec4<f64>;

fn real(high: vec4f, low: vec4f) -> Real { return Real(high) + Real(low); }
fn plus(a: Real, b: Real) -> Real { return a + b; }
fn minus(a: Real, b: Real) -> Real { return a - b; }
fn times(a: Real, b: Real) -> Real { return a * b; }
fn mad(a: Real, b: Real, c: Real) -> Real { return a * b + c; }

fn halves(a: Real) -> Pair {
    let high = opaque(vec4f(a));
    return Pair(high, vec4f(a - Real(high)));
}

// A compiler may skip a conversion to float32 and back.
fn rounded(a: Real) -> Real {
    let pair = halves(a);
    return real(pair.high, opaque(pair.low));
}
