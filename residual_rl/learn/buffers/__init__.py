"""What holds experience: replay, whole episodes and hindsight copies."""
