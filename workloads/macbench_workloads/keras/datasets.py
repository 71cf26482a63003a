"""The data that `train` reads: tensorflow-datasets' own, or generated."""

import threading
from pathlib import Path
from typing import Any

import tensorflow as tf

from macbench_shared.catalogue.workloads import CLASSIC
from macbench_shared.catalogue.workloads.keras import KerasWorkload
from macbench_shared.contract.events import Activity, EventWriter
from macbench_shared.contract.job import Epochs
from macbench_workloads import data
from macbench_workloads.errors import TrialFailed

SHUFFLE_BUFFER = 2048
# tensorflow-datasets' own ten, with doubling pauses, take over three minutes to find no network.
DOWNLOAD_RETRIES = 3


def load(
    workload: KerasWorkload, batch_size: int, epochs: Epochs, agent: EventWriter
) -> tuple[Any, Any]:
    """Batches for training and for validation."""
    if not workload.data.public:
        return (
            _generated(workload, workload.data.train_samples, batch_size, 0),
            _generated(workload, workload.data.validation_samples, batch_size, 10**6),
        )
    builder = _prepare(workload.data.name, epochs, agent)
    side, stock = workload.input_shape[0], CLASSIC[workload.id].input_shape[0]

    def scale(images: Any, labels: Any) -> tuple[Any, Any]:
        images = tf.image.resize_with_crop_or_pad(tf.cast(images, tf.float32) / 255, stock, stock)
        return images if side == stock else tf.image.resize(images, (side, side)), labels

    train, test = (
        builder.as_dataset(split, as_supervised=True).cache() for split in ("train", "test")
    )
    # Decoded once, now, so that the first epoch times training and not the disk.
    for split in (train, test):
        for _ in split.batch(1024):
            agent.send(Activity("preparing the data"))
    train = train.shuffle(SHUFFLE_BUFFER, seed=0)
    return tuple(split.batch(batch_size).map(scale).prefetch(2) for split in (train, test))


def _generated(workload: KerasWorkload, samples: int, batch_size: int, first_seed: int) -> Any:
    """The same batches every epoch, made as they are needed."""
    starts = range(0, samples, batch_size)

    def batches() -> Any:
        for start in starts:
            yield data.batch(workload, min(batch_size, samples - start), first_seed + start)

    signature = tuple(
        tf.TensorSpec((None, *part.shape[1:]), part.dtype) for part in data.batch(workload, 1)
    )
    dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
    return dataset.apply(tf.data.experimental.assert_cardinality(len(starts))).prefetch(4)


def _prepare(name: str, epochs: Epochs, agent: EventWriter) -> Any:
    import requests
    import tensorflow_datasets as tfds

    if not hasattr(tfds, "builder"):
        raise TrialFailed("crashed", "tensorflow-datasets is broken. Run `macbench-agent doctor`.")
    from tensorflow_datasets.core.download import downloader

    downloader.MAX_RETRIES = DOWNLOAD_RETRIES
    builder = tfds.builder(name, data_dir=epochs.data_dir, try_gcs=False)
    config = tfds.download.DownloadConfig(manual_dir=epochs.archive_dir, try_download_gcs=False)
    archives = " and ".join(builder.url_infos or ()) or f"the archives of {name}"
    finished = threading.Event()
    threading.Thread(target=_report_progress, args=(epochs, agent, finished)).start()
    try:
        builder.download_and_prepare(download_config=config)
    except tfds.core.download.download_manager.NonMatchingChecksumError as error:
        raise TrialFailed(
            "crashed", f"An archive is damaged or is not the original. Fetch {archives} again."
        ) from error
    except (requests.RequestException, tfds.download.DownloadError) as error:
        raise TrialFailed(
            "crashed",
            f"Cannot download {name}: no network, or its server does not answer. "
            f"Fetch {archives} elsewhere, and name the folder with --archives.",
        ) from error
    finally:
        finished.set()
    return builder


def _report_progress(epochs: Epochs, agent: EventWriter, finished: threading.Event) -> None:
    """tensorflow-datasets draws its bars into the log, so follow its files as they grow."""
    root, last = Path(epochs.data_dir), (0, 0)
    while not finished.wait(0.5):
        try:
            sizes = {path: path.stat().st_size for path in root.rglob("*") if path.is_file()}
        except OSError:
            continue
        arriving = sum(size for path, size in sizes.items() if ".tmp." in path.parent.name)
        if (now := (arriving, sum(sizes.values()))) != last:
            text = f"downloaded {arriving / 1e6:.0f} MB" if arriving else "preparing the data"
            agent.send(Activity(text))
            last = now
