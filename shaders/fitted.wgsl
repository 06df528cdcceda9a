// Starts a backward pass at a quad of rows (x): the residual, as the adjoint of the last node's value.
// A collapsed node's value is its mean, Φμ.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    let quad = id.x;
    if quad >= quads() {
        return;
    }
    if !is_collapsed() {
        let value = scratch[plane(plan.values, 0u, quad)];
        scratch[plane(plan.pulls, 0u, quad)] = through_clip(response(quad) - value, value, quad);
        return;
    }
    var value = vec4f();
    for (var k = 0u; k < plan.knot_quads; k++) {
        value += load_block(block_at(plan, plan.features, 0u, quad, k)) * parameters[plan.mean + k];
    }
    scratch[plane(plan.values, 0u, quad)] = value;
    scratch[plane(plan.pulls, 0u, quad)] = (response(quad) - value) * present(quad);
}
