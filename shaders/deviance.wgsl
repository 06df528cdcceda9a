// #import common block real sums elementary
// What `misfit` does, for observed responses. The first half of the SQUARES vectors holds the deviance, and the second the
// log likelihood's derivative in its parameter. Each family's function has a twin in src/model/likelihood/, which gives the
// formula and its three constants.

struct Terms {
    value: Real,
    slope: Real,
    parameter: Real,
}

fn counted(terms: Terms, weight: Real) -> Terms {
    return Terms(times(rounded(terms.value), weight), times(rounded(terms.slope), weight), times(rounded(terms.parameter), weight));
}

// log(1 + eˣ), and the probabilities of an event and of none.
struct Logistic {
    softplus: Real,
    event: Real,
    none: Real,
}

fn logistic(x: Real) -> Logistic {
    let positive = nearest(x) > vec4f();
    let small = exponential(either(positive, negated(x), x));
    let likelier = reciprocal(plus(small, one()));
    let other = rounded(times(small, likelier));
    let softplus = rounded(plus(only(x, positive), log_one_plus(small)));
    return Logistic(softplus, either(positive, likelier, other), either(positive, other, likelier));
}

fn student(y: Real, f: Real, weight: Real, inverse_variance: Real, freedom: Real) -> Terms {
    let residual = rounded(minus(y, f));
    let pull = rounded(times(rounded(times(weight, inverse_variance)), residual));
    let square = rounded(times(pull, residual));
    let power = plus(freedom, one());
    let share = rounded(times(power, reciprocal(plus(freedom, square))));
    let logarithm = log_one_plus(rounded(times(square, reciprocal(freedom))));
    return Terms(times(times(power, exactly(vec4f(-0.5))), logarithm), times(share, pull), times(share, square));
}

fn bernoulli(y: Real, predictor: Real) -> Terms {
    let odds = logistic(predictor);
    return Terms(minus(times(y, predictor), odds.softplus), minus(y, odds.event), zero());
}

fn poisson(y: Real, predictor: Real) -> Terms {
    let mean = exponential(predictor);
    return Terms(minus(times(y, predictor), mean), minus(y, mean), zero());
}

fn negative_binomial(y: Real, predictor: Real, size: Real, log_size: Real, change: Real) -> Terms {
    let x = rounded(minus(predictor, log_size));
    let odds = logistic(x);
    let slope = minus(times(y, odds.none), times(size, odds.event));
    let value = minus(times(y, x), times(rounded(plus(y, size)), odds.softplus));
    return Terms(value, slope, times(negated(change), rounded(mad(size, odds.softplus, slope))));
}

@compute @workgroup_size(4, 16)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let layer = layer_of(group.z);
    let quad = group.x * CHUNK_QUADS + 4u * local.y + local.x;
    var sums = Block();
    if quad < quads() {
        let constants = lanes(parameter(layer.likelihood));
        let unit = constants.d;
        let y = row_column(call.columns - 3u, quad);
        let weight = row_column(call.columns - 2u, quad);
        let value = stored(plane(layer.values, 0u, quad));
        let predictor = rounded(mad(unit, clipped(value), row_column(call.columns - 1u, quad)));
        var terms: Terms;
        switch call.family {
            case 1u: { terms = student(y, predictor, weight, constants.a, constants.c); }
            case 2u: { terms = counted(bernoulli(y, predictor), weight); }
            case 3u: { terms = counted(poisson(y, predictor), weight); }
            case 4u: { terms = counted(negative_binomial(y, predictor, constants.a, constants.b, constants.c), weight); }
            default: {}
        }
        let deviance = times(rounded(terms.value), exactly(vec4f(-2.0)));
        sums = Block(only(deviance, present(quad)), only(terms.parameter, present(quad)), zero(), zero());
        if call.joint == 1u {
            let slope = rounded(times(rounded(terms.slope), unit));
            store(plane(layer.adjoints, 0u, quad), through_clip(slope, value, quad));
        }
    }
    let sum = workgroup_sum(sums, local);
    if local.y < 2u {
        add_partial(square_sums(layer), group.x, 4u * local.y + local.x, sum);
    }
}
