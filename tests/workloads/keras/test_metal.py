"""That the workloads stay on an Apple GPU: from their traced steps, and on the stand-in."""

import pytest

from macbench_shared.catalogue.workloads import CLASSIC, WORKLOADS
from tests.stand_in import stand_in  # noqa: F401
from tests.workloads.keras.running import inside, trials

# Of the operations for which tensorflow-metal 1.2.0 registers a float32 kernel, those that we use.
ON_METAL = set(
    """AddN AddV2 AssignAddVariableOp AssignSubVariableOp AssignVariableOp BatchMatMulV2 BiasAdd
    BiasAddGrad BroadcastTo Cast ConcatV2 Conv2D Conv2DBackpropFilter Conv2DBackpropInput
    DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput
    DivNoNan Erf Exp Fill GatherV2 GreaterEqual LeakyRelu LeakyReluGrad MatMul MaxPool MaxPoolGrad
    Mean Mul Neg Pad RealDiv Relu ReluGrad ResizeBilinear Rsqrt RsqrtGrad SelectV2 Sigmoid
    SigmoidGrad Slice Softmax SparseSoftmaxCrossEntropyWithLogits Sqrt Square SquaredDifference
    StatelessRandomUniformV2 StridedSlice Sub Sum Tile Transpose UnsortedSegmentSum
    ZerosLike""".split()  # noqa: SIM905
)
# TensorFlow itself has these for every device.
ANYWHERE = {"Const", "ExpandDims", "Identity", "IdentityN", "Placeholder", "ReadVariableOp"}
ANYWHERE |= {"Reshape", "Shape", "ShapeN", "Size", "Squeeze", "StopGradient"}
# Counters, random seeds and tokens, which are integers.
BOOKKEEPING = {"AddV2", "FloorMod", "SelectV2", "StatelessRandomGetKeyCounter"}
LOSE_THEIR_RELU = {"cifar10-tutorial", "cifar10-cnn", "rps-small", "rps-large", "vgg16"}
REMEDY = "use_plugin_optimizers=False, layout_optimizer=False, remapping=False"
EINSUM = """
import keras, tensorflow as tf

class Pairs(keras.layers.Layer):
    def call(self, x):
        return tf.einsum("bij,bkj->bik", x, x)

def build():
    return keras.Sequential([keras.Input((16, 16)), keras.layers.Dense(16), Pairs()])
"""


def test_our_facts_are_the_kernel_tables(shared):
    rows = [line.split() for line in (shared / "metal" / "kernels.txt").read_text().splitlines()]
    assert not ON_METAL - {row[0] for row in rows}


@pytest.mark.worker
@pytest.mark.xdist_group("large")
def test_each_model_has_its_stated_size_and_only_operations_that_metal_has():
    found = inside("traced_steps")
    assert {name: (each["parameters"], each["macs"]) for name, each in found.items()} == {
        name: (WORKLOADS[name].parameters, WORKLOADS[name].forward_macs) for name in CLASSIC
    }
    lacking = {name: set(each["operations"]) - ON_METAL - ANYWHERE for name, each in found.items()}
    assert not any(lacking.values()), lacking


@pytest.mark.worker
@pytest.mark.xdist_group("large")
def test_only_bookkeeping_stays_on_the_cpu_of_the_stand_in(stand_in, tmp_path):  # noqa: F811
    (tmp_path / "net.py").write_text(EINSUM)
    # The remedy lasts as long as the process, so those that do without it come first.
    order = sorted(CLASSIC, key=LOSE_THEIR_RELU.__contains__)
    jobs = {"own": {"model": f"{tmp_path}/net.py:build"}}
    for name in order:
        jobs[name] = {"workload": name, "workaround": name in LOSE_THEIR_RELU}
    jobs["cifar10-tutorial"]["workaround"] = False
    jobs["planted"] = {"workload": "cifar10-tutorial", "fault": "einsum_for_dense_layers"}
    half = {"workload": "cifar10-tutorial", "workaround": True}
    jobs["dynamic"] = half | {"settings": {"precision": "mixed_float16"}, "check": False}
    jobs["fixed"] = half | {"settings": {"precision": "mixed_float16", "fixed_loss_scale": True}}
    told = trials({name: job | {"device": "gpu"} for name, job in jobs.items()}, stand_in)
    for name in CLASSIC:
        assert (told[name]["status"], told[name]["ran_on"]) == ("ok", "gpu"), told[name]
        assert set(told[name]["cpu_operations"]) <= BOOKKEEPING, name
        remedy = REMEDY if name in LOSE_THEIR_RELU else None
        assert told[name]["check"]["workaround"] == remedy
    assert (told["own"]["status"], "Einsum" in told["own"]["note"]) == ("ok", True)
    for name, operation in (("planted", "Einsum"), ("dynamic", "IsFinite")):
        assert (told[name]["status"], operation in told[name]["detail"]) == ("wrong_device", True)
    assert (told["fixed"]["status"], told["fixed"]["settings"]["fixed_loss_scale"]) == ("ok", True)
