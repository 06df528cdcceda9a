// #import common block real sums

// One chunk's (x) sums of squared residuals, with a quad of rows to each invocation. The first half of the SQUARES
// vectors has the last clip, and the second has none. A joint backward pass starts here: the residual is the adjoint of
// the last node's value.

@compute @workgroup_size(4, 16)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let layer = layer_of(group.z);
    let quad = group.x * CHUNK_QUADS + 4u * local.y + local.x;
    var squares = Block();
    if quad < quads() {
        let y = response(quad);
        let value = stored(plane(layer.values, 0u, quad));
        let fit = scaled(real(value.high, value.low), quad);
        let with_clip = only(rounded(minus(y, scaled(clipped(value), quad))), present(quad));
        let without_clip = only(rounded(minus(y, fit)), present(quad));
        squares = Block(times(with_clip, with_clip), times(without_clip, without_clip), zero(), zero());
        if call.joint == 1u {
            store(plane(layer.adjoints, 0u, quad), through_clip(scaled(without_clip, quad), value, quad));
        }
    }
    let sum = workgroup_sum(squares, local);
    if local.y < 2u {
        add_partial(square_sums(layer), group.x, 4u * local.y + local.x, sum);
    }
}
