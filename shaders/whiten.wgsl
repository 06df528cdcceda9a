// #import common block real tiles

// One node's features, Φ = k(H, Z) L⁻ᵀ, times the roots of the rows' weights, for a tile of rows (x) and of knots (y).
// Whitening comes before the sums over rows: the raw Gram matrix's cross products are singular in float32.

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let layer = layer_of(group.z);
    if group.y * TILE >= layer.knot_quads || call.node >= layer.nodes {
        return;
    }
    let place = group.yx * TILE + local.xy;
    // L⁻ᵀ is zero below its diagonal.
    let end = min((group.y + 1u) * TILE, layer.knot_quads);
    let gram = block_at(layer, layer.gram, call.node, 0u, 0u);
    let whitener = layer.whitener + 4u * call.node * layer.knot_quads * layer.knot_quads;
    var sum = Block();
    for (var first = 0u; first < end; first += INNER) {
        let count = min(INNER, end - first);
        stage(layer, gram, whitener, first, count, local, place);
        sum = multiply(sum, local, count);
    }
    if place.x < layer.knot_quads && place.y < quads() {
        let offsets = parameter(layer.feature_offsets + call.node * layer.knot_quads + place.x);
        let features = block_on_grid(block_scaled(block_plus(sum, lanes(offsets)), place.y), FEATURE_GRID);
        // Rows past the end get no features, and so drop out of every sum.
        let rows = present(place.y);
        let kept = Block(only(features.a, rows), only(features.b, rows), only(features.c, rows), only(features.d, rows));
        store_block(block_at(layer, layer.features, 0u, place.y, place.x), layer.knot_quads, kept);
    }
}
