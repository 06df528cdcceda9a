// With many knots and inputs, a node's sum over its knots takes several dispatches, each of a span of the knots.

// What this dispatch adds to: Σ u, since the terms are deficits, or what the last one left.
fn first_value(layer: LayerConfig, node: u32, quad: u32) -> Real {
    if call.span_start > 0u {
        return load(plane(layer.values, node, quad));
    }
    return lanes(parameter(layer.headers + node)).a;
}

// A node that looks at no input has no terms.
fn span_end(layer: LayerConfig, node: u32) -> u32 {
    return select(min(call.span_end, layer.knot_quads), 0u, listed_inputs(layer, node) == 0u);
}
