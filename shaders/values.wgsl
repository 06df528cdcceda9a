// Hands the host the last node's value at a quad of rows (x), before the clip.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    if id.x < quads() {
        set_total(plan.results + SQUARES + slab.table_quad + id.x, stored(plane(plan.values, 0u, id.x)));
    }
}
