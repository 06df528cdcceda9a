// One layer of the composition: W(x) = Σₖ uₖ k_A(x, zₖ), for a quad of rows (x) and a node (y).
// The Gram entries stay in registers. With many knots and inputs the sum takes several dispatches.

fn real_input(plan: Plan, input: u32, quad: u32) -> Real {
    if plan.reads_rows == 1u {
        return real_column(input, quad);
    }
    return clipped(stored(plan.source, plan.low_source, input, quad));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let plan = plan_of(id.z);
    let quad = id.x;
    let node = id.y;
    if quad >= quads() || node >= plan.nodes || step.span_start >= plan.knot_quads {
        return;
    }
    var value = joined(parameter(plan.offsets + node));
    if step.span_start > 0u {
        value = joined(stored(plan.values, plan.low_values, node, quad));
    }
    for (var k = step.span_start; k < min(step.span_end, plan.knot_quads); k++) {
        var squares = array<Real, 4>();
        for (var j = 0u; j < plan.inputs; j++) {
            let x = real_input(plan, j, quad);
            let z = parameter(plan.centres + j * plan.knot_quads + k);
            squares = add_squares(squares, x, z, joined(parameter(plan.scales + node * plan.inputs + j)));
        }
        let weights = parameter(plan.weights + node * plan.knot_quads + k);
        for (var knot = 0u; knot < 4u; knot++) {
            let term = times(real_deficit(squares[knot]), lane(weights, knot));
            // Through what a buffer can hold, in an order that no compiler changes: how the sum is cut into
            // dispatches must not show in the result.
            let sum = halves(plus(value, term));
            value = real(opaque(sum.high), sum.low);
        }
    }
    let result = halves(value);
    scratch[plane(plan.values, node, quad)] = result.high;
    if WIDE {
        scratch[plane(plan.low_values, node, quad)] = result.low;
    }
}
