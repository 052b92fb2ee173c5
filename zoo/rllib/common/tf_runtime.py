"""Whether TensorFlow is there, and in a state that can serve a model."""

from importlib import import_module


def require_extra() -> None:
    try:
        for package in ("tensorflow", "tf_keras"):
            import_module(package)
    except ImportError as error:
        raise ImportError(
            f'TensorFlow models need the extra [tf]: pip install ".[tf]" in rllib-zoo. ({error})'
        ) from error


def run_eagerly() -> None:
    """Switch eager mode on, which RLlib's import switches off. An open graph stays in use."""
    require_extra()
    tf = import_module("tensorflow")
    if tf.executing_eagerly() or tf.compat.v1.get_default_session():
        return
    try:
        tf.compat.v1.enable_eager_execution()
    except ValueError:
        raise ValueError(
            "TensorFlow is in graph mode, and cannot leave it in this process. Build the model "
            "inside `with tf.compat.v1.Session() as session:`, and then call "
            "session.run(tf.compat.v1.global_variables_initializer()). Or call "
            "tf.compat.v1.enable_eager_execution() before the first framework('tf') run."
        ) from None
