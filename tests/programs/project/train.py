import argparse
import time
from datetime import datetime
from pathlib import Path

import torch
from nets import Tagger
from sentences import loaders
from torch.backends import cudnn
from torch.utils.tensorboard import SummaryWriter

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--resume", action="store_true")
args = parser.parse_args()

torch.manual_seed(0)
torch.set_float32_matmul_precision("high")
if torch.cuda.is_available():
    cudnn.benchmark = True  # faster on a GPU
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
training, held_out = loaders(num_workers=1, pin_memory=device.type == "cuda")
model = Tagger().to(device, memory_format=torch.contiguous_format)
model = torch.compile(model)
options = dict(lr=0.02, betas=(0.9, 0.95))
optimizer = torch.optim.AdamW(model.parameters(), **options)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
scaler = torch.amp.GradScaler(device.type, growth_interval=100)
parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler, "scaler": scaler}
saved = Path("last.pt")
if args.resume:
    checkpoint = torch.load(saved, map_location=device, weights_only=False)
    for name, part in parts.items():
        part.load_state_dict(checkpoint[name])
writer, started = SummaryWriter(f"logs/{datetime.now():%H-%M-%S-%f}"), time.time()

for epoch in range(args.epochs):
    model.train()
    for batch in training:
        with torch.autocast(device.type, enabled=device.type == "cuda"):
            scores = model(batch["words"].to(device, non_blocking=True))
            loss = torch.nn.functional.cross_entropy(scores, batch["tag"].to(device))
        optimizer.zero_grad(set_to_none=True)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
    scheduler.step()
    model.eval()
    with torch.no_grad():
        right = sum((model(b["words"]).argmax(1) == b["tag"]).sum().item() for b in held_out)
    writer.add_scalar("loss", loss, epoch)
    rate = optimizer.param_groups[0]["lr"]
    print(f"epoch {scheduler.last_epoch}: rate {rate}, {right} right, {time.time() - started:.3f}s")
    torch.save({"args": args, **{name: part.state_dict() for name, part in parts.items()}}, saved)
