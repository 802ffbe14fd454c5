import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose


@pytest.fixture
def table(command):
    """Saved as the folder `parts`, and as table.npy. Also returns the least-squares solution."""
    frame = pd.DataFrame(np.random.default_rng(0).random((60, 3)), columns=["a", "b", "y"])
    Path("parts").mkdir()
    frame[:25].assign(note="x").to_parquet("parts/0.parquet")
    frame[25:].assign(note="z").to_parquet("parts/1.parquet")
    np.save("table.npy", frame.to_numpy())
    return frame, np.linalg.lstsq(frame[["a", "b"]].assign(one=1), frame["y"])[0]


@pytest.mark.parametrize("source", ["parts --ignore note --stream", "table.npy --stream"])
def test_a_streamed_table_fits_and_its_model_predicts(command, table, source):
    (frame, expected), result = table, command(f"fit {source} --json --out model --checkpoint c")
    fit = json.loads(result.stdout)
    assert "the rows are streamed" in result.stderr
    assert_allclose([*fit["coef"].values(), fit["intercept"]], expected)
    command(
        "predict model table.npy --names a,b,y --out p.csv"
        if "parts" in source
        else "predict model table.npy --out p.csv"
    )
    assert_allclose(
        pd.read_csv("p.csv")["prediction"], frame[["a", "b"]] @ expected[:2] + expected[2]
    )
    assert "different problem" in command(f"fit {source} --l2 1 --checkpoint c", status=1).stderr


def test_a_large_file_streams_unless_an_option_needs_it_in_memory(command, table):
    assert "streamed" not in command("fit table.npy").stdout
    # Its 2²⁷ cells are nearly all a hole in the file, and are ignored.
    large = np.lib.format.open_memmap("large.npy", "w+", "u1", (2**18, 2**9), fortran_order=True)
    large[:, -2:] = np.random.default_rng(0).integers(9, size=(2**18, 2))
    large.flush()
    fit = f"fit large.npy --ignore {','.join(map(str, range(1, 2**9 - 1)))}"
    assert "streamed" in command(fit).stdout
    assert "streamed" not in command(f"{fit} --holdout 0.2").stdout


def test_what_streaming_rules_out_is_named(command, table):
    assert "pass note to --ignore" in command("fit parts --stream --target y", status=1).stderr
    assert "rules out --holdout" in command("fit parts --stream --holdout 0.2", status=1).stderr


def test_a_small_folder_is_one_table(command, table):
    assert "Categories: note (2 levels)" in command("fit parts --target y --out model").stdout
    assert "Target: t" in command("fit parts --names p,q,t,n --target t").stdout
    assert len(command("predict model parts").stdout.splitlines()) == 1 + 60


@pytest.mark.parametrize(
    "options",
    [
        "--out parts/0.parquet",
        "--checkpoint parts/c",
        "--out c --checkpoint c",
        "--plots parts/new",
        "--plots parts",
    ],
)
def test_no_output_can_damage_the_folder_or_another_output(command, table, options):
    before = Path("parts/0.parquet").read_bytes()
    command(f"fit parts --ignore note {options}", status=1)
    assert Path("parts/0.parquet").read_bytes() == before
    assert len([*Path("parts").iterdir(), *Path().glob("c")]) == 2


@pytest.mark.parametrize("name", ["b", "y"])
def test_a_gap_in_streamed_rows_is_named(command, table, name):
    frame = table[0].assign(y=pd.Categorical(np.resize(["no", "yes"], 60)))
    frame.loc[30, name] = None
    frame.to_parquet("gap.parquet")
    error = command("fit gap.parquet --stream", status=1).stderr
    assert f"row 31, column '{name}'" in error
    assert "from 0" not in error


@pytest.mark.parametrize("way", ["--stream", "--no-stream"])
def test_neither_an_index_nor_a_partition_is_the_target(command, table, way):
    frame = table[0].assign(g=np.arange(60) // 20).set_axis(np.arange(60) % 7)
    frame = frame.assign(a=frame.a + frame.g, y=frame.y + frame.a - 3 * frame.g)
    frame.insert(0, "Unnamed: 0", np.arange(60))
    frame.to_parquet("split", partition_cols=["g"])
    fit = json.loads(command(f"fit split {way} --json").stdout)
    expected = np.linalg.lstsq(frame[["a", "b", "g"]].assign(one=1), frame["y"])[0]
    assert (fit["target"], list(fit["coef"])) == ("y", ["a", "b", "g"])
    assert_allclose([*fit["coef"].values(), fit["intercept"]], expected)


def test_a_named_index_is_mentioned_and_can_be_kept(command, table):
    table[0].set_axis(pd.Index([f"h{n}" for n in range(60)], name="id")).to_parquet("indexed")
    assert "pandas' index (id) is left out" in command("fit indexed --out model").stdout
    assert command("predict model indexed --keep id").stdout.startswith("id,prediction\nh0,")


def test_the_device_is_chosen_and_named(command, table):
    try:
        assert "Device: cpu" in command("fit table.npy --device cpu").stdout
        if jax.default_backend() == "cpu":
            assert "JAX finds no GPU" in command("fit table.npy --device gpu", status=1).stderr
        else:
            assert "Device: gpu (" in command("fit table.npy --device gpu").stdout
    finally:
        jax.config.update("jax_default_device", None)
