// The sums of squared residuals of one chunk (x), with the last clip and without it. They fill the first four vectors
// of the chunk's partial sums: the high and the low half of each.

fn add_square(sum: Real, residual: Real, quad: u32) -> Real {
    let kept = times(residual, real(present(quad), vec4f()));
    return plus(sum, times(kept, kept));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    let chunk = id.x;
    if chunk >= chunks() {
        return;
    }
    var with_clip = Real();
    var without_clip = Real();
    for (var quad = chunk * CHUNK_QUADS; quad < chunk_end(chunk); quad++) {
        let y = real_column(step.inputs, quad);
        let value = stored(plan.values, plan.low_values, 0u, quad);
        with_clip = add_square(with_clip, minus(y, clipped(value)), quad);
        without_clip = add_square(without_clip, minus(y, joined(value)), quad);
    }
    let first = halves(with_clip);
    let second = halves(without_clip);
    store_block(partial_at(plan, chunk), mat4x4f(first.high, first.low, second.high, second.low));
}
