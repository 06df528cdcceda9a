// Starts a joint backward pass at a quad of rows (x): the residual, as the adjoint of the last node's value.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    let quad = id.x;
    if quad < quads() {
        let at = plane(plan.values, 0u, quad);
        store(plane(plan.pulls, 0u, quad), through_clip(minus(response(quad), load(at)), stored(at), quad));
    }
}
