"""REINFORCE on a corridor with a reward at its right-hand end."""

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Categorical

SIZE = 4
LENGTH = SIZE + 2
EPISODES_PER_UPDATE = SIZE
GAMMA = 0.95


class Corridor:
    """Action 0 steps left and action 1 steps right; every step costs a little."""

    def reset(self):
        self.position = torch.randint(0, LENGTH // 2, (1,)).item()
        self.steps = 0
        return self.observe()

    def observe(self):
        return [float(i == self.position) for i in range(LENGTH)]

    def step(self, action):
        self.position = max(0, self.position + 2 * action - 1)
        self.steps += 1
        arrived = self.position == LENGTH - 1
        return self.observe(), 1.0 if arrived else -0.05, arrived or self.steps >= 2 * LENGTH


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1 = nn.Linear(LENGTH, 24)
        self.fc2 = nn.Linear(24, 2)

    def forward(self, state):
        return F.softmax(self.fc2(torch.tanh(self.fc1(state))), dim=1)


def play(env, policy):
    """Run one episode, keeping what the update needs."""
    log_probs, entropies, rewards = [], [], []
    state, done = env.reset(), False
    while not done:
        dist = Categorical(policy(torch.tensor(state).unsqueeze(0)))
        action = dist.sample()
        log_probs.append(dist.log_prob(action))
        entropies.append(dist.entropy())
        state, reward, done = env.step(action.item())
        rewards.append(reward)
    return log_probs, entropies, rewards


def discounted(rewards):
    returns, running = [], 0.0
    for reward in reversed(rewards):
        running = reward + GAMMA * running
        returns.insert(0, running)
    return returns


def main():
    torch.manual_seed(0)
    env = Corridor()
    policy = Policy()
    optimizer = torch.optim.Adam(policy.parameters(), lr=2e-2)

    for update in range(5):
        log_probs, entropies, returns, score = [], [], [], 0.0
        for _ in range(EPISODES_PER_UPDATE):
            episode_log_probs, episode_entropies, rewards = play(env, policy)
            log_probs += episode_log_probs
            entropies += episode_entropies
            returns += discounted(rewards)
            score += sum(rewards) / EPISODES_PER_UPDATE

        # standardised returns make for a steadier gradient
        returns = torch.tensor(returns)
        returns = (returns - returns.mean()) / (returns.std() + torch.finfo(torch.float32).eps)
        loss = -(torch.cat(log_probs) * returns).mean() - 0.01 * torch.cat(entropies).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"update {update}: loss {loss.item():.4f}, mean reward {score:.2f}")

    with torch.no_grad():
        probs = policy(torch.eye(LENGTH))
    print("greedy actions:", probs.argmax(dim=1).tolist())
    print(f"chance of stepping right {probs[:, 1].mean().item():.4f}")


if __name__ == "__main__":
    main()
