"""Trained models: completing frames, and model folders."""
