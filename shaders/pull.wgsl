// Carries the backward pass down one layer: the adjoint of one input (y) at a quad of rows (x), summed over the
// layer's nodes and knots.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    let quad = id.x;
    let j = id.y;
    if plan.nodes == 0u || plan.reads_rows == 1u || quad >= quads() || j >= plan.inputs {
        return;
    }
    let x = layer_input(plan, j, quad);
    var pull = vec4f();
    for (var node = 0u; node < plan.nodes; node++) {
        let scale = parameters[plan.scales + node * plan.inputs + j];
        let output = scratch[plane(plan.pulls, node, quad)];
        var sum = vec4f();
        for (var k = 0u; k < plan.knot_quads; k++) {
            let gap = gaps(x, parameters[plan.centres + j * plan.knot_quads + k], scale);
            let terms = weighted(load_block(block_at(plan, plan.gram, node, quad, k)), output);
            sum += entrywise(terms, gap) * parameters[plan.weights + node * plan.knot_quads + k];
        }
        pull += KERNEL_SLOPE * scale * sum;
    }
    scratch[plane(plan.source_pulls, j, quad)] = through_clip(pull, x, quad);
}
