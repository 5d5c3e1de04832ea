"""The fastest eager PyTorch that we could write for three of the ops: what benchmark_ops.py races them against."""

import torch


def normals_by_coordinate(xyz, faces):
    """x, y and z as separate (B,N) planes, so that every step is contiguous. The fastest form on a CPU."""
    corners = [column.expand(len(xyz), -1) for column in faces.T.contiguous()]
    planes = xyz.permute(2, 0, 1).contiguous().unbind()
    at = [[plane.gather(1, corner) for corner in corners] for plane in planes]
    p, q = [v[2] - v[1] for v in at], [v[0] - v[1] for v in at]
    sums = []
    for i, j in [(1, 2), (2, 0), (0, 1)]:
        face, total = torch.addcmul(p[i] * q[j], p[j], q[i], value=-1), torch.zeros_like(planes[0])
        for corner in corners:
            total.scatter_add_(1, corner, face)
        sums.append(total)
    x, y, z = sums
    per_length = (x * x).addcmul(y, y).addcmul(z, z).clamp_min(1e-30).rsqrt()
    return torch.stack([x * per_length, y * per_length, z * per_length], -1)


def normals_by_corner(xyz, faces):
    """The usual form. It launches the fewest kernels, which is what counts on a GPU."""
    v0, v1, v2 = xyz.index_select(1, faces.T.flatten()).chunk(3, 1)
    face = torch.linalg.cross(v2 - v1, v0 - v1)
    total = torch.zeros_like(xyz).index_add_(1, faces.T.flatten(), face.repeat(1, 3, 1))
    return torch.nn.functional.normalize(total, dim=-1, eps=1e-15)


def closest_rotation(A):
    U, _, Vh = torch.linalg.svd(A)
    sign = (_determinant(U) * _determinant(Vh)).detach()[..., None, None]
    return U @ Vh + (sign - 1) * U[..., 2:] * Vh[..., 2:, :]


class Rigidity:
    """The same energy, face by face and with the batch last. The rotations are constants, so the SVD has no backward.

    It takes the energy from the covariance's trace, which is quicker than our residuals and cancels near rest.
    """

    def __init__(self, rest, faces):
        self.corners, count = faces.T.contiguous(), len(rest)
        points = rest[faces]
        u, v = points[:, 1] - points[:, 0], points[:, 2] - points[:, 0]
        uu, uv, vv = (u * u).sum(1), (u * v).sum(1), (v * v).sum(1)
        # A face's three sides, with half their cotangents, make one quadratic form in two of them.
        area = torch.linalg.cross(u, v).norm(dim=1)
        self.form = torch.stack([vv, -uv, -uv, uu], 1).view(-1, 2, 2) / (2 * area)[:, None, None]
        self.weighted = torch.stack([u, v], 2) @ self.form
        self.at_rest, self.count = area.sum(), count

    def __call__(self, x):
        flat = x.permute(1, 2, 0).reshape(self.count, -1)
        first, second, third = (flat.index_select(0, corner) for corner in self.corners)
        sides = torch.stack([second - first, third - first], 1)
        of_faces = self.weighted @ sides
        sums = sum(of_faces.new_zeros(self.count, 3, flat.shape[1]).index_add_(0, c, of_faces) for c in self.corners)
        covariance = sums.view(self.count, 3, 3, -1).permute(3, 0, 1, 2)
        with torch.no_grad():
            U, _, Vh = torch.linalg.svd(covariance)
            U[..., 2] *= _determinant(U)[..., None] * _determinant(Vh)[..., None]
            rotations = U @ Vh
        squares = (self.form @ sides * sides).view(-1, len(x)).sum(0)
        return 3 * (squares + self.at_rest) - 2 * (rotations * covariance).sum((1, 2, 3))


def _determinant(A):
    return (A[..., 0, :] * torch.linalg.cross(A[..., 1, :], A[..., 2, :])).sum(-1)
