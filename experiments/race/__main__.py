"""Every kind of work, as the first call in a new process, against the fastest peer.

    python -m experiments.race --glum PYTHON --intelex PYTHON --adelie PYTHON --skglm PYTHON

jaxreg runs at its defaults. Each peer gets the loosest tolerance, in steps of √10, that brings the
relative gap in the objective under 1e-8. Imports are timed apart. Entrants run without the
OPENBLAS_, XLA_ and JAX_ variables, so with no cache on disk. Needs Linux.

A figure is the median over the processes, in each of which a repeat is the best of 0.15 s of calls.
Targets judge `fit`; the estimator beside it runs in one process. `--only awkward` races four
unfriendly tables that are otherwise left out.
"""

import argparse
import contextlib
import json
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path
from subprocess import PIPE, Popen

from experiments.race import table
from experiments.race.child import ROWS, STARTUP, store
from experiments.race.timing import Contest, Entrant, Row, forget_settings
from experiments.report import add_race_options, describe_setup

#: A peer is dropped once a call takes this many times as long as the best first call so far.
PATIENCE = 2
#: No peer is waited for longer than this, in seconds.
LONGEST_CALL = 120
#: A peer's call that lasts longer than this, in seconds, is repeated in only one process.
LONG_CALL = 1.5


class Child(contextlib.ExitStack):
    """Asks a process in the entrant's interpreter, starting one if none is running."""

    def __init__(self, row: int, folder: str, options: argparse.Namespace):
        super().__init__()
        self.arguments, self.pythons = ["-m", "experiments.race.child", str(row), folder], options
        self.process = None

    def close(self) -> None:
        super().close()
        self.process = None

    def ask(self, entrant: Entrant, job: str, **arguments) -> dict:
        line = [getattr(self.pythons, entrant.package, sys.executable), *self.arguments]
        if not self.process or self.process.returncode is not None or self.process.args != line:
            self.close()
            self.process = self.enter_context(Popen(line, stdin=PIPE, stdout=PIPE, text=True))
        print(json.dumps([job, arguments]), file=self.process.stdin, flush=True)
        if reply := self.process.stdout.readline():
            return json.loads(reply)
        return {"out": "too slow" if self.process.wait() == -signal.SIGALRM else "crashed"}


def tune_peers(contest: Contest, child: Child) -> dict:
    """The least objective, how each peer fared, and those that may be fastest, cold or warm."""
    reference = child.ask(next(iter(contest.peers.values())), "find_least")
    if "out" in reference:
        return {"least": None, "trials": dict.fromkeys(contest.peers, reference), "finalists": []}
    trials, warm, cold = {}, {}, {}
    for name, peer in contest.peers.items():
        limit = min([LONGEST_CALL, *(PATIENCE * seconds for seconds in cold.values())])
        trials[name] = child.ask(peer, "tune", name=name, limit=limit, **reference)
        if seconds := trials[name].get("seconds"):
            warm[name], cold[name] = seconds, seconds + STARTUP.get(peer.package, 0)
    finalists = sorted({min(times, key=times.get) for times in (warm, cold) if times})
    return reference | {"trials": trials, "finalists": finalists}


def medians(runs: list[dict]) -> dict:
    if failures := [run for run in runs if "out" in run]:
        return failures[0]
    found = {key: statistics.median(run[key] for run in runs if key in run) for key in runs[0]}
    return found | {"gap": max(run["gap"] for run in runs)}


def race(index: int, row: Row, saved: dict | None, options: argparse.Namespace) -> dict:
    data = row.data(row.input, options.seed)
    contest = row.contest(*data)
    with tempfile.TemporaryDirectory() as folder, Child(index, folder, options) as child:
        store(data, Path(folder))
        result = saved or tune_peers(contest, child)
        peers = [] if saved else result["finalists"]
        runs = {name: [] for name in (*contest.ours, *peers)}
        for turn in range(options.processes if result["least"] else 0):
            # Taking turns shares out any drift in the machine's speed.
            for name in [next(iter(contest.ours)), *peers] if turn else runs:
                trial = result["trials"].get(name, {})
                repeat = not turn or trial.get("seconds", 0) < LONG_CALL
                job = {"least": result["least"], "tol": trial.get("tol"), "repeat": repeat}
                child.close()  # so that the call is a new process's first
                entrant = (contest.ours | contest.peers)[name]
                runs[name].append(child.ask(entrant, "measure", name=name, **job))
    found = {name: medians(them) for name, them in runs.items() if them}
    return (
        {"peers": {name: found.pop(name) for name in peers}}
        | result
        | {
            "ours": found,
            "kind": row.kind,
            "shape": data[0].shape,
            "target_gap": contest.target_gap,
        }
    )


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    for flag in "glum", "intelex", "adelie", "skglm":
        package = "sklearnex" if flag == "intelex" else flag
        add(f"--{flag}", dest=package, metavar="PYTHON", default=sys.executable, help="that has it")
    add("--only", nargs="+", action="extend", metavar="TEXT", help="rows whose name has any")
    add_race_options(parser)
    add("--peers", type=Path, metavar="JSON", help="reuse a race's peers, seed and shapes")
    add("--out", type=Path, default=Path("results"), help="for race.json, race.md and race.png")
    return parser.parse_args()


def main() -> None:
    options, began, results = read_options(), time.perf_counter(), {}
    saved = json.loads(options.peers.read_text()) if options.peers else {"inputs": {}, "rows": {}}
    vars(options).update(saved["inputs"])
    inputs = {name: getattr(options, name) for name in ("seed", "reshape", "small")}
    options.out.mkdir(parents=True, exist_ok=True)
    forget_settings()
    for index, usual in enumerate(ROWS):
        row = usual._replace(input=usual.input.resized(options.reshape, options.small))
        name, label = str(usual), str(row)
        if any(text in name for text in options.only) if options.only else row.kind != "awkward":
            results[name] = race(index, row, saved["rows"].get(name), options) | {"label": label}
            scratch = options.out / "race.tmp"
            scratch.write_text(json.dumps({"inputs": inputs, "rows": saved["rows"] | results}))
            scratch.replace(options.out / "race.json")
            progress = table.cells(results[name])
            print(f"{time.perf_counter() - began:.0f} s", *progress, sep=" | ", file=sys.stderr)
    if not results:
        sys.exit(f"No row's name has any of {options.only}.")
    report = f"{describe_setup('scikit-learn')}\n\n{table.report([*results.values()])}\n"
    print(report)
    (options.out / "race.md").write_text(report, "utf-8")
    table.plot([*results.values()], options.out / "race.png")


if __name__ == "__main__":
    main()
