"""Runs chainerlite beside the real Chainer 7.8.1. ``tox -e chainer`` installs both."""
