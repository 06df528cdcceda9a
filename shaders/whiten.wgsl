// One node's features, Φ = k(H, Z) L⁻ᵀ, for a tile of rows (x) and a tile of knots (y).
// Whitening comes before the sums over rows: the raw Gram matrix's cross products are singular in float32.

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let plan = plan_of(group.z);
    if group.y * TILE >= plan.knot_quads || step.node >= plan.nodes {
        return;
    }
    let place = group.yx * TILE + local.xy;
    // L⁻ᵀ is zero below its diagonal.
    let end = min((group.y + 1u) * TILE, plan.knot_quads);
    let gram = block_at(plan, plan.gram, step.node, 0u, 0u);
    let whitener = plan.whitener + 4u * step.node * plan.knot_quads * plan.knot_quads;
    var sum = Block();
    for (var first = 0u; first < end; first += DEPTH) {
        let count = min(DEPTH, end - first);
        stage(plan, gram, whitener, first, count, local, place);
        sum = multiply(sum, local, count);
    }
    if place.x < plan.knot_quads && place.y < quads() {
        let offsets = parameter(plan.feature_offsets + step.node * plan.knot_quads + place.x);
        let features = block_on_grid(block_plus(sum, lanes(offsets)), FEATURE_GRID);
        // Rows past the end get no features, and so drop out of every sum.
        let rows = present(place.y);
        let kept = Block(only(features.a, rows), only(features.b, rows), only(features.c, rows), only(features.d, rows));
        store_block(block_at(plan, plan.features, 0u, place.y, place.x), plan.knot_quads, kept);
    }
}
