// #import common block real kernel

// One block (x) of a precise Gram matrix between a strip of points and a node's knots, for the host to factor.
//
// Here z is the strip, and its `LayerConfig` holds only: `inputs`, `knot_quads`, `centres` (not scaled) and `scales`;
// the points at `source` in `parameters`, as [input][quad] with `length` quads; and the result's place in `totals`,
// where it lies as pairs of [quad][knot].

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let layer = layers[id.z];
    if id.x >= layer.length * layer.knot_quads {
        return;
    }
    let quad = id.x / layer.knot_quads;
    let k = id.x % layer.knot_quads;
    var squares = Block();
    for (var j = 0u; j < layer.inputs; j++) {
        let x = parameter(layer.source + j * layer.length + quad);
        let gap = gaps(x, parameter(layer.centres + j * layer.knot_quads + k));
        squares = add_squares(squares, block_times(gap, repeated(parameter(layer.scales + j))));
    }
    let entries = deficits(squares);
    let at = layer.results + 4u * id.x;
    set_total(at, halves(entries.a));
    set_total(at + 1u, halves(entries.b));
    set_total(at + 2u, halves(entries.c));
    set_total(at + 3u, halves(entries.d));
}
