from dataclasses import replace

from macbench_agent.machine import memory
from macbench_shared.catalogue.settings import Settings
from macbench_shared.contract.job import Job
from macbench_shared.contract.machine import GIB, Gpu
from tests.agent.machine.test_doctor import APPLE
from tests.pretend import PretendPlatform

CARD = Gpu(name="RTX 4090", vendor="nvidia", memory_bytes=24 * GIB)


def test_a_language_workload_is_judged_by_its_length_and_the_devices_memory():
    job = Job("qwen3-0.6b-lora", 2, "gpu", "torch", settings=Settings(precision="bfloat16"))
    mac = PretendPlatform(room_bytes=lambda: 5 * GIB)
    short, long = (replace(job, sequence_length=length) for length in (64, 1024))
    assert [memory.estimate(mac, each, APPLE).fits for each in (short, long)] == [True, False]
    assert memory.estimate(mac, long, CARD).fits
