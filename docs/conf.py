"""Settings for `sphinx-build docs build/site`."""

from importlib import metadata

project, release = "jaxreg", metadata.version("jaxreg")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", "jaxreg"
html_show_copyright = html_copy_source = False
default_role = "code"
myst_heading_anchors = 3
autodoc_member_order, autodoc_typehints = "bysource", "none"
napoleon_use_ivar = True
autodoc_default_options = {"members": True}
autodoc_inherit_docstrings = False
