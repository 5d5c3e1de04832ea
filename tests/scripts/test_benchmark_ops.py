import pytest

from ops_samples import needs_gpu

pytest.importorskip("roma")
import benchmark_ops  # noqa: E402


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_each_peer_computes_what_our_op_does(device, monkeypatch):
    monkeypatch.setattr(benchmark_ops, "MATRICES", 100)
    monkeypatch.setattr(benchmark_ops, "VERTICES", 800)
    for race in benchmark_ops.races(device):
        benchmark_ops.check_agreement(race)
    with pytest.raises(SystemExit, match="disagree"):
        benchmark_ops.check_agreement(race._replace(ours=lambda: [None, 2 * race.ours()[1]]))
