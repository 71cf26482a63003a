from macbench_agent.machine import memory
from macbench_shared.contract.job import Job, Settings
from macbench_shared.contract.machine import GIB, Gpu
from tests.agent.machine.test_doctor import APPLE
from tests.pretend import PretendPlatform

CARD = Gpu(name="RTX 4090", vendor="nvidia", memory_bytes=24 * GIB)


def test_a_language_workload_needs_more_where_attention_is_not_fused():
    job = Job("qwen3-0.6b-lora", 2, settings=Settings(precision="bfloat16"), sequence_length=2048)
    finetune = job.spec.finetune(2, 2048, "bfloat16", False)
    on_card = memory.estimate(PretendPlatform(), job, CARD)
    assert on_card == memory.Fit(finetune.memory_bytes(), 24 * GIB)
    mac = PretendPlatform(gpu_features=lambda _: set(), room_bytes=lambda: 5 * GIB)
    unfused = memory.RUNTIME_BYTES + finetune.memory_bytes(fused_attention=False)
    assert memory.estimate(mac, job, APPLE) == memory.Fit(unfused, 5 * GIB)
    assert unfused > memory.RUNTIME_BYTES + on_card.needed_bytes
