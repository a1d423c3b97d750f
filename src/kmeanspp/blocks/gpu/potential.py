"""The state of k-means++ seeding on a GPU."""

import numpy as np
import torch
from torch import Tensor

from kmeanspp.arrays import NO_FLOATS, NO_INDICES, Floats, Indices
from kmeanspp.blocks.gpu.rows import GpuRows, to_device, to_host
from kmeanspp.blocks.part import invert
from kmeanspp.blocks.potential import Potential
from kmeanspp.gpu_kernels import captures
from kmeanspp.gpu_kernels.codes import LONGEST
from kmeanspp.gpu_kernels.exact import measure
from kmeanspp.gpu_kernels.scoring import WORD, mark

_STRETCH = 1024
_BITS = WORD.value
_LEAST_ROOM = 1 << 24  # For pairs of a marked row and a proposal. There is also room for two for each row.


class Masses:
    """Weight times cost, to draw rows by. A long running sum on the device could differ from run to run."""

    def __init__(self, costs: Tensor, weights: Tensor | None) -> None:
        masses = costs if weights is None else costs * weights
        self._masses = torch.nn.functional.pad(masses, (0, -len(costs) % _STRETCH)).view(-1, _STRETCH)
        self._by_stretch = to_host(self._masses.sum(dim=1))
        self.total = float(self._by_stretch.sum())

    def locate(self, targets: Floats) -> Tensor:
        """The rows at which the running sum passes each target."""
        stretches, targets = (to_device(part, self._masses.device) for part in invert(self._by_stretch, targets))
        masses, places = self._masses[stretches], torch.arange(1, _STRETCH + 1, device=stretches.device)
        # The first past the target or, if rounding leaves none, the last that has any mass.
        claims = torch.where(masses.cumsum(dim=1) > targets[:, None], 3 * _STRETCH - places, places) * (masses > 0)
        return stretches * _STRETCH + claims.argmax(dim=1)


class Proposals:
    """One pass marks the rows that each proposal may capture. Those are listed and measured, as room allows."""

    def __init__(self, held: GpuRows, positions: Tensor, costs: Tensor, weights: Tensor | None) -> None:
        self._held, self._positions, self._costs, self._weights = held, positions, costs, weights
        count, n_words = len(positions), -(-len(positions) // _BITS)
        self._marks = torch.empty((n_words, len(costs)), dtype=torch.int32, device=held.device)
        radii = costs.sqrt().mul_(held.frame[1]).clamp_(max=10 * LONGEST.value).float()
        mark(held.codes, None, held.codes_for(positions), count, radii, self._marks.T)
        marked, room = to_host(torch.count_nonzero(self._marks, dim=1)), max(2 * len(costs), _LEAST_ROOM)
        self._words = n_words if _BITS * marked.sum() <= room else 1
        self._bits = min(_BITS, 1 << int(room // max(marked.max(), 1)).bit_length() - 1)
        self._first = -1  # Of the proposals that are listed.

    def list_for(self, proposal: int) -> int:
        """List this proposal's rows, with those of its neighbours, and return its list's number."""
        words, bits, device = self._words, self._bits, self._held.device
        first = proposal - proposal % (words * bits)
        if first != self._first:
            marks = self._marks[first // _BITS :][:words]
            word, rows = torch.nonzero(marks).T
            values = (1 << torch.arange(bits, device=device) + first % _BITS).int()
            bit, entry = torch.nonzero(marks[word, rows] & values[:, None]).T
            word, rows = word[entry], rows[entry]
            starts = torch.searchsorted(bit * words + word, torch.arange(bits * words + 1, device=device))
            squares = measure(self._held.rows, self._positions, first + word * _BITS + bit, rows)
            self._first, self._captures = first, captures.Captures(rows, squares, starts)
        word, bit = divmod(proposal - first, _BITS)
        return int(bit * words + word)

    def is_listed(self, proposal: int) -> bool:
        return proposal - proposal % (self._words * self._bits) == self._first

    def gains(self) -> Tensor:
        """For each list, shares that add up to what its proposal would save."""
        return captures.gains(self._captures, self._costs, self._weights)

    def accept(self, proposal: int) -> None:
        number = self.list_for(proposal)
        captures.lower(self._captures, number, self._costs)

    def all_gains(self) -> Floats:
        found = np.empty(len(self._positions))
        for proposal in range(len(found)):
            if not self.is_listed(proposal):
                self.list_for(proposal)
                gains = to_host(self.gains()).sum(axis=1)
            found[proposal] = gains[self.list_for(proposal)]
        return found


class GpuPotential(Potential):
    """A step waits for the device once, and learns both the proposals' gains and their own rows' costs."""

    capacity = 256

    def __init__(self, held: GpuRows, weights: Tensor | None) -> None:
        self._held, self._weights = held, weights
        self._costs = torch.ones(held.shape[0], dtype=torch.float64, device=held.device)
        self._rows, self._row_costs, self._gains = NO_INDICES, NO_FLOATS, NO_FLOATS

    def draw(self, uniforms: Floats) -> Indices | None:
        masses = Masses(self._costs, self._weights)
        return to_host(masses.locate(uniforms * masses.total)) if masses.total else None

    def costs_of(self, rows: Indices) -> Floats:
        places = self._rows.searchsorted(rows)
        if self._row_costs.size and (self._rows.take(places, mode="clip") == rows).all():
            return self._row_costs[places]
        return to_host(self._costs[to_device(rows, self._held.device)])

    def start(self, row: int) -> None:
        labels = torch.zeros(len(self._costs), dtype=torch.int32, device=self._held.device)
        self._costs = measure(self._held.rows, self._held.scaled(slice(row, row + 1)), labels)

    def screen(self, proposals: Indices) -> Floats:
        vars(self).pop("_proposals", None)  # Frees the old marks first.
        positions = self._held.scaled(to_device(proposals, self._held.device))
        self._proposals = Proposals(self._held, positions, self._costs, self._weights)
        self._rows, self._row_costs = np.sort(proposals), NO_FLOATS
        self._device_rows = to_device(self._rows, self._held.device)
        return np.full(len(proposals), np.inf)

    def gain(self, proposal: int) -> float:
        if not self._proposals.is_listed(proposal):
            self._proposals.list_for(proposal)
            self._look()
        return float(self._gains[self._proposals.list_for(proposal)])

    def accept(self, proposal: int) -> None:
        self._proposals.accept(proposal)
        self._look()

    def _look(self) -> None:
        shares, count = self._proposals.gains(), len(self._rows)
        both = to_host(torch.cat([self._costs[self._device_rows], shares.view(-1)]))
        self._row_costs, self._gains = both[:count], both[count:].reshape(shares.shape).sum(axis=1)
