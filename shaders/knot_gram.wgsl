// One block (x) of a precise Gram matrix between a strip of points and a node's knots, for the host to factor.
//
// Here z is the strip, and its plan holds only: `inputs`, `knot_quads`, `centres` (not scaled) and `scales`; the points
// at `source` in `parameters`, as [input][quad] with `length` quads; and the result's place in `totals`, where it lies as
// pairs of [quad][knot].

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
        let gap = gaps(x, parameter(plan.centres + j * plan.knot_quads + k));
        squares = add_squares(squares, block_times(gap, repeated(parameter(plan.scales + j))));
    }
    let entries = deficits(squares);
    let at = plan.results + 4u * id.x;
    set_total(at, halves(entries.a));
    set_total(at + 1u, halves(entries.b));
    set_total(at + 2u, halves(entries.c));
    set_total(at + 3u, halves(entries.d));
}
