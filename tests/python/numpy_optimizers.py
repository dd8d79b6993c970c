"""Float64 references for the built-ins, with the deviations that docs/builtins.md lists.

`compute_update(w, g, lr, t)` takes one tensor's weights and gradient, the schedule and the step from 1.
"""

import numpy as np
from builtin_replay import ROLES, SHAPES

EPSILON = 1e-8


def compute_rms(x):
    return np.sqrt(np.mean(x**2))


def scale_to_rms(x, target_rms):
    return x * target_rms / compute_rms(x) if x.any() else x


def orthogonalize(x):
    """Applies Muon's quintic to the singular values, and scales the result like `muon`."""
    left, values, right = np.linalg.svd(x / max(np.linalg.norm(x), 1e-7), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return 0.2 * np.sqrt(max(x.shape)) * (left * values) @ right


def normalize_trace(factor):
    return factor * len(factor) / np.trace(factor) if factor.any() else factor


def refine_basis(basis, factor):
    identity = np.eye(len(factor))
    q, r = np.linalg.qr((normalize_trace(factor) + 0.01 * identity) @ (identity if basis is None else basis))
    return q * np.sign(np.diag(r))


class Average:
    """An exponential moving average that starts at zero."""

    def __init__(self, beta):
        self.beta = beta
        self.value = 0.0
        self.count = 0

    def add_sample(self, sample):
        self.value = self.beta * self.value + (1 - self.beta) * sample
        self.count += 1
        return self.value

    def add_sample_debiased(self, sample):
        return self.add_sample(sample) / (1 - self.beta**self.count)


class Eigenbases:
    """Shampoo's two factors, and their bases after one QR step for each sample."""

    def __init__(self, beta):
        self.left_factor, self.right_factor = Average(beta), Average(beta)
        self.left = self.right = None

    def add_samples(self, left_sample, right_sample):
        self.left = refine_basis(self.left, self.left_factor.add_sample(left_sample @ left_sample.T))
        self.right = refine_basis(self.right, self.right_factor.add_sample(right_sample.T @ right_sample))

    def rotate(self, x):
        return self.left.T @ x @ self.right

    def rotate_back(self, x):
        return self.left @ x @ self.right.T


class AdamW:
    def __init__(self, step_size=1e-3, weight_decay=0.1, betas=(0.9, 0.999)):
        self.step_size, self.weight_decay = step_size, weight_decay
        self.momentum, self.variance = map(Average, betas)

    def compute_direction(self, g, t):
        denominator = np.sqrt(self.variance.add_sample_debiased(g**2)) + EPSILON
        return self.momentum.add_sample_debiased(g) / denominator

    def compute_update(self, w, g, lr, t):
        return self.step_size * lr * (self.compute_direction(g, t) + self.weight_decay * w)


class NorMuon(AdamW):
    def __init__(self):
        super().__init__(betas=(0.95, 0.95))

    def compute_direction(self, g, t):
        orthogonal = orthogonalize(0.95 * self.momentum.add_sample(g) + 0.05 * g)
        row_variance = self.variance.add_sample(np.mean(orthogonal**2, axis=1, keepdims=True))
        return scale_to_rms(orthogonal / (np.sqrt(row_variance) + 0.2 * EPSILON), compute_rms(orthogonal))


class Soap(AdamW):
    def __init__(self):
        super().__init__(3e-3, 0.01, (0.95, 0.95))
        self.bases = Eigenbases(0.95)

    def compute_direction(self, g, t):
        direction = np.zeros_like(g)
        if t > 1:
            momentum = self.bases.rotate(self.momentum.add_sample_debiased(g))
            variance = self.variance.add_sample_debiased(self.bases.rotate(g) ** 2)
            direction = self.bases.rotate_back(momentum / (np.sqrt(variance) + EPSILON))
        self.bases.add_samples(g, g)
        return direction


class SoapMuon(AdamW):
    def __init__(self):
        super().__init__(betas=(0.95, 0.9))
        self.bases = Eigenbases(0.9)

    def compute_direction(self, g, t):
        direction = 0.95 * self.momentum.add_sample(g) + 0.05 * g
        if t > 1:
            rotated = self.bases.rotate(direction)
            denominator = np.sqrt(self.variance.add_sample(rotated**2)) + EPSILON
            direction = self.bases.rotate_back(rotated / denominator)
        self.bases.add_samples(g, g)
        return orthogonalize(direction)


class KlShampoo(AdamW):
    def __init__(self):
        super().__init__()
        self.bases = Eigenbases(0.95)
        self.eigenvalues = Average(0.95), Average(0.95)

    def compute_direction(self, g, t):
        momentum = self.momentum.add_sample(g)
        if t == 1:
            for eigenvalues, side in zip(self.eigenvalues, g.shape, strict=True):
                eigenvalues.add_sample(np.full(side, np.mean(g**2)))
            self.bases.add_samples(g, g)
            return np.zeros_like(g)
        bases = self.bases.left, self.bases.right
        roots = []
        for basis, eigenvalues in zip(bases, self.eigenvalues, strict=True):
            values = eigenvalues.value + 1e-18
            roots.append(basis @ np.diag((values / values.mean() + 1e-6) ** -0.5) @ basis.T)
        left_root, right_root = roots
        samples = g @ right_root, g.T @ left_root
        for basis, eigenvalues, sample in zip(bases, self.eigenvalues, samples, strict=True):
            eigenvalues.add_sample(np.diag(basis.T @ sample @ sample.T @ basis) / sample.shape[1])
        self.bases.add_samples(g @ right_root, left_root @ g)
        return scale_to_rms(left_root @ momentum @ right_root, 0.2)


class Shampoo(AdamW):
    def __init__(self):
        super().__init__()
        self.factors = Average(0.95), Average(0.95)

    def compute_direction(self, g, t):
        roots = []
        for factor, gram in zip(self.factors, (g @ g.T, g.T @ g), strict=True):
            values, vectors = np.linalg.eigh(normalize_trace(factor.add_sample(gram)))
            roots.append(vectors @ np.diag((values + 1e-6) ** -0.25) @ vectors.T)
        return scale_to_rms(roots[0] @ self.momentum.add_sample(g) @ roots[1], 0.2)


class Adafactor:
    """Algorithm 4 of the paper for matrices, with sums as it has them, and Algorithm 5 for vectors."""

    def __init__(self):
        self.rows = self.columns = self.variance = 0.0

    def compute_update(self, w, g, lr, t):
        beta = 1 - t**-0.8
        squared = g**2 + 1e-30
        if g.ndim == 2:
            self.rows = beta * self.rows + (1 - beta) * squared.sum(axis=1)
            self.columns = beta * self.columns + (1 - beta) * squared.sum(axis=0)
            self.variance = np.outer(self.rows, self.columns) / self.rows.sum()
        else:
            self.variance = beta * self.variance + (1 - beta) * squared
        direction = g / np.sqrt(self.variance)
        direction /= max(1, compute_rms(direction))
        return 0.01 * lr * (max(1e-3, compute_rms(w)) * direction + 0.01 * w)


class AdEMAMix(AdamW):
    def __init__(self, step_count):
        super().__init__()
        self.step_count = step_count
        self.slow_momentum = Average(0.9999)

    def compute_direction(self, g, t):
        fraction = t / self.step_count
        log_beta1, log_beta3 = np.log([0.9, 0.9999])
        denominator = (1 - fraction) * log_beta3 + fraction * log_beta1
        self.slow_momentum.beta = np.exp(log_beta1 * log_beta3 / denominator)
        mixture = self.momentum.add_sample_debiased(g) + 5 * fraction * self.slow_momentum.add_sample(g)
        return mixture / (np.sqrt(self.variance.add_sample_debiased(g**2)) + EPSILON)


class Mars(AdamW):
    def __init__(self):
        super().__init__(3e-3, 0.01, (0.95, 0.99))
        self.previous_gradient = 0.0

    def compute_direction(self, g, t):
        corrected = g + 0.025 * 0.95 / 0.05 * (g - self.previous_gradient)
        self.previous_gradient = g
        return super().compute_direction(corrected / max(1, np.linalg.norm(corrected)), t)


class ScheduleFree:
    """Stores x, the average, which the program derives from the weights and z."""

    def __init__(self):
        self.variance = Average(0.999)
        self.step_sizes = []

    def compute_update(self, w, g, lr, t):
        if t == 1:
            self.x = self.z = w
        y = 0.9 * self.x + 0.1 * self.z
        step_size = max([2.5e-3 * lr, *self.step_sizes])
        self.step_sizes.append(step_size)
        direction = g / (np.sqrt(self.variance.add_sample_debiased(g**2)) + EPSILON)
        self.z = self.z - step_size * (direction + 0.01 * y)
        if step_size > 0:
            self.x = self.x + step_size**2 / np.sum(np.square(self.step_sizes)) * (self.z - self.x)
        return y - (0.9 * self.x + 0.1 * self.z)


class Forged2(AdamW):
    def __init__(self, role):
        super().__init__(0.01, 0.08, (0.8, 0.97))
        self.is_two_sided = role == "matrix"
        self.left = self.right = 0.0

    def compute_direction(self, g, t):
        shape, g = g.shape, g.reshape(len(g), -1)
        left, right = self.left + np.eye(len(g)) - 0.2, self.right + np.eye(g.shape[1])
        whitened = (left @ g if self.is_two_sided else g) @ right
        rate = 0.3 / (np.linalg.norm(whitened.T @ whitened) + EPSILON)
        self.left = 0.998 * left - rate * whitened @ whitened.T @ left
        self.right = 0.998 * right - rate * right @ whitened.T @ whitened
        nesterov = 0.44 * self.momentum.value + 0.56 * g
        self.momentum.add_sample(g)
        if self.is_two_sided:
            nesterov = self.left.T @ self.left @ nesterov
        preconditioned = nesterov @ self.right @ self.right.T
        direction = preconditioned / (np.sqrt(self.variance.add_sample(preconditioned**2)) + EPSILON)
        return scale_to_rms(direction, 1).reshape(shape)


class ForgedLite(AdamW):
    """Uses matrix-vector products where the program has means of rows and columns."""

    def __init__(self):
        super().__init__(0.008, 0.07, (0.6, 0))

    def compute_direction(self, g, t):
        momentum = self.momentum.add_sample(g).reshape(len(g), -1)
        row_count, column_count = momentum.shape
        if t == 1:
            self.right = np.ones(column_count)
        rows = momentum / (np.abs(momentum).mean(axis=1, keepdims=True) + EPSILON)
        projection = rows @ self.right / column_count
        left = projection / (compute_rms(projection) + EPSILON)
        self.right = left @ rows / row_count
        deflated = 6 * rows - 5 * np.outer(left, self.right)
        return (deflated / (np.abs(deflated).mean(axis=0) + EPSILON)).reshape(g.shape)


def compute_prodigy_updates(trajectory):
    """Prodigy couples the tensors, so this treats the model as one vector."""
    momentum, variance = Average(0.9), Average(0.999)
    distance, numerator, gradient_sum = 1e-6, 0.0, 0.0
    initial_weights = np.concatenate(trajectory.weights[0], axis=None)
    offsets = np.cumsum([np.prod(shape) for shape in SHAPES])[:-1]
    updates = []
    for index, lr in enumerate(trajectory.schedule):
        w = np.concatenate(trajectory.weights[index], axis=None)
        g = np.concatenate(trajectory.gradients[index], axis=None)
        step_size = distance * lr * np.sqrt(1 - 0.999 ** (index + 1)) / (1 - 0.9 ** (index + 1))
        momentum.add_sample(distance * g)
        variance.add_sample((distance * g) ** 2)
        numerator = np.sqrt(0.999) * numerator + step_size * distance * g @ (initial_weights - w)
        gradient_sum = np.sqrt(0.999) * gradient_sum + step_size * distance * g
        if gradient_sum.any():
            distance = max(distance, numerator / np.abs(gradient_sum).sum())
        update = step_size * (momentum.value / (np.sqrt(variance.value) + distance * EPSILON) + 0.01 * w)
        updates.append(list(map(np.reshape, np.split(update, offsets), SHAPES)))
    return updates


def create_optimizer(name, role, step_count):
    """Returns the reference of the built-in `name` for one tensor with `role`."""
    matrix_methods = {"normuon": NorMuon, "soap_muon": SoapMuon, "kl_shampoo": KlShampoo, "shampoo": Shampoo}
    if name in matrix_methods:
        return matrix_methods[name]() if role == "matrix" else AdamW()
    if name == "soap":
        return Soap() if role == "matrix" else AdamW(3e-3, 0.01, (0.95, 0.95))
    if name == "ademamix":
        return AdEMAMix(step_count)
    if name == "forged2":
        return Forged2(role)
    methods = {"adafactor": Adafactor, "mars": Mars, "schedule_free": ScheduleFree, "forged_lite": ForgedLite}
    return methods[name]()


def apply_optimizers(optimizers, trajectory):
    """Returns the updates of `optimizers`, one for each tensor, as [step][tensor]."""
    steps = zip(trajectory.weights, trajectory.gradients, trajectory.schedule, strict=True)
    return [
        [
            optimizer.compute_update(w, g, lr, t)
            for optimizer, w, g in zip(optimizers, weights, gradients, strict=True)
        ]
        for t, (weights, gradients, lr) in enumerate(steps, start=1)
    ]


def compute_updates(name, trajectory):
    """Returns the expected updates of the built-in `name`, as [step][tensor]."""
    if name == "prodigy":
        return compute_prodigy_updates(trajectory)
    step_count = len(trajectory.schedule)
    return apply_optimizers([create_optimizer(name, role, step_count) for role in ROLES], trajectory)
