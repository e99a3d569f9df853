"""Sandboxes on Linux: bubblewrap, overlays, Landlock and seccomp."""
