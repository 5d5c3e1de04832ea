"""The fastest eager PyTorch that we could write for two of the ops: what benchmark_ops.py races them against."""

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


class Rigidity:
    """The same energy on the same merged edges. The rotations are constants, so the SVD needs no backward."""

    def __init__(self, rest, neighbourhoods):
        lists = *neighbourhoods.ends.T, neighbourhoods.owners
        self.heads, self.tails, self.owners = (torch.tensor(part, device=rest.device).long() for part in lists)
        self.weights = torch.tensor(neighbourhoods.weights).to(rest)
        self.rest_edges = (rest[self.heads] - rest[self.tails]).T.contiguous()
        self.weighted = self.rest_edges * self.weights

    def __call__(self, x):
        batch, count, _ = x.shape
        planes = x.transpose(1, 2).contiguous()
        edges = planes.gather(2, self.heads.expand(batch, 3, -1)) - planes.gather(2, self.tails.expand(batch, 3, -1))
        with torch.no_grad():
            owners = self.owners.expand(batch, 3, 3, -1)
            covariance = x.new_zeros(batch, 3, 3, count).scatter_add_(3, owners, edges[:, :, None] * self.weighted)
            U, _, Vh = torch.linalg.svd(covariance.permute(0, 3, 1, 2))
            U[..., 2] *= _determinant(U)[..., None] * _determinant(Vh)[..., None]
            rotations = (U @ Vh).permute(0, 2, 3, 1).contiguous().gather(3, owners)
            turned = rotations.mul_(self.rest_edges).sum(2)
        return ((edges - turned).square() @ self.weights).sum(1)


def _determinant(A):
    return (A[..., 0, :] * torch.linalg.cross(A[..., 1, :], A[..., 2, :])).sum(-1)
