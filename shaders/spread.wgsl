// For a collapsed last node: replaces one block (x) of its deficits by k times, entry by entry, its
// adjoint (y − Φμ) wᵀ − Φ Gᵀ.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    if id.x >= quads() * plan.knot_quads {
        return;
    }
    let quad = id.x / plan.knot_quads;
    let k = id.x % plan.knot_quads;
    let residual = scratch[plane(plan.pulls, 0u, quad)];
    let w = parameters[plan.seed_weights + k];
    let fit = mat4x4f(residual * w.x, residual * w.y, residual * w.z, residual * w.w);
    let adjoint = fit - block_product(plan, plan.features, plan.spread, quad, k, plan.knot_quads);
    let at = block_at(plan, plan.gram, 0u, quad, k);
    store_block(at, adjoint + entrywise(adjoint, load_block(at)));
}
