"""Keeps pytest from importing the scripts, which import nnabla."""

collect_ignore = ["scripts"]
