"""run(), train() and compare() are the command's."""

import csv
import logging
import pickle
from pathlib import Path

import fedengine
import pytest
from fedengine import DivergedError, InputError, Notice
from weights import assert_same

TOY = {"dataset": "toy-images:200", "model": "mlp:16", "device": "cpu", "threads": 2}


def rows_of(path):
    with Path(path).open() as file:
        return [row | {"seconds": None} for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    "options",
    [
        {"partition": "dirichlet:0.5", "clients": 4, "lr": 0.05, "no_shuffle": True},
        {"model": "small-cnn", "algorithm": "moon", "clients": 2, "augment": True},
        {"algorithm": "fedma", "fedma_shared_start": True, "clients": 2},
        {"model": "denoising-autoencoder:8", "clients": 2},
        {"model": "dbn:8", "pretrain_epochs": 1, "clients": 2},
        {"dataset": "toy-texts:100", "model": "lstm:4:4", "clients": 2},
    ],
)
def test_a_seed_gives_the_commands_bytes(command, options):
    options = TOY | {"rounds": 2, "seed": 3} | options
    assert command("run", out="theirs", **options).returncode == 0
    fedengine.run(**options).save("memory.safetensors")
    result = fedengine.run(out=Path("ours"), **options)

    wanted = Path("theirs/model.safetensors").read_bytes()
    assert Path("memory.safetensors").read_bytes() == wanted
    assert Path("ours/model.safetensors").read_bytes() == wanted
    assert Path("ours/config.toml").read_text() == Path("theirs/config.toml").read_text()
    assert sorted(path.name for path in result.folder.iterdir()) == sorted(
        path.name for path in Path("theirs").iterdir()
    )
    rows = rows_of("theirs/metrics.csv")
    assert rows_of("ours/metrics.csv") == rows
    for metrics, row in zip(result.metrics, rows, strict=True):
        for name in row.keys() - {"seconds"}:
            assert getattr(metrics, name) == (float(row[name]) if row[name] else None), name


@pytest.mark.filterwarnings("ignore:nbn")
@pytest.mark.parametrize(
    "options",
    [{"optimizer": "adam"}, {"optimizer": "nbn", "dataset": "parity:3", "model": "cascade:2"}],
)
def test_central_training_gives_the_commands_bytes(command, options):
    options = TOY | {"epochs": 2} | options
    assert command("train", out="theirs", **options).returncode == 0
    fedengine.train(**options).save("ours")
    assert Path("ours").read_bytes() == Path("theirs/model.safetensors").read_bytes()


def test_nothing_is_printed_or_written(capfd, caplog):
    with caplog.at_level(logging.INFO, "fedengine"):
        result = fedengine.run(rounds=1, **TOY)
    assert capfd.readouterr() == ("", "")
    assert not list(Path().iterdir())
    assert (result.folder, result.stopped) == (None, None)
    assert result.notes == caplog.messages
    assert result.notes[0].startswith("Data: toy-images:200; 200 training samples among 10 clients")


@pytest.mark.parametrize(
    "options",
    [
        {"lr": -1},
        {"lr": "0,01"},
        {"rounds": 1.5},
        {"algorithm": "fedagv"},
        {"clients": 5, "clients_per_round": 6},
        {"dataset": "no/such/file"},
        {"config": "missing.toml"},
        {"resume": True},
    ],
)
def test_bad_input_has_the_commands_message(command, options):
    with pytest.raises(ValueError) as caught:
        fedengine.run(**TOY | options)
    assert caught.type is InputError
    assert command("run", **TOY | options).stderr == f"fedengine: {caught.value}\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"round": 3}, "unknown option 'round'; did you mean 'rounds'"),
        ({"lr": [0.1, 0.2]}, "compare"),
        ({"clients": [0, 0, 1]}, "client_ids"),
        ({"lr": float("nan")}, "lr must be a number"),
        ({"rounds": True}, "rounds must be a whole number"),
        ({"init": {}}, "not dict"),
        ({"out": "a\0b"}, "null"),
        ({"dataset": b"no/\xff"}, "no/\ufffd"),
    ],
)
def test_keywords_that_no_command_line_could_have(options, message):
    with pytest.raises(InputError, match=message):
        fedengine.run(**TOY | options)


def test_a_notice_is_a_warning_from_the_callers_line():
    with pytest.warns(Notice, match="^moon-mu is only for --algorithm moon") as caught:
        fedengine.run(rounds=0, moon_mu=3, **TOY)
    assert [warning.filename for warning in caught] == [__file__]


def test_keywords_win_over_a_config_and_a_results_options_repeat_it():
    Path("a.toml").write_text("rounds = 1\nlr = 0.5\nseed = 7\n")
    first = fedengine.run(config=Path("a.toml"), lr=1e-5, seed=None, **TOY)
    assert [first.options[name] for name in ("rounds", "lr", "seed")] == [1, 1e-5, 7]
    assert (first.options["clients"], first.options["augment"]) == (10, False)
    assert_same(fedengine.run(**first.options).weights, first.weights)
    assert_same(pickle.loads(pickle.dumps(first)).weights, first.weights)


@pytest.mark.parametrize("out", [None, "folder"])
def test_a_callback_sees_each_round_and_can_stop_the_run(out):
    seen = []
    result = fedengine.run(
        rounds=9, out=out, on_round=lambda row: seen.append(row) or row.round < 2, **TOY
    )
    assert [row.round for row in seen] == [0, 1, 2]
    assert [row.test_loss for row in seen] == [row.test_loss for row in result.metrics]
    assert result.stopped == "interrupted"
    assert_same(result.weights, fedengine.run(rounds=2, **TOY).weights)


def test_the_command_and_python_resume_each_other(command):
    options = TOY | {"algorithm": "scaffold", "out": "folder"}
    fedengine.run(rounds=3, on_round=lambda row: row.round < 1, **options)
    with pytest.raises(InputError, match="already holds a run"):
        fedengine.run(rounds=3, **options)
    assert "after round 1" in command("run", rounds=3, resume=True, **options).stderr
    result = fedengine.run(rounds=5, resume=True, **options)
    assert len(result.metrics) == 6
    assert_same(result.weights, fedengine.run(rounds=5, **options | {"out": None}).weights)
    assert_same(fedengine.run(rounds=5, resume=True, **options).weights, result.weights)


def test_a_callbacks_exception_reaches_the_caller_and_the_round_is_kept():
    with pytest.raises(ZeroDivisionError):
        fedengine.run(out="folder", on_round=lambda row: 1 / (row.round - 2), **TOY)
    result = fedengine.run(out="folder", rounds=3, resume=True, **TOY)
    assert "Resuming folder after round 2" in result.notes


@pytest.mark.parametrize("out", [None, "folder"])
def test_divergence_is_raised(out):
    with pytest.raises(DivergedError, match="round 1, client"):
        fedengine.run(lr=1e6, out=out, **TOY)


def test_a_comparison_goes_on_past_a_run_that_diverges():
    with pytest.warns(Notice, match="diverged"):
        results = fedengine.compare(lr=[1e6, 0.05], seed=range(2), rounds=1, **TOY)
    assert [(each.options["seed"], each.stopped) for each in results] == [
        (0, "diverged"),
        (0, None),
        (1, "diverged"),
        (1, None),
    ]
    assert (results[0].folder.parent / "report.html").exists()
    assert_same(results[3].weights, fedengine.run(lr=0.05, seed=1, rounds=1, **TOY).weights)


def test_personal_tensors_are_given_by_client():
    result = fedengine.run(algorithm="fedper", clients=2, rounds=1, **TOY)
    assert {client: sorted(own) for client, own in result.personal.items()} == {
        client: ["fc2.bias", "fc2.weight"] for client in "01"
    }
