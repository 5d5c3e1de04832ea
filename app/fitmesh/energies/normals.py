"""Agreement of the source's normals with the target's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.interface import Iteration
from fitmesh.geometry.devices import CPU, Device


@dataclass(frozen=True)
class NormalAgreement:
    """The squared sine of the angle between the normals at each spot on a source triangle and at its partner.

    The residual is the surface's slope against the partner's tangent plane, in its steepest direction. It changes as
    the triangle tilts, so the coefficients are the gradients of the barycentric coordinates.
    """

    weight: float  # Times the squared scale, like the strain of the same turn.
    kernel: str = "soft"
    device: Device = CPU

    def residuals(self, iteration: Iteration) -> Iterator[Residuals]:
        pairs = iteration.correspondences[0].thinned(3)  # Normals vary slowly, so fewer pairs will do.
        count, positions = len(pairs.corners), iteration.deformation.positions()
        coefficients, offsets = self.device.empty_array(2, count, 3)
        self.device.native.normal_residuals(
            vertices=positions,
            corners=pairs.corners,
            normals=pairs.normals,
            target_normals=pairs.target_normals,
            coefficients=coefficients,
            offsets=offsets,
        )
        weights = self.weight * iteration.scale**2 * pairs.robust(self.kernel)
        yield Residuals(pairs.corners, coefficients, offsets, pairs.target_normals, weights, 0 * weights)
