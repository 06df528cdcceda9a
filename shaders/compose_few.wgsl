// #import common block real kernel distances spans

// `compose` for rows too few to fill a card, where the time is that of one invocation's loop. So FEW_SIDE invocations
// share out the knots of each of FEW_SIDE quads of rows (x), for a node (y).

var<workgroup> terms: array<array<Real, FEW_SIDE>, FEW_SIDE>;

@compute @workgroup_size(FEW_SIDE, FEW_SIDE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let layer = layer_of(group.z);
    let node = group.y;
    if node >= layer.nodes || call.span_start >= layer.knot_quads {
        return;
    }
    let own = group.x * FEW_SIDE + local.x;
    let quad = min(own, quads() - 1u);
    var value = first_value(layer, node, quad);
    let end = span_end(layer, node);
    for (var first = call.span_start; first < end; first += FEW_SIDE) {
        let k = first + local.y;
        if k < end {
            let weights = lanes(parameter(layer.weights + node * layer.knot_quads + k));
            terms[local.y][local.x] = add_columns(zero(), deficits(squared_distances(layer, node, Places(quad, k)).at00), weights);
        }
        workgroupBarrier();
        for (var next = 0u; next < select(0u, min(FEW_SIDE, end - first), local.y == 0u); next++) {
            value = rounded(plus(value, terms[next][local.x]));
        }
        workgroupBarrier();
    }
    if local.y == 0u && own == quad {
        store(plane(layer.values, node, quad), value);
    }
}
