// #import common block real kernel

// Carries the backward pass down one layer: the adjoints of four inputs (y) at BACKWARD_QUADS quads of rows (x), summed
// over the layer's nodes and knots. The four invocations of a quad each read and weigh one of four neighbouring blocks,
// and share them through workgroup memory.

var<workgroup> shared_terms: array<Block, 4u * BACKWARD_QUADS>;

@compute @workgroup_size(4, BACKWARD_QUADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let layer = layer_of(group.z);
    if layer.nodes == 0u || layer.reads_rows == 1u || 4u * group.y >= layer.inputs {
        return;
    }
    let place = vec2u(4u * group.y + local.x, group.x * BACKWARD_QUADS + local.y);
    let j = min(place.x, layer.inputs - 1u);
    let quad = min(place.y, quads() - 1u);
    var adjoint = zero();
    for (var node = 0u; node < layer.nodes; node++) {
        let input = listed_input(layer, node, j);
        let x = positions(layer, input, quad, false);
        let output = repeated(load(plane(layer.adjoints, node, quad)));
        var sum = zero();
        for (var first = 0u; first < layer.knot_quads; first += 4u) {
            let k = min(first + local.x, layer.knot_quads - 1u);
            var terms = load_block(block_at(layer, layer.gram, node, quad, k), layer.knot_quads);
            // `gram_adjoint` has already made k times its adjoint of a collapsed node's block.
            if !is_collapsed() {
                terms = times_kernel(output, terms);
            }
            let weights = lanes(parameter(layer.weights + node * layer.knot_quads + k));
            workgroupBarrier();
            shared_terms[4u * local.y + local.x] = block_times(terms, weights);
            workgroupBarrier();
            for (var next = 0u; next < min(4u, layer.knot_quads - first); next++) {
                let gap = gaps(x, parameter(input.centres + first + next));
                sum = rounded(add_columns(sum, shared_terms[4u * local.y + next], gap));
            }
        }
        adjoint = mad(input.scale, sum, adjoint);
    }
    if place.x == j && place.y == quad {
        let slope = times(rounded(adjoint), real(vec4f(KERNEL_SLOPE.x), vec4f(KERNEL_SLOPE.y)));
        store(plane(layer.source_adjoints, j, quad), through_clip(slope, stored(plane(layer.source, j, quad)), quad));
    }
}
