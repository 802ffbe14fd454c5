"""A comparison as a folder of files."""

import base64
import io
import json
import platform
from collections.abc import Iterable, Mapping
from importlib import metadata, resources
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jinja2

import jaxreg
from jaxreg.comparison.tables import Field, Record, as_csv, as_latex
from jaxreg.runtime.devices import describe_device
from jaxreg.runtime.files import replacing
from jaxreg.solving.result import History

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PACKAGES = ("jax", "jaxlib", "numpy", "scipy", "optax")
_SERIES = ("value", "grad_norm", "passes", "seconds")


class Dossier(NamedTuple):
    columns: list[Field]
    summary: list[Record]
    note: str
    runs: list[tuple[Record, History]]
    figures: Mapping[str, "Figure"]
    terms: Record

    def save(self, folder: str | Path) -> list[Path]:
        setup = _setup()
        images = {name: _drawn(figure, "png") for name, figure in self.figures.items()}
        contents = {
            "report.html": self._page(setup, images).encode(),
            **{f"{name}.png": image for name, image in images.items()},
            **{
                f"{name}.{form}": _drawn(figure, form)
                for name, figure in self.figures.items()
                for form in ("pdf", "svg")
            },
            "summary.tex": as_latex(self.columns, self.summary).encode(),
            "summary.csv": as_csv(self.summary).encode(),
            "runs.csv": as_csv(record | setup for record, _ in self.runs).encode(),
            "history.csv": as_csv(self._steps()).encode(),
            "runs.json": self._json(setup).encode(),
        }
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            with replacing(folder / name) as scratch:
                scratch.write_bytes(content)
        return [folder / name for name in contents]

    def _steps(self) -> Iterable[Record]:
        for record, history in self.runs:
            run: Record = {
                key: record[key] for key in ("problem", "optimizer", "trial") if key in record
            }
            series = _series(history)
            for step, entry in enumerate(zip(*series.values(), strict=True)):
                yield {**run, "step": step, **dict(zip(series, entry, strict=True))}

    def _json(self, setup: Record) -> str:
        runs = [record | {"history": _series(history)} for record, history in self.runs]
        document = {"setup": setup, "terms": self.terms, "summary": self.summary, "runs": runs}
        # JSON has no NaN or infinity, so they become null.
        return json.dumps(
            json.loads(json.dumps(document, default=float), parse_constant=lambda _: None)
        )

    def _page(self, setup: Record, images: dict[str, bytes]) -> str:
        template = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
        encoded = {name: base64.b64encode(image).decode() for name, image in images.items()}
        page = jinja2.Template(template, autoescape=True)
        firsts = [record for record, _ in self.runs if record["trial"] == 0]
        settings = {record["optimizer"]: record["settings"] for record in firsts}
        seeds = sorted({record["seed"] for record, _ in self.runs if record["seed"] is not None})
        terms = {name: "default" if value is None else value for name, value in self.terms.items()}
        facts = {**terms, "seeds": seeds or "none", **setup}
        return page.render(report=self, images=encoded, settings=settings, setup=facts)


def _setup() -> Record:
    return {
        "device": f"{describe_device()}, {platform.machine()}",
        "python": platform.python_version(),
        "jaxreg": jaxreg.__version__,
        **{name: metadata.version(name) for name in _PACKAGES},
    }


def _series(history: History) -> dict[str, list[float]]:
    own = {name: getattr(history, name).tolist() for name in _SERIES}
    return own | {metric_key(name): scores.tolist() for name, scores in history.metrics.items()}


def metric_key(name: str) -> str:
    """So that no metric takes the place of another column."""
    return f"metric:{name}"


def _drawn(figure: "Figure", form: str) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=form)
    # The layout is settled, and finding it again would take as long as drawing.
    figure.set_layout_engine("none")
    return image.getvalue()
