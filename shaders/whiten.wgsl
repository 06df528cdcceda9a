// #import common block real tiles

// One node's features, Φ = k(H, Z) L⁻ᵀ, times the roots of the rows' weights, for a tile of rows (x) and of knots (y).
// Whitening comes before the sums over rows: the raw Gram matrix's cross products are singular in float32.

fn store_features(layer: LayerConfig, quad: u32, knot_quad: u32, of_deficits: Block) {
    if knot_quad < layer.knot_quads && quad < quads() {
        let offsets = parameter(layer.feature_offsets + call.node * layer.knot_quads + knot_quad);
        let features = block_on_grid(block_scaled(block_plus(of_deficits, lanes(offsets)), quad), vec4f(FEATURE_GRID));
        // Rows past the end get no features, and so drop out of every sum.
        store_block(block_at(layer, layer.features, 0u, quad, knot_quad), layer.knot_quads, block_only(features, present(quad)));
    }
}

@compute @workgroup_size(ACROSS, DOWN)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let layer = layer_of(group.z);
    let corner = group.yx * vec2u(TILE, ROW_TILE);
    if corner.x >= layer.knot_quads || call.node >= layer.nodes {
        return;
    }
    // L⁻ᵀ is zero below its diagonal.
    let end = min(corner.x + TILE, layer.knot_quads);
    let gram = block_at(layer, layer.gram, call.node, 0u, 0u);
    let whitener = layer.whitener + 4u * call.node * layer.knot_quads * layer.knot_quads;
    var sum = Product();
    for (var first = 0u; first < end; first += INNER) {
        let count = min(INNER, end - first);
        stage(layer, gram, whitener, first, count, local, corner);
        for (var inner = 0u; inner < count; inner++) {
            sum = multiply(sum, local, inner);
        }
    }
    store_features(layer, corner.y + local.y + $ru * DOWN, corner.x + local.x + $cu * ACROSS, sum.at$r$c);
}
