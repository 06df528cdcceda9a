// The exponential, the logarithm and the reciprocal in every arithmetic. Each refines a float32 guess, or rests on `deficit`.

fn negated(a: Real) -> Real {
    return minus(zero(), a);
}

fn one() -> Real {
    return exactly(vec4f(1.0));
}

fn nearest(a: Real) -> vec4f {
    return halves(rounded(a)).high;
}

fn either(first: vec4<bool>, a: Real, b: Real) -> Real {
    return plus(only(a, first), only(b, !first));
}

// a · 2⁻ⁿ
fn halved(a: Real, n: vec4i) -> Real {
    let power = bitcast<vec4f>(vec4u(127 - n) << vec4u(23u));
    let parts = halves(rounded(a));
    return real(power * parts.high, power * parts.low);
}

// x / ln 2
fn in_bits(x: Real) -> Real {
    return rounded(times(x, real(vec4f(LOG2_E.x), vec4f(LOG2_E.y))));
}

// eˣ, held within about 2⁻⁹⁰ and 2⁹⁰ so that the sums stay finite.
fn exponential(x: Real) -> Real {
    let t = in_bits(negated(x));
    let whole = floor(halves(t).high);
    return halved(plus(deficit(rounded(minus(t, exactly(whole)))), one()), vec4i(clamp(whole, vec4f(-90.0), vec4f(90.0))));
}

// log(1 + a) for a ≥ 0, to full relative precision. With 1 + a = 2ⁿ (1 + b) and a guess g at log(1 + b), it is
// n ln 2 + g + log(1 + d), where d = (1 + b) e⁻ᵍ − 1 is tiny.
fn log_one_plus(a: Real) -> Real {
    let n = vec4i(bitcast<vec4u>(1.0 + nearest(a)) >> vec4u(23u)) - 127;
    let b = rounded(either(n > vec4i(), minus(halved(plus(a, one()), n), one()), a));
    let size = max(halves(b).high, vec4f());
    let guess = exactly(select(log(1.0 + size), size, size < vec4f(1e-3)));
    let change = rounded(deficit(in_bits(guess)));
    let d = nearest(plus(mad(b, change, change), b));
    let rest = plus(guess, real(d, -0.5 * d * d));
    return rounded(mad(exactly(vec4f(n)), real(vec4f(LN_2.x), vec4f(LN_2.y)), rest));
}

// By one step of Newton's method.
fn reciprocal(a: Real) -> Real {
    let guess = exactly(1.0 / nearest(a));
    return rounded(mad(guess, rounded(minus(one(), times(rounded(a), guess))), guess));
}
