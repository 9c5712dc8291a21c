"""FSLNKD, which trains noisy students on a teacher's pseudo-labels and a few real labels."""
