// One block (x) of a precise Gram matrix between a strip of points and a node's knots, for the host to factor.
//
// Here z is the strip, and its plan holds only: `inputs`, `knot_quads`, `centres` and `scales` as usual; the points at
// `source` in `parameters`, as [input][quad] with `length` quads; and the result's place in `totals`, where it lies as
// pairs of [quad][knot].

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plans[id.z];
    if id.x >= plan.length * plan.knot_quads {
        return;
    }
    let quad = id.x / plan.knot_quads;
    let k = id.x % plan.knot_quads;
    var squares = array<Real, 4>();
    for (var j = 0u; j < plan.inputs; j++) {
        let x = joined(parameter(plan.source + j * plan.length + quad));
        let z = parameter(plan.centres + j * plan.knot_quads + k);
        squares = add_squares(squares, x, z, joined(parameter(plan.scales + j)));
    }
    for (var knot = 0u; knot < 4u; knot++) {
        let entry = halves(real_deficit(squares[knot]));
        let at = 2u * (plan.totals + 4u * id.x + knot);
        totals[at] = entry.high;
        totals[at + 1u] = entry.low;
    }
}
