// Pairs of floats: how buffers hold extended-precision numbers, and how totals are summed.

// An unevaluated sum of two floats: about 48 bits.
struct Pair {
    high: vec4f,
    low: vec4f,
}

// The same value, hidden from a compiler that would reorder the arithmetic around it and lose the rounding error.
fn opaque(value: vec4f) -> vec4f {
    return bitcast<vec4f>(bitcast<vec4u>(value) ^ vec4u(call.zero));
}

// a + b, rounded, and the exact error of that (Knuth).
fn two_sum(a: vec4f, b: vec4f) -> Pair {
    let sum = opaque(a + b);
    let from_b = opaque(sum - a);
    return Pair(sum, opaque(a - opaque(sum - from_b)) + opaque(b - from_b));
}

// The same sum with its low half small again, where `low` is not larger than `high` (Dekker).
fn normalised(high: vec4f, low: vec4f) -> Pair {
    let sum = opaque(high + opaque(low));
    return Pair(sum, opaque(opaque(low) - opaque(sum - high)));
}

// a + b, with the low half as large as it comes.
fn unnormalised_sum(a: Pair, b: Pair) -> Pair {
    let sum = two_sum(a.high, b.high);
    return Pair(sum.high, sum.low + (a.low + b.low));
}

fn pair_sum(a: Pair, b: Pair) -> Pair {
    let sum = unnormalised_sum(a, b);
    return normalised(sum.high, sum.low);
}
