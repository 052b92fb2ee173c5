"""What each model is measured on, and beside what."""

from zoo.training.recipes import RECIPES, Recipe

from .runs import Peer, Task, older

_LSTM = {"use_lstm": True, "vf_share_layers": False}
# RLlib has no filters for this size. These halve it three times, as the ResNet does.
_CNN = {"conv_filters": [[16, 4, 2], [32, 4, 2], [32, 4, 2]], "head_fcnet_hiddens": [256]}
_CNN |= {"vf_share_layers": True}
_MADE_UP = "benchmarks.learning.made_up"
_MANY = {"num_envs_per_env_runner": 16}
RECIPES |= {
    "cue-recall": Recipe("", f"{_MADE_UP}:CueRecall-v0", "zoo_attention", 60_000, {}, _MANY),
    "overloads": Recipe(
        "",
        f"{_MADE_UP}:Overloads-v0",
        "zoo_gated",
        60_000,
        {},
        _MANY | {"gamma": 0.5, "lr": 1e-3},
    ),
    "sorting": Recipe(
        "",
        f"{_MADE_UP}:Sorting-v0",
        "zoo_auto",
        20_000,
        {},
        _MANY | {"train_batch_size": 1024, "num_epochs": 4},
    ),
}
_SHORT = ["-o", "max_seq_len=8", "--steps", "90000"]
_COSTLY = ["--env", "zoo.tasks:CostlyPendulum-v0"]
_HARD = ["--recipe", "repeat-previous-medium", "--env", "popgym:popgym-RepeatPreviousHard-v0"]
_HARD += ["--steps", "60000", "-o", "max_seq_len=78", "--set", "lr=[[0,3e-3],[50000,5e-4]]"]
_HARD += ["--set", "entropy_coeff=0.06", "--set", "gamma=0.2"]
_REACHER = ["--recipe", "pendulum-sac", "--env", "Reacher-v5", "--set", "initial_alpha=0.1"]
_REACHER += ["--set", "replay_buffer_config={'type': 'EpisodeReplayBuffer'}"]
_UNSEEN = range(5, 10)  # For settings that were tuned on some of the first five.
_RECURRENT = [older("zoo_lstm"), older("zoo_gru"), Peer()]
TASKS = {
    task.name: task
    for task in [
        Task("cartpole-memory", "CartPole without velocities", 450, 20, stock_model=_LSTM),
        Task(
            "repeat-previous",
            "POPGym RepeatPreviousEasy",
            0.9,
            32,
            peers=[Peer("zoo_gru", ["--recipe", "repeat-previous-gru"], is_stock=False), Peer()],
            stock_model=_LSTM,
            seeds=range(3),
        ),
        Task(
            "lava-gap",
            "MiniGrid LavaGapS5, from pixels",
            0.9,
            counts_successes=True,
            peers=[Peer("zoo_cnn", ["--recipe", "lava-gap-cnn"], is_stock=False), Peer()],
            stock_model=_CNN,
            seeds=_UNSEEN,
        ),
        Task(
            "taxi",
            "Taxi",
            0,
            50,
            peers=[
                Peer("zoo_auto", ["--recipe", "taxi-auto"], is_stock=False),
                Peer("stock, no mask", ["--env", "Taxi-v3"]),
            ],
            seeds=range(3),
        ),
        Task(
            "pendulum-tuning",
            "Pendulum with costly torque: frozen, or from scratch",
            -300,
            24,
            peers=[
                Peer("zoo_fc from scratch", _COSTLY, is_stock=False),
                Peer("stock from scratch", _COSTLY),
            ],
        ),
        Task(
            "pendulum-sac",
            "Pendulum under SAC",
            -300,
            4,
            peers=[older("zoo_fc"), Peer()],
            seeds=range(3),
        ),
        Task("reacher-sac", "MuJoCo's Reacher under SAC", -10, 20, flags=_REACHER),
        Task(
            "repeat-previous-medium",
            "POPGym RepeatPreviousMedium",
            0.9,
            32,
            peers=_RECURRENT,
            stock_model=_LSTM,
        ),
        Task(
            "repeat-previous-hard",
            "POPGym RepeatPreviousHard",
            0.9,
            32,
            peers=_RECURRENT,
            stock_model=_LSTM,
            flags=_HARD,
            own_flags=["-o", "attention_window=80"],
            seeds=_UNSEEN,
        ),
        Task(
            "cue-recall",
            "A cue, and then 24 look-alike steps",
            0.9,
            peers=[Peer("zoo_attention, sequences of 8", _SHORT, False), older("zoo_lstm")],
            seeds=range(3),
        ),
        Task(
            "overloads",
            "An overload on one step in twenty",
            8,
            48,
            own_flags=["-o", "gate={'above': 0.9}"],
            seeds=range(3),
        ),
        Task(
            "sorting",
            "Parcels, by a picture and a price",
            0.9,
            500,
            peers=[Peer("stock, MeanStdFilter", ["--normalize"])],
            seeds=range(3),
        ),
        Task(
            "door-key",
            "MiniGrid DoorKey-5x5, from tile numbers",
            0.9,
            32,
            peers=[older("zoo_fc"), Peer()],
            seeds=range(3),
        ),
    ]
}
