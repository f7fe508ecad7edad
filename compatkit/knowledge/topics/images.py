"""torchvision's common transforms, on PIL images and on tensors. They draw as torchvision's do."""

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
import PIL.Image as PILImage
from paddle import Tensor

from . import Function, Operand, Sizes, remedy
from .basics import per_dim


@remedy(
    "vision.transforms.InterpolationMode vision.transforms.functional.InterpolationMode",
    kind="missing",
    always=True,
)
class InterpolationMode(enum.IntEnum):
    """Paddle names its interpolations by strings. These are PIL's numbers."""

    NEAREST, LANCZOS, BILINEAR, BICUBIC, BOX, HAMMING = range(6)


def image_size(img: Operand) -> Any:
    return tuple(img.shape[-2:]) if paddle.is_tensor(img) else img.size[::-1]


@remedy("vision.transforms.functional.to_tensor", kind="intended", always=True)
def image_to_tensor(pic: Any) -> Tensor:
    """Paddle's reads some modes of image otherwise, and rounds its division otherwise."""
    array = np.array(pic.convert("L") if getattr(pic, "mode", "") == "1" else pic)
    tensor = paddle.to_tensor(np.atleast_3d(array).transpose(2, 0, 1))
    return tensor.astype(paddle.get_default_dtype()) / 255 if array.dtype == np.uint8 else tensor


@remedy("vision.transforms.functional.to_pil_image", kind="missing", always=True)
def to_pil_image(pic: Any, mode: Any = None) -> Any:
    """Paddle has no to_pil_image."""
    if paddle.is_tensor(pic):
        pic = pic.numpy().transpose(1, 2, 0) if pic.ndim == 3 else pic.numpy()
    pic = (pic * 255).astype(np.uint8) if pic.dtype.kind == "f" and mode != "F" else pic
    return PILImage.fromarray(pic[..., 0] if pic.shape[2:] == (1,) else pic, mode)


@remedy("vision.transforms.functional.normalize", kind="intended", always=True)
def normalize_image(tensor: Tensor, mean: Any, std: Any, inplace: bool = False) -> Tensor:
    """Paddle's takes no batch, and reads a single number as three."""
    mean, std = (paddle.to_tensor(each, tensor.dtype).reshape([-1, 1, 1]) for each in (mean, std))
    return (tensor - mean) / std


def resampling(old: int, new: int, mode: int) -> Any:
    if not mode:
        return np.eye(old)[(np.arange(new, dtype=np.float32) * (old / new)).astype(int)]
    x = abs(np.arange(old) + 0.5 - (np.arange(new)[:, None] + 0.5) * old / new) / max(old / new, 1)
    cubic = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((5 - x) * x - 8) * x + 4) / 2 * (x < 2))
    weights = {2: np.maximum(1 - x, 0), 3: cubic}[mode]
    return weights / weights.sum(1, keepdims=True)


@remedy("vision.transforms.functional.resize", kind="intended", always=True)
def resize_image(
    img: Operand, size: Sizes, interpolation: int = 2, max_size: Any = None, antialias: Any = True
) -> Operand:
    """On a tensor, Paddle's resize does not smooth what it shrinks."""
    old, new = image_size(img), [size] if isinstance(size, int) else list(size)
    if len(new) == 1:
        short, long = new[0], int(new[0] * max(old) / min(old))
        if max_size and long > max_size:
            short, long = int(max_size * short / long), max_size
        new = [long, short] if old[1] <= old[0] else [short, long]
    if not paddle.is_tensor(img):
        return img.resize(new[::-1], int(interpolation))
    x = img if img.is_floating_point() else img.astype("float32")
    if antialias or not interpolation:
        matrices = (resampling(a, b, interpolation) for a, b in zip(old, new))
        rows, columns = (paddle.to_tensor(each, x.dtype) for each in matrices)
        x = rows @ x @ columns.T
    else:
        mode, planes = InterpolationMode(interpolation).name.lower(), x.reshape([-1, 1, *old])
        x = paddle.nn.functional.interpolate(planes, new, mode=mode).reshape([*x.shape[:-2], *new])
    return x.clip(0, 255).round().astype("uint8") if img.dtype == paddle.uint8 else x


@remedy("vision.transforms.functional.pad", kind="intended", always=True)
def pad_image(img: Operand, padding: Sizes, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """Paddle's pad takes no batch, and fills a colour image otherwise."""
    (left, top, right, bottom), (height, width) = per_dim(padding, 4), image_size(img)
    if padding_mode != "constant":
        rows = np.pad(np.arange(height), (top, bottom), padding_mode)  # type: ignore[call-overload]
        columns = np.pad(np.arange(width), (left, right), padding_mode)  # type: ignore[call-overload]
        if paddle.is_tensor(img):
            return img[..., rows, :][..., columns]
        return PILImage.fromarray(np.asarray(img)[rows][:, columns])
    size = [height + top + bottom, width + left + right]
    if paddle.is_tensor(img):
        padded = paddle.full([*img.shape[:-2], *size], fill, img.dtype)
        padded[..., top : top + height, left : left + width] = img
        return padded
    canvas = PILImage.new(img.mode, (size[1], size[0]), tuple(per_dim(fill, len(img.getbands()))))
    canvas.paste(img, (left, top))
    return canvas


@remedy("vision.transforms.functional.crop", kind="intended", always=True)
def crop_image(img: Operand, top: int, left: int, height: int, width: int) -> Operand:
    """Paddle's crop takes no batch, and does not pad what lies outside a tensor."""
    if not paddle.is_tensor(img):
        return img.crop((left, top, left + width, top + height))
    if room := max(0, -top, -left, top + height - img.shape[-2], left + width - img.shape[-1]):
        img, top, left = pad_image(img, room), top + room, left + room
    return img[..., top : top + height, left : left + width]


@remedy("vision.transforms.functional.center_crop", kind="intended", always=True)
def center_crop(img: Operand, output_size: Sizes) -> Operand:
    """Paddle's center_crop takes no batch, and does not pad a small image."""
    size = per_dim(output_size, 2)
    spare = (old - new for old, new in zip(image_size(img), size))
    top, left = (round(n / 2) if n >= 0 else -(-n // 2) for n in spare)
    return crop_image(img, top, left, *size)


@remedy("vision.transforms.functional.hflip", kind="intended", always=True)
def hflip(img: Operand) -> Operand:
    """Paddle's takes no batch."""
    return img.flip(-1) if paddle.is_tensor(img) else img.transpose(0)


@remedy("vision.transforms.functional.vflip", kind="intended", always=True)
def vflip(img: Operand) -> Operand:
    """Paddle's takes no batch."""
    return img.flip(-2) if paddle.is_tensor(img) else img.transpose(1)


@remedy("vision.transforms.functional.rgb_to_grayscale", kind="intended", always=True)
def rgb_to_grayscale(img: Operand, num_output_channels: int = 1) -> Operand:
    """Paddle's takes no batch, and weighs the colours otherwise."""
    if not paddle.is_tensor(img):
        return img.convert("L").convert("RGB" if num_output_channels == 3 else "L")
    if img.shape[-3] == 3:
        x = img if img.is_floating_point() else img.astype("float32")
        weights = paddle.to_tensor([0.2989, 0.587, 0.114], x.dtype)[:, None, None]
        img = (x * weights).sum(-3, keepdim=True).astype(img.dtype)
    return paddle.concat([img] * num_output_channels, -3)


class Transform:
    function: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs

    def __call__(self, img: Operand) -> Operand:
        return type(self).function(img, *self.args, **self.kwargs)


@remedy("vision.transforms.Compose", kind="intended", always=True)
class Compose:
    """Paddle's Compose prints each error, and its transforms read a tuple as several inputs."""

    def __init__(self, transforms: Sequence[Function]) -> None:
        self.transforms = transforms

    def __call__(self, img: Operand) -> Operand:
        for transform in self.transforms:
            img = transform(img)
        return img


@remedy("vision.transforms.Lambda", kind="missing", always=True)
class Lambda(Transform):
    """Paddle has no Lambda."""

    function = staticmethod(lambda img, lambd: lambd(img))


@remedy("vision.transforms.ToTensor", kind="intended", always=True)
class ToTensor(Transform):
    """Paddle's reads some modes of image otherwise, and rounds its division otherwise."""

    function = image_to_tensor


@remedy("vision.transforms.ToPILImage", kind="missing", always=True)
class ToPILImage(Transform):
    """Paddle has no ToPILImage."""

    function = to_pil_image


@remedy("vision.transforms.Normalize", kind="intended", always=True)
class Normalize(Transform):
    """Paddle's takes no batch, and reads a single number as three."""

    function = normalize_image


@remedy("vision.transforms.Resize", kind="intended", always=True)
class Resize(Transform):
    """On a tensor, Paddle's Resize does not smooth what it shrinks."""

    function = resize_image


@remedy("vision.transforms.Pad", kind="intended", always=True)
class Pad(Transform):
    """Paddle's Pad takes no batch, and fills a colour image otherwise."""

    function = pad_image


@remedy("vision.transforms.Grayscale", kind="intended", always=True)
class Grayscale(Transform):
    """Paddle's takes no batch, and weighs the colours otherwise."""

    function = rgb_to_grayscale


@remedy("vision.transforms.CenterCrop", kind="intended", always=True)
class CenterCrop(Transform):
    """Paddle's CenterCrop takes no batch, and does not pad a small image."""

    function = staticmethod(lambda img, size: center_crop(img, size))


@remedy("vision.transforms.RandomHorizontalFlip", kind="intended", always=True)
class RandomHorizontalFlip(Transform):
    """Paddle's draws from Python's generator, which the framework's seed does not set."""

    function = staticmethod(lambda img, p=0.5: hflip(img) if paddle.rand([1]) < p else img)


@remedy("vision.transforms.RandomVerticalFlip", kind="intended", always=True)
class RandomVerticalFlip(Transform):
    """Paddle's draws from Python's generator, which the framework's seed does not set."""

    function = staticmethod(lambda img, p=0.5: vflip(img) if paddle.rand([1]) < p else img)


def random_corner(img: Operand, size: Sequence[int]) -> list[int]:
    return [paddle.randint(0, a - b + 1, [1]).item() for a, b in zip(image_size(img), size)]


@remedy("vision.transforms.RandomCrop", kind="intended", always=True)
class RandomCrop(Transform):
    """Paddle's draws from Python's generator, which the framework's seed does not set."""

    @staticmethod
    def function(
        img: Operand, size: Any, padding: Any = None, pad_if_needed: bool = False, **filling: Any
    ) -> Operand:
        size, img = per_dim(size, 2), img if padding is None else pad_image(img, padding, **filling)
        if pad_if_needed:
            lacking = [max(new - old, 0) for old, new in zip(image_size(img), size)]
            img = pad_image(img, lacking[::-1], **filling)
        if list(image_size(img)) == size:
            return img
        return crop_image(img, *random_corner(img, size), *size)


@remedy("vision.transforms.RandomResizedCrop", kind="intended", always=True)
class RandomResizedCrop(Transform):
    """Paddle's draws from Python's generator, and does not smooth a tensor that it shrinks."""

    @staticmethod
    def function(
        img: Operand, size: Any, scale: Any = (0.08, 1), ratio: Any = (3 / 4, 4 / 3), **how: Any
    ) -> Operand:
        height, width = image_size(img)
        for _ in range(10):
            area = height * width * paddle.empty([1]).uniform_(*scale).item()
            aspect = math.exp(paddle.empty([1]).uniform_(*map(math.log, ratio)).item())
            part = [round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))]
            if 0 < part[0] <= height and 0 < part[1] <= width:
                corner = random_corner(img, part)
                break
        else:
            part = [min(height, round(width / min(ratio))), min(width, round(height * max(ratio)))]
            corner = [(height - part[0]) // 2, (width - part[1]) // 2]
        return resize_image(crop_image(img, *corner, *part), per_dim(size, 2), **how)


@remedy("vision.utils.make_grid", kind="missing", always=True)
def make_grid(
    tensor: Operand,
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: Any = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Paddle has no make_grid."""
    x = (tensor if paddle.is_tensor(tensor) else paddle.stack(tensor)).numpy()
    x = x.reshape((1,) * (4 - x.ndim) + x.shape)
    x = x.repeat(3, 1) if x.shape[1] == 1 else x
    if normalize:
        axes = (1, 2, 3) if scale_each else None
        low, high = value_range or (x.min(axes, keepdims=True), x.max(axes, keepdims=True))
        x = ((x.clip(low, high) - low) / np.maximum(high - low, 1e-5)).astype(x.dtype)
    if len(x) == 1:
        return paddle.to_tensor(x[0])
    nrow, gap = min(nrow, len(x)), (padding, 0)
    x = np.pad(x, [(0, -len(x) % nrow), (0, 0), gap, gap], constant_values=pad_value)
    x = np.block([list(x[at : at + nrow]) for at in range(0, len(x), nrow)])
    return paddle.to_tensor(np.pad(x, [(0, 0), gap[::-1], gap[::-1]], constant_values=pad_value))


@remedy("vision.utils.save_image", kind="missing", always=True)
def save_image(tensor: Operand, fp: Any, format: Any = None, *args: Any, **kwargs: Any) -> None:
    """Paddle has no save_image."""
    pixels = (make_grid(tensor, *args, **kwargs).numpy() * 255 + 0.5).clip(0, 255)
    PILImage.fromarray(pixels.astype(np.uint8).transpose(1, 2, 0)).save(fp, format)
