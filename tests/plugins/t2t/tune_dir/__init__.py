"""The first examples of each `Tune` class, from made-up files. It runs unchanged in tensor2tensor 1.15.7."""

import gzip
import io
import os
import pickle
import struct
import tarfile
from itertools import islice

import numpy as np
from tensor2tensor.data_generators import cifar, mnist
from tensor2tensor.utils import registry


def numbered(start, count, size):
    """Return black images whose first two values are their number."""
    images = np.zeros((count, size), np.uint8)
    images[:, 0], images[:, 1] = np.divmod(np.arange(start, start + count), 256)
    return images


def put_mnist(tmp_dir):
    for split, count in (("train", 60000), ("t10k", 10000)):
        images = struct.pack(">4I", 0x803, count, 28, 28) + numbered(0, count, 784).tobytes()
        labels = struct.pack(">2I", 0x801, count) + bytes(n % 10 for n in range(count))
        for name, data in (("images-idx3", images), ("labels-idx1", labels)):
            with gzip.open(os.path.join(tmp_dir, f"{split}-{name}-ubyte.gz"), "wb", 1) as file:
                file.write(data)


def put_archive(path, folder, members):
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, content in members.items():
            data = pickle.dumps(content, 3)
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def batch(start, count, **classes):
    labels = {key: [n % size for n in range(start, start + count)] for key, size in classes.items()}
    return {"data": numbered(start, count, 3072), **labels}


def put_files(tmp_dir):
    """Write every file before anything asks for it, so that nothing is downloaded."""
    last = os.path.join(tmp_dir, "cifar-100-python.tar.gz")
    if os.path.exists(last):
        return
    put_mnist(tmp_dir)
    batches = {f"data_batch_{n + 1}": batch(n * 9610, 9610, labels=10) for n in range(5)}
    put_archive(os.path.join(tmp_dir, "cifar-10-python.tar.gz"), "cifar-10-batches-py", batches)
    names = {f"{level}_label_names": list(map(str, range(size))) for level, size in (("fine", 100), ("coarse", 20))}
    put_archive(last, "cifar-100-python", {"train": batch(0, 48050, fine_labels=100, coarse_labels=20), "meta": names})


class First:
    def generator(self, data_dir, tmp_dir, is_training):
        put_files(tmp_dir)
        return islice(super().generator(data_dir, tmp_dir, is_training), 60)


@registry.register_problem
class TuneMnist(First, mnist.ImageMnistTune):
    pass


@registry.register_problem
class TuneCifar10(First, cifar.ImageCifar10Tune):
    pass


@registry.register_problem
class TuneCifar100(First, cifar.ImageCifar100Tune):
    pass


@registry.register_problem
class TuneCifar20(First, cifar.ImageCifar20Tune):
    pass
