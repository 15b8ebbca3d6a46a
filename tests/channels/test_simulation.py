import numpy as np
import pytest
import torch
from sionna.phy import config

import cpmamba
from cpmamba.channels import simulation
from cpmamba.channels.impairments import impair
from cpmamba.channels.mix import draw_examples

TINY = {"columns": 2, "rows": 1, "subcarriers": 6, "frames": 5}


def test_the_same_seed_gives_the_same_data_and_fewer_samples_its_beginning():
    many = np.asarray(cpmamba.simulate(samples=130, seed=4, **TINY))
    np.testing.assert_array_equal(cpmamba.simulate(samples=110, seed=4, **TINY), many[:110])
    assert many.dtype == np.complex64
    assert len(np.unique(many[:, 0, 0, 0])) == 130


@pytest.mark.parametrize("other", [{"seed": 1}, {"split": "validation"}, {"split": "test"}])
def test_seeds_and_splits_share_no_user(other):
    first = np.asarray(cpmamba.simulate(samples=20, **TINY))[:, 0, 0, 0]
    second = np.asarray(cpmamba.simulate(samples=20, **TINY, **other))[:, 0, 0, 0]
    assert not np.isin(first, second).any()


def test_simulating_leaves_the_callers_random_numbers_alone():
    before = torch.get_rng_state(), config.torch_rng("cpu").get_state()
    cpmamba.simulate(samples=1, **TINY)
    assert torch.equal(before[0], torch.get_rng_state())
    assert torch.equal(before[1], config.torch_rng("cpu").get_state())


def test_the_test_split_takes_the_papers_ten_speeds_in_turn():
    speeds = cpmamba.simulate(samples=20, split="test", **TINY).speed_kmh
    np.testing.assert_allclose(speeds, np.tile(np.arange(10, 101, 10), 2))


@pytest.mark.parametrize("offset", [6, -4])
def test_both_bands_are_parts_of_one_channel(offset):
    pair = cpmamba.simulate(samples=3, subcarrier_offset=offset, **TINY)
    wide = np.asarray(cpmamba.simulate(samples=3, **TINY | {"subcarriers": 12}))
    target = pair.target[np.arange(3), slice(None)]
    shared = (target, wide[..., 6:]) if offset > 0 else (target[..., 4:], wide[..., :2])
    np.testing.assert_allclose(*shared, atol=1e-5 * np.abs(wide).max())


def test_a_file_holds_what_memory_holds_and_how_it_was_made(tmp_path):
    stored = cpmamba.simulate("umi-los", 7, seed=2, out=tmp_path / "a.h5", **TINY)
    np.testing.assert_array_equal(stored, cpmamba.simulate("umi-los", 7, seed=2, **TINY))
    assert (stored.origin["preset"], stored.origin["seed"]) == ("umi-los", 2)
    assert stored.grid.array == (2, 1, 2)


def test_impairments_are_the_same_in_a_file_and_differ_between_splits(tmp_path, monkeypatch):
    monkeypatch.setattr(simulation, "_PIECE_VALUES", 1 << 17)  # several pieces in a block
    fields, text = {"samples": 110, "seed": 3, "model": "cdl-c", **TINY}, "jumps,drops,hops=2"
    wanted = impair(cpmamba.simulate(**fields), text, seed=3)
    stored = cpmamba.simulate(impairments=text, out=tmp_path / "a.h5", **fields)
    everything = np.arange(110), slice(None)
    for name in ("observed", "target", "mask"):
        np.testing.assert_array_equal(
            *(getattr(each, name)[everything] for each in (stored, wanted))
        )
    assert stored.origin == wanted.origin
    other = cpmamba.simulate(impairments=text, split="test", **fields)
    assert (other.mask[everything] != stored.mask[everything]).any()


def test_doppler_stays_within_speed_over_wavelength():
    csi = np.asarray(cpmamba.simulate("paper-omni", 30, speeds_kmh=[90], **TINY | {"frames": 256}))
    spectrum = np.abs(np.fft.fft(csi * np.hanning(256)[:, None, None], axis=1)) ** 2
    spectrum = (spectrum / spectrum.sum(axis=(1, 2, 3), keepdims=True)).sum(axis=(0, 2, 3)) / 30
    shift = np.abs(np.fft.fftfreq(256, 0.5e-3)) / (25 * 2.4e9 / 299_792_458)
    assert spectrum[shift > 1.08].sum() < 1e-4
    assert spectrum[shift > 0.8].sum() > 0.2  # arrivals in a plane crowd at the edges


def test_cdl_has_the_delay_spread_that_was_asked_for():
    fields = {"pattern": "omni", "user_pattern": "omni", "polarization": "V", "frames": 1}
    data = cpmamba.simulate(
        samples=400, model="cdl-c", delay_spread_s=2e-7, spacing_hz=2e4, **TINY | fields
    )
    csi = np.asarray(data).astype(complex)
    correlation = abs(np.mean(csi[..., 1:] * csi[..., :-1].conj())) / np.sqrt(
        np.mean(abs(csi[..., 1:]) ** 2) * np.mean(abs(csi[..., :-1]) ** 2)
    )
    assert np.sqrt(2 * (1 - correlation)) / (2 * np.pi * 2e4) == pytest.approx(2e-7, rel=0.1)


@pytest.mark.parametrize(
    ("preset", "figures"),
    [
        ("paper", {"hold": 0.74, "prony": 0.033, "prony-2d": 0.0078}),
        ("paper-omni", {"hold": 0.53, "prony": 0.075, "prony-2d": 0.017}),
    ],
)
def test_presets_are_as_hard_as_independent_runs_found(preset, figures):
    data = cpmamba.simulate(preset, 400, split="test")
    result = cpmamba.evaluate(list(figures), data)
    assert {name: result.nmse(name) for name in figures} == pytest.approx(figures, rel=0.2)


def test_shadowing_spreads_users_by_the_standards_6_db():
    def power_db(**fields):
        csi = np.asarray(cpmamba.simulate("paper-omni", 400, **TINY, **fields))
        return 10 * np.log10(np.mean(np.abs(csi) ** 2, axis=(1, 2, 3)))

    loss_db = power_db(path_loss=False) - power_db()
    assert loss_db.std() == pytest.approx(6, rel=0.15)
    # TR 38.901, Table 7.4.1-1, at the users' mean distance of 174 m.
    assert loss_db.mean() == pytest.approx(
        13.54 + 39.08 * np.log10(174) + 20 * np.log10(2.4), abs=1.5
    )


def test_a_toml_file_as_windows_saves_it_overrides_its_preset(tmp_path):
    text = '\ufeffpreset = "umi-los"\r\ncolumns = 1\r\nframes = 3\r\nspeeds_kmh = [30]\r\n'
    (tmp_path / "cell.TOML").write_bytes(text.encode())
    data = cpmamba.simulate(tmp_path / "cell.TOML", 2, frames=4)
    assert data.shape == (2, 4, 8, 48)
    assert data.origin["scenario"]["los"] is True
    faster = cpmamba.simulate(tmp_path / "cell.TOML", 2, min_speed_kmh=80, model="UMa")
    assert faster.speed_kmh.min() >= 80


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"preset": "papr"}, "did you mean 'paper'"),
        ({"preset": "absent.toml"}, "cannot read"),
        ({"carier_hz": 1e9}, "did you mean 'carrier_hz'"),
        ({"carrier_hz": 2.4}, "carrier_hz = 2.4"),
        ({"min_speed_kmh": 120}, "above max_speed_kmh"),
        ({"speeds_kmh": 30, "max_speed_kmh": 50}, "not both"),
        ({"samples": 0}, "samples"),
        ({"samples": 10**7}, "give out="),
        ({"seed": -1}, "seed"),
        ({"impairments": "jumsp"}, "did you mean 'jumps'"),
        ({"split": "dev"}, "unknown split"),
        ({"columns": 10**6}, "limit"),
    ],
)
def test_bad_settings_name_their_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        cpmamba.simulate(**arguments)


def test_the_mix_is_repeatable_finite_and_varied():
    first, again = (draw_examples(24, True, np.random.default_rng(0)) for _ in range(2))
    assert len({example.history.shape for example in first}) > 5
    for example, twin in zip(first, again, strict=True):
        assert torch.equal(example.history, twin.history)
        for request, future in example.futures.items():
            assert future.shape == (1, len(request.instants), *example.history.shape[2:])
            assert future.isfinite().all()
