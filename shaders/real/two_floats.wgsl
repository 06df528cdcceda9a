// What paired and split floats share.

alias Real = Pair;

fn real(high: vec4f, low: vec4f) -> Real { return Pair(high, low); }
fn halves(a: Real) -> Pair { return a; }
fn rounded(a: Real) -> Real { return two_sum(a.high, opaque(a.low)); }
fn only(a: Real, kept: vec4<bool>) -> Real { return Pair(select(vec4f(), a.high, kept), select(vec4f(), a.low, kept)); }

fn minus(a: Real, b: Real) -> Real { return plus(a, Pair(-b.high, -b.low)); }
fn mad(a: Real, b: Real, c: Real) -> Real { return plus(times(a, b), c); }

// Two parts of 12 bits each, whose products are exact. WGSL does not promise that `fma` is fused, so it cannot serve.
fn split(a: vec4f) -> Pair {
    let top = bitcast<vec4f>((bitcast<vec4u>(a) + vec4u(0x800u)) & vec4u(0xfffff000u));
    return Pair(top, opaque(a - top));
}

fn transposed(x: Block) -> Block {
    let high = transpose(mat4x4f(x.a.high, x.b.high, x.c.high, x.d.high));
    let low = transpose(mat4x4f(x.a.low, x.b.low, x.c.low, x.d.low));
    return Block(Pair(high[0], low[0]), Pair(high[1], low[1]), Pair(high[2], low[2]), Pair(high[3], low[3]));
}
