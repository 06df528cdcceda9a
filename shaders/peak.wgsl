// #import common block real

// The device's ceiling: `span_end` rounds of 64 multiply-adds on registers, in 16 independent chains.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let factor = repeated(parameter(0u));
    let term = lanes(parameter(1u));
    var sum = block_times(term, repeated(exactly(vec4f(f32(id.x)) + vec4f(1.0, 2.0, 3.0, 4.0))));
    for (var round = 0u; round < call.span_end; round++) {
        sum = block_mad(block_mad(block_mad(block_mad(sum, factor, term), factor, term), factor, term), factor, term);
    }
    // Never true, but the compiler must work the sum out.
    let total = halves(column_sum(sum)).high;
    if any(total < vec4f()) {
        totals[0] = total;
    }
}
