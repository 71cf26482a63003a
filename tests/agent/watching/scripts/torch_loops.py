"""Common shapes of PyTorch loop. Each argument names one, and they run in turn."""

import gc
import io
import itertools
import pickle
import sys
import time

import torch
import torch.utils.checkpoint
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

STEPS = 12


class Slow(nn.Linear):
    """Stands for a model whose forward pass takes 10 ms."""

    def forward(self, x):
        time.sleep(0.01)
        return super().forward(x)


class SlowData(Dataset):
    def __len__(self):
        return 8 * STEPS

    def __getitem__(self, index):
        time.sleep(0.004)
        return (torch.rand(4),)


def loader(batches=STEPS, size=8):
    return DataLoader(TensorDataset(torch.rand(batches * size, 4)), size)


def train(model, batches, forward=None, accumulate=1, after_step=lambda step: None):
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for number, batch in enumerate(batches, 1):
        (forward or model)(*batch).float().mean().backward()
        if number % accumulate == 0:
            optimizer.step()
            optimizer.zero_grad()
            after_step(number // accumulate)


def made(*shape, count=STEPS):
    return [(torch.rand(shape),)] * count


def healthy():
    train(Slow(4, 2), loader())


def accumulating():
    train(nn.Linear(4, 2), loader(3 * STEPS), accumulate=3)


def no_loader():
    train(Slow(4, 2), made(8, 4, count=2 * STEPS), accumulate=2)


def slow_loader():
    train(Slow(4, 2), DataLoader(SlowData(), 8))


def slow_generator():
    train(Slow(4, 2), (time.sleep(0.03) or batch for batch in made(8, 4)))


def cached_loader():
    train(Slow(4, 2), itertools.islice(itertools.cycle(loader(2)), STEPS))


def evaluating():
    model = Slow(4, 2)

    def evaluate(step):
        if step % 4 == 0:
            model.eval()
            with torch.no_grad():
                for (x,) in DataLoader(SlowData(), 24):
                    model(x)
            model.train()

    train(model, loader(), after_step=evaluate)


def left_in_evaluation_mode():
    model = nn.Linear(4, 2)
    train(model, loader(), after_step=lambda step: step == 3 and model.eval())


def pausing():
    train(Slow(4, 2), loader(), after_step=lambda step: step == 6 and time.sleep(0.5))


def teacher():
    frozen, student = Slow(4, 4).eval().requires_grad_(False), nn.Linear(4, 2)

    def forward(x):
        with torch.no_grad():
            x = frozen(x)
        return student(x)

    train(student, made(8, 4), forward)


def two_views():
    model = nn.Linear(4, 2)
    train(model, loader(), lambda x: model(x) * model(x.flip(1)))


def gan():
    maker, critic = nn.Linear(2, 4), nn.Linear(4, 1)
    optimizers = [torch.optim.SGD(model.parameters(), 0.01) for model in (critic, maker)]
    for (real,) in made(8, 4):
        fake = maker(torch.rand(8, 2))
        (critic(real) - critic(fake.detach())).mean().backward()
        optimizers[0].step()
        critic(fake).mean().backward()
        optimizers[1].step()


def time_first():
    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.cell = nn.Embedding(9, 4), nn.LSTM(4, 4)

        def forward(self, words):
            return self.cell(self.table(words))[0]

    train(Tagger(), [(torch.randint(9, (35, 20)),)] * STEPS)


def padded():
    words = torch.tensor([[1, 2, 0, 0, 0, 0, 0, 0], [3, 4, 5, 6, 0, 0, 0, 0]])
    train(nn.Sequential(nn.Embedding(9, 4, padding_idx=0), nn.Linear(4, 2)), [(words,)] * STEPS)


def forward_by_name():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))
    train(model, made(8, 4), model.forward)


def checkpointed():
    model = nn.Linear(4, 2)
    checkpoint = torch.utils.checkpoint.checkpoint
    train(model, made(8, 4), lambda x: checkpoint(model, x, use_reentrant=False).square())


def autocast():
    model = nn.Linear(4, 2)
    train(model, made(8, 4), torch.autocast("cpu", torch.bfloat16)(lambda x: model(x)))


def compiled():
    train(torch.compile(nn.Linear(4, 2), backend="eager", fullgraph=True), made(8, 4))
    counts = torch._dynamo.utils.counters
    assert counts["stats"]["unique_graphs"] == 1 and not counts["graph_break"], counts


def no_module():
    weight = torch.rand(4, requires_grad=True)
    optimizer = torch.optim.SGD([weight], 0.01)
    for (x,) in made(8, 4):
        (x @ weight).mean().backward()
        optimizer.step()


def pickled():
    model, file = nn.Sequential(nn.Linear(4, 2)), io.BytesIO()
    train(model, loader(), after_step=lambda step: torch.save(model, file))
    assert b"macbench" not in file.getvalue() + pickle.dumps((model, torch.save))


for name in sys.argv[1:]:
    globals()[name]()
    gc.collect()
