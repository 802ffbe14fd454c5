"""Every kind of work, against the fastest peer at equal accuracy.

env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE python -m experiments.race [--intelex PYTHON]
"""

import argparse
import contextlib
import json
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np

from experiments.race import likelihoods, repeated, squares
from experiments.race.timing import Clock, Contest, Row, Timing
from experiments.report import describe_setup, markdown_table

USUAL = [*likelihoods.ROWS, *squares.ROWS, *repeated.ROWS]
ROWS = [*USUAL, *likelihoods.AWKWARD]
HEADER = ["work", "input", "fastest peer", "its ms", "jaxreg's ms", "speed-up", "target"]
HEADER += ["estimator", "default `tol`", "first call, s", "passes"]
# A peer is dropped once it takes this many times as long as the best one so far.
PATIENCE = 1.3
INTELEX_SECONDS = 120


def race_peers(clock: Clock, peers: dict, give_up: float = np.inf) -> dict[str, Timing]:
    timings = {}
    for name, entrant in peers.items():
        if timing := clock.race(entrant, give_up):
            timings[name], give_up = timing, min(give_up, PATIENCE * timing.seconds)
    return timings


def fastest_peer(row: Row, contest: Contest, clock: Clock, options) -> tuple[str, float]:
    here = {name: run for name, run in contest.peers.items() if not name.startswith("intelex")}
    timings = race_peers(clock, here)
    if options.intelex and len(here) < len(contest.peers):
        request = [
            ROWS.index(row),
            options.seed,
            clock.least,
            PATIENCE * min(timings.values()).seconds,
        ]
        command = [options.intelex, "-m", "experiments.race", "--as-intelex", json.dumps(request)]
        with contextlib.suppress(subprocess.TimeoutExpired):
            found = json.loads(subprocess.check_output(command, timeout=INTELEX_SECONDS))
            timings |= {name: Timing(*timing) for name, timing in found.items()}
    print(
        row.work,
        row.input,
        {name: round(t.seconds, 5) for name, t in timings.items()},
        file=sys.stderr,
    )
    name = min(timings, key=timings.get)
    return name, timings[name].seconds


def as_intelex(index: int, seed: int, least: float, give_up: float) -> None:
    contest = ROWS[index].make(seed)
    peers = {name: run for name, run in contest.peers.items() if name.startswith("intelex")}
    print(json.dumps(race_peers(Clock(contest.objective, least), peers, give_up)))


def measure(row: Row, options) -> tuple[float, list[str]]:
    """The speed-up, and the row of the table."""
    import jax

    contest = row.make(options.seed)
    clock = Clock(contest.objective, contest.objective(contest.exact()))
    peer, peer_seconds = fastest_peer(row, contest, clock, options)
    jax.clear_caches()  # so that the first call compiles
    main, *others = contest.ours.values()
    ours, default = clock.race(main), clock.best(main, None)
    assert ours, f"jaxreg did not close the gap on {row.work}"
    others = [clock.race(entrant).seconds for entrant in others]
    one_pass = contest.one_pass and min(timeit.repeat(contest.one_pass, number=1, repeat=5))
    seconds = min(ours.seconds, default.seconds)
    speed_up = peer_seconds / seconds
    return speed_up, [
        *(row.work, row.input, peer, milliseconds(peer_seconds), milliseconds(seconds)),
        f"**{speed_up:.1f}x**",
        f"{row.target:g}x" + " (missed)" * (speed_up < row.target),
        *(
            f"{peer_seconds / others[0]:.1f}x" if others else "",
            f"{peer_seconds / default.seconds:.1f}x",
        ),
        f"{ours.first_seconds:.2g}",
        f"{seconds / one_pass:.0f}" if one_pass and one_pass > 1e-3 else "",
    ]


def milliseconds(seconds: float) -> str:
    return f"{float(f'{1000 * seconds:.3g}'):,g}"


def plot(rows: list[Row], speed_ups: list[float], path: Path) -> None:
    from jaxreg.figures import new_figure

    figure, axes = new_figure(width=9)
    figure.set_figheight(1 + 0.23 * len(rows))
    labels, targets = [f"{row.work}: {row.input}" for row in rows], [row.target for row in rows]
    colours = np.where(np.array(speed_ups) >= targets, "C0", "C1")
    axes.barh(labels, np.array(speed_ups) - 1, left=1, color=colours)
    axes.plot(targets, labels, "k|", label="target")
    axes.set(xscale="log", xlabel="speed-up over the fastest peer", ylim=(len(rows), -1))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", help="race only the rows that begin so")
    parser.add_argument("--intelex", metavar="PYTHON", help="a Python with scikit-learn-intelex")
    parser.add_argument("--as-intelex", help=argparse.SUPPRESS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plot", type=Path, default=Path("results/race.png"))
    options = parser.parse_args()
    if options.as_intelex:
        as_intelex(*json.loads(options.as_intelex))
        return

    rows = [
        row for row in ROWS if f"{row.work}: {row.input}".startswith(tuple(options.works))
    ] or USUAL
    print(describe_setup("scikit-learn", "optax"), markdown_table(HEADER, []), sep="\n\n")
    speed_ups = []
    for row in rows:
        speed_up, cells = measure(row, options)
        print(f"| {' | '.join(cells)} |", flush=True)
        speed_ups.append(speed_up)
    plot(rows, speed_ups, options.plot)


if __name__ == "__main__":
    main()
