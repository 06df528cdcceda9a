// #import common block real

// Hands the host the last node's value at a quad of rows (x), before the clip.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let layer = layer_of(id.z);
    if id.x < quads() {
        set_total(layer.results + SQUARES + slab.table_quad + id.x, stored(plane(layer.values, 0u, id.x)));
    }
}
