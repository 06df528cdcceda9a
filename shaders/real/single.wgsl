// `Real` in float32: for the gradients.

alias Real = vec4f;
const EXCEEDS_F32 = false;

fn real(high: vec4f, low: vec4f) -> Real { return high; }
fn halves(a: Real) -> Pair { return Pair(a, vec4f()); }
// The number as a buffer would hold it. No compiler reorders the arithmetic across this.
fn rounded(a: Real) -> Real { return opaque(a); }
fn plus(a: Real, b: Real) -> Real { return a + b; }
fn minus(a: Real, b: Real) -> Real { return a - b; }
fn times(a: Real, b: Real) -> Real { return a * b; }
fn mad(a: Real, b: Real, c: Real) -> Real { return fma(a, b, c); }

// 2⁻ᵗ − 1 for t ≥ 0. The built-in exponential would lose a small t's digits.
fn deficit(t: Real) -> Real {
    var slope = fma(vec4f(SINGLE[0]), -t, vec4f(SINGLE[1]));
    slope = fma(fma(slope, -t, vec4f(SINGLE[2])), -t, vec4f(SINGLE[3]));
    slope = fma(fma(slope, -t, vec4f(SINGLE[4])), -t, vec4f(SINGLE[5]));
    return select(exp2(-t) - 1.0, slope * -t, t < vec4f(0.5));
}
