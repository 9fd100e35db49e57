from ..case import BASE, Case

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}

CASES = [
    Case(
        "llama",
        BASE | {"model_type": "llama", "rope_theta": 500000.0, "rope_scaling": LLAMA3_ROPE},
    ),
    Case(
        "llama-biased-tied",
        BASE
        | {
            "model_type": "llama",
            "attention_bias": True,
            "mlp_bias": True,
            "tie_word_embeddings": True,
            "rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 1000.0},
        },
        dtype="F16",
    ),
    Case(
        "mistral",
        BASE | {"model_type": "mistral", "sliding_window": 48},
        peer_differs="llama.cpp ignores the first Mistral's window",
    ),
    Case(
        "mixtral",
        BASE
        | {
            "model_type": "mixtral",
            "num_local_experts": 4,
            "num_experts_per_tok": 2,
            "rope_theta": 1e6,
        },
        shards=3,
    ),
]
