// #import common block real

// Adds to one node's value, at a quad of rows (x), its score times the root of its Nyström variance.
// As much of that variance counts as `Discount::counted` says.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let layer = layer_of(id.z);
    let quad = id.x;
    if quad >= quads() || call.node >= layer.nodes {
        return;
    }
    var explained = zero();
    for (var k = 0u; k < layer.knot_quads; k++) {
        let features = load_block(block_at(layer, layer.features, 0u, quad, k), layer.knot_quads);
        explained = add_columns(explained, features, features);
    }
    let variance = max(halves(rounded(minus(exactly(vec4f(1.0)), explained))).high, vec4f());
    let own = parameters[layer.scores + call.node];
    let score = own.x;
    let share = own.y;
    let jitter = own.z;
    let of_jitter = own.w;
    let open = variance - of_jitter * min(variance, vec4f(jitter));
    let at = plane(layer.values, call.node, quad);
    store(at, rounded(plus(load(at), exactly(score * sqrt(open * (share + (1.0 - share) * open))))));
}
