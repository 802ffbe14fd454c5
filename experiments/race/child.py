"""A process that runs entrants. For each line of JSON that names a job, it prints another."""

import contextlib
import json
import pickle
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from experiments.race import likelihoods, repeated, squares, unpenalised
from experiments.race.timing import Clock, Contest, fastest_repeat, megabytes, timed

ROWS = [*likelihoods.ROWS, *unpenalised.ROWS, *squares.ROWS, *repeated.ROWS]
#: Roughly what a package's first call spends on compiling or starting up, in seconds.
STARTUP = {"optax": 1.5, "optimistix": 1.5, "skglm": 10, "sklearnex": 0.2, "glum": 0.1}


def store(data: tuple, folder: Path) -> None:
    for place, part in enumerate(data):
        if isinstance(part, np.ndarray):
            np.save(folder / f"{place}.npy", part)
        else:
            (folder / f"{place}.pickle").write_bytes(pickle.dumps(part))


def restore(folder: Path) -> list:
    """What the race itself has just stored. Arrays get memory of their own, as a user's have."""
    return [
        np.load(path) if path.suffix == ".npy" else pickle.loads(path.read_bytes())
        for path in sorted(folder.iterdir())
    ]


def tune(contest: Contest, least, name: str, limit: float) -> dict:
    """A peer's tolerance and warm time. A call that lasts over `limit` ends the process."""
    peer, clock = contest.peers[name], Clock(contest.objective, least, contest.target_gap)
    run, allowances = peer.loaded, [1 + 3 * STARTUP.get(peer.package, 0)]

    def limited(tol):
        # Left unhandled, the signal stops even a peer that never returns to Python.
        signal.setitimer(signal.ITIMER_REAL, limit + (allowances.pop() if allowances else 0.3))
        try:
            return run(tol)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    if peer.iterative:
        found = clock.race(limited, give_up=limit / 2 + 0.05, starts_slowly=peer.package in STARTUP)
    else:
        found = clock.best(limited, None)
    if found and found.gap < contest.target_gap:
        return {"tol": found.tol, "seconds": found.seconds}
    return {"out": "inaccurate or slow"}


def measure(contest: Contest, least, name: str, tol: float | None, repeat: bool) -> dict:
    entrant, began = (contest.ours | contest.peers)[name], time.perf_counter()
    run, imports = entrant.loaded, time.perf_counter() - began
    first, answer = timed(run, tol)
    found = {"imports": imports, "first": first, "megabytes": megabytes()}
    if repeat:
        found["repeat"] = fastest_repeat(run, tol)
    return found | {"gap": Clock(contest.objective, least).gap(answer)}


def find_least(contest: Contest) -> dict:
    answer = timed(lambda _: contest.exact(), None)[1]
    return {"least": np.asarray(contest.objective(answer)).tolist()}


def serve(row: int, folder: str) -> Iterator[dict]:
    contest = ROWS[row].contest(*restore(Path(folder)))
    for job, arguments in map(json.loads, sys.stdin):
        try:
            with contextlib.redirect_stdout(sys.stderr):
                reply = globals()[job](contest, **arguments)
        except ModuleNotFoundError as error:
            reply = {"out": f"absent ({error.name})"}
        yield reply


if __name__ == "__main__":
    for reply in serve(int(sys.argv[1]), sys.argv[2]):
        print(json.dumps(reply), flush=True)
