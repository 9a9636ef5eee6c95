"""Scoring, statistics, tuning, video and report."""
