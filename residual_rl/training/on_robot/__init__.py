"""The parts of `finetune`: driving, the challengers that it makes, and the trials of them."""
