"""Tables as text, and a comparison as a folder of files."""

import base64
import csv
import io
import json
import math
import platform
from collections.abc import Iterable, Mapping
from importlib import metadata, resources
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2

import jaxreg
from jaxreg.runtime.devices import describe_device
from jaxreg.runtime.files import replacing
from jaxreg.solving.result import History

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Record = dict[str, Any]

_PACKAGES = ("jax", "jaxlib", "numpy", "scipy", "optax")
_SERIES = ("value", "grad_norm", "passes", "seconds")


class Column(NamedTuple):
    key: str
    title: str
    #: A format for numbers; None for text.
    form: str | None = None

    def show(self, record: Record) -> str:
        value = record[self.key]
        if self.form is None:
            return str(value)
        return self.form.format(value) if math.isfinite(value) else "-"


def as_text_table(columns: list[Column], records: list[Record]) -> str:
    def aligned(column: Column) -> list[str]:
        cells = [column.title, *map(column.show, records)]
        justify = str.ljust if column.form is None else str.rjust
        return [justify(cell, max(map(len, cells))) for cell in cells]

    return "\n".join("  ".join(row) for row in zip(*map(aligned, columns), strict=True))


class Report(NamedTuple):
    columns: list[Column]
    summary: list[Record]
    note: str
    runs: list[tuple[Record, History]]
    figures: Mapping[str, "Figure"]
    terms: Record

    def save(self, folder: str | Path) -> list[Path]:
        setup = _setup()
        images = {name: _as_png(figure) for name, figure in self.figures.items()}
        contents = {
            "report.html": self._page(setup, images).encode(),
            **{f"{name}.png": image for name, image in images.items()},
            "summary.csv": _as_csv(self.summary),
            "runs.csv": _as_csv(record | setup for record, _ in self.runs),
            "history.csv": _as_csv(self._steps()),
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
            for step, entry in enumerate(zip(*_series(history).values(), strict=True)):
                yield {**run, "step": step, **dict(zip(_SERIES, entry, strict=True))}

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
    return {name: getattr(history, name).tolist() for name in _SERIES}


def _as_png(figure: "Figure") -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()


def _as_csv(records: Iterable[Record]) -> bytes:
    def as_text(cell: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    text = io.StringIO()
    writer = csv.writer(text)
    for number, record in enumerate(records):
        if not number:
            writer.writerow(map(as_text, record))
        writer.writerow(map(as_text, record.values()))
    return text.getvalue().encode()
