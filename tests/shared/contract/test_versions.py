import base64
import json

import pytest

from macbench_shared.contract.envelope import InvalidEnvelope, open_report, sign_report
from macbench_shared.contract.report import Report
from tests import synthetic


def written(fields):
    signed = sign_report(Report.model_validate_json(json.dumps(fields)), synthetic.key("a"))
    assert open_report(signed.envelope) == signed
    return json.loads(base64.b64decode(json.loads(signed.envelope)["payload"]))


def test_a_writer_leaves_out_defaults_and_names_the_lowest_version():
    tuned = synthetic.result() | {"settings": {"precision": "mixed_float16", "xla": False}}
    payload = written(synthetic.payload(results=[tuned], schema_version=2))
    assert (payload["schema_version"], "kind" in payload) == (1, False)
    assert payload["results"][0]["settings"] == {"precision": "mixed_float16"}


@pytest.mark.parametrize(
    "result",
    [
        synthetic.result(case={"profile": "stock"}),
        synthetic.result(case={"sequence_length": 8}),
        synthetic.result(case={"precision": "float32"}),
        synthetic.result(case={"workload": "net-0.6b"}),
        synthetic.result(slowdowns=["power_cap"]),
        synthetic.result() | {"settings": {"precision": "bfloat16"}},
        synthetic.result() | {"settings": {"compiled": False}},
    ],
)
def test_a_new_field_or_value_raises_the_version(result):
    assert written(synthetic.payload(results=[result]))["schema_version"] == 2
    with pytest.raises(InvalidEnvelope, match="names schema version 1, but uses 2's"):
        open_report(synthetic.envelope(results=[result], schema_version=1))
