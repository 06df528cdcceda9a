// One layer of the composition: W(x) = Σₖ uₖ k_A(x, zₖ), for a quad of rows (x) and a node (y).
// Two blocks of the Gram matrix are in registers at a time, and none is stored. A workgroup reads neighbouring rows,
// and all of it the same knots. With many knots and inputs the sum takes several dispatches.

// Rounded, so that how the sum is cut into dispatches does not show in the result.
fn add_knots(value: Real, squares: Block, weights: Real) -> Real {
    return rounded(add_columns(value, deficits(squares), lanes(weights)));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    let quad = id.x;
    let node = id.y;
    if quad >= quads() || node >= plan.nodes || step.span_start >= plan.knot_quads {
        return;
    }
    var value = lanes(parameter(plan.offsets + node)).a;
    if step.span_start > 0u {
        value = load(plane(plan.values, node, quad));
    }
    let inputs = listed_inputs(plan, node);
    let end = select(min(step.span_end, plan.knot_quads), 0u, inputs == 0u);
    let weights = plan.weights + node * plan.knot_quads;
    for (var k = step.span_start; k < end; k += 2u) {
        let next = min(k + 1u, end - 1u);
        var first = Block();
        var second = Block();
        for (var j = 0u; j < inputs; j++) {
            let input = listed_input(plan, node, j);
            let x = positions(plan, input, quad);
            first = add_squares(first, gaps(x, parameter(input.centres + k)));
            second = add_squares(second, gaps(x, parameter(input.centres + next)));
        }
        value = add_knots(value, first, parameter(weights + k));
        if next > k {
            value = add_knots(value, second, parameter(weights + next));
        }
    }
    store(plane(plan.values, node, quad), value);
}
