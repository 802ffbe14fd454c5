"""Model files: a NumPy `.npz` archive of arrays and one JSON text. See docs/saving.md."""

import contextlib
import io
import json
import os
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxreg import losses
from jaxreg.frames.encoding import Encoding
from jaxreg.inference.evidence import Statistics
from jaxreg.inference.fitted import Fitted
from jaxreg.inference.goodness import Goodness
from jaxreg.inference.inference import KINDS, Inference
from jaxreg.losses.facts import Loss, as_loss
from jaxreg.objectives.model import RowModel
from jaxreg.regression.trees import tree_from_json, tree_to_json
from jaxreg.runtime.files import DAMAGE, replacing
from jaxreg.runtime.flat import flatten
from jaxreg.solving.result import Status
from jaxreg.wording import words

FORMAT, VERSION = "jaxreg model", 2
#: Up to this many parameters, saving computes the covariances if nothing has yet.
_COVARIANCE_SIZE = 2048
_PLAIN_FIELDS = {
    **dict.fromkeys(("value", "passes", "seconds", "check_passes", "check_seconds"), float),
    **dict.fromkeys(("steps", "features", "rows", "dropped"), int),
    "l2": float,
    "l1": float,
    "message": str,
}
_ADDED_IN_VERSION_2: dict[str, Any] = {
    "weight_kind": None,
    "needs_smoothing": False,
    "dominated": [],
    "has_offset": False,
}


def write(fit: Fitted, path: str | os.PathLike[str]) -> None:
    inference = fit.inference
    if inference.evidence and not inference.obstacle and len(inference.params) <= _COVARIANCE_SIZE:
        inference.compute_usual()
    statistics = None
    if inference.covariances:
        goodness = inference.goodness() if inference.evidence else inference.known_goodness
        statistics = inference.statistics()._asdict() | (goodness or Goodness())._asdict()
    description = {
        "format": FORMAT,
        "version": VERSION,
        **{name: getattr(fit, name) for name in _PLAIN_FIELDS},
        "status": fit.status.name,
        "rank": fit.rank,
        "loss": _describe(fit.loss),
        "model": fit.model and {"scalar_rows": fit.model.scalar_rows, "outputs": fit.model.outputs},
        "params": fit.model and tree_to_json(fit.params),
        "extra": tree_to_json(fit.extra),
        "encoding": fit.encoding and fit.encoding.to_json(),
        "columns": None if fit.encoding else fit.columns,
        "obstacle": inference.obstacle,
        "default_covariance": inference.default_kind,
        "clusters": inference.clusters,
        "weight_kind": inference.weight_kind,
        "needs_smoothing": bool(inference.covariances) and inference.needs_smoothing(),
        "dominated": inference.known_dominated,
        "has_offset": fit.has_offset,
        "statistics": statistics,
        "checksum": statistics and inference.checksum(),
    }
    arrays = {
        "description": np.frombuffer(json.dumps(description).encode(), np.uint8),
        "flat": inference.params,
        "coef": fit.coef,
        "intercept": fit.intercept,
        **({} if fit.codes is None else {"codes": fit.codes, "classes": fit.classes}),
        **{f"covariance_{kind}": matrix for kind, matrix in inference.covariances.items()},
    }
    with replacing(Path(path)) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def read(path: str | os.PathLike[str], loss: Any, model: Any) -> dict[str, Any]:
    """The fields of a `Fit`."""
    given = None if loss is None else as_loss(loss)
    with Path(path).open("rb") as file, _reported_as_damage(path):
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > os.fstat(file.fileno()).st_size:
                raise ValueError("it is compressed")
            arrays = {
                member.filename.removesuffix(".npy"): np.load(
                    io.BytesIO(archive.read(member)), allow_pickle=False
                )
                for member in members
            }
        description = json.loads(arrays["description"].tobytes())
        if description["format"] != FORMAT:
            raise ValueError("it has another format")
        version, saved_loss = int(description["version"]), description.get("loss")
        description = _ADDED_IN_VERSION_2 | description if version == 1 else description
        fields = _fields(description, arrays, given, model) if version <= VERSION else None
    if fields is None:
        raise ValueError(
            f"{path} has format version {version}, newer than the {VERSION} that this jaxreg "
            "reads; upgrade jaxreg."
        )
    if given is not None and saved_loss["built_in"] and _describe(given) != saved_loss:
        raise ValueError(
            f"{path} was fitted with {words().loss(saved_loss['name'])}; "
            f"leave out {words().keyword('loss')}."
        )
    return fields


@contextlib.contextmanager
def _reported_as_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise ValueError(f"{path} is damaged, or is not a jaxreg model file ({error}).") from None


def _fields(
    description: dict[str, Any], arrays: dict[str, np.ndarray], loss: Loss | None, model: Any
) -> dict[str, Any]:
    flat, coef, intercept = arrays["flat"], arrays["coef"], arrays["intercept"]
    params, row_model, statistics = flat.copy(), None, description["statistics"]
    if description["model"] is not None:
        params = tree_from_json(description["params"], flat.dtype)
        function = model or _lacking("model", "model")
        row_model = RowModel(
            function, flatten("params", params, flat.dtype)[1], **description["model"]
        )
    elif coef.shape != (*intercept.shape, description["features"]):
        raise ValueError("its arrays do not match")
    encoding = description["encoding"] and Encoding.from_json(description["encoding"])
    columns = encoding.names if encoding else description["columns"]
    dominated = description["dominated"]
    inference = Inference(
        flat,
        description["obstacle"],
        description["default_covariance"],
        description["clusters"],
        description["weight_kind"],
        {kind: arrays[f"covariance_{kind}"] for kind in KINDS if f"covariance_{kind}" in arrays},
        statistics and _part(Statistics, statistics),
        bool(description["needs_smoothing"]),
        dominated and [(range(len(flat))[j], float(count)) for j, count in dominated],
        statistics and _part(Goodness, statistics),
        description.get("checksum"),
    )
    return {
        **{name: kind(description[name]) for name, kind in _PLAIN_FIELDS.items()},
        "params": params,
        "status": Status[description["status"]],
        "rank": description["rank"],
        "coef": coef,
        "intercept": intercept if intercept.ndim else intercept.item(),
        "extra": tree_from_json(description["extra"], flat.dtype),
        "loss": _restored(description["loss"]) if loss is None else loss,
        "model": row_model,
        "columns": columns and tuple(columns),
        "encoding": encoding,
        "has_offset": bool(description["has_offset"]),
        "codes": arrays.get("codes"),
        "classes": arrays.get("classes"),
        "inference": inference,
    }


def _part(kind: Any, figures: dict[str, Any]) -> Any:
    return kind(**{name: figures[name] for name in kind._fields if name in figures})


def _describe(loss: Loss) -> dict[str, Any]:
    maker = loss if loss.recipe is None else loss.recipe.func
    if loss.name in losses.BUILT_IN and losses.BUILT_IN[loss.name] is maker:
        return {
            "name": loss.name,
            "built_in": True,
            "settings": loss.recipe and loss.recipe.keywords,
        }
    facts = {"mean": bool(loss.mean), "classify": bool(loss.classify), "classes": loss.classes}
    return {"name": loss.name, "built_in": False, "likelihood": loss.likelihood, **facts}


def _restored(saved: dict[str, Any]) -> Loss:
    if saved["built_in"]:
        found = losses.BUILT_IN[saved["name"]]
        return as_loss(found if saved["settings"] is None else found(**saved["settings"]))
    lacking = _lacking("loss", str(saved["name"]))
    facts: dict[str, Any] = {
        name: lacking if saved[name] else None for name in ("mean", "classify")
    }
    facts |= {"classes": saved["classes"], "likelihood": bool(saved.get("likelihood"))}
    return Loss(lacking, **facts)


def _lacking(argument: str, name: str) -> Callable[..., Any]:
    def refuse(*_: Any) -> Any:
        raise ValueError(
            f"This needs your own {argument}, which a model file does not hold; pass it again, "
            f"as in {words().own_function(argument, name)}."
        )

    refuse.__name__ = name
    return refuse
