// 4 × 4 numbers in registers: the piece of a matrix that one invocation works on.

struct Block {
    a: Real,
    b: Real,
    c: Real,
    d: Real,
}

fn repeated(column: Real) -> Block {
    return Block(column, column, column, column);
}

// Each number of a vector, spread over a column of its own.
fn lanes(vector: Real) -> Block {
    return transposed(repeated(vector));
}

fn block_plus(x: Block, y: Block) -> Block {
    return Block(plus(x.a, y.a), plus(x.b, y.b), plus(x.c, y.c), plus(x.d, y.d));
}

fn block_minus(x: Block, y: Block) -> Block {
    return Block(minus(x.a, y.a), minus(x.b, y.b), minus(x.c, y.c), minus(x.d, y.d));
}

// Entry by entry, like the next.
fn block_times(x: Block, y: Block) -> Block {
    return Block(times(x.a, y.a), times(x.b, y.b), times(x.c, y.c), times(x.d, y.d));
}

fn block_mad(x: Block, y: Block, z: Block) -> Block {
    return Block(mad(x.a, y.a, z.a), mad(x.b, y.b, z.b), mad(x.c, y.c, z.c), mad(x.d, y.d, z.d));
}

// `sum` plus the columns of x times y, one after another.
fn add_columns(sum: Real, x: Block, y: Block) -> Real {
    return mad(x.d, y.d, mad(x.c, y.c, mad(x.b, y.b, mad(x.a, y.a, sum))));
}

fn column_sum(x: Block) -> Real {
    return plus(plus(x.a, x.b), plus(x.c, x.d));
}
