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

fn block_rounded(x: Block) -> Block {
    return Block(rounded(x.a), rounded(x.b), rounded(x.c), rounded(x.d));
}

fn block_only(x: Block, kept: vec4<bool>) -> Block {
    return Block(only(x.a, kept), only(x.b, kept), only(x.c, kept), only(x.d, kept));
}

fn block_scaled(x: Block, quad: u32) -> Block {
    if call.weighted == 0u {
        return x;
    }
    return block_times(block_rounded(x), repeated(row_column(call.inputs + 1u, quad)));
}

// The product entry by entry.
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

// `block_mad` and `add_columns`, for factors that lie on grids.
fn block_grid_mad(x: Block, y: Block, z: Block) -> Block {
    return Block(grid_mad(x.a, y.a, z.a), grid_mad(x.b, y.b, z.b), grid_mad(x.c, y.c, z.c), grid_mad(x.d, y.d, z.d));
}

fn add_grid_columns(sum: Real, x: Block, y: Block) -> Real {
    return grid_mad(x.d, y.d, grid_mad(x.c, y.c, grid_mad(x.b, y.b, grid_mad(x.a, y.a, sum))));
}

fn block_on_grid(x: Block, grid: vec4f) -> Block {
    return Block(on_grid(x.a, grid), on_grid(x.b, grid), on_grid(x.c, grid), on_grid(x.d, grid));
}

// x times the kernel that has these deficits. It is exactly zero where the kernel is, since a vast distance may
// multiply it.
fn times_kernel(x: Block, deficits: Block) -> Block {
    if EXCEEDS_F32 {
        let near = block_on_grid(deficits, vec4f(1.0 / 2048.0));
        return Block(times_one_plus(x.a, near.a), times_one_plus(x.b, near.b), times_one_plus(x.c, near.c), times_one_plus(x.d, near.d));
    }
    return block_mad(x, deficits, x);
}
