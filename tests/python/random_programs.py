"""Generates well-typed programs that mix all shapes, selectors and kinds of state.

Every function is continuous and keeps its result bounded, so rounding errors stay small.
"""

import random

# The matrix types are named by their axes.
MATRICES = ["RC", "CR", "RR", "CC"]
LEAVES = {
    "scalar": ["lr", "0.7", "rate", "progress()"],
    "tensor": ["rms(g)", "(1 / fan_in())"],
    "RC": ["g", "w"],
    "CR": ["g.T", "w.T"],
    "RR": ["left_identity()", "(g @ w.T)"],
    "CC": ["right_identity()", "(w.T @ g)"],
}
SELECTORS = ["if_matrix(", "if_embedding(", "if_output("]
STEP_SELECTORS = ["if_first_step(", "if_every(2, ", "if_every(period, ", "if_every(period + 1, "]


def generate_program(seed):
    generator = random.Random(seed)
    types = [*LEAVES, "RC", "RC"]
    states = {f"s{index}": generator.choice(types) for index in range(generator.randint(2, 6))}
    variables = {}

    def generate_expression(value_type, depth):
        if depth == 0:
            names = [name for name, other_type in variables.items() if other_type == value_type]
            return generator.choice(2 * names + LEAVES[value_type])

        def operand(operand_type=value_type):
            return generate_expression(operand_type, generator.randrange(depth))

        narrower = generator.choice(["scalar", "scalar" if value_type == "scalar" else "tensor", value_type])
        forms = [
            lambda: f"({operand()} {generator.choice('+-*')} {operand(narrower)})",
            lambda: f"interpolate({operand()}, {operand()}, rate)",
            lambda: f"({operand()} / (1 + square({operand(narrower)})))",
            lambda: f"{generator.choice(STEP_SELECTORS)}{operand()}, {operand(narrower)})",
        ]
        if value_type == "scalar":
            forms.append(lambda: f"tanh(dot({operand('RC')}, {operand('RC')}))")
        else:
            forms.append(lambda: f"{generator.choice(SELECTORS)}{operand(narrower)}, {operand()})")
        if value_type == "tensor":
            forms.append(lambda: f"mean({operand(generator.choice(MATRICES))})")
        if value_type in MATRICES:
            (rows, columns), inner = value_type, generator.choice("RC")
            forms += [
                lambda: f"tanh({operand(rows + inner)} @ {operand(inner + columns)})",
                lambda: f"{operand(columns + rows)}.T",
                lambda: f"{generator.choice(['row_mean', 'col_mean'])}({operand()})",
            ]
        if value_type in ("RR", "CC"):
            identity = LEAVES[value_type][0]
            forms.append(lambda: f"matrix_power(tanh({operand()}) + 2 * {identity}, -0.5, rate)")
        return generator.choice(forms)()

    lines = ["step_size = 0.05", "rate = 0.3", "period = 2.5"]
    # A product with a matrix fixes the shape of each state, whatever is returned for it.
    readers = {"RR": "{} @ g", "CC": "g @ {}", "CR": "{}.T * g", "RC": "row_mean({})"}
    lines.append("old = " + " + ".join(readers.get(kind, "{}").format(name) for name, kind in states.items()))
    variables |= states
    for index in range(8):
        name = generator.choice([f"x{index}", *states])
        value_type = states.get(name) or generator.choice(types)
        lines.append(f"{name} = {generate_expression(value_type, generator.randint(0, 3))}")
        variables[name] = value_type
    lines.append(f"update = tanh(old + {generate_expression('RC', 3)}) * (step_size * lr)")
    results = ["update", *states]
    if generator.random() < 0.5:
        lines.append(f"evaluation_weights = {generate_expression('RC', generator.randint(0, 1))}")
        results.append("evaluation_weights")
    return "\n    ".join(
        [f"def train(w, g, {', '.join(states)}, lr):", *lines, f"return {', '.join(results)}"]
    )
