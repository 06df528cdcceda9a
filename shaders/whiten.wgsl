// One block (x) of the last node's features, Φ = k(H, Z) L⁻ᵀ.
// Whitening comes before the sums over rows: the raw Gram matrix's cross products are singular in float32.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    if id.x >= quads() * plan.knot_quads {
        return;
    }
    let quad = id.x / plan.knot_quads;
    let k = id.x % plan.knot_quads;
    let offset = parameters[plan.feature_offsets + k];
    let offsets = mat4x4f(offset.xxxx, offset.yyyy, offset.zzzz, offset.wwww);
    let features = offsets + block_product(plan, plan.gram, plan.whitener, quad, k, k + 1u);
    // Rows past the end get no features, and so drop out of every sum.
    store_block(block_at(plan, plan.features, 0u, quad, k), by_row(features, present(quad)));
}
