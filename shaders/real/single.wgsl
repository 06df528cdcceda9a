// `Real`, four rows wide, in float32: for the forces.

alias Real = vec4f;
const WIDE = false;

fn real(high: vec4f, low: vec4f) -> Real { return high; }
fn halves(a: Real) -> Pair { return Pair(a, vec4f()); }
fn plus(a: Real, b: Real) -> Real { return a + b; }
fn minus(a: Real, b: Real) -> Real { return a - b; }
fn times(a: Real, b: Real) -> Real { return a * b; }
fn real_deficit(t: Real) -> Real { return deficit(t); }
