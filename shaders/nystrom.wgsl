// #import common block real

// Adds to one node's value, at a quad of rows (x), its score times the root of its Nyström variance.
// Near the data only a share of that variance counts; far from the knots all of it does.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let layer = layer_of(id.z);
    let quad = id.x;
    if quad >= quads() || call.node >= layer.nodes {
        return;
    }
    var explained = Real();
    for (var k = 0u; k < layer.knot_quads; k++) {
        let features = load_block(block_at(layer, layer.features, 0u, quad, k), layer.knot_quads);
        explained = add_columns(explained, features, features);
    }
    let variance = max(halves(rounded(minus(exactly(vec4f(1.0)), explained))).high, vec4f());
    let score = parameters[layer.scores + call.node].x;
    let share = parameters[layer.scores + call.node].y;
    let at = plane(layer.values, call.node, quad);
    store(at, rounded(plus(load(at), exactly(score * sqrt(variance * (share + (1.0 - share) * variance))))));
}
