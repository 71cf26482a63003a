"""For `doctor`: imports the frameworks, and writes what went wrong to the file named."""

import json
import os
import sys
from pathlib import Path


def main() -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    errors, gpus, part = {}, None, "tensorflow"
    try:
        import keras  # noqa: F401
        import tensorflow as tf

        gpus, part = len(tf.config.list_physical_devices("GPU")), "datasets"
        import tensorflow_datasets as tfds

        # With the wrong protobuf the import prints its error and succeeds, leaving an empty module.
        tfds.load  # noqa: B018
    except Exception as error:
        errors[part] = f"{type(error).__name__}: {error}"
    Path(sys.argv[1]).write_text(json.dumps({"errors": errors, "gpus": gpus}), encoding="utf-8")


if __name__ == "__main__":
    main()
