// `Real` as pairs of float32: for the accept step and faint noise, on adapters without float64.

alias Real = Pair;

fn real(high: vec4f, low: vec4f) -> Real { return Pair(high, low); }
fn halves(a: Real) -> Pair { return a; }
fn plus(a: Real, b: Real) -> Real { return pair_sum(a, b); }
fn minus(a: Real, b: Real) -> Real { return pair_sum(a, Pair(-b.high, -b.low)); }

// Two parts of 12 bits each, whose products are exact. WGSL does not promise that `fma` is fused, so it cannot serve.
fn split(a: vec4f) -> Pair {
    let top = bitcast<vec4f>((bitcast<vec4u>(a) + vec4u(0x800u)) & vec4u(0xfffff000u));
    return Pair(top, opaque(a - top));
}

fn times(a: Real, b: Real) -> Real {
    let product = opaque(a.high * b.high);
    let x = split(a.high);
    let y = split(b.high);
    var error = opaque(x.high * y.high - product);
    error = opaque(error + x.high * y.low);
    error = opaque(error + x.low * y.high);
    error = opaque(error + x.low * y.low);
    return normalised(product, error + (a.high * b.low + a.low * b.high));
}

fn mad(a: Real, b: Real, c: Real) -> Real { return plus(times(a, b), c); }

fn transposed(x: Block) -> Block {
    let high = transpose(mat4x4f(x.a.high, x.b.high, x.c.high, x.d.high));
    let low = transpose(mat4x4f(x.a.low, x.b.low, x.c.low, x.d.low));
    return Block(Pair(high[0], low[0]), Pair(high[1], low[1]), Pair(high[2], low[2]), Pair(high[3], low[3]));
}
