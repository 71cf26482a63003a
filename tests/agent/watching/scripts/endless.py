"""Trains for ever, and is nearly always in the middle of writing a checkpoint."""

import os
import sys
import time
from pathlib import Path

import torch

folder = Path(sys.argv[1])
model = torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
print("the script's own output")
try:
    for _ in range(int(os.environ.get("STEPS", 10**9))):
        loss = model(torch.rand(8, 4)).mean()
        time.sleep(float(os.environ.get("STEP", 0.01)))
        loss.backward()
        optimizer.step()
        with (folder / "checkpoint").open("w", buffering=1) as file:
            file.write("first half\n")
            time.sleep(float(os.environ.get("SAVE", 0)))
            file.write("second half\n")
except KeyboardInterrupt:
    (folder / "cleaned up").touch()
    raise
sys.exit(int(os.environ.get("EXIT", 0)))
