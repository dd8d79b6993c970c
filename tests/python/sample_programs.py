"""Programs with each kind of state, for the tests of both exports."""

# Square, transposed, row, column, per-tensor and scalar states, some of them only for one role.
SHAPED = """def train(w, g, left, right, flipped, rows, columns, size, total, m, lr):
    left = interpolate(left, g @ g.T, 0.3)
    right = if_every(2, matrix_power(g.T @ g, -0.5, 0.1), right)
    flipped = interpolate(flipped, g.T, 0.5)
    rows = interpolate(rows, row_mean(square(g)), 0.5)
    columns = interpolate(columns, col_mean(square(g)), 0.5)
    size = interpolate(size, rms(g), 0.5)
    total = total + lr
    m = interpolate(m, g, 0.5)
    preconditioned = tanh(left @ flipped.T @ right) + g / sqrt(rows + columns)
    direction = if_matrix(preconditioned, if_embedding(m, g / size))
    update = direction * 0.01 / total
    return update, left, right, flipped, rows, columns, size, total, m"""

# The evaluation weights are a state.
AVERAGED = """def train(w, g, average, lr):
    step_size = 0.1
    update = g * (step_size * lr)
    average = interpolate(average, w - update, 1 / step())
    return update, average, average"""

# The evaluation weights need a buffer of their own.
EXTRAPOLATED = """def train(w, g, total, lr):
    step_size = 0.1
    total = total + lr
    update = g * (step_size * lr) / total
    ahead = w - 3 * update
    return update, total, ahead"""

FACTORED = "v1 = v1 + row_mean(square(g)); v2 = v2 + col_mean(square(g)); update = g / sqrt(v1 + v2) * 0.1"

# It has a global sum in a branch, and depends on the length of the run.
PERIODIC = (
    "period = 3; v1 = if_every(period, g / global_norm(g), v1); update = v1 * (0.1 * (1.5 - progress()))"
)
