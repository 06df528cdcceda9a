// The last node's features, Φ = k(H, Z) L⁻ᵀ, for a tile of rows (x) and a tile of knots (y).
// Whitening comes before the sums over rows: the raw Gram matrix's cross products are singular in float32.

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let plan = plan_of(group.z);
    if group.y * TILE >= plan.knot_quads {
        return;
    }
    let place = group.yx * TILE + local.xy;
    // L⁻ᵀ is zero below its diagonal.
    let end = min((group.y + 1u) * TILE, plan.knot_quads);
    var sum = Block();
    for (var first = 0u; first < end; first += DEPTH) {
        let count = min(DEPTH, end - first);
        stage(plan, plan.gram, plan.whitener, first, count, local, place);
        sum = multiply(sum, local, count);
    }
    if place.x < plan.knot_quads && place.y < quads() {
        let features = block_plus(sum, lanes(parameter(plan.feature_offsets + place.x)));
        // Rows past the end get no features, and so drop out of every sum.
        let kept = block_times(features, repeated(present(place.y)));
        store_block(block_at(plan, plan.features, 0u, place.y, place.x), plan.knot_quads, kept);
    }
}
