"""Four programs of benchmarks/gradient_programs.py, rewritten for speed in eager PyTorch."""

import scipy.sparse
import torch
from benchmarks.gradient_programs import bundle_structure
from torch.linalg import cross
from torch.nn.functional import pad

torch.set_default_dtype(torch.float64)


def gaussian_mixture(model, points):
    logits, means, log_diagonals = model["logits"], model["means"], model["log_diagonals"]
    components, size = means.shape
    rows, columns = torch.tril_indices(size, size, -1)
    factors = torch.diag_embed(log_diagonals.exp())
    factors[:, rows, columns] = model["below"]
    # Whitening points and means apart makes one large matrix product of many small ones.
    centres = (factors @ means[:, :, None]).flatten()
    whitened = torch.addmm(-centres, points, factors.view(-1, size).T).view(-1, components, size)
    scores = logits + log_diagonals.sum(dim=1) - 0.5 * whitened.square().sum(dim=2)
    total = scores.logsumexp(dim=1).sum()
    return total - len(points) * logits.logsumexp(dim=0) - 0.5 * factors.square().sum()


def lstm(model, sequence):
    layer = torch.nn.LSTM(sequence.shape[1], model["recurrent"].shape[1], device="meta")
    weights = {
        "weight_ih_l0": model["input"],
        "weight_hh_l0": model["recurrent"],
        "bias_ih_l0": model["bias"],
        "bias_hh_l0": torch.zeros_like(model["bias"]),
    }
    hiddens, _ = torch.func.functional_call(layer, weights, sequence[:-1])
    errors = hiddens @ model["output"].T - sequence[1:]
    return errors.square().sum() / len(errors)


def soft_dtw(x, y, gamma):
    far = -1e30  # Infinity would give NaN derivatives in the cells outside the table.
    columns = torch.arange(len(x) + len(y) - 1)[:, None] - torch.arange(len(x))
    inside = (columns >= 0) & (columns < len(y))
    # In units of -gamma the soft minimum is logaddexp, which saves operations at every step.
    scores = torch.where(inside, (x - y[columns.clamp(0, len(y) - 1)]).square() / -gamma, far)
    old = torch.full((len(x),), far)
    corner = pad(old[1:], (1, 0))
    for diagonal in scores:
        above = pad(old, (1, -1), value=far)
        old = diagonal + torch.logaddexp(torch.logaddexp(corner, above), old)
        corner = above
    return -gamma * old[-1]


def rotate(rotations, points):
    angles_squared = rotations.square().sum(dim=1, keepdim=True)
    small = angles_squared < 1e-16
    angles = torch.where(small, 1.0, angles_squared).sqrt()  # The unused side must stay finite.
    axes, cosines = rotations / angles, angles.cos()
    along = (1 - cosines) * (axes * points).sum(dim=1, keepdim=True)
    rotated = cosines * points + angles.sin() * cross(axes, points) + along * axes
    return torch.where(small, points + cross(rotations, points), rotated)


def project(views):
    rotations, shifts, focal, first, second, points = views.split([3, 3, 1, 1, 1, 3], dim=1)
    across, depths = (rotate(rotations, points) + shifts).split([2, 1], dim=1)
    projected = across / depths
    radii_squared = projected.square().sum(dim=1, keepdim=True)
    return focal * (1 + radii_squared * (first + second * radii_squared)) * projected


def bundle_blocks(parameters, camera_count, camera_index, point_index):
    cameras = parameters[: 9 * camera_count].view(-1, 9)
    points = parameters[9 * camera_count :].view(-1, 3)
    views = torch.cat([cameras[camera_index], points[point_index]], dim=1).requires_grad_()
    # Observations are independent, so one backward pass per coordinate gives all their blocks.
    totals = project(views).sum(dim=0)
    rows = [torch.autograd.grad(total, views, retain_graph=True)[0] for total in totals]
    return torch.stack(rows, dim=1)


PORTS = {
    "gaussian_mixture": gaussian_mixture,
    "gaussian_mixture_by_component": gaussian_mixture,
    "lstm": lstm,
    "soft_dtw": soft_dtw,
}


def gradient_call(function, first, *others):
    """A call for the value and the gradient, on arguments that are already tensors."""
    if isinstance(first, dict):
        first = {name: torch.tensor(array, requires_grad=True) for name, array in first.items()}
    else:
        first = torch.tensor(first, requires_grad=True)
    others = [each if isinstance(each, int | float) else torch.tensor(each) for each in others]

    def call():
        value = function(first, *others)
        if isinstance(first, dict):
            gradients = torch.autograd.grad(value, list(first.values()))
            return value.item(), dict(zip(first, gradients, strict=True))
        return value.item(), torch.autograd.grad(value, first)[0]

    return call


def bundle_call(parameters, camera_count, camera_index, point_index, observed):
    """A call for the sparse Jacobian, whose structure is worked out once."""
    indices, starts = bundle_structure(camera_count, camera_index, point_index)
    shape = observed.size, parameters.size
    parameters = torch.tensor(parameters)
    camera_index, point_index = torch.tensor(camera_index), torch.tensor(point_index)

    def call():
        blocks = bundle_blocks(parameters, camera_count, camera_index, point_index).numpy()
        return scipy.sparse.csr_array((blocks.ravel(), indices, starts), shape)

    return call
