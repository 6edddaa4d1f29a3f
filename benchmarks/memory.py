"""The regression with memory against NeuralHydrology's LSTM, to the same held-out NSE on 50 CAMELS basins.

Both train on the same years and are scored on the same held-out ones: one fold of the split's four.
It needs `LANDAUDIT_TEST_DATA`, and `pip install --no-deps neuralhydrology` with ruamel.yaml, tqdm and
tensorboard. The peer's own model and loss run on tensors in memory, which spares it its data loader.
"""

import os
import time
from pathlib import Path

import numpy as np
import polars as pl
import torch

from landaudit.lib.benchmark.memory import StationMemory
from landaudit.lib.benchmark.sequences import OBSERVED, Sequences
from landaudit.lib.benchmark.station import DAY, Station, months

FOLD = 1
SEEDS = (1, 2, 3)
PEER_SETTINGS = [
    # hidden units, days in a window, of which scored, windows in a batch, learning rate
    (32, 270, 180, 16, 0.02),
    (32, 365, 180, 32, 0.02),
    (64, 270, 180, 16, 0.01),
]
PEER_STEPS = (100, 200, 400, 800, 1600)


def read_basins():
    folder = Path(os.environ["LANDAUDIT_TEST_DATA"]) / "studies" / "basins"
    rows = pl.read_parquet(folder / "forcing.parquet").join(
        pl.read_parquet(folder / "observations.parquet"), on=["site", "date"]
    )
    stations = []
    for (site,), its in sorted(rows.sort("date").partition_by("site", as_dict=True).items()):
        seconds = its["date"].to_numpy().astype("datetime64[s]").astype(int) + DAY // 2
        weather = {name: its[name].to_numpy() for name in its.drop("site", "date", "streamflow").columns}
        stations.append(Station(site, DAY, seconds, weather, its["streamflow"].to_numpy()))
    return stations, pl.read_csv(folder / "parameters.csv").sort("site").drop("site").to_numpy()


def median_nse(stations, predictions):
    scores = []
    for station, predicted in zip(stations, predictions, strict=True):
        rows = is_held_out(station)
        z = station.observed[rows]
        scores.append(1 - np.mean((predicted[rows] - z) ** 2) / z.var())
    return np.median(scores)


def is_held_out(station):
    return months(station.local_seconds) // 12 % 4 == FOLD


def ours(stations, seed):
    began = time.perf_counter()
    sample = Sequences.join([Sequences.sample(s, len(stations), seed, {}) for s in stations])
    fit = StationMemory.fit(sample, seed=seed, folds=[FOLD])
    wholes = map(Sequences.whole, stations)
    predictions = [fit.predict(whole)[np.isfinite(whole.targets[OBSERVED])] for whole in wholes]
    return time.perf_counter() - began, median_nse(stations, predictions)


def peer(stations, attributes, setting, n_steps, seed):
    from neuralhydrology.modelzoo.cudalstm import CudaLSTM
    from neuralhydrology.training.loss import MaskedNSELoss
    from neuralhydrology.utils.config import Config

    hidden, length, n_scored, batch, rate = setting
    names, began = list(stations[0].weather), time.perf_counter()
    config = Config(
        {
            "dynamic_inputs": names,
            "static_attributes": [str(k) for k in range(attributes.shape[1])],
            "target_variables": ["streamflow"],
            "model": "cudalstm",
            "head": "regression",
            "output_activation": "linear",
            "output_dropout": 0.0,
            "hidden_size": hidden,
            "initial_forget_bias": 3,
            "seq_length": length,
            "predict_last_n": n_scored,
        }
    )
    torch.manual_seed(seed)
    model, loss = CudaLSTM(config), MaskedNSELoss(config)
    x = standard(np.array([[s.weather[name] for name in names] for s in stations]).swapaxes(1, 2), (0, 1))
    z = np.array([np.where(is_held_out(s), np.nan, s.observed) for s in stations])
    y, constants = standard(z, None)[..., None], standard(attributes, 0).nan_to_num()
    spreads = torch.tensor(np.nanstd(y.numpy(), axis=1, keepdims=True))

    def inputs(site, days):
        return {
            "x_d": dict(zip(names, x[site[:, None], days].split(1, -1), strict=True)),
            "x_s": constants[site],
        }

    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=n_steps)
    for _ in range(n_steps):
        site = torch.randint(len(x), (batch,))
        days = torch.randint(x.shape[1] - length, (batch, 1)) + torch.arange(length)
        data = inputs(site, days) | {"y": y[site[:, None], days], "per_basin_target_stds": spreads[site]}
        optimiser.zero_grad()
        loss(model(data), data)[0].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        predicted = model.eval()(inputs(torch.arange(len(x)), torch.arange(x.shape[1])))["y_hat"][
            ..., 0
        ].numpy()
    return time.perf_counter() - began, median_nse(stations, predicted * np.nanstd(z) + np.nanmean(z))


def standard(values, axis):
    return torch.tensor((values - np.nanmean(values, axis)) / np.nanstd(values, axis), dtype=torch.float32)


def main():
    torch.set_num_threads(1)
    stations, attributes = read_basins()
    ours(stations[:3], 0)  # loads the compiled code
    seconds, nse = np.median([ours(stations, seed) for seed in SEEDS], axis=0)
    print(f"landaudit: {seconds:.1f} s to a median NSE of {nse:.3f} (median of {len(SEEDS)} seeds, one core)")
    for setting in PEER_SETTINGS:
        for n_steps in PEER_STEPS:
            runs = [peer(stations, attributes, setting, n_steps, seed) for seed in SEEDS]
            its_seconds, its_nse = np.median(runs, axis=0)
            ratio = its_seconds / seconds
            print(f"peer {setting}, {n_steps} steps: {its_seconds:.1f} s, NSE {its_nse:.3f}, {ratio:.1f}×")
            if its_nse >= nse or ratio > 5:
                break


if __name__ == "__main__":
    main()
