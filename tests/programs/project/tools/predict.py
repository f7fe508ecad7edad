import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parent.parent))

if __name__ == "__main__":
    from nets import Tagger

    model = Tagger().eval()
    model.load_state_dict(torch.load("weights.pt"))
    with torch.inference_mode():
        scores = model(torch.tensor([[int(word) for word in sys.argv[1:]]]))
    print(" ".join(f"{score:.4f}" for score in scores[0].tolist()))
