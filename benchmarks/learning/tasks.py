"""What each model is measured on, and beside what."""

from . import setups
from .runs import Peer, Task, other

_LSTM = {"use_lstm": True, "vf_share_layers": False}
# RLlib has no filters for this size. These halve it three times, as the ResNet does.
_CNN = {"conv_filters": [[16, 4, 2], [32, 4, 2], [32, 4, 2]], "head_fcnet_hiddens": [256]}
_CNN |= {"vf_share_layers": True}
_COSTLY = setups.PENDULUM.but(env="zoo.tasks:CostlyPendulum-v0")
_UNSEEN = range(5, 10)  # For settings that were tuned on some of the first five.
_RECURRENT = [other("zoo_lstm"), other("zoo_gru"), Peer()]
_SHORT = {"steps": 90_000, "options": {"max_seq_len": 8}}
_FROM_SCRATCH = {"steps": _COSTLY.steps, "options": {"freeze": None}}
TASKS = {
    "cartpole-memory": Task(
        setups.CARTPOLE, "CartPole without velocities", 450, 20, stock_model=_LSTM
    ),
    "repeat-previous": Task(
        setups.REPEAT_EASY,
        "POPGym RepeatPreviousEasy",
        0.9,
        32,
        peers=[other("zoo_gru"), Peer()],
        stock_model=_LSTM,
        seeds=range(3),
    ),
    "lava-gap": Task(
        setups.LAVA_GAP,
        "MiniGrid LavaGapS5, from pixels",
        0.9,
        counts_successes=True,
        peers=[other("zoo_cnn"), Peer()],
        stock_model=_CNN,
        seeds=_UNSEEN,
    ),
    "taxi": Task(
        setups.TAXI,
        "Taxi",
        0,
        50,
        peers=[other("zoo_auto"), Peer("stock, no mask")],
        stock_env="Taxi-v3",
        seeds=range(3),
    ),
    "pendulum-tuning": Task(
        _COSTLY.but(steps=30_000, options={"freeze": "hidden"}),
        "Pendulum with costly torque: frozen, or from scratch",
        -300,
        24,
        peers=[
            Peer("zoo_fc from scratch", _FROM_SCRATCH, is_stock=False),
            Peer("stock from scratch", _FROM_SCRATCH),
        ],
        starts_from=setups.PENDULUM,
    ),
    "pendulum-sac": Task(
        setups.PENDULUM_SAC,
        "Pendulum under SAC",
        -300,
        4,
        peers=[other("zoo_fc"), Peer()],
        seeds=range(3),
    ),
    "reacher-sac": Task(setups.REACHER, "MuJoCo's Reacher under SAC", -10, 20),
    "repeat-previous-medium": Task(
        setups.REPEAT_MEDIUM,
        "POPGym RepeatPreviousMedium",
        0.9,
        32,
        peers=_RECURRENT,
        stock_model=_LSTM,
    ),
    "repeat-previous-hard": Task(
        setups.REPEAT_HARD,
        "POPGym RepeatPreviousHard",
        0.9,
        32,
        peers=_RECURRENT,
        stock_model=_LSTM,
        seeds=_UNSEEN,
    ),
    "cue-recall": Task(
        setups.CUE_RECALL,
        "A cue, and then 24 look-alike steps",
        0.9,
        peers=[Peer("zoo_attention, sequences of 8", _SHORT, is_stock=False), other("zoo_lstm")],
        seeds=range(3),
    ),
    "overloads": Task(setups.OVERLOADS, "An overload on one step in twenty", 8, 48, seeds=range(3)),
    "sorting": Task(
        setups.SORTING,
        "Parcels, by a picture and a price",
        0.9,
        500,
        peers=[Peer("stock, MeanStdFilter", {"has_filter": True})],
        seeds=range(3),
    ),
}
