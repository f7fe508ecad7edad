"""An everyday training loop: loaders, a schedule, validation and early stopping."""

import copy

import torch
from torch import nn, optim
from torch.utils.data import DataLoader, Dataset

SIZE = 8
LENGTH = 3 * SIZE
CLASSES = 3
EPOCHS = 3


class Signals(Dataset):
    """Noisy two-channel signals whose offset gives the class away."""

    def __init__(self, count):
        self.labels = torch.randint(0, CLASSES, (count,))
        self.signals = torch.randn(count, 2, LENGTH) + self.labels.view(-1, 1, 1).float() - 1

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.signals[index], self.labels[index]


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv1d(2, 12, kernel_size=5, padding=2),
            nn.BatchNorm1d(12),
            nn.ReLU(),
            nn.MaxPool1d(2),
        )
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(12, CLASSES))

    def forward(self, x):
        return self.head(self.features(x).mean(dim=2))


class EarlyStopping:
    """Keep the best weights, and say when the loss has stopped falling."""

    def __init__(self, patience, min_delta):
        self.patience = patience
        self.min_delta = min_delta
        self.best = float("inf")
        self.weights = None
        self.waited = 0

    def __call__(self, loss, model):
        if loss < self.best - self.min_delta:
            self.best, self.waited = loss, 0
            self.weights = copy.deepcopy(model.state_dict())
        else:
            self.waited += 1
        return self.waited >= self.patience


def validate(model, loader, criterion):
    model.eval()
    total_loss, correct = 0.0, 0
    with torch.no_grad():
        for inputs, targets in loader:
            outputs = model(inputs)
            total_loss += criterion(outputs, targets).item() * inputs.size(0)
            _, predicted = outputs.max(1)
            correct += predicted.eq(targets).sum().item()
    return total_loss / len(loader.dataset), correct / len(loader.dataset)


def main():
    torch.manual_seed(0)
    train_loader = DataLoader(Signals(2 * SIZE), batch_size=SIZE, shuffle=True)
    valid_loader = DataLoader(Signals(2 * SIZE + 3), batch_size=SIZE)
    model = Classifier()
    criterion = nn.CrossEntropyLoss()
    groups = [
        {"params": model.features.parameters(), "lr": 0.01},
        {"params": model.head.parameters()},
    ]
    optimizer = optim.SGD(groups, lr=0.1, momentum=0.9, nesterov=True)
    scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=EPOCHS)
    stopper = EarlyStopping(patience=1, min_delta=0.05)

    for epoch in range(EPOCHS):
        model.train()
        for inputs, targets in train_loader:
            optimizer.zero_grad()
            loss = criterion(model(inputs), targets)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
            optimizer.step()
            print(f"epoch {epoch}: loss {loss.item():.4f}")
        scheduler.step()
        valid_loss, accuracy = validate(model, valid_loader, criterion)
        rates = ", ".join(f"{group['lr']:.4f}" for group in optimizer.param_groups)
        print(f"valid loss {valid_loss:.4f}, accuracy {accuracy:.3f}, rates {rates}")
        if stopper(valid_loss, model):
            print("stopping early")
            break

    model.load_state_dict(stopper.weights)
    valid_loss, accuracy = validate(model, valid_loader, criterion)
    print(f"best model: loss {valid_loss:.4f}, accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
