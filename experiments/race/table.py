"""The race's targets, and its results as a table and a figure."""

from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from experiments.report import markdown_table, verdict

HEADER = ["work", "fastest peer", "first call, s: peer / jaxreg", "speed-up"]
HEADER += ["repeat, ms: peer / jaxreg", "speed-up", "estimator: first, repeat"]
HEADER += ["imports, s: peer / jaxreg", "target"]
MEANS = [("large", "first", 3), ("large", "repeat", 4), ("other", "repeat", 2)]
KINDS = {"large": "large logistic", "other": "other"}
CALLS = "first", "repeat"
#: To match is to be at least this fast: runs of the same code differ by as much.
MATCH = 0.95


def finished(entrants: dict) -> dict:
    return {name: figures for name, figures in entrants.items() if "out" not in figures}


def judged(result: dict) -> dict | None:
    """jaxreg's figures, if it and a peer both finished."""
    ours = next(iter(result["ours"].values()), {})
    return ours if "first" in ours and finished(result["peers"]) else None


def fastest(result: dict, call: str) -> tuple[str, dict]:
    return min(finished(result["peers"]).items(), key=lambda peer: peer[1][call])


def speed_up(result: dict, call: str, ours: dict | None = None) -> float:
    return fastest(result, call)[1][call] / (ours or judged(result))[call]


def targets(result: dict) -> dict[str, bool]:
    """Each target that applies to the row alone, and whether it is met."""
    ours, theirs = judged(result), fastest(result, "first")[1]
    first, repeat = (speed_up(result, call) for call in CALLS)
    if result["kind"] == "tall":
        has_intelex = "absent" not in result["trials"]["intelex"].get("out", "")
        return {"match intelex": has_intelex and min(first, repeat) >= MATCH}
    if result["kind"] == "classes":
        return {"first 1x": first >= 1, "under 1 GB": ours["megabytes"] < 1000}
    if result["kind"] == "fivefold":
        return {"first 5x": first >= 5}
    found = {"first 2x": first >= 2} if theirs["first"] >= 1 else {}
    if result["kind"] == "large":
        return found
    found = found or {"first within 0.25 s": ours["first"] <= theirs["first"] + 0.25}
    return found | {"repeat 1x": repeat >= 1}


def misses(result: dict) -> list[str]:
    wrong = [
        f"{name} {ours['out']}" if "out" in ours else f"{name}'s gap is {ours['gap']:.0e}"
        for name, ours in result["ours"].items()
        if "out" in ours or not ours["gap"] < result["target_gap"]
    ]
    if not judged(result):
        return wrong or ["no peer finished"]
    return [target for target, met in targets(result).items() if not met] + wrong


def cells(result: dict) -> list[str]:
    label, missed = result["label"], misses(result)
    label += " {:,}×{:,}".format(*result["shape"]) if "×" not in label else ""
    outcome = f"{verdict(False)}: {', '.join(missed)}" if missed else verdict(True)
    if not (ours := judged(result)):
        return [label, *[""] * (len(HEADER) - 2), outcome]
    (cold_name, cold), (warm_name, warm) = (fastest(result, call) for call in CALLS)
    if result["kind"] == "classes":
        outcome += f" ({cold['megabytes']:,.0f} / {ours['megabytes']:,.0f} MB)"
    estimators = [other for other in finished(result["ours"]).values() if other is not ours]
    return [
        label,
        cold_name + f"; repeated, {warm_name}" * (warm_name != cold_name),
        f"{rounded(cold['first'])} / {rounded(ours['first'])}",
        f"**{rounded(speed_up(result, 'first'), 2)}x**",
        f"{rounded(1000 * warm['repeat'])} / {rounded(1000 * ours['repeat'])}",
        f"{rounded(speed_up(result, 'repeat'), 2)}x",
        ", ".join(f"{rounded(speed_up(result, c, e), 2)}x" for e in estimators for c in CALLS),
        f"{cold['imports']:.1f} / {ours['imports']:.1f}",
        outcome,
    ]


def rounded(number: float, digits: int = 3) -> str:
    return f"{float(f'{number:.{digits}g}'):,g}"


def report(results: list[dict]) -> str:
    notes, absent = [], defaultdict(int)
    for kind, call, target in MEANS:
        if ratios := [speed_up(r, call) for r in results if r["kind"] == kind and judged(r)]:
            mean = geometric_mean(ratios)
            notes.append(
                f"Geometric mean of {len(ratios)} {KINDS[kind]} rows, {call} call: {mean:.2f}x "
                f"against {target}x, {verdict(mean >= target)}."
            )
    notes.append(
        f"{sum(not misses(r) for r in results)} of {len(results)} rows meet their targets."
    )
    for result in results:
        for name, figures in (result["trials"] | result["peers"]).items():
            if figures.get("out", "").startswith(("absent", "crashed")):
                absent[f"{name}: {figures['out']}"] += 1
    notes += [f"{peer} on {count} of the rows." for peer, count in absent.items()]
    return "\n- ".join([markdown_table(HEADER, [*map(cells, results)]) + "\n", *notes])


def plot(results: list[dict], path: Path) -> None:
    from jaxreg.figures import new_figure

    figure, axes = new_figure(width=10)
    figure.set_figheight(1.2 + 0.23 * len(results))
    results = [result for result in results if judged(result)]
    places = range(len(results))
    first, repeat = ([speed_up(result, call) for result in results] for call in CALLS)
    axes.barh(places, [ratio - 1 for ratio in first], left=1, label="first call")
    axes.plot(repeat, places, "k.", label="repeated")
    axes.set_yticks(places, [result["label"] for result in results])
    axes.set(xscale="log", xlabel="speed-up over the fastest peer", ylim=(len(results), -1))
    axes.xaxis.set_major_formatter("{x:g}x")
    figure.legend(loc="outside upper right", ncols=2)
    figure.savefig(path)
