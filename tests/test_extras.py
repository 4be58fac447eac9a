"""A missing extra gives a one-line hint."""

import sys

import pytest
from sklearn.linear_model import Ridge

from skdual import attribution, dual_interpretation, plot, testing

EPISODES = {"early": ("1970", "1972")}


@pytest.mark.parametrize(
    ("module", "extra", "call"),
    [
        ("matplotlib.pyplot", "plot", lambda r: plot.WeightsDisplay.from_weights(r.matrix)),
        ("jinja2", "plot", lambda r: r.to_html("unwritten.html")),
        ("vl_convert", "plot", lambda r: r.to_html("unwritten.html")),
        ("pyarrow", "parquet", lambda r: r.save("unwritten", format="parquet")),
        ("shap", "shap", lambda r: r.matrix.attribute(EPISODES).to_shap()),
        ("arch.bootstrap", "stats", lambda r: attribution.RankingTest().transform(None)),
        ("hypothesis.strategies", "testing", lambda r: testing.regression_problems()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_install_hint(monthly, monkeypatch, tmp_path, module, extra, call):
    result = dual_interpretation(Ridge(), *monthly)
    result.to_tables()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"^[^\n]*pip install[^\n]*\[{extra}\][^\n]*$"):
        call(result)
    assert not list(tmp_path.iterdir())
