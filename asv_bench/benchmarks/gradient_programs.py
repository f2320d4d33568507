"""Programs of plain Python loops, each to be differentiated by its first argument."""

import math

import numpy as np

from . import loop_programs
from .loop_programs import Program


def logsumexp(x):
    top = np.max(x)
    return top + np.log(np.sum(np.exp(x - top)))


def inverse_cholesky_factors(log_diagonals, below):
    components, size = log_diagonals.shape
    factors = np.zeros((components, size, size))
    for k in range(components):
        entry = 0
        for i in range(size):
            factors[k, i, i] = math.exp(log_diagonals[k, i])
            for j in range(i):
                factors[k, i, j] = below[k, entry]
                entry += 1
    return factors


def gaussian_mixture(model, points):
    """The log-likelihood with a Wishart prior, as in ADBench, less its constant terms."""
    logits, means = model["logits"], model["means"]
    factors = inverse_cholesky_factors(model["log_diagonals"], model["below"])
    offsets = logits + np.sum(model["log_diagonals"], axis=1)
    scores, total = np.empty(len(means)), 0.0
    for point in points:
        for k in range(len(means)):
            whitened = factors[k] @ (point - means[k])
            scores[k] = offsets[k] - 0.5 * (whitened @ whitened)
        total += logsumexp(scores)
    return total - len(points) * logsumexp(logits) - 0.5 * np.sum(factors**2)


def gaussian_mixture_by_component(model, points):
    """The same, with all the points at once."""
    logits, means = model["logits"], model["means"]
    factors = inverse_cholesky_factors(model["log_diagonals"], model["below"])
    offsets = logits + np.sum(model["log_diagonals"], axis=1)
    scores = np.empty((len(means), len(points)))
    for k in range(len(means)):
        whitened = factors[k] @ (points - means[k]).T
        scores[k] = offsets[k] - 0.5 * np.sum(whitened**2, axis=0)
    top = np.max(scores, axis=0)
    total = np.sum(top + np.log(np.sum(np.exp(scores - top), axis=0)))
    return total - len(points) * logsumexp(logits) - 0.5 * np.sum(factors**2)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(model, sequence):
    """The mean squared error in predicting each element from those before it."""
    size = model["recurrent"].shape[1]
    hidden, cell, loss = np.zeros(size), np.zeros(size), 0.0
    for t in range(len(sequence) - 1):
        gates = model["input"] @ sequence[t] + model["recurrent"] @ hidden + model["bias"]
        admit = sigmoid(gates[:size])
        keep = sigmoid(gates[size : 2 * size])
        change = np.tanh(gates[2 * size : 3 * size])
        emit = sigmoid(gates[3 * size :])
        cell = keep * cell + admit * change
        hidden = emit * np.tanh(cell)
        error = model["output"] @ hidden - sequence[t + 1]
        loss += error @ error
    return loss / (len(sequence) - 1)


def softmin(a, b, c, gamma):
    least = min(a, b, c)
    total = math.exp((least - a) / gamma)
    total += math.exp((least - b) / gamma)
    total += math.exp((least - c) / gamma)
    return least - gamma * math.log(total)


def soft_dtw(x, y, gamma):
    table = np.full((x.size + 1, y.size + 1), np.inf)
    table[0, 0] = 0.0
    for i in range(x.size):
        for j in range(y.size):
            before = softmin(table[i, j], table[i, j + 1], table[i + 1, j], gamma)
            table[i + 1, j + 1] = (x[i] - y[j]) ** 2 + before
    return table[-1, -1]


def cross(a, b):
    x = a[1] * b[2] - a[2] * b[1]
    y = a[2] * b[0] - a[0] * b[2]
    z = a[0] * b[1] - a[1] * b[0]
    return np.array([x, y, z])


def rotate(rotation, point):
    """Rodrigues' formula, or its first order where the axis is ill-defined."""
    angle_squared = rotation @ rotation
    if angle_squared < 1e-16:
        return point + cross(rotation, point)
    angle = math.sqrt(angle_squared)
    axis, cosine = rotation / angle, math.cos(angle)
    along = (1 - cosine) * (axis @ point)
    return cosine * point + math.sin(angle) * cross(axis, point) + along * axis


def bundle(parameters, camera_count, camera_index, point_index, observed):
    """Reprojection errors. A camera is a rotation, a shift, a focal length and two distortions."""
    cameras = parameters[: 9 * camera_count].reshape(-1, 9)
    points = parameters[9 * camera_count :].reshape(-1, 3)
    residuals = np.empty((len(observed), 2))
    for i in range(len(observed)):
        camera = cameras[camera_index[i]]
        seen = rotate(camera[:3], points[point_index[i]]) + camera[3:6]
        projected = seen[:2] / seen[2]
        radius_squared = projected @ projected
        distortion = 1 + radius_squared * (camera[7] + camera[8] * radius_squared)
        residuals[i] = camera[6] * distortion * projected - observed[i]
    return residuals.ravel()


def bundle_structure(camera_count, camera_index, point_index):
    """The column indices and row starts of the Jacobian of `bundle`, which the peers are told."""
    camera_columns = 9 * camera_index[:, None] + np.arange(9)
    point_columns = 9 * camera_count + 3 * point_index[:, None] + np.arange(3)
    columns = np.repeat(np.hstack([camera_columns, point_columns]), 2, axis=0)
    return columns.ravel(), np.arange(0, columns.size + 1, columns.shape[1])


def garch(parameters, returns):
    mean, floor, reaction, persistence = parameters
    variance, total = floor / (1 - reaction - persistence), 0.0
    for value in returns:
        shock = value - mean
        total += math.log(variance) + shock**2 / variance
        variance = floor + reaction * shock**2 + persistence * variance
    return -0.5 * total


def softmax_rows(logits):
    weights = np.exp(logits)
    return weights / np.sum(weights, axis=1)[:, None]


def hidden_markov(logits, symbols):
    """The log-likelihood, by the scaled forward algorithm."""
    transition, emission = softmax_rows(logits[0]), softmax_rows(logits[1])
    belief, total = np.ones(len(transition)) / len(transition), 0.0
    for symbol in symbols:
        belief = (belief @ transition) * emission[:, symbol]
        evidence = np.sum(belief)
        belief = belief / evidence
        total += math.log(evidence)
    return total


def n_body(start, masses, steps):
    """The moment of inertia after leapfrog steps under softened gravity."""
    position, velocity, dt = start[0].copy(), start[1].copy(), 0.01
    for _ in range(steps):
        position += 0.5 * dt * velocity
        for i in range(len(masses)):
            for j in range(i):
                apart = position[j] - position[i]
                softened = apart @ apart + 0.1
                kick = dt / (softened * math.sqrt(softened)) * apart
                velocity[i] += masses[j] * kick
                velocity[j] -= masses[i] * kick
        position += 0.5 * dt * velocity
    return masses @ np.sum(position**2, axis=1)


def laplacian(a):
    return a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2] - 4 * a[1:-1, 1:-1]


def reaction_diffusion(start, target, steps):
    """The misfit of the Gray-Scott model, with fixed edges."""
    u, v = start[0].copy(), start[1].copy()
    for _ in range(steps):
        reaction = u[1:-1, 1:-1] * v[1:-1, 1:-1] ** 2
        u[1:-1, 1:-1] += 0.16 * laplacian(u) - reaction + 0.035 * (1 - u[1:-1, 1:-1])
        v[1:-1, 1:-1] += 0.08 * laplacian(v) + reaction - 0.095 * v[1:-1, 1:-1]
    return np.sum((v - target) ** 2)


def burgers(start, target, steps):
    """The misfit of an upwind scheme for the viscous equation, with fixed ends."""
    u = start.copy()
    for _ in range(steps):
        old = u.copy()
        for i in range(1, u.size - 1):
            behind, ahead = old[i] - old[i - 1], old[i + 1] - old[i]
            if old[i] > 0:
                u[i] -= 0.2 * old[i] * behind
            else:
                u[i] -= 0.2 * old[i] * ahead
            u[i] += 0.1 * (ahead - behind)
    return np.sum((u - target) ** 2)


def kepler(eccentricities, mean_anomalies):
    """The mean distance from the focus, solving Kepler's equation by Newton's method."""
    total = 0.0
    for i in range(eccentricities.size):
        e, anomaly, step = eccentricities[i], mean_anomalies[i], 1.0
        while abs(step) > 1e-8:
            error = anomaly - e * math.sin(anomaly) - mean_anomalies[i]
            step = error / (1 - e * math.cos(anomaly))
            anomaly -= step
        total += 1 - e * math.cos(anomaly)
    return total / eccentricities.size


def conjugate_gradients(absorption, source):
    """The squared norm of the solution of -x'' + absorption * x = source."""
    x, residual, direction = np.zeros_like(source), source.copy(), source.copy()
    error = residual @ residual
    tolerance = 1e-20 * error
    for _ in range(500):
        image = (2 + absorption) * direction
        image[1:] -= direction[:-1]
        image[:-1] -= direction[1:]
        step = error / (direction @ image)
        x += step * direction
        residual -= step * image
        previous, error = error, residual @ residual
        if error < tolerance:
            break
        direction = residual + error / previous * direction
    return x @ x


def spring_mesh(positions, springs, rest_lengths):
    energy = 0.0
    for s in range(len(springs)):
        apart = positions[springs[s, 0]] - positions[springs[s, 1]]
        stretch = math.sqrt(apart @ apart) - rest_lengths[s]
        energy += 0.5 * stretch**2
    return energy


def pendulum(parameters, observed):
    """The misfit of a damped, driven pendulum, integrated by the midpoint rule."""
    stiffness, damping, drive, angle = parameters
    speed, dt, angles = 0.0, 0.01, []
    for step in range(observed.size):
        torque = drive * math.cos(0.7 * dt * step)
        half_angle = angle + 0.5 * dt * speed
        half_speed = speed + 0.5 * dt * (torque - stiffness * math.sin(angle) - damping * speed)
        angle += dt * half_speed
        speed += dt * (torque - stiffness * math.sin(half_angle) - damping * half_speed)
        angles.append(angle)
    return np.mean((np.array(angles) - observed) ** 2)


def _mixture_arguments(rng, size=10, components=25, points=5000):
    model = {
        "logits": rng.normal(size=components),
        "means": rng.normal(size=(components, size)),
        "log_diagonals": rng.normal(0, 0.2, (components, size)),
        "below": rng.normal(0, 0.2, (components, size * (size - 1) // 2)),
    }
    return model, rng.normal(size=(points, size))


def _lstm_arguments(rng, size=32, features=16, steps=2000):
    model = {
        "input": rng.normal(0, 0.2, (4 * size, features)),
        "recurrent": rng.normal(0, 0.2, (4 * size, size)),
        "bias": rng.normal(0, 0.2, 4 * size),
        "output": rng.normal(0, 0.2, (features, size)),
    }
    return model, rng.normal(size=(steps + 1, features))


def _bundle_arguments(rng, camera_count=50, point_count=7500, views=4):
    typical = [0, 0, 0, 0, 0, 10, 500, 0, 0]
    spread = [0.3, 0.3, 0.3, 0.5, 0.5, 0.5, 20, 0.05, 0.01]
    cameras = rng.normal(typical, spread, (camera_count, 9))
    cameras[0, :3] = 0  # The reference camera takes the small-angle branch.
    points = rng.uniform(-2, 2, (point_count, 3))
    parameters = np.concatenate([cameras.ravel(), points.ravel()])
    camera_index = np.argsort(rng.random((point_count, camera_count)))[:, :views].ravel()
    point_index = np.repeat(np.arange(point_count), views)
    observed = rng.normal(0, 50, (point_index.size, 2))
    return parameters, camera_count, camera_index, point_index, observed


def _markov_arguments(rng, states=8, alphabet=20, steps=50_000):
    logits = rng.normal(size=(states, states)), rng.normal(size=(states, alphabet))
    return logits, rng.integers(0, alphabet, steps)


def _n_body_arguments(rng, bodies=64, steps=200):
    start = rng.normal(size=(bodies, 3)), rng.normal(0, 0.3, (bodies, 3))
    return start, rng.uniform(0.5, 1.5, bodies) / bodies, steps


def _reaction_arguments(rng, shape=(128, 128), steps=200):
    start = rng.uniform(0.4, 0.6, shape), rng.uniform(0.2, 0.3, shape)
    return start, rng.uniform(0, 0.4, shape), steps


def _burgers_arguments(rng, cells=1000, steps=1000):
    wave = np.sin(np.linspace(0, 6 * np.pi, cells))
    return 0.2 + wave + rng.normal(0, 0.05, cells), 0.5 * wave, steps


def _mesh_arguments(rng, side=300):
    nodes = np.arange(side**2).reshape(side, side)
    flat = np.stack([nodes // side, nodes % side, np.zeros_like(nodes)], axis=-1).reshape(-1, 3)
    starts = np.concatenate([nodes[:-1], nodes[:, :-1], nodes[:-1, :-1]], axis=None)
    ends = np.concatenate([nodes[1:], nodes[:, 1:], nodes[1:, 1:]], axis=None)
    rest_lengths = np.linalg.norm(flat[starts] - flat[ends], axis=1)
    return flat + rng.normal(0, 0.1, flat.shape), np.stack([starts, ends], axis=1), rest_lengths


def _random_walk(rng, steps):
    return np.cumsum(rng.normal(0, 0.1, steps))


def _sum_of_squares(program):
    function = program.function

    def objective(*arguments):
        return np.sum(function(*arguments) ** 2)

    return Program(objective, program.arguments)


PROGRAMS = {
    "gaussian_mixture": Program(gaussian_mixture, _mixture_arguments),
    "gaussian_mixture_by_component": Program(gaussian_mixture_by_component, _mixture_arguments),
    "lstm": Program(lstm, _lstm_arguments),
    "soft_dtw": Program(soft_dtw, lambda r: (_random_walk(r, 400), _random_walk(r, 500), 0.5)),
    "garch": Program(garch, lambda r: (np.array([0.05, 0.1, 0.1, 0.8]), r.normal(size=300_000))),
    "hidden_markov": Program(hidden_markov, _markov_arguments),
    "n_body": Program(n_body, _n_body_arguments),
    "reaction_diffusion": Program(reaction_diffusion, _reaction_arguments),
    "burgers": Program(burgers, _burgers_arguments),
    "kepler": Program(kepler, lambda r: (r.uniform(0, 0.6, 50_000), r.uniform(0, 6.28, 50_000))),
    "conjugate_gradients": Program(
        conjugate_gradients, lambda r: (r.uniform(0.05, 0.15, 20_000), r.normal(size=20_000))
    ),
    "spring_mesh": Program(spring_mesh, _mesh_arguments),
    "pendulum": Program(
        pendulum, lambda r: (np.array([1.0, 0.5, 0.4, 1.0]), r.normal(0, 0.5, 100_000))
    ),
}

# Its result is an array, whose sparse Jacobian is wanted.
BUNDLE = Program(bundle, _bundle_arguments)

SMOOTH_LOOP_PROGRAMS = {
    name: _sum_of_squares(loop_programs.PROGRAMS[name])
    for name in (
        "shortest_paths",
        "lu_factors",
        "cholesky",
        "barrier_option",
        "march_rays",
        "cavity",
        "multiply",
    )
}
