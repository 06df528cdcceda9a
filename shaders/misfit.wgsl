// The sums of squared residuals of one chunk (x), with the last clip and without it. They fill the first two vectors
// of the chunk's partial sums.

fn add_square(sum: Real, residual: Real, quad: u32) -> Real {
    let kept = times(residual, present(quad));
    return mad(kept, kept, sum);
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
        let y = response(quad);
        let value = stored(plane(plan.values, 0u, quad));
        with_clip = add_square(with_clip, minus(y, clipped(value)), quad);
        without_clip = add_square(without_clip, minus(y, real(value.high, value.low)), quad);
    }
    store(partial_at(plan, chunk), with_clip);
    store(partial_at(plan, chunk) + 1u, without_clip);
}
