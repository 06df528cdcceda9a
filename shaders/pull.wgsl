// Carries the backward pass down one layer: the adjoints of four inputs (y) at PULL_QUADS quads of rows (x), summed
// over the layer's nodes and knots. The four invocations of a quad each read and weigh one of four neighbouring blocks,
// and share them through workgroup memory.

var<workgroup> shared_terms: array<Block, 4u * PULL_QUADS>;

@compute @workgroup_size(4, PULL_QUADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let plan = plan_of(group.z);
    if plan.nodes == 0u || plan.reads_rows == 1u || 4u * group.y >= plan.inputs {
        return;
    }
    let place = vec2u(4u * group.y + local.x, group.x * PULL_QUADS + local.y);
    let j = min(place.x, plan.inputs - 1u);
    let quad = min(place.y, quads() - 1u);
    var pull = Real();
    for (var node = 0u; node < plan.nodes; node++) {
        let input = listed_input(plan, node, j);
        let x = positions(plan, input, quad);
        let output = repeated(load(plane(plan.pulls, node, quad)));
        var sum = Real();
        for (var first = 0u; first < plan.knot_quads; first += 4u) {
            let k = min(first + local.x, plan.knot_quads - 1u);
            let terms = weighted(load_block(block_at(plan, plan.gram, node, quad, k), plan.knot_quads), output);
            let weights = lanes(parameter(plan.weights + node * plan.knot_quads + k));
            workgroupBarrier();
            shared_terms[4u * local.y + local.x] = block_times(terms, weights);
            workgroupBarrier();
            for (var next = 0u; next < min(4u, plan.knot_quads - first); next++) {
                let gap = gaps(x, parameter(input.centres + first + next));
                sum = rounded(add_columns(sum, shared_terms[4u * local.y + next], gap));
            }
        }
        pull = mad(input.scale, sum, pull);
    }
    if place.x == j && place.y == quad {
        let slope = times(rounded(pull), real(vec4f(KERNEL_SLOPE.x), vec4f(KERNEL_SLOPE.y)));
        store(plane(plan.source_pulls, j, quad), through_clip(slope, stored(plane(plan.source, j, quad)), quad));
    }
}
