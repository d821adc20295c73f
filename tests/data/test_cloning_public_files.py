import json

import pytest

from benchmarks import loading

pytestmark = pytest.mark.slow


def test_bc_trains_on_every_dataset(cli, shared_data, tmp_path):
    for index, name in enumerate(json.loads((shared_data / "truth.json").read_text())["datasets"]):
        flags = [f"--{k}={v.format(shared_data)}" for k, v in loading.FLAGS.get(name, {}).items()]
        out = tmp_path / str(index)
        outcome = cli(
            "train", "bc", "--data", shared_data / name, *flags, "--steps", 20, "--out", out
        )
        assert outcome.status == 0, (name, outcome.err)
        assert (out / "policy").is_file()
