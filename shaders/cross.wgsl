// One chunk's share of one block of ΦᵀΦ, or of one quad of Φᵀy (x).
// The partial sums hold Φᵀy, then the blocks of the lower triangle row after row.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    let columns = plan.knot_quads + 1u;
    let chunk = id.x / (plan.knot_quads * columns);
    let row = id.x / columns % plan.knot_quads;
    let column = id.x % columns;
    if chunk >= chunks() {
        return;
    }
    if column <= row {
        var sum = mat4x4f();
        for (var quad = chunk * CHUNK_QUADS; quad < chunk_end(chunk); quad++) {
            let left = load_block(block_at(plan, plan.features, 0u, quad, row));
            sum += transpose(left) * load_block(block_at(plan, plan.features, 0u, quad, column));
        }
        store_block(partial_at(plan, chunk) + plan.knot_quads + 4u * (row * (row + 1u) / 2u + column), sum);
    } else if column == plan.knot_quads {
        var sum = vec4f();
        for (var quad = chunk * CHUNK_QUADS; quad < chunk_end(chunk); quad++) {
            sum += response(quad) * load_block(block_at(plan, plan.features, 0u, quad, row));
        }
        scratch[partial_at(plan, chunk) + row] = sum;
    }
}
