"""Networks, buffers, the two training loops and the learners."""
