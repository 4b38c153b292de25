"""The script that users would write themselves: DINOv2-S in eager PyTorch FP32, on the files that LIST names.

Run on training photos, it is also the "plain pass" that training is measured in. Its linear layer is left untrained,
which makes no difference to its time.
"""

import os
import sys
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import timm
import torch
from PIL import Image

BATCH_SIZE = 16


def main(file_list: Path) -> None:
    files = file_list.read_text("utf-8").splitlines()
    network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224, num_classes=200)
    transform = timm.data.create_transform(224, crop_pct=0.875, interpolation="bicubic")
    network.eval()

    def load(file: str) -> torch.Tensor:
        with Image.open(file) as image:
            image.draft("RGB", (256, 256))
            return transform(image.convert("RGB"))

    with torch.inference_mode():
        for start in range(0, len(files), BATCH_SIZE):
            batch = files[start : start + BATCH_SIZE]
            for file, label in zip(batch, network(torch.stack([load(file) for file in batch])).argmax(1), strict=True):
                print(file, int(label))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
