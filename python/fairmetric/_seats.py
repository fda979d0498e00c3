"""Numbers the workers that share a host's cards, so that each can take its own."""

import os
import socket
from itertools import count

from distributed import Client, get_worker

# A host, and what `CUDA_VISIBLE_DEVICES` leaves of its cards. Workers that each have their own
# list, as by Dask-CUDA, all have the first seat, and so take the first card of that list.
Cards = tuple[str, str | None]


def _cards() -> Cards:
    return socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES")


def own_seat(seats: dict[str, int]) -> int:
    """The seat of the worker that runs this task. One that has only just joined has the first."""
    return seats.get(get_worker().address, 0)


class Seats:
    """A worker keeps its seat, and one that joins takes the lowest that is free."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._taken: dict[str, tuple[Cards, int]] = {}

    def by_address(self) -> dict[str, int]:
        live = self._client.nthreads()
        self._taken = {address: own for address, own in self._taken.items() if address in live}
        if new := [address for address in live if address not in self._taken]:
            # A worker that dies meanwhile needs no seat.
            found = self._client.run(_cards, workers=new, on_error="ignore")
            for address, (host, visible) in sorted(found.items()):
                cards, taken = (host, visible), set(self._taken.values())
                self._taken[address] = cards, next(n for n in count() if (cards, n) not in taken)
        return {address: seat for address, (_, seat) in self._taken.items()}
