"""Whether TensorFlow is there, and in a state that can serve a model."""

from importlib import import_module

from ...core.options import Options
from .kinds import calling_policy


def require_extra() -> None:
    try:
        for package in ("tensorflow", "tf_keras"):
            import_module(package)
    except ImportError as error:
        raise ImportError(
            f'TensorFlow models need the extra [tf]: pip install ".[tf]" in rllib-zoo. ({error})'
        ) from error


def run_eagerly() -> None:
    """Importing RLlib switches eager mode off. A graph that the caller has opened stays in use."""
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


def refuse_stock_policy(is_frozen: bool) -> None:
    """Stop a policy that is building a model now, and would fail or go wrong with it."""
    policy = calling_policy()
    if policy is None or getattr(policy, "serves_zoo_models", False):
        return
    fix = "Set the model with zoo.configure(config, name), and not as a custom_model"
    keras = import_module("tensorflow").keras
    is_stock_optimizer = policy.optimizer.__module__.startswith("ray.")
    if (
        policy.framework == "tf2"
        and is_stock_optimizer
        and "tf_keras" not in keras.Model.__module__
    ):
        raise ValueError(
            f"RLlib's own tf2 policy cannot make its optimizer under Keras 3. {fix}, or start "
            "Python with TF_USE_LEGACY_KERAS=1."
        )
    if is_frozen and hasattr(policy, "update_target"):
        raise ValueError(f"RLlib leaves frozen layers out of APPO's target network. {fix}.")


def refuse_torch_options(options: Options) -> None:
    if options.entries_to_normalize():
        raise ValueError(
            "normalize_observations is for torch models only. Use torch, or remove the option, and "
            "normalise in an environment wrapper."
        )
    if options.needs_own_distribution():
        raise ValueError(
            "depends_on and action_distribution are for torch models only. Use torch, or remove "
            "the option."
        )
