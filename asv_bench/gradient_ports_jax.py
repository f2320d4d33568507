"""The programs of benchmarks/gradient_programs.py, rewritten for speed in JAX."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from benchmarks.gradient_programs import bundle_structure
from jax import lax
from jax.nn import logsumexp, sigmoid, softmax

jax.config.update("jax_enable_x64", True)
# XLA compiles a loop whole only below this size. At its default, hidden_markov is far slower.
WHOLE_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=65536"
os.environ["XLA_FLAGS"] = f"{WHOLE_LOOPS} {os.environ.get('XLA_FLAGS', '')}"

# Reverse mode needs fixed counts. These are the most that the plain loops take on their inputs.
NEWTON_STEPS = 5
CONJUGATE_GRADIENT_STEPS = 81


def recomputed(step):
    """For the steps that are quicker to repeat in the backward pass than to store."""
    return jax.checkpoint(step, prevent_cse=False)


def gaussian_mixture(model, points):
    logits, means, log_diagonals = model["logits"], model["means"], model["log_diagonals"]
    size = points.shape[1]
    rows, columns = np.tril_indices(size, -1)
    factors = jax.vmap(jnp.diag)(jnp.exp(log_diagonals))
    factors = factors.at[:, rows, columns].set(model["below"])
    # Whitening points and means apart makes one large matrix product of many small ones.
    whitened = jnp.einsum("nj,kij->nki", points, factors) - jnp.einsum("kij,kj->ki", factors, means)
    scores = logits + log_diagonals.sum(axis=1) - 0.5 * jnp.sum(whitened**2, axis=2)
    total = logsumexp(scores, axis=1).sum()
    return total - len(points) * logsumexp(logits) - 0.5 * jnp.sum(factors**2)


def lstm(model, sequence):
    def advance(state, driven):
        hidden, cell = state
        admit, keep, change, emit = jnp.split(driven + model["recurrent"] @ hidden, 4)
        cell = sigmoid(keep) * cell + sigmoid(admit) * jnp.tanh(change)
        hidden = sigmoid(emit) * jnp.tanh(cell)
        return (hidden, cell), hidden

    zeros = jnp.zeros(model["recurrent"].shape[1])
    driven = sequence[:-1] @ model["input"].T + model["bias"]
    _, hiddens = lax.scan(advance, (zeros, zeros), driven)
    errors = hiddens @ model["output"].T - sequence[1:]
    return jnp.sum(errors**2) / len(errors)


def soft_dtw(x, y, gamma):
    far = 1e30  # Infinity would give NaN derivatives in the cells outside the table.

    def advance(diagonals, costs):
        older, old = diagonals
        options = jnp.stack([older[:-1], old[:-1], old[1:]])
        new = costs - gamma * logsumexp(-options / gamma, axis=0)
        return (old, jnp.pad(new, (1, 0), constant_values=far)), None

    columns = jnp.arange(x.size + y.size - 1)[:, None] - jnp.arange(x.size)
    inside = (columns >= 0) & (columns < y.size)
    costs = jnp.where(inside, (x - y[columns]) ** 2, far)
    edge = jnp.full(x.size + 1, far)
    (_, last), _ = lax.scan(advance, (edge.at[0].set(0.0), edge), costs)
    return last[-1]


def rotate(rotation, point):
    angle_squared = jnp.sum(rotation**2)
    small = angle_squared < 1e-16
    angle = jnp.sqrt(jnp.where(small, 1.0, angle_squared))  # The unused side must stay finite.
    axis, cosine = rotation / angle, jnp.cos(angle)
    along = (1 - cosine) * jnp.sum(axis * point)
    rotated = cosine * point + jnp.sin(angle) * jnp.cross(axis, point) + along * axis
    return jnp.where(small, point + jnp.cross(rotation, point), rotated)


def project(camera, point):
    seen = rotate(camera[:3], point) + camera[3:6]
    projected = seen[:2] / seen[2]
    radius_squared = jnp.sum(projected**2)
    distortion = 1 + radius_squared * (camera[7] + camera[8] * radius_squared)
    return camera[6] * distortion * projected


def bundle_blocks(parameters, camera_count, camera_index, point_index):
    cameras = parameters[: 9 * camera_count].reshape(-1, 9)
    points = parameters[9 * camera_count :].reshape(-1, 3)
    derivatives = jax.vmap(jax.jacrev(project, argnums=(0, 1)))
    return jnp.concatenate(derivatives(cameras[camera_index], points[point_index]), axis=2)


def garch(parameters, returns):
    mean, floor, reaction, persistence = parameters

    def advance(variance, news):
        return news + persistence * variance, variance

    squares = (returns - mean) ** 2
    start = floor / (1 - reaction - persistence)
    _, variances = lax.scan(advance, start, floor + reaction * squares)
    return -0.5 * jnp.sum(jnp.log(variances) + squares / variances)


def hidden_markov(logits, symbols):
    transition, emission = softmax(logits[0]), softmax(logits[1])

    def advance(belief, likelihoods):
        belief = jnp.sum(belief[:, None] * transition, axis=0) * likelihoods
        evidence = belief.sum()
        return belief / evidence, evidence

    uniform = jnp.ones(len(transition)) / len(transition)
    _, evidences = lax.scan(advance, uniform, emission.T[symbols])
    return jnp.log(evidences).sum()


def n_body(start, masses, steps):
    dt = 0.01

    def advance(state, _):
        position, velocity = state
        position += 0.5 * dt * velocity
        apart = position[:, None, :] - position[:, :, None]
        softened = apart[0] ** 2 + apart[1] ** 2 + apart[2] ** 2 + 0.1
        velocity += dt * jnp.sum(masses / (softened * jnp.sqrt(softened)) * apart, axis=2)
        return (position + 0.5 * dt * velocity, velocity), None

    # Coordinates come first, so that the long axes are the contiguous ones.
    (position, _), _ = lax.scan(recomputed(advance), (start[0].T, start[1].T), length=steps)
    return jnp.sum(masses * position**2)


def laplacian(a):
    return a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2] - 4 * a[1:-1, 1:-1]


def reaction_diffusion(start, target, steps):
    def advance(state, _):
        u, v = state
        reaction = u[1:-1, 1:-1] * v[1:-1, 1:-1] ** 2
        u_change = 0.16 * laplacian(u) - reaction + 0.035 * (1 - u[1:-1, 1:-1])
        v_change = 0.08 * laplacian(v) + reaction - 0.095 * v[1:-1, 1:-1]
        return (u + jnp.pad(u_change, 1), v + jnp.pad(v_change, 1)), None

    (_, v), _ = lax.scan(advance, start, length=steps)
    return jnp.sum((v - target) ** 2)


def burgers(start, target, steps):
    def advance(u, _):
        inner = u[1:-1]
        behind, ahead = inner - u[:-2], u[2:] - inner
        change = 0.1 * (ahead - behind) - 0.2 * inner * jnp.where(inner > 0, behind, ahead)
        return u + jnp.pad(change, 1), None

    u, _ = lax.scan(recomputed(advance), start, length=steps)
    return jnp.sum((u - target) ** 2)


def kepler(eccentricities, mean_anomalies):
    def advance(anomalies, _):
        errors = anomalies - eccentricities * jnp.sin(anomalies) - mean_anomalies
        return anomalies - errors / (1 - eccentricities * jnp.cos(anomalies)), None

    anomalies, _ = lax.scan(advance, mean_anomalies, length=NEWTON_STEPS, unroll=True)
    return jnp.mean(1 - eccentricities * jnp.cos(anomalies))


def conjugate_gradients(absorption, source):
    def advance(state, _):
        x, residual, direction, previous = state
        padded = jnp.pad(direction, 1)
        image = (2 + absorption) * direction - padded[:-2] - padded[2:]
        step = previous / (direction @ image)
        residual -= step * image
        error = residual @ residual
        following = residual + error / previous * direction
        return (x + step * direction, residual, following, error), None

    start = jnp.zeros_like(source), source, source, source @ source
    (x, *_), _ = lax.scan(recomputed(advance), start, length=CONJUGATE_GRADIENT_STEPS)
    return x @ x


def spring_mesh(positions, springs, rest_lengths):
    apart = positions[springs[:, 0]] - positions[springs[:, 1]]
    return 0.5 * jnp.sum((jnp.linalg.norm(apart, axis=1) - rest_lengths) ** 2)


def pendulum(parameters, observed):
    stiffness, damping, drive, start = parameters
    dt = 0.01

    def advance(state, torque):
        angle, speed = state
        half_angle = angle + 0.5 * dt * speed
        half_speed = speed + 0.5 * dt * (torque - stiffness * jnp.sin(angle) - damping * speed)
        angle += dt * half_speed
        speed += dt * (torque - stiffness * jnp.sin(half_angle) - damping * half_speed)
        return (angle, speed), angle

    torques = drive * jnp.cos(0.7 * dt * jnp.arange(observed.size))
    _, angles = lax.scan(advance, (start, 0.0), torques)
    return jnp.mean((angles - observed) ** 2)


PORTS = {
    "gaussian_mixture": gaussian_mixture,
    "gaussian_mixture_by_component": gaussian_mixture,
    "lstm": lstm,
    "soft_dtw": soft_dtw,
    "garch": garch,
    "hidden_markov": hidden_markov,
    "n_body": n_body,
    "reaction_diffusion": reaction_diffusion,
    "burgers": burgers,
    "kepler": kepler,
    "conjugate_gradients": conjugate_gradients,
    "spring_mesh": spring_mesh,
    "pendulum": pendulum,
}


def gradient_call(function, *arguments):
    """A call for the value and the gradient, on arguments that are already on the device."""
    static = [i for i, each in enumerate(arguments) if isinstance(each, int | float)]
    compiled = jax.jit(jax.value_and_grad(function), static_argnums=static)
    placed = [each if i in static else jax.device_put(each) for i, each in enumerate(arguments)]
    return lambda: jax.block_until_ready(compiled(*placed))


def bundle_call(parameters, camera_count, camera_index, point_index, observed):
    """A call for the sparse Jacobian, whose structure is worked out once."""
    indices, starts = bundle_structure(camera_count, camera_index, point_index)
    shape = observed.size, parameters.size
    compiled = jax.jit(bundle_blocks, static_argnums=1)
    parameters, camera_index, point_index = jax.device_put((parameters, camera_index, point_index))

    def call():
        blocks = np.asarray(compiled(parameters, camera_count, camera_index, point_index))
        return scipy.sparse.csr_array((blocks.ravel(), indices, starts), shape)

    return call
