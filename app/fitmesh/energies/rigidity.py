"""The as-rigid-as-possible energy, as a PyTorch module."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from fitmesh.geometry.neighbourhoods import Neighbourhoods, build_neighbourhoods, half_cotangents
from fitmesh.native.lists import group
from fitmesh.ops import rigidity as op
from fitmesh.ops import structures
from fitmesh.ops.adjacency import packed_faces
from fitmesh.ops.arguments import as_array, as_tensor, floats, triangles, vertex_numbers
from fitmesh.ops.dispatch import in_forward_mode

_LISTS = op.Cells._fields[2:]
_EDGES = "weights", "offsets", "ends", "faces", "sides"  # In a state_dict. The other lists follow from these.


class Evaluation(NamedTuple):
    energy: Tensor  # (...)
    energies: Tensor  # (...,N), with the vertex weights
    gradient: Tensor  # (...,N,3)
    rotations: Tensor  # (...,N,3,3)


class Rigidity(nn.Module):
    """The sum over vertices of the least, over rotations R, of the sum of w |e' - R e|^2 over a vertex's edges.

    rest:           (N,3), or (B,N,3) for a rest shape each, or PyTorch3D's Meshes or Pointclouds. If it requires a
                    gradient it gets one, through the cotangent weights too; otherwise it is copied.
    faces:          (M,3), or (B,M,3) for faces each; None for a cloud.
    neighbourhood:  "spokes_and_rims" (the default for a mesh), "one_ring", "k_ring" (of `rings`), "nearest" (of
                    `neighbours`; the default for a cloud), or another Rigidity's `neighbourhoods`, weights and all.
    edge_weights:   "cotangent" or "uniform". k_ring and nearest are always uniform.
    vertex_weights: (...,N) factors on the vertices' energies. The attribute of this name may be set at any time.

    The state_dict holds the rest shape, its neighbourhoods and the vertex weights. Half precision is not taken on.
    """

    _version = 2  # Of the state_dict. That of version 1 held only parameters.

    rest: Tensor
    vertex_weights: Tensor | None
    _weights: Tensor
    _offsets: Tensor
    _ends: Tensor
    _faces: Tensor
    _sides: Tensor | None
    _stencil: op.Stencil | None = None

    def __init__(
        self,
        rest: Any,
        faces: Any = None,
        *,
        neighbourhood: str | Neighbourhoods | None = None,
        edge_weights: str = "cotangent",
        rings: int = 2,
        neighbours: int = 8,
        vertex_weights: Any = None,
    ) -> None:
        super().__init__()
        rest, faces, self._sizes = _as_one_mesh(rest, faces)
        self._keep("rest", rest, rest.device)
        self._keep("vertex_weights", vertex_weights, rest.device)
        points = as_array(self._packed_rest())
        if not np.isfinite(points).all():
            raise ValueError(f"rest is not finite at vertex {np.argwhere(~np.isfinite(points))[0, 0]}.")

        if isinstance(neighbourhood, Neighbourhoods):
            cells, sides = neighbourhood, None
        else:
            cells = build_neighbourhoods(
                points, faces, neighbourhood, edge_weights, rings=rings, neighbours=neighbours, sizes=self._sizes
            )
            sides = cells.sides
        self._set_edges(cells, _checked_lists(cells, len(points)) | {"faces": faces, "sides": sides})

    def forward(self, x: Any, per_vertex: bool = False) -> Tensor:
        """x (...,N,3), Meshes or Pointclouds -> the energy (...), or with `per_vertex` that of each vertex (...,N)."""
        x, shape = self._positions(x)
        cells = self._cells(x)
        if not per_vertex and self.vertex_weights is None and op.has_shortcut(x, cells):
            stencil = self._stencil
            if stencil is None or not stencil.rest.equals(cells.rest):
                stencil = self._stencil = op.Stencil.of(cells)
            return op.summed_rigidity(x, cells, stencil, self._sizes)
        energies = self._weighted(op.rigidity(x, cells).reshape(shape))
        return energies if per_vertex else self._total(energies)

    def rotations(self, x: Any) -> Tensor:
        """x -> (...,N,3,3): the rotation that best takes each neighbourhood from rest to x. Differentiable."""
        x, shape = self._positions(x)
        return op.rotations(x, self._cells(x)).reshape(*shape, 3, 3)

    def evaluate(self, x: Any) -> Evaluation:
        """The energy, its gradient and the rotations at once, without autograd: for solvers."""
        with torch.no_grad():
            x, shape = self._positions(x)
            factors = self._weighted(x.new_ones(shape))
            energies, gradient, rotations = op.evaluate(x.detach(), self._cells(x), factors.reshape(x.shape[:-1]))
            energies = energies.view(shape) * factors
            return Evaluation(self._total(energies), energies, gradient.view(*shape, 3), rotations.view(*shape, 3, 3))

    def _apply(self, fn: Callable[[Tensor], Tensor], *arguments: Any, **more: Any) -> Any:
        """Half precision would round the edges away, and `.type()` or `.to_empty()` would change vertex numbers."""

        def precisely(tensor: Tensor) -> Tensor:
            converted = fn(tensor)
            return converted if converted.dtype in (torch.float32, torch.float64) else tensor.to(converted.device)

        lists = {name: self._buffers[name] for name in (*(f"_{name}" for name in _LISTS), "_sides", "_faces")}
        super()._apply(precisely, *arguments, **more)
        self._stencil = None
        for name, tensor in lists.items():
            stays = tensor is None or self._weights.is_meta
            self._buffers[name] = tensor if stays else cast(Tensor, tensor).to(self._weights.device)
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for name in "rest", "vertex_weights":
            if (tensor := self._buffers.get(name)) is not None:
                destination[prefix + name] = tensor if keep_vars else tensor.detach()
        for name in _EDGES:  # These are copies, since the kernels trust the lists and a moving average writes to them.
            tensor = self._edge_weights(self._packed_rest()) if name == "weights" else self._buffers[f"_{name}"]
            if tensor is not None:
                destination[prefix + name] = tensor.detach().clone()

    def _load_from_state_dict(  # type: ignore[override]
        self,
        state: dict[str, Any],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        rest = state.get(prefix + "rest")
        names = [name for name in ("rest", "vertex_weights") if name in self._buffers] + list(_EDGES)
        given = {name: state.pop(prefix + name) for name in names if prefix + name in state}
        if "ends" in given or metadata.get("version", 1) > 1:
            optional = {"faces", "sides"} | ({"vertex_weights"} if self.vertex_weights is None else set())
            missing += [prefix + name for name in names if name not in given and name not in optional]
        elif rest is None:
            warnings.warn(f"The checkpoint has no {prefix}rest, so this Rigidity keeps its own shape.", stacklevel=2)
        try:
            if rest is not None and rest.shape != self.rest.shape:
                raise ValueError(f"rest has shape {tuple(rest.shape)}, and this module's {tuple(self.rest.shape)}.")
            edges = _checked_edges(given, len(self._offsets) - 1) if {*_EDGES[:3]} <= given.keys() else None
        except (ValueError, TypeError, IndexError) as problem:
            return errors.append(f"Cannot load the Rigidity {prefix.rstrip('.')!r}: {problem}")

        super()._load_from_state_dict(state, prefix, metadata, strict, missing, unexpected, errors)
        with torch.no_grad():
            if "rest" in given and metadata.get("assign_to_params_buffers"):
                self.rest = given["rest"]
            elif "rest" in given:
                self.rest.copy_(given["rest"])
            if "vertex_weights" in given:
                self._keep("vertex_weights", given["vertex_weights"].detach(), self.rest.device)
            if edges:
                self._set_edges(*edges)
            elif rest is not None and self._sides is not None:
                self._weights, self._stencil = self._cotangent_weights(self._packed_rest()).to(self.rest), None

    def _set_edges(self, cells: Neighbourhoods, lists: dict[str, Any]) -> None:
        self.neighbourhoods, self._stencil = cells, None
        self._spokes_only = bool((lists["ends"][:, 0] == lists["owners"]).all())
        for name, array in lists.items():
            tensor = None if array is None else torch.from_numpy(array).to(self.rest.device)
            self.register_buffer(f"_{name}", tensor, persistent=False)
        weights = torch.from_numpy(cells.weights).to(self.rest.dtype).to(self.rest.device)
        self.register_buffer("_weights", weights, persistent=False)

    def _keep(self, name: str, value: Any, device: torch.device) -> None:
        if isinstance(value, nn.Parameter):
            return self.register_parameter(name, value)
        if value is not None:
            value = as_tensor(value).to(device)
            value = value if value.requires_grad else value.clone()  # The caller may go on to optimise it in place.
        self.register_buffer(name, value, persistent=False)

    def _packed_rest(self) -> Tensor:
        if self._sizes is None or self.rest.numel() == 3 * sum(self._sizes):
            return self.rest.flatten(0, -2)
        return self.rest.expand(len(self._sizes), -1, 3).flatten(0, 1)

    def _positions(self, x: Any) -> tuple[Tensor, tuple[int, ...]]:
        """x with a batch of different meshes packed into one, and the shape of its per-vertex results."""
        sizes, count = self._sizes, len(self._offsets) - 1
        expected = sizes or (count,)
        if structures.is_structure(x):
            x, _, given = structures.unpack(x)
            if given != (sizes or expected * len(given)):
                raise ValueError(f"x has members of {list(given)} vertices, but the rest shape has {list(expected)}.")
            if len(set(expected)) == 1:
                x = x.reshape(len(given), expected[0], 3)
        if sizes is not None and len(set(sizes)) == 1:
            x = floats("x", x, len(sizes), sizes[0], 3)
            return x.flatten(-3, -2), tuple(x.shape[:-1])
        x = floats("x", x, count, 3)
        return x, tuple(x.shape[:-1])

    def _cells(self, x: Tensor) -> op.Cells:
        if x.device != self.rest.device:
            raise ValueError(f"x is on {x.device} and the Rigidity on {self.rest.device}. Move it with .to(x.device).")
        rest = self._packed_rest()
        lists: list[Any] = [self._buffers[f"_{name}"] for name in _LISTS]  # A module's attributes are slow to look up.
        return op.Cells(rest.to(x.dtype), self._edge_weights(rest).to(x.dtype), *lists)

    def _edge_weights(self, rest: Tensor) -> Tensor:
        follows_rest = self._sides is not None and (rest.requires_grad or in_forward_mode())
        return self._cotangent_weights(rest) if follows_rest else self._weights

    def _cotangent_weights(self, rest: Tensor) -> Tensor:
        precise, sides = torch.float32 if rest.device.type == "mps" else torch.float64, cast(Tensor, self._sides)
        shares = half_cotangents(rest.to(precise), self._faces.long()).repeat_interleave(3, 0).flatten()
        weights = shares.new_zeros(len(self._weights) + 1).index_add(0, sides.long().flatten() + 1, shares)[1:]
        return weights.clamp_min(0) if self._spokes_only else weights

    def _weighted(self, energies: Tensor) -> Tensor:
        if self.vertex_weights is None:
            return energies
        given, needed = self.vertex_weights.shape, energies.shape
        if len(given) > len(needed) or any(n not in (1, size) for n, size in zip(given[::-1], needed[::-1])):
            raise ValueError(f"vertex_weights of shape {tuple(given)} do not fit vertices of shape {tuple(needed)}.")
        return energies * self.vertex_weights.to(energies)

    def _total(self, energies: Tensor) -> Tensor:
        is_packed = self._sizes is not None and len(set(self._sizes)) > 1
        return op.sums(energies, self._sizes if is_packed else None)


def _as_one_mesh(rest: Any, faces: Any) -> tuple[Tensor, np.ndarray | None, tuple[int, ...] | None]:
    """The rest tensor, faces numbered through the whole batch, and its members' sizes (None for a single shape)."""
    if structures.is_structure(rest):
        rest, faces, sizes = structures.unpack(rest)
        faces = None if faces is None else vertex_numbers("faces", faces, len(rest))
        return floats("rest", rest, "N", 3), faces, sizes if len(sizes) > 1 else None
    rest = floats("rest", as_tensor(rest), "N", 3)
    count, faces = rest.shape[-2], None if faces is None else triangles(faces)
    batches = {len(part) for part in (rest, faces) if part is not None and part.ndim == 3}
    if rest.ndim > 3 or len(batches - {1}) > 1 or 0 in batches:
        shapes = tuple(rest.shape), None if faces is None else tuple(faces.shape)
        raise ValueError(
            "rest must be (N, 3) or (B, N, 3), and faces (M, 3) or (B, M, 3), not {} and {}.".format(*shapes)
        )
    faces = None if faces is None else vertex_numbers("faces", faces, count).copy()
    batch = max(batches, default=1)
    if batch == 1:
        return rest, None if faces is None else faces.reshape(-1, 3), None
    if faces is not None:
        faces = packed_faces(np.broadcast_to(faces, (batch, *faces.shape[-2:])), count)
    return rest, faces, (count,) * batch


def _checked_edges(state: dict[str, Tensor], count: int) -> tuple[Neighbourhoods, dict[str, Any]]:
    """The arguments of `_set_edges`, from a state_dict."""
    arrays: list[Any] = [as_array(state[name]).copy() if name in state else None for name in _EDGES[1:]]
    offsets, ends, faces, sides = arrays
    cells = Neighbourhoods(offsets, ends, as_array(state["weights"].cpu().double()).copy(), sides)
    return cells, _checked_lists(cells, count) | {"faces": faces, "sides": sides}


def _checked_lists(cells: Neighbourhoods, count: int) -> dict[str, Any]:
    """The kernels trust these lists, so a record that a user made is checked like any other input."""
    offsets, ends = np.asarray(cells.offsets), vertex_numbers("the neighbourhoods' ends", cells.ends, count)
    fits = offsets.shape == (count + 1,) and offsets[0] == 0 and (np.diff(offsets) >= 0).all()
    if not fits or ends.shape != (offsets[-1], 2) or cells.weights.shape != (offsets[-1],):
        raise ValueError(f"These neighbourhoods are not those of a shape with {count} vertices.")
    return dict(zip(_LISTS, (offsets.astype(np.int32), ends.copy(), cells.owners, *group(ends, count))))
