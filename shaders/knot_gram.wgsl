// One block (x) of a precise Gram matrix between a strip of points and a node's knots, for the host to factor.
//
// Here z is the strip, and its plan holds only: `inputs`, `knot_quads`, `centres` and `scales` as usual; the points at
// `source` in `parameters`, as [input][quad] with `length` quads; and the result's place in `totals`, where it lies as
// pairs of [quad][knot].

fn put(at: u32, entry: Real) {
    let pair = halves(entry);
    totals[2u * at] = pair.high;
    totals[2u * at + 1u] = pair.low;
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plans[id.z];
    if id.x >= plan.length * plan.knot_quads {
        return;
    }
    let quad = id.x / plan.knot_quads;
    let k = id.x % plan.knot_quads;
    var squares = Block();
    for (var j = 0u; j < plan.inputs; j++) {
        let x = parameter(plan.source + j * plan.length + quad);
        squares = add_squares(squares, x, parameter(plan.centres + j * plan.knot_quads + k), parameter(plan.scales + j));
    }
    let entries = deficits(squares);
    let at = plan.totals + 4u * id.x;
    put(at, entries.a);
    put(at + 1u, entries.b);
    put(at + 2u, entries.c);
    put(at + 3u, entries.d);
}
