"""Installs chainerlite as its users would, and uses it. ``tox -e install`` runs this."""
