"""The architectures, each in a file that `zoo eject` copies for a user to change."""

MODELS = {
    "zoo_fc": "fc.FreezableFC",
    "zoo_masked": "fc.ActionMasked",
    "zoo_gated": "fc.Gated",
    "zoo_lstm": "lstm.SeparateLSTM",
    "zoo_impala": "impala.ImpalaCNN",
    "zoo_cnn": "cnn.PlainCNN",
    "zoo_simba": "simba.SimBa",
    "zoo_gru": "gru.SeparateGRU",
    "zoo_attention": "attention.AttentionMemory",
    "zoo_set": "set.SetNet",
    "zoo_graph": "graph.GraphNet",
    "zoo_board": "board.BoardNet",
    "zoo_auto": "auto.AutoNet",
}
"""Each model's file and class. A line here gives it its name and its classes on both stacks.

They are strings, so that `import zoo` can list the public names without importing torch.
"""
