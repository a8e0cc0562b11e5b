"""Sphinx's settings. Build the site with `sphinx-build -W docs build/site`."""

import fastgrad

project, release = "fastgrad", fastgrad.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
default_role = "code"
myst_heading_anchors = 3
autodoc_typehints = "none"
