import pytest
import torch

from cpmamba.nn import precision


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_autocast_uses_bf16_only_where_it_is_native(monkeypatch, native, dtype):
    monkeypatch.setattr(precision, "has_native_bf16", lambda device: native)
    with precision.autocast("cpu"):
        assert (torch.eye(2) @ torch.eye(2)).dtype == dtype


def test_other_devices_have_no_native_bf16():
    assert not precision.has_native_bf16("meta")
